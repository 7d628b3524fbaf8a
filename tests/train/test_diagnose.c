/* The rules are fed curves: those of each ailment, and sound ones that must raise nothing. */
#include "train/diagnose.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/path.h"
#include "base/random.h"
#include "support/support.h"
#include "train/metrics.h"

/* A run at one step. The figures of a second head count only if its loss is above 0. */
typedef struct Figures {
    double training_loss;
    double loss;
    double error;
    double empty;
    double rnnt_loss;
    double rnnt_error;
} Figures;

typedef Figures Curve(double step);

typedef struct Trial {
    Curve *curve;
    int steps;
    int interval;
    bool untrained;
    int warmup;
    uint64_t noise;           /* a seed, or 0 for none */
    const Settings *settings; /* optional */
} Trial;

typedef struct Findings {
    int count;
    int64_t step[AILMENT_COUNT]; /* 0 if it was never found */
    bool parting[AILMENT_COUNT];
    char message[AILMENT_COUNT][512];
} Findings;

static const Settings SETTINGS = {.lr = 0.001, .workers = 2};

static Circumstances circumstances_of(Trial trial)
{
    return (Circumstances){trial.settings ? trial.settings : &SETTINGS,
                           "ctc",
                           true,
                           trial.untrained,
                           MEASURE_WER,
                           trial.warmup,
                           trial.steps};
}

static double jitter(Trial trial, int step, int figure, double deviation)
{
    Random random = {random_key(trial.noise, RANDOM_STEP, 8 * (uint64_t)step + figure)};
    return trial.noise ? exp(deviation * random_normal(&random)) : 1;
}

static json_object *training_line(Trial trial, int step)
{
    json_object *line = metrics_line("train", step);
    json_set_real(line, "loss", trial.curve(step).training_loss * jitter(trial, step, 0, 0.3));
    return line;
}

/* The noise is that of a few dozen clips: a tenth of an error rate, and 3% of a loss. */
static json_object *validation_line(Trial trial, int step)
{
    Figures figures = trial.curve(step);
    json_object *line = metrics_line("val", step);
    double loss = figures.loss * jitter(trial, step, 1, 0.03);
    double error = figures.empty == 1 ? figures.error : figures.error * jitter(trial, step, 2, 0.1);
    json_set_string(line, "set", "dev");
    scores_add_to_json(&(Scores){{loss, error, error, error}}, line);
    json_set_real(line, "empty", figures.empty);
    if (figures.rnnt_loss > 0) {
        json_set_real(line, "ctc_loss", loss);
        json_set_real(line, "rnnt_loss", figures.rnnt_loss * jitter(trial, step, 3, 0.03));
        json_set_real(line, "rnnt_cer", figures.rnnt_error);
    }
    return line;
}

static void examine(const Symptoms *symptoms, Trial trial, int step, Findings *findings)
{
    Circumstances run = circumstances_of(trial);
    for (Ailment ailment = 0; ailment < AILMENT_COUNT; ailment++) {
        Diagnosis diagnosis = diagnose(ailment, symptoms, &run, step);
        if (diagnosis.message && !findings->step[ailment]) {
            findings->count++;
            findings->step[ailment] = step;
            findings->parting[ailment] = diagnosis.parting;
            snprintf(findings->message[ailment], sizeof findings->message[ailment], "%s",
                     diagnosis.message);
        }
        free(diagnosis.message);
    }
}

static Findings follow(Trial trial)
{
    enum { LOG_INTERVAL = 10 };
    Findings findings = {0};
    AUTO(symptoms_free) Symptoms symptoms = {0};
    for (int step = 0; step <= trial.steps; step += LOG_INTERVAL) {
        AUTO_JSON json_object *training = step ? training_line(trial, step) : NULL;
        assert_false(symptoms_add_line(&symptoms, training));
        if (step % trial.interval == 0) {
            AUTO_JSON json_object *validation = validation_line(trial, step);
            assert_true(symptoms_add_line(&symptoms, validation));
            examine(&symptoms, trial, step, &findings);
        }
    }
    return findings;
}

static void expect(Trial trial, Ailment ailment, int step, const char *words)
{
    Findings findings = follow(trial);
    assert_int_equal(findings.step[ailment], step);
    assert_int_equal(findings.count, 1);
    assert_false(findings.parting[ailment]);
    assert_contains(findings.message[ailment], words);
}

static double falling(double step, double from, double to, double pace)
{
    return to + (from - to) * exp(-step / pace);
}

static Figures fine_tuning(double step)
{
    return (Figures){falling(step, 2.4, 0.1, 250), falling(step, 2.4, 0.9, 120),
                     falling(step, 0.9, 0.4, 150)};
}

/* As Whisper's often does. */
static Figures loss_rises_and_errors_fall(double step)
{
    return (Figures){falling(step, 2.4, 0.01, 200), falling(step, 2.4, 0.8, 50) + step / 3000,
                     falling(step, 0.9, 0.05, 500)};
}

static Figures worse_before_better(double step)
{
    return (Figures){falling(step, 2.4, 0.3, 400), falling(step, 2.4, 0.9, 200),
                     step == 0 ? 0.6 : falling(step, 1.2, 0.3, 150)};
}

static Figures blank_phase(double step)
{
    if (step < 900) {
        double loss = falling(step, 400, 120, 30);
        return (Figures){loss, loss, step == 0 ? 3 : 1, step > 0};
    }
    double loss = falling(step - 900, 120, 20, 400);
    return (Figures){loss, loss, falling(step - 900, 0.95, 0.1, 300)};
}

static Figures trailing_head(double step)
{
    Figures figures = fine_tuning(step);
    figures.error /= 2;
    figures.rnnt_loss = falling(step, 200, 10, 600);
    figures.rnnt_error = step < 800 ? 1 : 0.4;
    return figures;
}

static Figures silent_references(double step)
{
    return (Figures){falling(step, 2, 0.1, 100), falling(step, 2, 0.1, 100), 0, 1};
}

static void sound_runs_raise_nothing(void **state)
{
    (void)state;
    const Trial trials[] = {{fine_tuning, 1500},         {loss_rises_and_errors_fall, 1000},
                            {worse_before_better, 1000}, {blank_phase, 2000, .untrained = true},
                            {trailing_head, 1500},       {silent_references, 1500}};
    const int intervals[] = {20, 100, 250, 500};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        for (size_t run = 0; run < 25 * COUNT_OF(intervals); run++) {
            Trial trial = trials[i];
            trial.interval = intervals[run % COUNT_OF(intervals)];
            trial.noise = run / COUNT_OF(intervals);
            Findings findings = follow(trial);
            for (Ailment ailment = 0; ailment < AILMENT_COUNT; ailment++) {
                if (findings.step[ailment]) {
                    fail_msg("curve %zu, run %zu: %s", i, run, findings.message[ailment]);
                }
            }
        }
    }
}

static Figures ever_blank(double step)
{
    return blank_phase(fmin(step, 800));
}

static Figures collapse(double step)
{
    return step <= 100 ? (Figures){50, 50, 0.2} : (Figures){120, 120, 1, 1};
}

static void blank_output_is_told_once_it_is_overdue(void **state)
{
    (void)state;
    expect((Trial){ever_blank, 9000, 250, true}, AILMENT_BLANK, 1000,
           "still all blank: 100% of the transcripts of dev are empty after 1000 steps");
    expect((Trial){ever_blank, 9000, 250, true, 500}, AILMENT_BLANK, 1500,
           "higher --lr than 0.001");
    expect((Trial){ever_blank, 9000, 250, true, 25000}, AILMENT_BLANK, 5000, "still all blank");
    expect((Trial){collapse, 9000, 50}, AILMENT_BLANK, 200,
           "0% were at step 100. Try a lower --lr");

    Findings brief = follow((Trial){ever_blank, 500, 250, true});
    assert_int_equal(brief.step[AILMENT_BLANK], 500);
    assert_true(brief.parting[AILMENT_BLANK]);
}

static Figures stuck_head(double step)
{
    Figures figures = trailing_head(step);
    figures.rnnt_loss = 200;
    figures.rnnt_error = 1;
    return figures;
}

static Figures creeping_head(double step)
{
    Figures figures = stuck_head(step);
    figures.rnnt_loss = falling(step, 200, 0, 2000);
    return figures;
}

static Figures stuck_blank_head(double step)
{
    return (Figures){100, 100, 1, 1, falling(step, 100, 5, 50), falling(step, 1, 0.1, 50)};
}

static void a_head_that_stays_behind_is_named(void **state)
{
    (void)state;
    expect((Trial){stuck_head, 1000, 100}, AILMENT_HEAD, 200,
           "The rnnt head is not learning: its CER on dev is 100.0% while the ctc head's is 26.6%, "
           "and its loss has gone from 200.000 to 200.000 since step 0. Try a lower --ctc-weight");
    expect((Trial){stuck_head, 1000, 100, .warmup = 450}, AILMENT_HEAD, 500, "since step 300");
    expect((Trial){stuck_blank_head, 2000, 100, true}, AILMENT_HEAD, 300, "higher --ctc-weight");

    expect((Trial){creeping_head, 9000, 500}, AILMENT_HEAD, 3000, "since step 2000");

    Findings brief = follow((Trial){trailing_head, 500, 250});
    assert_true(brief.parting[AILMENT_HEAD]);
    assert_contains(brief.message[AILMENT_HEAD], "The rnnt head has not learned yet");
}

static void the_encoder_that_stays_behind_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        double error;
    } HEADS[] = {{"ctc", 0.91}, {"ctc1", 0.1}, {"ctc2", 1}};
    AUTO(symptoms_free) Symptoms symptoms = {0};
    for (int step = 0; step <= 200; step += 100) {
        AUTO_JSON json_object *line = metrics_line("val", step);
        json_set_string(line, "set", "dev");
        for (size_t i = 0; i < COUNT_OF(HEADS); i++) {
            metrics_add_part(line, HEADS[i].name, MEASURE_LOSS, 100 * HEADS[i].error);
            metrics_add_part(line, HEADS[i].name, MEASURE_CER, HEADS[i].error);
        }
        symptoms_add_line(&symptoms, line);
    }
    Circumstances run = circumstances_of((Trial){.steps = 1000});
    AUTO_FREE char *message = diagnose(AILMENT_HEAD, &symptoms, &run, 200).message;
    assert_non_null(message);
    assert_contains(message, "The ctc2 head is not learning");
    assert_contains(message, "Check that input 2 matches the texts");
}

static Figures overfit(double step)
{
    double past = fmax(step - 200, 0);
    return (Figures){falling(step, 2.4, 0.01, 150), falling(step - past, 2.4, 1, 40) + past / 800,
                     falling(step - past, 0.9, 0.4, 40) + past / 8000};
}

/* As after a rate that was too high. */
static Figures both_losses_rise(double step)
{
    Figures figures = overfit(step);
    figures.training_loss = figures.loss / 2;
    return figures;
}

static void overfitting_takes_a_training_loss_that_falls(void **state)
{
    (void)state;
    expect((Trial){overfit, 1500, 100}, AILMENT_OVERFITTING, 500,
           "the loss on dev has risen from 1.009 to 1.384, and its WER has not beaten the 40.3% of "
           "step 200. Try --patience 3, --augment on, a higher --dropout, or more data.");
    for (uint64_t seed = 1; seed <= 10; seed++) {
        assert_true(follow((Trial){overfit, 1500, 100, .noise = seed}).step[AILMENT_OVERFITTING]);
    }
    assert_int_equal(follow((Trial){both_losses_rise, 1500, 100}).count, 0);
}

static Figures harmed(double step)
{
    return (Figures){falling(step, 2, 0.1, 100), 1 + step / 200, 0.2 + step / 2000};
}

static Figures unmoved(double step)
{
    (void)step;
    return (Figures){1, 1, 0.2};
}

static Figures only_the_loss_gains(double step)
{
    return (Figures){falling(step, 2, 0.1, 100), falling(step, 2, 1, 100), 0.2};
}

static void the_advice_on_no_gain_follows_the_loss(void **state)
{
    (void)state;
    expect((Trial){harmed, 1000, 100}, AILMENT_NO_GAIN, 200,
           "after 200 steps: the WER on dev was 20.0% and has been 25.0% at best, and its loss has "
           "gone from 1.000 to 2.000. Try a lower --lr than 0.001");
    expect((Trial){harmed, 1000, 100, .warmup = 300}, AILMENT_NO_GAIN, 400, "lower --lr");
    expect((Trial){unmoved, 1000, 100}, AILMENT_NO_GAIN, 200, "higher --lr");
    expect((Trial){only_the_loss_gains, 1000, 100}, AILMENT_NO_GAIN, 500, "--normalizer");
    assert_int_equal(follow((Trial){unmoved, 1000, 100, .untrained = true}).count, 0);
}

static void asr_train_is_advised_of_its_own_flags(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments = json_object_new_object();
    Settings espnet = {.opt = "adadelta",
                       .sched = "constant",
                       .eps = 1e-8,
                       .lr = 10,
                       .patience = 3,
                       .augment = true};
    espnet.regimen.arguments = arguments;
    expect((Trial){overfit, 1500, 100, .settings = &espnet}, AILMENT_OVERFITTING, 500,
           "Try a higher --dropout-rate, or more data.");
    expect((Trial){stuck_head, 1000, 100, .settings = &espnet}, AILMENT_HEAD, 200,
           "a lower --mtlalpha");
    Trial collapsing = {collapse, 1000, 100, .settings = &espnet};
    expect(collapsing, AILMENT_BLANK, 200, "a lower --eps than 1e-08");
    espnet.opt = "adam";
    expect(collapsing, AILMENT_BLANK, 200, "another --opt");
    espnet.sched = "noam";
    expect(collapsing, AILMENT_BLANK, 200, "a lower --transformer-lr than 10");
}

/* The first step, of those that compute for 0.1 s, at which waiting is found; or 0. */
static int waiting_found_at(int last_step, double wait, int every)
{
    AUTO(symptoms_free) Symptoms symptoms = {0};
    Circumstances run = circumstances_of((Trial){.steps = last_step});
    for (int step = 1; step <= last_step; step++) {
        double waited = step % every == 0 ? wait : 0;
        if (symptoms_add_times(&symptoms, 0.1 + waited, waited)) {
            AUTO_FREE char *message = diagnose(AILMENT_WAITING, &symptoms, &run, step).message;
            if (message) {
                assert_contains(message, "50% of the last 20 steps' time, 2.0 of 4.0 s. Try more "
                                         "--workers than 2");
                return step;
            }
        }
    }
    return 0;
}

static void waiting_must_be_steady_and_costly(void **state)
{
    (void)state;
    assert_int_equal(waiting_found_at(1000, 0.1, 1), 20);
    assert_int_equal(waiting_found_at(500, 0.1, 1), 0);
    assert_int_equal(waiting_found_at(10000, 0.02, 1), 0);
    assert_int_equal(waiting_found_at(10000, 30, 100), 0);
}

static void other_sets_and_odd_lines_count_for_nothing(void **state)
{
    (void)state;
    const char *lines[] = {
        "{\"event\": \"val\", \"step\": 0, \"set\": \"dev\", \"loss\": null, \"cer\": 1.0}",
        "{\"event\": \"val\", \"step\": 0, \"set\": \"more\", \"cer\": 1.0, \"empty\": 1.0}",
        "{\"event\": \"train\", \"step\": 1, \"loss\": null}",
        "{\"event\": \"diagnosis\", \"step\": 1, \"kind\": \"of a later release\"}",
        "{\"event\": \"val\", \"step\": 9000, \"set\": \"dev\", \"loss\": null, \"cer\": 1.0}",
        "{\"event\": \"val\", \"step\": 9000, \"set\": \"more\", \"cer\": 1.0, \"empty\": 1.0}",
        "{\"event\": \"val\"}",
    };
    AUTO(symptoms_free) Symptoms symptoms = {0};
    Findings findings = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        Error error;
        AUTO_JSON json_object *line = json_parse(lines[i], strlen(lines[i]), &error);
        assert_int_equal(symptoms_add_line(&symptoms, line), i == 0 || i == 4);
        examine(&symptoms, (Trial){.steps = 9000}, 9000, &findings);
    }
    assert_int_equal(findings.count, 0);
}

/* Goes on from a checkpoint at `step`, which has that step's validation or not, up to `end`. */
static void resume(const char *folder, int step, bool validated, int end)
{
    Trial trial = {harmed, 1000, 100};
    Validation validations[] = {{0}, {100}, {200}};
    RunState saved = {.step = step};
    saved.validations.items = validations;
    saved.validations.count = step / trial.interval + validated;
    Error error;
    Metrics *metrics = metrics_open(&(RunFolder){(char *)folder, -1}, &saved, clock_seconds(),
                                    &(TrainObserver){0}, &error);
    assert_ok(metrics, &error);
    metrics_diagnose(metrics, circumstances_of(trial));
    for (step += validated ? trial.interval : 0; step <= end; step += trial.interval) {
        assert_ok(metrics_write(metrics, validation_line(trial, step), &error), &error);
    }
    metrics_close(metrics);
}

static void it_is_written_once_wherever_the_run_was_killed(void **state)
{
    (void)state;
    for (int i = 0; i < 6; i++) {
        AUTO_FREE char *name = string_format("%d/metrics.jsonl", i);
        const char *path = scratch_file(name, "");
        AUTO_FREE char *folder = path_parent(path);
        resume(folder, 0, false, 300);
        resume(folder, 100 * (i / 2), i % 2, 400);

        Error error;
        AUTO(buffer_free) Buffer text = {0};
        AUTO(buffer_free) Buffer order = {0};
        assert_ok(file_read(path, 1 << 20, &text, &error), &error);
        for (char *rest = text.data; *rest; rest += strcspn(rest, "\n") + 1) {
            AUTO_JSON json_object *line = json_parse(rest, strcspn(rest, "\n"), &error);
            buffer_printf(&order, "%s %s, ", json_object_get_string(json_member(line, "event")),
                          json_object_get_string(json_member(line, "step")));
        }
        assert_string_equal(order.data,
                            "val 0, val 100, diagnosis 200, val 200, val 300, val 400, ");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_runs_raise_nothing),
        cmocka_unit_test(blank_output_is_told_once_it_is_overdue),
        cmocka_unit_test(a_head_that_stays_behind_is_named),
        cmocka_unit_test(the_encoder_that_stays_behind_is_named),
        cmocka_unit_test(overfitting_takes_a_training_loss_that_falls),
        cmocka_unit_test(the_advice_on_no_gain_follows_the_loss),
        cmocka_unit_test(asr_train_is_advised_of_its_own_flags),
        cmocka_unit_test(waiting_must_be_steady_and_costly),
        cmocka_unit_test(other_sets_and_odd_lines_count_for_nothing),
        cmocka_unit_test(it_is_written_once_wherever_the_run_was_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
