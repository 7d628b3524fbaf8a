/* The masks that Mask-CTC trains with. */
#include <math.h>

#include "models/espnet/mask_ctc.h"
#include "support/support.h"

enum { LENGTH = 4, PATTERNS = 1 << LENGTH, ROWS = 20000 };

/* ESPnet's: from 1 to LENGTH positions, each of which is any. */
static void fill_chances(double chances[PATTERNS])
{
    double before[PATTERNS] = {1};
    for (int draw = 0; draw < LENGTH; draw++) {
        double after[PATTERNS] = {0};
        for (int i = 0; i < PATTERNS * LENGTH; i++) {
            after[i / LENGTH | 1 << i % LENGTH] += before[i / LENGTH] / LENGTH;
        }
        for (int pattern = 0; pattern < PATTERNS; pattern++) {
            before[pattern] = after[pattern];
            chances[pattern] += after[pattern] / LENGTH;
        }
    }
}

static void check_distribution(bool by_key)
{
    int seen[PATTERNS] = {0};
    for (int row = 0; row < ROWS; row++) {
        int32_t labels[LENGTH] = {1, 2, by_key ? 3 : row, 4};
        bool masked[LENGTH] = {false};
        mask_ctc_draw(by_key ? row : 0, &(Tokens){.items = labels, .count = LENGTH}, masked);
        int pattern = 0;
        for (int i = 0; i < LENGTH; i++) {
            pattern |= masked[i] << i;
        }
        seen[pattern]++;
    }
    double chances[PATTERNS] = {0};
    fill_chances(chances);
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        double expected = ROWS * chances[pattern];
        assert_near(seen[pattern], expected, 4 * sqrt(expected));
    }
}

static void one_text_gets_espnets_distribution_over_its_keys(void **state)
{
    (void)state;
    check_distribution(true);
}

static void so_do_the_texts_of_a_validation_under_their_one_key(void **state)
{
    (void)state;
    check_distribution(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_text_gets_espnets_distribution_over_its_keys),
        cmocka_unit_test(so_do_the_texts_of_a_validation_under_their_one_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
