/* A device, and a model on it, as the options ask for them. */
#pragma once

#include "eval/evaluate.h"

/* All zeros is closed. */
typedef struct Runtime {
    Device *device;
    Graph *graph;
    Model *model;
    bool loaded;
} Runtime;

/* Opens the device and --model, but leaves the weights until the other inputs are checked. */
bool runtime_open(Runtime *runtime, Settings *settings, Error *error);
void runtime_close(Runtime *runtime);

/* Puts the weights on the device, unless they are there. */
bool runtime_load(Runtime *runtime, Error *error);

/* Fails, as wrong usage, if the model's family transcribes no streams. */
bool runtime_can_listen(const Runtime *runtime, Error *error);

/* Loads the weights and runs a job, whose model, graph, batch size and workers it fills in. */
bool runtime_evaluate(Runtime *runtime, const Settings *settings, EvaluationJob job,
                      Evaluation *result, Error *error);

/* A whole recording, on the channel that --channel names. It borrows the path. */
bool clip_of_file(const Settings *settings, const char *path, AudioClip *clip, Error *error);
