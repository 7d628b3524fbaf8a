/* The best of a run's checkpoints, by the score that picks its best/. */
#pragma once

#include "train/state.h"

typedef struct Ranked {
    char *folder;
    int64_t step;
    double score;
} Ranked;

typedef struct Ranking {
    ARRAY(Ranked) checkpoints; /* the best first */
    Measure monitor;
} Ranking;

/* Fills an empty ranking with the `count` best, having checked their files. That one of them was
 * not kept is an error. It takes no lock, so the run may go on. Free it even after a failure. */
bool ranking_read(Ranking *ranking, const char *run, size_t count, Error *error);
void ranking_free(Ranking *ranking);
