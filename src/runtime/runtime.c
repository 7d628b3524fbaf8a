#include "runtime/runtime.h"

#include "base/counted.h"
#include "base/log.h"
#include "data/readers/excerpt.h"
#include "runtime/device.h"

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

bool runtime_load(Runtime *runtime, Error *error)
{
    runtime->loaded = runtime->loaded || model_load(runtime->model, runtime->graph, 0, error);
    return runtime->loaded;
}

bool runtime_can_listen(const Runtime *runtime, Error *error)
{
    const Family *family = runtime->model->family;
    return family->listen || FAIL_USAGE(error, "%s %s model cannot transcribe a stream",
                                        article(family->name), family->name);
}

bool runtime_evaluate(Runtime *runtime, const Settings *settings, EvaluationJob job,
                      Evaluation *result, Error *error)
{
    job.model = runtime->model;
    job.graph = runtime->graph;
    job.batch_size = (int)settings->batch_size;
    job.workers = (int)settings->workers;
    if (!runtime_load(runtime, error) || !evaluate(&job, result, error)) {
        return false;
    }
    if (result->cut > 0) {
        notice("warning: %zu of %zu transcripts ran to the token limit, so they are cut short or "
               "caught in a loop",
               result->cut, job.count);
    }
    return true;
}

bool clip_of_file(const Settings *settings, const char *path, AudioClip *clip, Error *error)
{
    int channel;
    if (!channel_read_flag(settings->reading.channel, &channel, error)) {
        return false;
    }
    *clip = (AudioClip){.path = path,
                        .one_channel = channel >= 0,
                        .channel = MAX(channel, 0),
                        .averaged = channel == CHANNEL_MEAN};
    return true;
}
