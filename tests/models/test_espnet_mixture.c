/* What a model of two speakers must do, whichever way CTC assigns the texts. */
#include "models/espnet_rig.h"

/* A row's texts become far from equally long. */
static void open_uneven(Rig *rig, const char *name, const char *options)
{
    rig_open_espnet(rig, "cpu", name, options);
    rig->examples[0].labels.count = 1;
    rig->examples[1].second_labels.count = 1;
    rig->examples[2].second_labels.count = 1;
}

static void swap_texts(Example *example)
{
    Tokens first = example->labels;
    example->labels = example->second_labels;
    example->second_labels = first;
}

static void the_order_of_a_rows_texts_does_not_matter(void **state)
{
    AUTO(rig_close) Rig rig;
    open_uneven(&rig, *state, "");
    StepResult given = rig_step(rig_job(&rig));
    swap_texts(&rig.examples[0]);
    swap_texts(&rig.examples[2]);
    StepResult swapped = rig_step(rig_job(&rig));
    assert_true(given.loss > 0);
    assert_true(given.loss == swapped.loss && given.gradient_norm == swapped.gradient_norm);
}

/* It is exact but under --spa, where it allows for the longer text in both voices. */
static void a_rehearsal_foretells_the_memory(void **state)
{
    for (int recompute = 0; recompute < 2; recompute++) {
        AUTO(rig_close) Rig rig;
        open_uneven(&rig, *state, recompute ? "recompute=on" : "");
        StepJob job = rig_job(&rig);
        job.room = SIZE_MAX;
        size_t foretold = rehearse_step(&job).reach;
        pool_reach(rig.device->pool);
        rig_step(rig_job(&rig));
        size_t least = string_ends_with(*state, "spa") ? foretold / 10 * 9 : foretold;
        assert_in_range(pool_reach(rig.device->pool), least, foretold);
    }
}

static void splitting_a_batch_changes_nothing(void **state)
{
    AUTO(rig_close) Rig rig;
    open_uneven(&rig, *state, "dropout=0.1");
    StepJob job = rig_job(&rig);
    StepResult whole = rig_step(job);
    job.room = 1;
    StepResult split = rig_step(job);
    assert_int_equal(split.fit.heaviest_count, 1);
    assert_near(split.loss, whole.loss, 1e-5 * whole.loss);
    assert_near(split.gradient_norm, whole.gradient_norm, 1e-5 * whole.gradient_norm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(the_order_of_a_rows_texts_does_not_matter, "mixtures/spa"),
        cmocka_unit_test_prestate(a_rehearsal_foretells_the_memory, "mixtures/spa"),
        cmocka_unit_test_prestate(a_rehearsal_foretells_the_memory, "mixtures/rnn_pooled"),
        cmocka_unit_test_prestate(a_rehearsal_foretells_the_memory, "mixtures/linear"),
        cmocka_unit_test_prestate(splitting_a_batch_changes_nothing, "mixtures/spa"),
        cmocka_unit_test_prestate(splitting_a_batch_changes_nothing, "mixtures/linear"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
