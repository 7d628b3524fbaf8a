#include "audio/augment.h"

#include <math.h>

#include "audio/resampler.h"
#include "base/random.h"

typedef struct Span {
    size_t first;
    size_t count;
} Span;

double speed_draw(uint64_t key)
{
    static const double FACTORS[] = {SLOWEST_SPEED, 1, 1.1};
    Random random = {.key = key};
    return FACTORS[random_below(&random, COUNT_OF(FACTORS))];
}

bool speed_change(Samples *samples, double factor, Error *error)
{
    return factor == 1 || samples_resample(samples, factor, 1, error);
}

/* 0 to `widest` places, anywhere within `length`. */
static Span draw_span(const SpecAugment *settings, Random *random, double widest, int length)
{
    if (settings->below_limits) {
        size_t count = (size_t)fmin(random_uniform(random) * widest, length);
        return (Span){.first = random_below(random, MAX(length - count, 1)), .count = count};
    }
    size_t count = random_below(random, (size_t)fmin(widest, length) + 1);
    return (Span){.first = random_below(random, length - count + 1), .count = count};
}

static void fill(float *values, size_t count, float value)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = value;
    }
}

/* Its start leaves room for the widest, however narrow it turns out. */
static Span draw_side(Random *random, int widest, int length)
{
    widest = MIN(widest, length);
    size_t first = random_below(random, length - widest + 1);
    return (Span){.first = first, .count = random_below(random, widest + 1)};
}

void spec_augment(const SpecAugment *settings, uint64_t key, float *features, int frames, int bins)
{
    Random random = {.key = key};
    for (int mask = 0; mask < settings->rectangles; mask++) {
        Span band = draw_side(&random, settings->rectangle_bins, bins);
        Span time = draw_side(&random, settings->rectangle_frames, frames);
        for (size_t frame = time.first; frame < time.first + time.count; frame++) {
            fill(features + frame * bins + band.first, band.count, 0);
        }
    }
    for (int mask = 0; mask < settings->frequency_masks; mask++) {
        Span span = draw_span(settings, &random, settings->frequency_width, bins);
        for (size_t frame = 0; frame < (size_t)frames; frame++) {
            fill(features + frame * bins + span.first, span.count, settings->fill);
        }
    }
    double widest = settings->time_width ? settings->time_width : settings->time_share * frames;
    for (int mask = 0; mask < settings->time_masks; mask++) {
        Span span = draw_span(settings, &random, widest, frames);
        fill(features + span.first * bins, span.count * bins, settings->fill);
    }
}
