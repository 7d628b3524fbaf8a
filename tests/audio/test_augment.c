#include "audio/quiet.h"
#include "support/support.h"

#include <math.h>

#include "audio/augment.h"

enum { FRAMES = 200, BINS = 80 };

static void speeds_are_drawn_equally_often(void **state)
{
    (void)state;
    const double factors[] = {0.9, 1, 1.1};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        int count = 0;
        for (uint64_t key = 0; key < 3000; key++) {
            count += speed_draw(key) == factors[i];
        }
        assert_in_range(count, 900, 1100);
    }
}

static void speed_moves_length_and_pitch(void **state)
{
    (void)state;
    const double factors[] = {0.9, 1, 1.1};
    const size_t counts[] = {17778, 16000, 14546};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        AUTO(samples_free) Samples samples = {0};
        Error error;
        assert_ok(speed_change(&samples, factors[i], &error), &error);
        for (int at = 0; at < 16000; at++) {
            array_push(&samples, (float)sin(0.1 * at));
        }
        assert_ok(speed_change(&samples, factors[i], &error), &error);
        assert_int_equal(samples.count, counts[i]);
        for (size_t at = 500; at + 500 < samples.count; at++) {
            assert_near(samples.items[at], sin(0.1 * factors[i] * at), 1e-4);
        }
    }
}

static void augment_ones(SpecAugment settings, uint64_t key, float features[FRAMES][BINS])
{
    for (int i = 0; i < FRAMES * BINS; i++) {
        features[i / BINS][i % BINS] = 1;
    }
    spec_augment(&settings, key, &features[0][0], FRAMES, BINS);
}

static void masks_are_whole_bands_up_to_their_widths(void **state)
{
    (void)state;
    int most_bins = 0;
    int most_frames = 0;
    for (uint64_t key = 0; key < 200; key++) {
        float features[FRAMES][BINS];
        augment_ones((SpecAugment){1, 10, 1, 0.1}, key, features);
        bool frame_kept[FRAMES] = {0};
        bool bin_kept[BINS] = {0};
        int frames = FRAMES;
        int bins = BINS;
        for (int i = 0; i < FRAMES * BINS; i++) {
            if (features[i / BINS][i % BINS] != 0) {
                frames -= !frame_kept[i / BINS];
                bins -= !bin_kept[i % BINS];
                frame_kept[i / BINS] = bin_kept[i % BINS] = true;
            }
        }
        for (int i = 0; i < FRAMES * BINS; i++) {
            assert_true(features[i / BINS][i % BINS] ==
                        (frame_kept[i / BINS] && bin_kept[i % BINS]));
        }
        most_bins = MAX(most_bins, bins);
        most_frames = MAX(most_frames, frames);
    }
    assert_int_equal(most_bins, 10);
    assert_int_equal(most_frames, 20);
}

static void masks_follow_from_the_key_and_stay_inside(void **state)
{
    (void)state;
    SpecAugment settings = {2, 27, 5, 0.05};
    float first[FRAMES][BINS];
    float second[FRAMES][BINS];
    augment_ones(settings, 1, first);
    augment_ones(settings, 1, second);
    assert_memory_equal(first, second, sizeof first);
    augment_ones(settings, 2, second);
    assert_memory_not_equal(first, second, sizeof first);

    float small[] = {1, 1, 1, 1};
    spec_augment(&(SpecAugment){9, 27, 9, 2}, 1, small + 1, 1, 2);
    spec_augment(&settings, 1, small, 0, 2);
    assert_true(small[0] == 1 && small[3] == 1);
}

static void masks_below_limits_fall_as_nemos_do(void **state)
{
    (void)state;
    enum { DRAWS = 4000, LENGTH = 10 };
    SpecAugment settings = {.time_masks = 1, .time_share = 0.25, .fill = -1, .below_limits = true};
    double shares[LENGTH + 1] = {0};
    for (uint64_t key = 0; key < DRAWS; key++) {
        float features[LENGTH] = {0};
        spec_augment(&settings, key, features, LENGTH, 1);
        int width = 0;
        for (int i = 0; i < LENGTH; i++) {
            width += features[i] == -1;
        }
        shares[width] += 1.0 / DRAWS;
        assert_true(features[LENGTH - 1] == 0);
    }
    const double expected[] = {0.4, 0.4, 0.2, 0};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_near(shares[i], expected[i], 0.03);
    }

    float features[LENGTH] = {0};
    settings.time_width = 1000000;
    spec_augment(&settings, 1, features, LENGTH, 1);
    assert_true(features[0] == -1 && features[LENGTH - 1] == -1);
}

static void rectangles_cover_a_quarter_of_their_limits_on_average(void **state)
{
    (void)state;
    enum { TALL = 12, WIDE = 10, DRAWS = 2000 };
    /* More frames than there are, as a short clip has. */
    SpecAugment settings = {.rectangles = 1, .rectangle_frames = 50, .rectangle_bins = 4};
    int zeros = 0;
    for (int key = 0; key < DRAWS; key++) {
        float features[TALL * WIDE];
        for (int i = 0; i < TALL * WIDE; i++) {
            features[i] = 1;
        }
        spec_augment(&settings, key, features, TALL, WIDE);
        for (int i = 0; i < TALL * WIDE; i++) {
            zeros += features[i] == 0;
        }
    }
    assert_near((double)zeros / DRAWS, TALL * 4 / 4.0, 1);
}

/* `loud` samples at `level` between two stretches of silence. */
static void expect_trimmed(size_t silent, size_t loud, float level, size_t first, size_t count)
{
    AUTO(samples_free) Samples samples = {0};
    for (size_t i = 0; i < 2 * silent + loud; i++) {
        array_push(&samples, i >= silent && i < silent + loud ? level : 0);
    }
    trim_silence(&samples);
    assert_int_equal(samples.count, count);
    for (size_t i = 0; i < samples.count; i++) {
        assert_true(samples.items[i] ==
                    (first + i >= silent && first + i < silent + loud ? level : 0));
    }
}

static void trimming_keeps_what_librosa_keeps(void **state)
{
    (void)state;
    expect_trimmed(5000, 3000, 0.5f, 4096, 5120);
    expect_trimmed(5000, 3000, 0.005f, 0, 13000);
    expect_trimmed(5000, 0, 0, 0, 10000);
    expect_trimmed(0, 1, 1, 0, 1);
    expect_trimmed(0, 0, 0, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(speeds_are_drawn_equally_often),
        cmocka_unit_test(speed_moves_length_and_pitch),
        cmocka_unit_test(masks_are_whole_bands_up_to_their_widths),
        cmocka_unit_test(masks_follow_from_the_key_and_stay_inside),
        cmocka_unit_test(masks_below_limits_fall_as_nemos_do),
        cmocka_unit_test(rectangles_cover_a_quarter_of_their_limits_on_average),
        cmocka_unit_test(trimming_keeps_what_librosa_keeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
