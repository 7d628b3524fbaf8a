/* SpecAugment as ESPnet draws it, which is not as augment.h does: time_warp, freq_mask, time_mask,
 * and spec_augment, which is those three in turn. */
#include <math.h>

#include "audio/steps/step.h"

enum { MOST_MASKS = 1000, WIDEST = 1 << 20 };

typedef struct Bands {
    int count;
    int limit; /* each is narrower than this */
} Bands;

typedef struct Masks {
    int warp; /* the most frames by which a point moves */
    const char *mode;
    Bands frequency;
    Bands time;
    bool zeros; /* rather than the mean */
} Masks;

/* Keys's kernel with a = -0.5. */
static double cubic(double distance)
{
    double x = fabs(distance);
    if (x < 1) {
        return (1.5 * x - 2.5) * x * x + 1;
    }
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/* Pillow's bicubic resizing along one axis: the kernel widens when it shrinks, and its weights are
 * scaled to a sum of 1 where it overhangs an end. */
static void stretch(const float *from, size_t from_rows, float *to, size_t to_rows, size_t columns)
{
    double scale = (double)from_rows / to_rows;
    double width = fmax(scale, 1);
    for (size_t row = 0; row < to_rows; row++, to += columns) {
        double centre = (row + 0.5) * scale;
        size_t first = (size_t)fmax(centre - 2 * width + 0.5, 0);
        size_t end = (size_t)fmin(centre + 2 * width + 0.5, from_rows);
        double total = 0;
        for (size_t i = first; i < end; i++) {
            total += cubic((i + 0.5 - centre) / width);
        }
        for (size_t i = first; i < end; i++) {
            float weight = (float)(cubic((i + 0.5 - centre) / width) / total);
            for (size_t column = 0; column < columns; column++) {
                to[column] += weight * from[i * columns + column];
            }
        }
    }
}

static void warp_time(size_t reach, Random *random, Features *features)
{
    size_t rows = features->shape.rows;
    size_t columns = features->shape.columns;
    if (reach == 0 || rows <= 2 * reach) {
        return;
    }
    size_t point = reach + random_below(random, rows - 2 * reach);
    size_t moved = point - reach + 1 + random_below(random, 2 * reach);
    Features warped = features_new(features->shape);
    stretch(features->values, point, warped.values, moved, columns);
    stretch(features->values + point * columns, rows - point, warped.values + moved * columns,
            rows - moved, columns);
    features_replace(features, warped);
}

static float mean_of(const Features *features)
{
    size_t count = feature_floats(features->shape);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += features->values[i];
    }
    return (float)(sum / count);
}

/* Each band has two sizes: one is the room that its start leaves, and the other its width. All the
 * sizes are drawn before the first start. */
static void mask_bands(Bands bands, bool in_time, bool zeros, Random *random, Features *features)
{
    size_t columns = feature_floats(features->shape) / features->shape.rows;
    size_t length = in_time ? features->shape.rows : columns;
    Random sizes = *random;
    random->position += 2 * (uint64_t)bands.count;
    for (int band = 0; bands.limit > 0 && band < bands.count; band++) {
        size_t room = random_below(&sizes, bands.limit);
        size_t width = random_below(&sizes, bands.limit);
        if (room >= length) {
            continue;
        }
        size_t first = random_below(random, length - room);
        size_t end = room ? MIN(first + width, length) : first;
        float fill = zeros ? 0 : mean_of(features);
        for (size_t row = in_time ? first : 0; row < (in_time ? end : features->shape.rows);
             row++) {
            for (size_t i = in_time ? 0 : first; i < (in_time ? columns : end); i++) {
                features->values[row * columns + i] = fill;
            }
        }
    }
}

static bool prepare(void *settings, Error *error)
{
    const Masks *masks = settings;
    return !masks->mode || string_equal(masks->mode, "PIL") ||
           FAIL(error, "only the mode PIL is supported, not %s", masks->mode);
}

static bool apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Masks *masks = settings;
    warp_time(masks->warp, &call->random, features);
    mask_bands(masks->frequency, false, masks->zeros, &call->random, features);
    mask_bands(masks->time, true, masks->zeros, &call->random, features);
    return true;
}

/* Frames are masked in every channel, and those of a spectrum too. */
static bool time_shape(const void *settings, const StepCall *call, SignalShape *shape, Error *error)
{
    return ((const Masks *)settings)->zeros || step_needs_real(settings, call, shape, error);
}

#define AT(member) offsetof(Masks, member)
#define ZEROS_KEY                                \
    {                                            \
        "replace_with_zero", KEY_BOOL, AT(zeros) \
    }
#define MASK_STEP(step_name, step_keys, ...)                                                \
    {                                                                                       \
        .name = (step_name), .training_only = true, .keys = (step_keys),                    \
        .defaults = &(const Masks){__VA_ARGS__}, .size = sizeof(Masks), .prepare = prepare, \
        .shape = step_needs_real, .apply = apply                                            \
    }

static const StepKey WARP_KEYS[] = {
    {"max_time_warp", KEY_INT, AT(warp), 0, WIDEST},
    {"mode", KEY_TEXT, AT(mode)},
    {"inplace", KEY_SILENT},
    {0},
};
const StepType TIME_WARP_STEP = MASK_STEP("time_warp", WARP_KEYS, .warp = 80);

static const StepKey FREQUENCY_KEYS[] = {
    {"F", KEY_INT, AT(frequency.limit), 0, WIDEST},
    {"n_mask", KEY_INT, AT(frequency.count), 0, MOST_MASKS},
    ZEROS_KEY,
    {"inplace", KEY_SILENT},
    {0},
};
const StepType FREQUENCY_MASK_STEP =
    MASK_STEP("freq_mask", FREQUENCY_KEYS, .frequency = {2, 30}, .zeros = true);

static const StepKey TIME_KEYS[] = {
    {"T", KEY_INT, AT(time.limit), 0, WIDEST},
    {"n_mask", KEY_INT, AT(time.count), 0, MOST_MASKS},
    ZEROS_KEY,
    {"inplace", KEY_SILENT},
    {0},
};
const StepType TIME_MASK_STEP = {
    .name = "time_mask",
    .training_only = true,
    .channels = CHANNELS_TOGETHER,
    .keys = TIME_KEYS,
    .defaults = &(const Masks){.time = {2, 40}, .zeros = true},
    .size = sizeof(Masks),
    .shape = time_shape,
    .apply = apply,
};

static const StepKey ALL_KEYS[] = {
    {"resize_mode", KEY_TEXT, AT(mode)},
    {"max_time_warp", KEY_INT, AT(warp), 0, WIDEST},
    {"max_freq_width", KEY_INT, AT(frequency.limit), 0, WIDEST},
    {"n_freq_mask", KEY_INT, AT(frequency.count), 0, MOST_MASKS},
    {"max_time_width", KEY_INT, AT(time.limit), 0, WIDEST},
    {"n_time_mask", KEY_INT, AT(time.count), 0, MOST_MASKS},
    ZEROS_KEY,
    {"inplace", KEY_SILENT},
    {0},
};
const StepType SPEC_AUGMENT_STEP = MASK_STEP("spec_augment", ALL_KEYS, .warp = 80,
                                             .frequency = {2, 27}, .time = {2, 100}, .zeros = true);
