#include "train/state.h"

#include <math.h>
#include <string.h>

#include "support/support.h"

static Error error;

/* A validation every ten steps. The first set has these WERs; all else ranks the other way. */
static RunState state_with(const double *wers, size_t count)
{
    RunState run = {.monitor = MEASURE_WER};
    strings_add(&run.sets, "dev");
    strings_add(&run.sets, "other");
    for (size_t i = 0; i < count; i++) {
        Scores *sets = allocate(2, sizeof *sets);
        sets[0] = (Scores){{1 - wers[i], wers[i], 1 - wers[i]}};
        sets[1] = (Scores){{1 - wers[i], 1 - wers[i], 1 - wers[i]}};
        array_push(&run.validations, (Validation){10 * (int64_t)i, sets});
    }
    return run;
}

static void a_state_survives_being_written_and_read(void **state)
{
    (void)state;
    AUTO(state_free) RunState run = state_with((double[]){1.0 / 3, NAN}, 2);
    run.step = 5000000000;
    run.updates = 11;
    run.epoch = 2;
    run.position = 7;
    run.schedule_length = 40;
    run.batch_ranks = 3;
    run.moments_from = 5;
    run.redraw = REDRAW_UNSAVED;
    run.base_checksum = UINT32_MAX;
    run.train_checksum = 1;
    run.val_checksum = 2;
    run.settings = json_object_new_object();
    json_set_real(run.settings, "lr", 1e-5);
    json_set_string(run.settings, "monitor", "wer");
    array_push(&run.late_drops, (LateDrop){3, ROW_MISSING_AUDIO, string_copy("it is cut")});

    AUTO_JSON json_object *written = state_to_json(&run);
    AUTO_FREE char *text = json_line(written);
    AUTO_JSON json_object *parsed = json_parse(text, strlen(text), &error);
    AUTO(state_free) RunState back = {0};
    assert_ok(parsed && state_from_json(&back, parsed, &error), &error);
    assert_memory_equal(&back, &run, offsetof(RunState, val_checksum) + sizeof run.val_checksum);
    assert_near(state_validation_at(&back, 0)->sets[0].of[MEASURE_WER], 1.0 / 3, 0);
    assert_true(isnan(state_validation_at(&back, 10)->sets[1].of[MEASURE_CER]));
    assert_int_equal(back.monitor, MEASURE_WER);
    assert_int_equal(back.late_drops.count, 1);
    assert_true(back.late_drops.items && back.late_drops.items[0].verdict == ROW_MISSING_AUDIO);
    assert_contains(text, "{\"row\": 3, \"reason\": \"missing_audio\", \"cause\": \"it is cut\"}");
    AUTO_JSON json_object *rewritten = state_to_json(&back);
    AUTO_FREE char *again = json_line(rewritten);
    assert_string_equal(again, text);
}

static void a_missing_part_is_named(void **state)
{
    (void)state;
    const char *keys[] = {"step", "position", "train_checksum", "sets", "validations"};
    AUTO(state_free) RunState run = state_with((double[]){0.5}, 1);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_JSON json_object *json = state_to_json(&run);
        json_object_object_del(json, keys[i]);
        AUTO(state_free) RunState back = {0};
        assert_fails(state_from_json(&back, json, &error), &error, keys[i]);
    }
}

static void the_best_is_the_earliest_lowest_of_the_first_set(void **state)
{
    (void)state;
    assert_null(state_best(&(RunState){0}));
    AUTO(state_free) RunState run = state_with((double[]){NAN, 0.5, 0.2, 0.9, 0.2}, 5);
    assert_int_equal(state_best(&run)->step, 20);
    const size_t ranks[] = {4, 2, 0, 3, 1};
    AUTO_FREE Validation *order = state_best_first(&run);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        assert_int_equal(order[ranks[i]].step, 10 * i);
        assert_int_equal(state_rank(&run, state_validation_at(&run, 10 * (int64_t)i)), ranks[i]);
    }
    assert_null(state_validation_at(&run, 15));
    run.monitor = MEASURE_LOSS;
    assert_int_equal(state_best(&run)->step, 30);
}

static void random_weights_are_never_the_best(void **state)
{
    (void)state;
    AUTO(state_free) RunState run = state_with((double[]){0.9, 1, 1, 1.2}, 4);
    run.starts_untrained = true;
    AUTO_JSON json_object *json = state_to_json(&run);
    AUTO(state_free) RunState back = {0};
    assert_ok(state_from_json(&back, json, &error), &error);
    back.monitor = run.monitor;
    assert_int_equal(state_best(&back)->step, 20);
    assert_int_equal(state_rank(&back, state_validation_at(&back, 0)), 3);
}

static void patience_counts_from_the_last_gain_that_was_large_enough(void **state)
{
    (void)state;
    AUTO(state_free) RunState run = state_with((double[]){0.5, 0.46, 0.42, 0.38, 0.38, NAN}, 6);
    assert_int_equal(state_stale_validations(&run, NULL, 0), 2);
    assert_int_equal(state_stale_validations(&run, NULL, 0.05), 3); /* small gains add up */
    assert_int_equal(state_stale_validations(&run, NULL, 0.2), 5);
}

static void a_regimen_judges_the_ends_of_epochs_by_named_figures(void **state)
{
    (void)state;
    AUTO(state_free) RunState run = state_with((double[6]){0}, 6);
    const double accuracies[] = {0.5, 0.9, 0.4, 0.5, 0.6, 0.55};
    const int64_t epochs[] = {1, 0, 2, 3, 4, 5};
    for (size_t i = 0; i < run.validations.count; i++) {
        Validation *validation = &run.validations.items[i];
        validation->epochs = epochs[i];
        validation->figures = json_object_new_object();
        json_set_real(validation->figures, "acc", accuracies[i]);
        json_set_real(validation->figures, "train_loss", accuracies[i]);
    }
    AUTO_JSON json_object *json = state_to_json(&run);
    AUTO(state_free) RunState read = {.criterion = "acc"};
    assert_true(state_from_json(&read, json, &error));
    assert_int_equal(state_best(&read)->step, 40);
    assert_int_equal(state_setbacks(&read, 40), 1); /* a tie is none */
    assert_int_equal(state_setbacks(&read, 50), 2);
    assert_int_equal(state_stale_validations(&read, "acc", 0), 1);
    assert_int_equal(state_stale_validations(&read, "train_loss", 0), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_state_survives_being_written_and_read),
        cmocka_unit_test(a_missing_part_is_named),
        cmocka_unit_test(the_best_is_the_earliest_lowest_of_the_first_set),
        cmocka_unit_test(random_weights_are_never_the_best),
        cmocka_unit_test(patience_counts_from_the_last_gain_that_was_large_enough),
        cmocka_unit_test(a_regimen_judges_the_ends_of_epochs_by_named_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
