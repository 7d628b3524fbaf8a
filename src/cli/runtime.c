#include "cli/runtime.h"

#include "base/log.h"
#include "cli/device.h"

bool runtime_open(Runtime *runtime, Settings *settings, Error *error)
{
    runtime->device = open_device(settings, NULL, error);
    if (!runtime->device) {
        return false;
    }
    runtime->graph = graph_new(runtime->device);
    runtime->model = model_open(settings->model, settings, error);
    return runtime->model != NULL;
}

void runtime_close(Runtime *runtime)
{
    model_close(runtime->model);
    graph_free(runtime->graph);
    device_free(runtime->device);
}

bool runtime_evaluate(Runtime *runtime, const Settings *settings, EvaluationJob job,
                      Evaluation *result, Error *error)
{
    job.model = runtime->model;
    job.graph = runtime->graph;
    job.batch_size = (int)settings->batch_size;
    job.workers = (int)settings->workers;
    if (!model_load(runtime->model, runtime->graph, 0, error) || !evaluate(&job, result, error)) {
        return false;
    }
    if (result->cut > 0) {
        notice("warning: %zu of %zu transcripts ran to the token limit, so they are cut short or "
               "caught in a loop",
               result->cut, job.count);
    }
    return true;
}
