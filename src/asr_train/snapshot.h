/* --resume FILE. */
#pragma once

#include "settings/settings.h"

/* Before training. One of our snapshots becomes the newest checkpoint of the run folder; whatever
 * did not lead up to it is set aside, and nothing is lost. One of ESPnet's, or a state dict, gives
 * `*weights_only`, and nothing is changed. */
bool snapshot_resume(const char *path, const Settings *settings, bool *weights_only, Error *error);
