/* The expected values are FunASR's, from make_encoder_fixtures.py. */
#include <float.h>
#include <math.h>

#include "audio/filter_banks.h"
#include "base/random.h"
#include "formats/tensor_file.h"
#include "support/support.h"

static const FilterBanks PUBLISHED = {16000, 25, 160, 80, WINDOW_HAMMING, true, 32768, 1};

static float *read_expected(const char *name, Shape *shape)
{
    Error error;
    TensorFile *file = tensor_file_open(FIXTURES "/funasr/encoder/expected.safetensors", &error);
    assert_ok(file, &error);
    const StoredTensor *stored = tensor_file_find(file, name);
    assert_non_null(stored);
    *shape = stored->shape;
    float *values = allocate(shape_elements(shape), sizeof *values);
    assert_ok(tensor_file_read(file, stored, values, &error), &error);
    tensor_file_close(file);
    return values;
}

static void assert_as_expected(const char *name, FilterBanks banks, size_t count)
{
    Shape shape;
    AUTO_FREE float *samples = read_expected("samples", &shape);
    AUTO_FREE float *expected = read_expected(name, &shape);
    assert_int_equal(filter_banks_frames(&banks, count), shape.sizes[0]);
    AUTO_FREE float *features = allocate(shape_elements(&shape), sizeof *features);
    filter_banks_apply(&banks, &(Samples){samples, count}, NULL, features);
    for (size_t i = 0; i < shape_elements(&shape); i++) {
        assert_near(features[i], expected[i], 1e-3);
    }
}

static void the_features_are_the_peers(void **state)
{
    (void)state;
    assert_as_expected("banks.published", PUBLISHED, 1200);
    assert_as_expected("banks.short", PUBLISHED, 130);
    assert_as_expected("banks.povey", (FilterBanks){16000, 25, 160, 80, WINDOW_POVEY, false, 32768},
                       1000);
    assert_as_expected("banks.blackman",
                       (FilterBanks){8000, 25, 80, 23, WINDOW_BLACKMAN, true, 32768}, 600);
    assert_as_expected("banks.rectangular",
                       (FilterBanks){16000, 25, 160, 80, WINDOW_RECTANGULAR, true, 1}, 600);
}

/* Each clip has no room to spare, so that the sanitizer sees a frame that leaves it. */
static void silence_of_any_length_lies_at_the_floor(void **state)
{
    (void)state;
    for (size_t count = 0; count < 700; count += count < 20 ? 1 : 37) {
        for (int snip = 0; snip < 2; snip++) {
            FilterBanks banks = PUBLISHED;
            banks.snip_edges = snip;
            banks.hop = count % 2 ? 160 : 3;
            int values = filter_banks_frames(&banks, count) * banks.bins;
            assert_true(count < 2 ? values == 0 : values > 0 || !snip);
            AUTO_FREE float *samples = allocate(count, sizeof *samples);
            AUTO_FREE float *features = allocate(values, sizeof *features);
            filter_banks_apply(&banks, &(Samples){samples, count}, NULL, features);
            for (int i = 0; i < values; i++) {
                assert_near(features[i], logf(FLT_EPSILON), 1e-5);
            }
        }
    }
}

static double mean_power(const float *features, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += (double)expf(features[i]) / count;
    }
    return sum;
}

static void dither_is_as_loud_as_noise_of_its_deviation_and_follows_its_key(void **state)
{
    (void)state;
    enum { COUNT = 16000, VALUES = 98 * 80 };
    static float silence[COUNT], noise[COUNT], features[4][VALUES];
    Random random = {.key = 1};
    for (int i = 0; i < COUNT; i++) {
        noise[i] = (float)random_normal(&random) / 32768;
    }
    filter_banks_apply(&PUBLISHED, &(Samples){noise, COUNT}, NULL, features[0]);
    uint64_t keys[] = {7, 7, 8};
    for (int i = 0; i < 3; i++) {
        filter_banks_apply(&PUBLISHED, &(Samples){silence, COUNT}, &keys[i], features[i + 1]);
    }
    assert_near(mean_power(features[1], VALUES) / mean_power(features[0], VALUES), 1, 0.1);
    assert_memory_equal(features[1], features[2], sizeof features[1]);
    assert_memory_not_equal(features[1], features[3], sizeof features[1]);
    assert_memory_not_equal(features[1], features[1] + 80, 80 * sizeof(float));
}

static void stacking_repeats_the_frames_at_the_ends(void **state)
{
    (void)state;
    Stacking stacking = {7, 6};
    float frames[] = {0, 1, 2, 3, 4, 5, 6, 7};
    float expected[] = {0, 0, 0, 0, 1, 2, 3, 3, 4, 5, 6, 7, 7, 7};
    float stacked[COUNT_OF(expected)];
    assert_int_equal(stacked_frames(stacking, 0), 0);
    assert_int_equal(stacked_frames(stacking, 6), 1);
    assert_int_equal(stacked_frames(stacking, 8), 2);
    stack_frames(stacking, frames, 8, 1, stacked);
    assert_memory_equal(stacked, expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_features_are_the_peers),
        cmocka_unit_test(silence_of_any_length_lies_at_the_floor),
        cmocka_unit_test(dither_is_as_loud_as_noise_of_its_deviation_and_follows_its_key),
        cmocka_unit_test(stacking_repeats_the_frames_at_the_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
