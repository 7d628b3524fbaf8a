/* What a model of several encoders promises besides ESPnet's values. */
#include "models/espnet_rig.h"

static void a_rehearsal_foretells_the_memory(void **state)
{
    (void)state;
    for (int recompute = 0; recompute < 2; recompute++) {
        AUTO(rig_close) Rig rig;
        rig_open_espnet(&rig, "cpu", "streams/unlike", recompute ? "recompute=on" : "");
        StepJob job = rig_job(&rig);
        job.room = SIZE_MAX;
        size_t foretold = rehearse_step(&job).reach;
        pool_reach(rig.device->pool);
        rig_step(rig_job(&rig));
        assert_int_equal(pool_reach(rig.device->pool), foretold);
    }
}

static void splitting_a_batch_changes_nothing(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open_espnet(&rig, "cpu", "streams/shared_head", "dropout=0.1");
    StepJob job = rig_job(&rig);
    StepResult whole = rig_step(job);
    job.room = 1;
    StepResult split = rig_step(job);
    assert_int_equal(split.fit.heaviest_count, 1);
    assert_near(split.gradient_norm, whole.gradient_norm, 1e-5 * whole.gradient_norm);
    for (int kind = 0; kind < rig.model->loss_count; kind++) {
        assert_near(split.losses[kind], whole.losses[kind], 1e-5 * whole.losses[kind]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rehearsal_foretells_the_memory),
        cmocka_unit_test(splitting_a_batch_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
