/* The best epochs of a run, for `stapes export --average`. */
#pragma once

#include "train/ranking.h"

/* As ranking_of_checkpoints, with the snapshots and by --criterion. An epoch that ended with a
 * return to the best weights does not count, since those that it scored are gone. */
bool ranking_of_epochs(Ranking *ranking, const char *run, const RunState *state, size_t count,
                       Error *error);
