#include "train/train.h"

#include "audio/mixer.h"
#include "base/path.h"
#include "library/record.h"
#include "library/settings.h"
#include "runtime/device.h"

static const Purpose TRAINING = {"stapes_train", COMMAND_TRAIN};

static const char *const ENDINGS[] = {
    [ENDED_AS_PLANNED] = "finished",
    [ENDED_WITHOUT_GAIN] = "no_gain",
    [ENDED_ON_REQUEST] = "stopped",
};

typedef struct Watcher {
    StapesProgress *progress;
    void *context;
    Call *call;
    int64_t last_step;
    bool stop;
} Watcher;

static bool note_plan(void *context, const RunView *run, Error *error)
{
    (void)error;
    ((Watcher *)context)->last_step = run->last_step;
    return true;
}

static bool pass_on(void *context, json_object *line, bool old, Error *error)
{
    (void)error;
    Watcher *watcher = context;
    if (old || !watcher->progress) {
        return true;
    }
    AUTO_JSON json_object *record = NULL;
    json_object_deep_copy(line, &record, NULL);
    json_set_int(record, "steps", watcher->last_step);
    /* The callback is the caller's code, and runs outside the call. */
    Audience audience = log_audience();
    call_end(watcher->call);
    watcher->stop |= !watcher->progress(watcher->context, as_record(record));
    *watcher->call = call_begin(audience);
    return true;
}

static bool wants_stop(void *context)
{
    return ((const Watcher *)context)->stop;
}

static json_object *summarise(const TrainResult *result)
{
    json_object *json = json_object_new_object();
    AUTO_FREE char *best = path_join(result->folder, "best");
    json_set_string(json, "ending", ENDINGS[result->ending]);
    json_set_int(json, "step", result->state.step);
    json_set_string(json, "folder", result->folder);
    json_set_string(json, "model", path_exists(best) ? best : NULL);
    return json;
}

static bool run(Settings *settings, Watcher *watcher, StapesRecord **summary, Error *error)
{
    if (settings->devices > 1) {
        return FAIL_USAGE(error, "--devices starts other processes, which only the command does");
    }
    mixer_forget_warnings();
    Device *device = open_device(settings, NULL, error);
    TrainHooks hooks = {.stop_requested = wants_stop,
                        .context = watcher,
                        .observer = {.opened = note_plan, .line = pass_on, .context = watcher}};
    TrainResult result;
    bool ok = device && train(settings, device, NULL, hooks, &result, error);
    device_free(device);
    if (!ok) {
        return false;
    }
    if (summary) {
        *summary = as_record(summarise(&result));
    }
    train_result_free(&result);
    return true;
}

StapesError *stapes_train(const StapesSettings *settings, StapesProgress *progress, void *context,
                          StapesRecord **summary)
{
    IN_CALL(audience_of(settings, (Audience){0}));
    if (summary) {
        *summary = NULL;
    }
    Error error;
    AUTO(settings_free) Settings own = {0};
    Watcher watcher = {progress, context, &call};
    bool ok = settings_from_caller(&own, settings, TRAINING, &error) &&
              options_complete(&own, &error) && run(&own, &watcher, summary, &error);
    return outcome(ok, &error);
}
