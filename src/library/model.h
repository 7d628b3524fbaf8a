/* A loaded model, which its caller and its streams share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "library/settings.h"
#include "runtime/runtime.h"

struct StapesModel {
    Settings settings;
    Runtime runtime;
    Audience audience;
    pthread_mutex_t turn; /* to use the device */
    atomic_int holders;
};

/* Waits for the model's turn. The job has a graph of its own, so a failure does not outlast it. */
bool model_evaluate(StapesModel *model, EvaluationJob job, Evaluation *result, Error *error);
