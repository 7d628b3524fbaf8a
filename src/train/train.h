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
    int64_t last_step;        /* as planned; the run may end sooner */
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

/* Each is optional, and is called on the thread that called `train`. */
typedef struct TrainHooks {
    /* Once all is checked and loaded, before the first work. */
    void (*begin)(void *context);
    /* Asked between steps, and between validation batches. A wish that the observer forms at a
     * step's line stops the run after that step. */
    bool (*stop_requested)(void *context);
    /* With other ranks: this one has failed where they cannot learn of it, and must end them all.
     * Without the hook they wait until this process ends. */
    void (*abandon)(void *context, Ranks *ranks, const Error *error);
    void *context; /* of those three */
    TrainObserver observer;
    /* Optional: a checkpoint to resume from, whatever the run folder holds. Once all is checked,
     * the observer's `opened` must make it the folder's newest. */
    const char *start;
    /* The process is the run's alone, so the trainer may retune malloc for good. Otherwise what
     * malloc keeps of freed blocks comes on top of --memory. */
    bool owns_process;
} TrainHooks;

/* Starts the run that the settings describe, or resumes it. Defaults that depend on the model or
 * the data are written into the settings, and the limit of the device's pool is lowered, so each
 * run needs its own of both. Runs in different folders may go on side by side. Free the result only
 * after a success.
 *
 * Collective, on ranks that are connected. All of them fail, or none. */
bool train(Settings *settings, Device *device, Ranks *ranks, TrainHooks hooks, TrainResult *result,
           Error *error);
void train_result_free(TrainResult *result);
