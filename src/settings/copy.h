#pragma once

#include "settings/settings.h"

/* The options' values and their sources, for a second model to give its own defaults to. Free it
 * with settings_free. */
Settings settings_copy(const Settings *settings);
