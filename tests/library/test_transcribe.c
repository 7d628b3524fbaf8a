#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "rig.h"

/* Of the first row of clips.json. */
enum { FIRST_CLIP = 26080 };

static void samples_give_nemos_transcript_with_timed_words(void **state)
{
    (void)state;
    StapesModel *model = load(NEMO "hybrid.nemo", SETTINGS("decoder", "ctc"));
    assert_int_equal(stapes_model_sample_rate(model), 16000);
    AUTO(samples_free) Samples tones = tones_at(16000);
    StapesRecord *heard;
    assert_succeeds(stapes_transcribe(model, tones.items, FIRST_CLIP, 16000, &heard));
    stapes_model_free(model);

    AUTO_FREE char *expected = nemos_text("hybrid", "ctc", 0);
    assert_string_equal(stapes_record_text(heard, "text"), expected);
    assert_int_equal(stapes_record_count(heard, "words"), 5);
    const StapesRecord *last = stapes_record_item(heard, "words", 4);
    assert_string_equal(stapes_record_text(last, "word"), "is");
    assert_true(stapes_record_number(last, "start") < stapes_record_number(last, "end"));
    assert_contains(stapes_record_json(heard), "\"segments\":[{\"start\":");

    assert_null(stapes_record_item(heard, "words", 5));
    assert_null(stapes_record_item(heard, "text", 0));
    assert_null(stapes_record_text(heard, "words"));
    assert_null(stapes_record_text(NULL, "text"));
    assert_true(isnan(stapes_record_number(heard, "text")));
    assert_int_equal(stapes_record_count(heard, "absent"), 0);
    stapes_record_free(heard);
}

static void assert_same_as_file(const char *name, StapesSettings *settings)
{
    StapesModel *model = load(name, settings);
    AUTO(samples_free) Samples tones = tones_at(16000);
    StapesRecord *of_samples;
    StapesRecord *of_file;
    assert_succeeds(stapes_transcribe(model, tones.items, tones.count, 16000, &of_samples));
    assert_succeeds(stapes_transcribe_file(model, TONES, &of_file));
    assert_true(stapes_record_count(of_file, "segments") > 0);
    assert_string_equal(stapes_record_text(of_file, "audio_filepath"), TONES);
    assert_null(stapes_record_text(of_samples, "audio_filepath"));
    assert_string_equal(strstr(stapes_record_json(of_samples), "\"language\""),
                        strstr(stapes_record_json(of_file), "\"language\""));
    stapes_record_free(of_samples);
    stapes_record_free(of_file);
    stapes_model_free(model);
}

/* The tones outlast this Whisper's window. */
static void samples_and_their_file_give_the_same(void **state)
{
    (void)state;
    assert_same_as_file(FIXTURES "/whisper/model", SETTINGS("fallback", "off", "no-speech", "1"));
    assert_same_as_file(NEMO "citrinet.nemo", NULL);
    assert_same_as_file(FIXTURES "/funasr/sensevoice", NULL);
}

static void a_beam_lists_its_hypotheses(void **state)
{
    (void)state;
    StapesModel *model = load(FIXTURES "/whisper/model", SETTINGS("beam-size", "2", "nbest", "2"));
    AUTO(samples_free) Samples tones = tones_at(16000);
    StapesRecord *heard;
    assert_succeeds(stapes_transcribe(model, tones.items, 4000, 16000, &heard));
    assert_int_equal(stapes_record_count(heard, "nbest"), 2);
    assert_string_equal(stapes_record_text(stapes_record_item(heard, "nbest", 0), "text"),
                        stapes_record_text(heard, "text"));
    stapes_record_free(heard);
    stapes_model_free(model);
}

static void another_rate_is_resampled(void **state)
{
    (void)state;
    StapesModel *model = load(NEMO "hybrid.nemo", SETTINGS("decoder", "ctc"));
    AUTO(samples_free) Samples tones = tones_at(48000);
    StapesRecord *heard;
    assert_succeeds(stapes_transcribe(model, tones.items, tones.count, 48000, &heard));
    const StapesRecord *last =
        stapes_record_item(heard, "segments", stapes_record_count(heard, "segments") - 1);
    assert_near(stapes_record_number(last, "end"), 7.5, 0.5);
    stapes_record_free(heard);
    stapes_model_free(model);
}

static void bad_sound_is_refused_and_the_model_goes_on(void **state)
{
    (void)state;
    StapesModel *model = load(NEMO "citrinet.nemo", NULL);
    float samples[1600] = {[800] = NAN};
    StapesRecord *heard = (StapesRecord *)samples;
    assert_misuse(stapes_transcribe(model, samples, 1600, 16000, &heard), "sample 800 is nan");
    samples[800] = -3000;
    assert_misuse(stapes_transcribe(model, samples, 1600, 16000, &heard), "full scale is 1");
    assert_null(heard);
    assert_misuse(stapes_transcribe(model, samples, 800, 0, &heard), "a rate of 0 Hz");
    assert_misuse(stapes_transcribe(model, NULL, 0, 16000, &heard), "no samples");
    assert_misuse(stapes_transcribe(model, samples, SIZE_MAX, 16000, &heard), "100 hours");
    assert_misuse(stapes_transcribe(model, NULL, 800, 16000, &heard), "`samples` is NULL");
    assert_misuse(stapes_transcribe(NULL, samples, 800, 16000, &heard), "`model` is NULL");
    assert_misuse(stapes_transcribe(model, samples, 800, 16000, NULL), "`transcript` is NULL");
    assert_failure(stapes_transcribe_file(model, NEMO "absent.wav", &heard), "absent.wav");
    assert_succeeds(stapes_transcribe(model, samples, 800, 16000, &heard));
    stapes_record_free(heard);
    stapes_model_free(model);
}

static void the_callers_arithmetic_is_set_aside_and_given_back(void **state)
{
    (void)state;
    AUTO(samples_free) Samples tones = tones_at(16000);
    AUTO_FREE char *expected = nemos_text("hybrid", "ctc", 0);
    fesetround(FE_UPWARD);
    feenableexcept(FE_INEXACT);
    StapesModel *model = load(NEMO "hybrid.nemo", SETTINGS("decoder", "ctc"));
    StapesRecord *heard;
    assert_succeeds(stapes_transcribe(model, tones.items, FIRST_CLIP, 16000, &heard));
    int rounding = fegetround();
    fesetenv(FE_DFL_ENV);
    assert_int_equal(rounding, FE_UPWARD);
    assert_string_equal(stapes_record_text(heard, "text"), expected);
    stapes_record_free(heard);
    stapes_model_free(model);
}

static void assert_refused(StapesSettings *settings, const char *part)
{
    StapesModel *model;
    assert_misuse(stapes_model_load(NEMO "citrinet.nemo", settings, &model), part);
    assert_null(model);
    stapes_settings_free(settings);
}

static void settings_that_cannot_take_effect_are_refused(void **state)
{
    (void)state;
    assert_refused(SETTINGS("langauge", "fr"), "did you mean --language?");
    assert_refused(SETTINGS("threads", "many"), "--threads takes a whole number");
    assert_refused(SETTINGS("lr", "1"), "--lr is not an option");
    assert_refused(SETTINGS("format", "srt"), "stapes_model_load takes no setting \"format\"");
    assert_refused(SETTINGS("decoder", "rnnt"), "no such head");
    assert_refused(SETTINGS("channel", "loud"), "--channel");
    StapesSettings *empty = stapes_settings_new();
    stapes_settings_add(empty, "device", NULL);
    assert_refused(empty, "--device is empty");
    StapesModel *model;
    assert_failure(stapes_model_load(FIXTURES "/audio", NULL, &model), "is not a model");
}

typedef struct Worker {
    pthread_t thread;
    StapesModel *model; /* NULL to load its own */
    const Samples *tones;
    char *texts[4];
} Worker;

static void *work(void *argument)
{
    Worker *worker = argument;
    StapesModel *own = NULL;
    if (!worker->model) {
        stapes_error_free(stapes_model_load(NEMO "hybrid.nemo", NULL, &own));
    }
    for (size_t i = 0; i < COUNT_OF(worker->texts); i++) {
        StapesRecord *heard;
        stapes_error_free(stapes_transcribe(own ? own : worker->model, worker->tones->items + 32000,
                                            20480, 16000, &heard));
        worker->texts[i] = string_copy(heard ? stapes_record_text(heard, "text") : "failed");
        stapes_record_free(heard);
    }
    stapes_model_free(own);
    return NULL;
}

static void threads_share_a_model_or_have_their_own(void **state)
{
    (void)state;
    StapesModel *shared = load(NEMO "hybrid.nemo", NULL);
    AUTO(samples_free) Samples tones = tones_at(16000);
    AUTO_FREE char *expected = nemos_text("hybrid", "rnnt", 2);
    Worker workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (Worker){.model = i % 2 ? shared : NULL, .tones = &tones};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (Worker *worker = workers; worker < workers + COUNT_OF(workers); worker++) {
        pthread_join(worker->thread, NULL);
        for (size_t i = 0; i < COUNT_OF(worker->texts); i++) {
            assert_string_equal(worker->texts[i], expected);
            free(worker->texts[i]);
        }
    }
    stapes_model_free(shared);
}

static void keep_line(void *context, const char *line)
{
    strings_add(context, line);
}

static void each_model_has_its_own_notices(void **state)
{
    (void)state;
    Strings lines[2] = {0};
    StapesModel *models[2];
    for (int i = 0; i < 2; i++) {
        StapesSettings *settings = SETTINGS("max-tokens", "1", "no-speech", "1", "fallback", "off");
        stapes_settings_on_notice(settings, keep_line, &lines[i]);
        models[i] = load(FIXTURES "/whisper/model", settings);
    }
    AUTO(samples_free) Samples tones = tones_at(16000);
    StapesRecord *heard;
    assert_succeeds(stapes_transcribe(models[0], tones.items, 4000, 16000, &heard));
    assert_int_equal(lines[0].count, lines[1].count + 1);
    assert_contains(lines[0].items[lines[1].count], "ran to the token limit");
    stapes_record_free(heard);
    for (int i = 0; i < 2; i++) {
        stapes_model_free(models[i]);
        strings_free(&lines[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_give_nemos_transcript_with_timed_words),
        cmocka_unit_test(samples_and_their_file_give_the_same),
        cmocka_unit_test(a_beam_lists_its_hypotheses),
        cmocka_unit_test(another_rate_is_resampled),
        cmocka_unit_test(bad_sound_is_refused_and_the_model_goes_on),
        cmocka_unit_test(the_callers_arithmetic_is_set_aside_and_given_back),
        cmocka_unit_test(settings_that_cannot_take_effect_are_refused),
        cmocka_unit_test(threads_share_a_model_or_have_their_own),
        cmocka_unit_test(each_model_has_its_own_notices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
