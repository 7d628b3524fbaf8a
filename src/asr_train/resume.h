/* Where a run of asr_train starts: afresh, from its own checkpoints, or from --resume FILE. */
#pragma once

#include "comm/ranks.h"
#include "settings/settings.h"
#include "train/state.h"

/* All zeros before resume_prepare. */
typedef struct Resumption {
    char *start; /* the checkpoint that a snapshot was unpacked to, or NULL */

    /* Only on rank 0: */
    char *snapshot;      /* that snapshot, until it is committed */
    json_object *origin; /* for origin.json */
    bool made_folder;
} Resumption;

/* Removes what was unpacked and never committed. */
void resumption_free(Resumption *resumption);

/* Collective, before training. Refuses a run that these arguments cannot continue or would
 * overwrite, and changes nothing that --outdir holds. The arguments gain the checksums of their
 * files. Their "resume" stays only if it names weights for a new run, and otherwise becomes "". */
bool resume_prepare(Resumption *resumption, Settings *settings, Ranks *ranks, Error *error);

/* On rank 0, once the trainer has checked all and holds the folder: goes back to the snapshot. */
bool resume_commit(Resumption *resumption, const Settings *settings, const RunState *state,
                   Error *error);
