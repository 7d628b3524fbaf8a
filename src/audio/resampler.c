#include "audio/resampler.h"

#include <math.h>
#include <soxr.h>

/* libsoxr buffers all that it is given, and a small buffer stays in the cache. */
enum { PIECE_SAMPLES = 4096 };

struct Resampler {
    soxr_t soxr; /* NULL between equal rates */
    double ratio;
    size_t taken;
    size_t given;
};

Resampler *resampler_new(double from_rate, double to_rate, Error *error)
{
    soxr_t soxr = NULL;
    if (from_rate != to_rate) {
        soxr_error_t failure = NULL;
        soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
        soxr = soxr_create(from_rate, to_rate, 1, &failure, NULL, &quality, NULL);
        if (!soxr) {
            error_set(error, "cannot resample from %g to %g Hz: %s", from_rate, to_rate, failure);
            return NULL;
        }
    }
    Resampler *resampler = allocate(1, sizeof *resampler);
    *resampler = (Resampler){.soxr = soxr, .ratio = to_rate / from_rate};
    return resampler;
}

void resampler_free(Resampler *resampler)
{
    if (resampler) {
        soxr_delete(resampler->soxr);
        free(resampler);
    }
}

static size_t samples_owed(const Resampler *resampler)
{
    return (size_t)ceil((double)resampler->taken * resampler->ratio) - resampler->given;
}

/* A NULL input drains the filter. */
static bool process(Resampler *resampler, const float *input, size_t count, Samples *output,
                    Error *error)
{
    resampler->taken += count;
    size_t room = samples_owed(resampler);
    array_reserve(output, output->count + room);
    size_t made = 0;
    soxr_error_t failure = soxr_process(resampler->soxr, input, count, NULL,
                                        output->items + output->count, room, &made);
    output->count += made;
    resampler->given += made;
    return !failure || FAIL(error, "cannot resample: %s", failure);
}

bool resampler_push(Resampler *resampler, const float *input, size_t count, Samples *output,
                    Error *error)
{
    if (!resampler->soxr) {
        samples_append(output, input, count);
        return true;
    }
    array_reserve(output, output->count + samples_owed(resampler) +
                              (size_t)((double)count * resampler->ratio) + 1);
    for (size_t at = 0; at < count; at += PIECE_SAMPLES) {
        if (!process(resampler, input + at, MIN(count - at, PIECE_SAMPLES), output, error)) {
            return false;
        }
    }
    return true;
}

bool resampler_finish(Resampler *resampler, Samples *output, Error *error)
{
    if (resampler->soxr && !process(resampler, NULL, 0, output, error)) {
        return false;
    }
    /* libsoxr rounds the length to the nearest sample, and librosa pads it to the next. */
    for (; samples_owed(resampler) > 0; resampler->given++) {
        array_push(output, 0.0f);
    }
    return true;
}

bool samples_resample(Samples *samples, double from_rate, double to_rate, Error *error)
{
    Resampler *resampler = resampler_new(from_rate, to_rate, error);
    Samples changed = {0};
    bool ok = resampler &&
              resampler_push(resampler, samples->items, samples->count, &changed, error) &&
              resampler_finish(resampler, &changed, error);
    resampler_free(resampler);
    if (!ok) {
        samples_free(&changed);
        return false;
    }
    samples_free(samples);
    *samples = changed;
    return true;
}
