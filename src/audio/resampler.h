/* Mono resampling with libsoxr, giving the samples and the length that librosa does by default. */
#pragma once

#include "audio/audio.h"

typedef struct Resampler Resampler;

/* Between equal rates, samples pass unchanged. */
Resampler *resampler_new(double from_rate, double to_rate, Error *error);
void resampler_free(Resampler *resampler);

/* Appends what the input so far decides. */
bool resampler_push(Resampler *resampler, const float *input, size_t count, Samples *output,
                    Error *error);

/* Appends the rest, which brings the total to ceil(inputs * to_rate / from_rate). */
bool resampler_finish(Resampler *resampler, Samples *output, Error *error);

/* All of that for a whole signal, which it replaces. After a failure the samples are as they were.
 */
bool samples_resample(Samples *samples, double from_rate, double to_rate, Error *error);
