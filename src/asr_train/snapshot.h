/* snapshot.ep.N and snapshot.iter.N: files of torch.save that ESPnet's tools take for its own, and
 * that also hold a whole checkpoint. */
#pragma once

#include "settings/settings.h"

/* Before training, for --resume FILE. One of ours becomes the newest checkpoint of the run folder;
 * later ones are set aside, and none is lost. One of ESPnet's gives `*weights_only`, and nothing is
 * changed. */
bool snapshot_resume(const char *path, const Settings *settings, bool *weights_only, Error *error);
