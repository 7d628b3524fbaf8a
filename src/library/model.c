#include "library/model.h"

#include "audio/mixer.h"
#include "base/path.h"
#include "library/record.h"
#include "runtime/results.h"

static const Purpose LOADING = {"stapes_model_load", COMMAND_TRANSCRIBE,
                                .except = "model|out|format|stream"};

static bool set(Settings *settings, const char *name, const char *value, Error *error)
{
    const Option *option = option_find(COMMAND_TRANSCRIBE, name, error);
    return option_set(settings, option, value, SOURCE_FLAG, error);
}

/* A score reads the model's spellings, and by then the caller may have changed directory. */
static void anchor_text_folder(Model *model)
{
    AUTO_FREE char *given = model->text_folder;
    model->text_folder = given ? path_absolute(given) : NULL;
}

static bool load(StapesModel *model, const char *name, const StapesSettings *given, Error *error)
{
    Settings *settings = &model->settings;
    AudioClip unused;
    if (!settings_from_caller(settings, given, LOADING, error) ||
        !set(settings, "model", name, error) || !set(settings, "format", "json", error) ||
        !clip_of_file(settings, "", &unused, error) ||
        !runtime_open(&model->runtime, settings, error)) {
        return false;
    }
    anchor_text_folder(model->runtime.model);
    return runtime_load(&model->runtime, error);
}

StapesError *stapes_model_load(const char *name, const StapesSettings *settings,
                               StapesModel **model)
{
    Audience audience = audience_of(settings, (Audience){0});
    IN_CALL(audience);
    Error error;
    if (!CLEARED(model, &error) || !GIVEN(name, &error)) {
        return outcome(false, &error);
    }
    StapesModel *made = allocate(1, sizeof *made);
    *made = (StapesModel){.audience = audience, .turn = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
    if (!load(made, name, settings, &error)) {
        stapes_model_free(made);
        return outcome(false, &error);
    }
    *model = made;
    return NULL;
}

int stapes_model_sample_rate(const StapesModel *model)
{
    return model ? model->runtime.model->sample_rate : 0;
}

void stapes_model_free(StapesModel *model)
{
    if (model && atomic_fetch_sub(&model->holders, 1) == 1) {
        runtime_close(&model->runtime);
        settings_free(&model->settings);
        pthread_mutex_destroy(&model->turn);
        free(model);
    }
}

bool model_evaluate(StapesModel *model, EvaluationJob job, Evaluation *result, Error *error)
{
    pthread_mutex_lock(&model->turn);
    Runtime runtime = model->runtime;
    runtime.graph = graph_new(runtime.device);
    bool ok = runtime_evaluate(&runtime, &model->settings, job, result, error);
    graph_free(runtime.graph);
    pthread_mutex_unlock(&model->turn);
    return ok;
}

static void keep_transcript(void *context, const Utterance *recording, const Transcript *transcript)
{
    const char *path = recording->audio.sound ? NULL : recording->audio.path;
    *(json_object **)context = transcript_to_json(path, transcript);
}

static bool transcribe(StapesModel *model, AudioClip clip, StapesRecord **transcript, Error *error)
{
    Utterance recording = {.audio = clip};
    AUTO_JSON json_object *kept = NULL;
    EvaluationJob job = {
        .utterances = &recording, .count = 1, .take = keep_transcript, .context = (void *)&kept};
    Evaluation result;
    if (!audio_measure(&clip, &recording.seconds, error) ||
        !model_evaluate(model, job, &result, error)) {
        return false;
    }
    *transcript = as_record(TAKE(kept));
    return true;
}

StapesError *stapes_transcribe(StapesModel *model, const float *samples, size_t count, int rate,
                               StapesRecord **transcript)
{
    Error error;
    if (!CLEARED(transcript, &error) || !GIVEN(model, &error) ||
        (count > 0 && !GIVEN(samples, &error))) {
        return outcome(false, &error);
    }
    IN_CALL(model->audience);
    Sound sound = {samples, count, rate};
    AudioClip clip = {.path = "the recording", .sound = &sound};
    bool ok = (count > 0 || FAIL_USAGE(&error, "there are no samples")) &&
              sound_check(&sound, &error) && transcribe(model, clip, transcript, &error);
    return outcome(ok, &error);
}

StapesError *stapes_transcribe_file(StapesModel *model, const char *path, StapesRecord **transcript)
{
    Error error;
    if (!CLEARED(transcript, &error) || !GIVEN(model, &error) || !GIVEN(path, &error)) {
        return outcome(false, &error);
    }
    IN_CALL(model->audience);
    mixer_forget_warnings();
    AudioClip clip;
    bool ok = clip_of_file(&model->settings, path, &clip, &error) &&
              transcribe(model, clip, transcript, &error);
    return outcome(ok, &error);
}
