/* The one trainer. */
#pragma once

#include "comm/ranks.h"
#include "models/model.h"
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

/* A run between two steps. */
typedef struct RunView {
    const RunState *state;
    const Model *model;
    Graph *graph;
    const Corpus *validation; /* the first set */
    const char *folder;       /* the run's */
} RunView;

/* Keeps records of its own. All zeros keeps none. Only rank 0 calls it, and a failure ends the run.
 * A run that is killed repeats the calls since its last checkpoint when it resumes. */
typedef struct TrainObserver {
    /* Once the folder is claimed, before any other call. */
    bool (*opened)(void *context, const RunView *run, Error *error);
    /* Each line of metrics.jsonl. A run that resumes first gives those that it kept, as `old`. */
    bool (*line)(void *context, json_object *line, bool old, Error *error);
    /* After a validation's lines, with the weights that were scored. */
    bool (*validated)(void *context, const RunView *run, Error *error);
    /* Once a checkpoint of the state is in place, and for the one that a run resumes from. */
    bool (*saved)(void *context, const RunView *run, const char *checkpoint, Error *error);
    void *context;
} TrainObserver;

typedef struct TrainHooks {
    void (*begin)(void);          /* once all is checked and loaded, before the first work */
    bool (*stop_requested)(void); /* asked between steps, and between validation batches */
    /* With other ranks: this one has failed where they cannot learn of it, and must end them all.
     */
    void (*abandon)(Ranks *ranks, const Error *error);
    TrainObserver observer;
    /* Optional: a checkpoint to resume from, whatever the run folder holds. Once all is checked,
     * the observer's `opened` must make it the folder's newest. */
    const char *start;
} TrainHooks;

/* Starts the run that the settings describe, or resumes it. Defaults that depend on the model or
 * the data are written into the settings. Free the result only after a success.
 *
 * Collective, on ranks that are connected. All of them fail, or none. */
bool train(Settings *settings, Device *device, Ranks *ranks, TrainHooks hooks, TrainResult *result,
           Error *error);
void train_result_free(TrainResult *result);
