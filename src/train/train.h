/* The one trainer. */
#pragma once

#include "comm/ranks.h"
#include "settings/settings.h"
#include "train/state.h"

typedef enum Ending {
    ENDED_AS_PLANNED,
    ENDED_WITHOUT_GAIN, /* --patience ran out */
    ENDED_ON_REQUEST,   /* saved, to be resumed */
} Ending;

typedef struct TrainResult {
    Ending ending;
    char *folder;
    RunState state; /* its validations tell the scores before and after */
} TrainResult;

typedef struct TrainHooks {
    void (*begin)(void);          /* once all is checked and loaded, before the first work */
    bool (*stop_requested)(void); /* asked between steps, and between validation batches */
    /* With other ranks: this one has failed where they cannot learn of it, and must end them all.
     */
    void (*abandon)(Ranks *ranks, const Error *error);
} TrainHooks;

/* Starts the run that the settings describe, or resumes it. Defaults that depend on the model or
 * the data are written into the settings. Free the result only after a success.
 *
 * Collective, on ranks that are connected. All of them fail, or none. */
bool train(Settings *settings, Device *device, Ranks *ranks, TrainHooks hooks, TrainResult *result,
           Error *error);
void train_result_free(TrainResult *result);
