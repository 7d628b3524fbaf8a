/* The best of a run's models, by the score that picks its best/. Nothing here takes the folder's
 * lock, so the run may go on. */
#pragma once

#include "train/state.h"

typedef struct Ranked {
    char *path; /* for model_open */
    int64_t step;
    double score;
} Ranked;

/* All zeros is empty. Free it even after a failure. */
typedef struct Ranking {
    ARRAY(Ranked) models; /* the best first */
    char *score_name;
} Ranking;

/* Fills an empty state from the folder's newest checkpoint. */
bool ranking_read_state(const char *run, RunState *state, Error *error);
/* Whether a regimen ruled that run. Its criterion is not saved, so the next does not serve. */
bool ranking_needs_regimen(const RunState *state);
/* Fills an empty ranking with the `count` best checkpoints, having checked their files. That one of
 * them was not kept is an error. */
bool ranking_of_checkpoints(Ranking *ranking, const char *run, const RunState *state, size_t count,
                            Error *error);
void ranking_free(Ranking *ranking);
