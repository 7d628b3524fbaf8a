#include "train/schedule.h"

#include <math.h>

#include "support/support.h"
#include "train/toy.h"

static const Model FROM_ZERO = {.width = 512};
static const Model FROM_ONE = {.width = 512, .warms_from_one = true};

static Schedule schedule_for(const Model *model, const char *options, int64_t length)
{
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    set_options(&settings, options);
    return schedule_from(&settings, model, length);
}

static Schedule schedule_of(const char *shape, const char *option, const char *value,
                            int64_t length)
{
    AUTO_FREE char *options = string_format("lr=2 sched=%s %s=%s", shape, option, value);
    return schedule_for(&FROM_ZERO, options, length);
}

static void each_shape_follows_its_warm_up(void **state)
{
    (void)state;
    const struct {
        const char *shape;
        double rates[8];
    } cases[] = {
        {"constant", {0, 1, 2, 2, 2, 2, 2, 2}},
        {"linear", {0, 1, 2, 1.5, 1, 0.5, 0, 0}},
        {"cosine", {0, 1, 2, 1 + M_SQRT1_2, 1, 1 - M_SQRT1_2, 0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Schedule schedule = schedule_of(cases[i].shape, "warmup", "2", 6);
        for (size_t done = 0; done < COUNT_OF(cases[i].rates); done++) {
            assert_near(schedule_rate(&schedule, done), cases[i].rates[done], 1e-12);
        }
    }
}

static void the_rate_falls_to_its_floor_and_stays(void **state)
{
    (void)state;
    Schedule schedule = schedule_of("cosine", "min-lr", "0.5", 10);
    assert_near(schedule_rate(&schedule, 0), 2, 1e-12);
    assert_near(schedule_rate(&schedule, 5), 1.25, 1e-12);
    assert_near(schedule_rate(&schedule, 20), 0.5, 1e-12);
}

static void a_share_of_warm_up_rounds_up_but_leaves_a_step_at_the_peak(void **state)
{
    (void)state;
    assert_int_equal(schedule_of("linear", "warmup-ratio", "0.1", 25).warmup, 3);
    assert_int_equal(schedule_of("linear", "warmup-ratio", "1", 25).warmup, 24);
    Schedule single = schedule_of("linear", "warmup-ratio", "0.1", 1);
    assert_near(schedule_rate(&single, 0), 2, 0);
}

/* The rates are those of NeMo's CosineAnnealing and NoamAnnealing. */
static void rates_are_nemos(void **state)
{
    (void)state;
    const int64_t steps[] = {0, 1, 2, 3, 10, 24, 25, 26};
    const struct {
        const char *options;
        double rates[COUNT_OF(steps)];
    } cases[] = {
        {"lr=2 sched=cosine min-lr=0.1 warmup-ratio=0.11",
         {0.6666666666667, 1.333333333333, 2, 1.991151648735, 1.487061785845, 0.1088483512655, 0.1,
          0.1}},
        {"lr=2 sched=cosine warmup-ratio=1",
         {0.07692307692308, 0.1538461538462, 0.2307692307692, 0.3076923076923, 0.8461538461538,
          1.923076923077, 2, 0}},
        {"lr=2 sched=cosine warmup-ratio=0.03",
         {2, 1.992114701314, 1.968583161129, 1.929776485888, 1.309016994375, 0.007885298685522, 0,
          0}},
        {"lr=5 sched=noam min-lr=0.05 warmup=3",
         {0.04252586358999, 0.04252586358999, 0.08505172717997, 0.12757759077, 0.06987712429687,
          0.05, 0.05, 0.05}},
        {"lr=5 sched=noam min-lr=0.02 warmup-ratio=0.5",
         {0.005315732948748, 0.005315732948748, 0.0106314658975, 0.01594719884624, 0.05315732948748,
          0.04510548978044, 0.04419417382416, 0.0433359528301}},
        {"lr=5 sched=noam warmup=0",
         {0.2209708691208, 0.2209708691208, 0.15625, 0.12757759077, 0.06987712429687,
          0.04510548978044, 0.04419417382416, 0.0433359528301}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Schedule schedule = schedule_for(&FROM_ONE, cases[i].options, 25);
        for (size_t at = 0; at < COUNT_OF(steps); at++) {
            assert_near(schedule_rate(&schedule, steps[at]), cases[i].rates[at], 1e-12);
        }
    }
}

static void every_shape_can_warm_from_one(void **state)
{
    (void)state;
    Schedule linear = schedule_for(&FROM_ONE, "lr=3 sched=linear warmup=2", 5);
    Schedule constant = schedule_for(&FROM_ONE, "lr=3 sched=constant warmup=2", 5);
    const double rates[] = {1, 2, 3, 2, 1, 0, 0};
    for (size_t done = 0; done < COUNT_OF(rates); done++) {
        assert_near(schedule_rate(&linear, done), rates[done], 1e-12);
        assert_near(schedule_rate(&constant, done), MIN(done + 1, 3), 1e-12);
    }
}

static void a_family_may_give_its_warm_up_in_steps(void **state)
{
    (void)state;
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    settings_default(&settings, &settings.warmup, "7");
    assert_int_equal(schedule_from(&settings, &FROM_ONE, 100).warmup, 7);
}

static void warmuplr_peaks_at_the_rate_whatever_the_model(void **state)
{
    (void)state;
    for (int warms_from_one = 0; warms_from_one < 2; warms_from_one++) {
        Schedule schedule = schedule_for(warms_from_one ? &FROM_ONE : &FROM_ZERO,
                                         "lr=2 sched=warmuplr warmup=4", 9);
        const double rates[] = {0.5, 1, 1.5, 2, 4 / sqrt(5), 4 / sqrt(6)};
        for (size_t done = 0; done < COUNT_OF(rates); done++) {
            assert_near(schedule_rate(&schedule, done), rates[done], 1e-12);
        }
        assert_near(schedule_rate(&schedule, 399), 0.2, 1e-12);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shape_follows_its_warm_up),
        cmocka_unit_test(the_rate_falls_to_its_floor_and_stays),
        cmocka_unit_test(a_share_of_warm_up_rounds_up_but_leaves_a_step_at_the_peak),
        cmocka_unit_test(rates_are_nemos),
        cmocka_unit_test(every_shape_can_warm_from_one),
        cmocka_unit_test(a_family_may_give_its_warm_up_in_steps),
        cmocka_unit_test(warmuplr_peaks_at_the_rate_whatever_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
