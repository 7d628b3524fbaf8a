/* --resume FILE. */
#pragma once

#include "settings/settings.h"
#include "train/state.h"

/* `*ours` is false for one of ESPnet's snapshots or a state dict, which have only weights. */
bool snapshot_examine(const char *path, bool *ours, Error *error);

/* Makes a sound checkpoint of one of ours, in place of whatever is there. */
bool snapshot_unpack(const char *path, const char *checkpoint, Error *error);

/* `unpacked` becomes the newest checkpoint of the run folder, which the caller has locked. Whatever
 * did not lead up to its state is set aside, and nothing is lost. */
bool snapshot_go_back(const char *path, const char *unpacked, const RunState *state,
                      const Settings *settings, Error *error);
