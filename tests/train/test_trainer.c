/* Whole runs of the toy family, which the linker puts in the place of model_open. */
#include <math.h>
#include <string.h>

#include "backends/backends.h"
#include "base/files.h"
#include "base/log.h"
#include "eval/evaluate.h"
#include "support/support.h"
#include "train/toy.h"
#include "train/train.h"

#define AUDIO FIXTURES "/whisper/tones.flac"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
Model *__wrap_model_open(const char *name, Settings *settings, Error *error);
Model *__wrap_model_open(const char *name, Settings *settings, Error *error)
{
    return toy_open(name, settings, error);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static Buffer notices;

static void keep_notice(const char *line)
{
    buffer_printf(&notices, "%s\n", line);
}

static void ignore_progress(const Progress *progress)
{
    (void)progress;
}

static void begin(void *context)
{
    (void)context;
    buffer_free(&notices);
}

static Device *cpu(void)
{
    Backend backend;
    Error error;
    assert_ok(backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, &error), &error);
    return device_new(&backend);
}

/* A row of half a second for each of the texts, which commas part. */
static const char *manifest(const char *name, const char *texts)
{
    AUTO_FREE char *copy = string_copy(texts);
    AUTO(buffer_free) Buffer rows = {0};
    for (char *rest = copy; rest;) {
        buffer_printf(&rows,
                      "{\"audio_filepath\": \"" AUDIO "\", \"offset\": 1, \"duration\": 0.5, "
                      "\"text\": \"%s\"}\n",
                      strsep(&rest, ","));
    }
    return scratch_file(name, rows.data);
}

static bool run_with(TrainHooks hooks, const char *name, const char *training,
                     const char *validation, const char *options, Error *error)
{
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    AUTO_FREE char *all = string_format(
        "base=%s train=%s val=%s exp=%s lr=0.1 sched=constant maxdur=9 no-shuffle=on workers=0 %s",
        scratch_file("toy", "toy"), manifest("train.json", training),
        manifest("dev.json", validation), scratch_path(name), options);
    set_options(&settings, all);
    Device *device = cpu();
    TrainResult result;
    bool ok = train(&settings, device, NULL, hooks, &result, error);
    if (ok) {
        train_result_free(&result);
    }
    assert_int_equal(pool_bytes_in_use(device->pool), 0);
    device_free(device);
    return ok;
}

static bool run(const char *name, const char *training, const char *validation, const char *options,
                Error *error)
{
    return run_with((TrainHooks){begin}, name, training, validation, options, error);
}

static Buffer contents(const char *name)
{
    Buffer bytes = {0};
    Error error;
    assert_ok(file_read(scratch_path(name), 1 << 20, &bytes, &error), &error);
    return bytes;
}

/* A number in the first line of the metrics that holds `mark`. */
static double metric(const Buffer *metrics, const char *mark, const char *key)
{
    const char *found = strstr(metrics->data, mark);
    assert_non_null(found);
    const char *line = found;
    while (*line != '{') {
        line--;
    }
    Error error;
    AUTO_JSON json_object *json = json_parse(line, strcspn(line, "\n"), &error);
    double value = NAN;
    assert_ok(json_get_real(json, key, &value, &error), &error);
    return value;
}

static float saved_statistic(const char *name)
{
    Error error;
    TensorFile *file = tensor_file_open(scratch_path(name), &error);
    float seen = NAN;
    assert_ok(file && tensor_file_read(file, tensor_file_find(file, "seen"), &seen, &error),
              &error);
    tensor_file_close(file);
    return seen;
}

static void each_loss_and_each_head_is_reported(void **state)
{
    (void)state;
    Error error;
    assert_ok(run("heads", "a,b", "a b,c", "batch-size=2 max-steps=1", &error), &error);
    AUTO(buffer_free) Buffer metrics = contents("heads/metrics.jsonl");
    const char *lines[] = {"\"train\"", "\"val\""};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_near(metric(&metrics, lines[i], "sharp_loss"), log(3), 1e-6);
        assert_near(metric(&metrics, lines[i], "deaf_loss"), log(3) / 2, 1e-6);
        assert_near(metric(&metrics, lines[i], "loss"), log(3) * (0.75 + 0.25 / 2), 1e-6);
    }
    const char *right[] = {"wer", "cer", "sharp_wer", "sharp_cer"};
    for (size_t i = 0; i < COUNT_OF(right); i++) {
        assert_near(metric(&metrics, "\"val\"", right[i]), 0, 0);
    }
    assert_near(metric(&metrics, "\"val\"", "deaf_wer"), 1, 0);
    assert_near(metric(&metrics, "\"val\"", "deaf_cer"), 1, 0);
    assert_contains(notices.data, "  deaf: loss 0.5493, WER 100.00%, CER 100.00%\n");
    assert_contains(notices.data, "  hyp: a b\n");
}

static void a_skipped_step_leaves_weights_moments_and_statistics_alone(void **state)
{
    (void)state;
    const char *options = "batch-size=1 accum=2 save-interval=1 keep-last=9 max-steps=4";
    Error error;
    assert_ok(
        run("skips", "a,b,c," TOY_BAD_LOSS "," TOY_BAD_STATISTIC ",d,e,f", "a", options, &error),
        &error);
    assert_contains(notices.data, "step 2 changes nothing");
    assert_contains(notices.data, "step 3 changes nothing");
    const char *files[] = {"model", "optimizer"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *first = string_format("skips/checkpoints/step-1/%s.safetensors", files[i]);
        AUTO_FREE char *third = string_format("skips/checkpoints/step-3/%s.safetensors", files[i]);
        AUTO(buffer_free) Buffer before = contents(first);
        AUTO(buffer_free) Buffer after = contents(third);
        assert_memory_equal(before.data, after.data, before.length);
    }
    assert_near(saved_statistic("skips/last/model.safetensors"), 4, 0);
    assert_int_equal(toy_log.passes_when_saved, 4);
}

static void a_family_is_told_that_it_resumes(void **state)
{
    (void)state;
    Error error;
    assert_ok(run("resumed", "a,b,c", "a", "batch-size=1 max-steps=2", &error), &error);
    assert_false(toy_log.resuming);
    assert_ok(run("resumed", "a,b,c", "a", "batch-size=1 max-steps=3", &error), &error);
    assert_true(toy_log.resuming);
    assert_int_equal(toy_log.passes_when_saved, 1);
    assert_near(saved_statistic("resumed/last/model.safetensors"), 3, 0);
}

typedef struct Onlooker {
    int64_t stop_after;
    int64_t planned;
    int64_t step;
    int64_t saved;
} Onlooker;

static bool note_plan(void *context, const RunView *run, Error *error)
{
    (void)error;
    ((Onlooker *)context)->planned = run->last_step;
    return true;
}

static bool note_line(void *context, json_object *line, bool old, Error *error)
{
    (void)old;
    return json_get_int64(line, "step", &((Onlooker *)context)->step, error);
}

static bool note_save(void *context, const RunView *run, const char *checkpoint, Error *error)
{
    (void)checkpoint;
    (void)error;
    ((Onlooker *)context)->saved = run->state->step;
    return true;
}

static bool has_seen_enough(void *context)
{
    const Onlooker *onlooker = context;
    return onlooker->step >= onlooker->stop_after;
}

static size_t open_descriptors(void)
{
    AUTO(strings_free) Strings names = {0};
    Error error;
    assert_ok(folder_list("/proc/self/fd", &names, &error), &error);
    return names.count;
}

static void an_observer_stops_a_run_after_the_step_that_it_saw(void **state)
{
    (void)state;
    Error error;
    for (int64_t step = 1; step <= 4; step++) { /* a validation is due after the third */
        Onlooker onlooker = {step};
        TrainHooks hooks = {.stop_requested = has_seen_enough,
                            .context = &onlooker,
                            .observer = {note_plan, note_line, NULL, note_save, &onlooker}};
        assert_ok(run_with(hooks, "stopped", "a,b,c", "a", "batch-size=1 epochs=2", &error),
                  &error);
        assert_int_equal(onlooker.planned, 6);
        assert_int_equal(onlooker.saved, step);
        assert_near(saved_statistic("stopped/last/model.safetensors"), step, 0);
    }
}

static bool refuse_line(void *context, json_object *line, bool old, Error *error)
{
    (void)context;
    return old || !json_member(line, "lr") || FAIL(error, "the observer has had enough");
}

static void a_failed_run_leaves_nothing_open(void **state)
{
    (void)state;
    const char *options = "batch-size=1 epochs=1 workers=1";
    size_t before = open_descriptors();
    Error error;
    TrainHooks hooks = {.observer.line = refuse_line};
    assert_fails(run_with(hooks, "failed", "a,b,c", "a", options, &error), &error, "had enough");
    assert_fails(run("failed", "a,b,d", "a", options, &error), &error, "other --train data");
    assert_int_equal(open_descriptors(), before);
    assert_ok(run_with((TrainHooks){0}, "failed", "a,b,c", "a", options, &error), &error);
    assert_int_equal(toy_log.passes_when_saved, 2);
}

static void misfits_leave_training_but_are_scored(void **state)
{
    (void)state;
    const char *rows = "a," TOY_MISFIT "," TOY_MISFIT "," TOY_MISFIT ",b,c";
    Error error;
    assert_ok(run("misfits", rows, "a,b,c," TOY_MISFIT ",d", "bd=1 accum=3 epochs=2", &error),
              &error);
    assert_string_equal(toy_log.training_passes.data, "1 2 1 2 ");
    assert_string_equal(toy_log.decoded_batches.data, "4 1 4 1 4 1 ");
    assert_contains(notices.data, "train.json:2: " AUDIO ": its text needs more frames\n");
    const char *told = strstr(notices.data, "dev: 1 of 5 rows have too few frames");
    assert_non_null(told);
    assert_null(strstr(told + 1, "dev: 1 of 5"));

    AUTO(buffer_free) Buffer dropped = contents("misfits/dropped.jsonl");
    assert_contains(dropped.data, "\"line\": 4, \"kind\": \"filtered\"");
    AUTO(buffer_free) Buffer metrics = contents("misfits/metrics.jsonl");
    assert_near(metric(&metrics, "\"val\"", "sharp_loss"), log(3), 1e-6);
}

static void an_epoch_of_nothing_but_misfits_fails(void **state)
{
    (void)state;
    Error error;
    assert_fails(run("nothing", TOY_MISFIT "," TOY_MISFIT, "a", "batch-size=1 epochs=500", &error),
                 &error, "no training row was usable in a whole epoch");
    assert_contains(error.message, "its text needs more frames");
}

static void long_recordings_do_not_share_a_batch(void **state)
{
    (void)state;
    const double seconds[] = {1, 1, 1, 1, 30, 30, 3600, 50, 50, 1};
    Utterance utterances[COUNT_OF(seconds)];
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        utterances[i] = (Utterance){{.path = AUDIO}, .text = "a", .seconds = seconds[i]};
    }
    Error error;
    Device *device = cpu();
    EvaluationJob job = {toy_open("toy", &(Settings){0}, &error), graph_new(device), utterances,
                         COUNT_OF(utterances), .batch_size = 3};
    Evaluation result;
    assert_ok(evaluate(&job, &result, &error), &error);
    assert_string_equal(toy_log.decoded_batches.data, "3 3 1 1 2 ");
    model_close((Model *)job.model);
    graph_free(job.graph);
    device_free(device);
}

int main(void)
{
    log_set_sink((LogSink){keep_notice, ignore_progress});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_loss_and_each_head_is_reported),
        cmocka_unit_test(a_skipped_step_leaves_weights_moments_and_statistics_alone),
        cmocka_unit_test(a_family_is_told_that_it_resumes),
        cmocka_unit_test(an_observer_stops_a_run_after_the_step_that_it_saw),
        cmocka_unit_test(a_failed_run_leaves_nothing_open),
        cmocka_unit_test(misfits_leave_training_but_are_scored),
        cmocka_unit_test(an_epoch_of_nothing_but_misfits_fails),
        cmocka_unit_test(long_recordings_do_not_share_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
