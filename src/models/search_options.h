/* What the families that have a beam search ask of its options. */
#pragma once

#include "settings/settings.h"

/* Fails if --nbest asks for lists that no search would make, or that would go nowhere. */
bool check_nbest_option(const Settings *settings, Error *error);
