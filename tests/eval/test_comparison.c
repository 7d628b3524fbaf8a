#include <math.h>

#include "eval/comparison.h"
#include "support/support.h"

enum { ROWS = 400, WORDS = 10 };

/* Rows of WORDS words, with so many errors. */
static Attempt attempt_with(int (*errors)(int row))
{
    Attempt attempt = {.scores = allocate(ROWS, sizeof(Score))};
    for (int row = 0; row < ROWS; row++) {
        attempt.scores[row].words = (Edits){WORDS, errors(row)};
    }
    return attempt;
}

static int none_or_eight(int row)
{
    return row % 2 * 8;
}

static int eight_or_none(int row)
{
    return none_or_eight(row + 1);
}

static int one_or_nine(int row)
{
    return none_or_eight(row) + 1;
}

static Interval interval_of(int (*before)(int), int (*after)(int), size_t rows)
{
    AUTO(comparison_free) Comparison comparison = {.count = rows, .after = attempt_with(after)};
    if (before) {
        comparison.before = attempt_with(before);
    }
    Interval intervals[UNIT_COUNT];
    comparison_intervals(&comparison, intervals);
    return intervals[UNIT_WORDS];
}

/* A thousand resamples place each end to about a tenth of the mean's deviation. */
static void assert_normal(Interval interval, double mean, double deviation_of_a_row)
{
    double deviation = deviation_of_a_row / sqrt(ROWS);
    assert_near(interval.low, mean - 1.96 * deviation, 0.25 * deviation);
    assert_near(interval.high, mean + 1.96 * deviation, 0.25 * deviation);
}

static void many_rows_give_the_normal_interval(void **state)
{
    (void)state;
    assert_normal(interval_of(NULL, none_or_eight, ROWS), 0.4, 0.4);
    assert_normal(interval_of(eight_or_none, none_or_eight, ROWS), 0, 0.8);
}

static void both_attempts_get_the_same_rows(void **state)
{
    (void)state;
    Interval interval = interval_of(one_or_nine, none_or_eight, ROWS);
    assert_near(interval.low, -0.1, 1e-12);
    assert_near(interval.high, -0.1, 1e-12);
}

static void one_row_has_no_interval(void **state)
{
    (void)state;
    assert_true(isnan(interval_of(one_or_nine, none_or_eight, 1).low));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_rows_give_the_normal_interval),
        cmocka_unit_test(both_attempts_get_the_same_rows),
        cmocka_unit_test(one_row_has_no_interval),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
