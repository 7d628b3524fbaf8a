/* What the commands that train have in common: ranks, the device, signals and the exit status. */
#pragma once

#include "cli/commands.h"
#include "train/train.h"

typedef struct Training {
    /* Optional, and collective: all ranks fail, or none. It comes before the trainer's first look
     * at the run folder, and may set the `start` of TrainHooks. */
    bool (*prepare)(void *context, Settings *settings, Ranks *ranks, const char **start,
                    Error *error);
    void *context;
    TrainObserver observer;
    /* On rank 0, for a run that has come to its end. */
    void (*print_summary)(const TrainResult *result, const Settings *settings);
} Training;

ExitStatus training_run(Settings *settings, const Training *training, Error *error);

/* Counts the steps that were skipped and the rows that were left out, if there are any. */
void print_mishaps(const RunState *state);
