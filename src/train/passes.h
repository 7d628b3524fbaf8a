/* The passes through the model that make up a step, and fitting them to the memory. */
#pragma once

#include "train/step.h"

/* The graph's totals, after those of the losses. */
enum { TOTAL_OF_GRADIENTS = MAX_LOSSES, TOTAL_OF_STATISTICS, TOTAL_OF_STAND_INS };
_Static_assert((int)TOTAL_OF_STAND_INS < (int)GRAPH_TOTALS, "the totals hold all of a step's sums");

typedef struct Pass {
    int first; /* of the job's examples */
    int count;
    bool recompute;
    bool lone; /* in its step */
} Pass;

typedef struct Passes {
    ARRAY(Pass) list;
    Fit fit;
} Passes;

/* Rehearses the job's passes. Those that reach past its room are halved until they do not, and what
 * cannot be halved is recomputed. If that is not enough, the fit shows it. Without a room, they are
 * the passes that the job asks for. The ranks, if given, all make the same choices. */
Passes passes_choose(const StepJob *job, Ranks *ranks);
void passes_free(Passes *passes);

/* Forward and backward. The gradients stay with the parameters. */
void passes_run(const StepJob *job, const Pass *list, size_t count, const Loss *losses);
