#include "audio/filter_banks.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "audio/dither.h"
#include "audio/mel_filters.h"
#include "audio/stft.h"
#include "base/random.h"

static const float PREEMPHASIS = 0.97f;
static const double LOWEST_HERTZ = 20;

int filter_banks_samples(int rate, double ms)
{
    return (int)(rate * ms * 0.001);
}

static int frame_size(const FilterBanks *banks, size_t samples)
{
    double clip_ms = (double)samples / banks->rate * 1000;
    return filter_banks_samples(banks->rate, fmin(banks->frame_ms, clip_ms));
}

int filter_banks_frames(const FilterBanks *banks, size_t samples)
{
    size_t size = frame_size(banks, samples);
    size_t hop = banks->hop;
    if (size < 2) {
        return 0;
    }
    return (int)(banks->snip_edges ? 1 + (samples - size) / hop : (samples + hop / 2) / hop);
}

/* Kaldi's mirror repeats the sample at each end. No frame reaches past the first image. */
static void cut_frame(const FilterBanks *banks, const Samples *samples, int index, int size,
                      float *frame)
{
    ptrdiff_t count = (ptrdiff_t)samples->count;
    ptrdiff_t first = (ptrdiff_t)index * banks->hop;
    first -= banks->snip_edges ? 0 : size / 2 - banks->hop / 2;
    for (int i = 0; i < size; i++) {
        ptrdiff_t at = first + i;
        at = at < 0 ? -1 - at : at < count ? at : 2 * count - 1 - at;
        frame[i] = samples->items[at] * banks->gain;
    }
}

static void centre_and_emphasise(float *frame, int size)
{
    double sum = 0;
    for (int i = 0; i < size; i++) {
        sum += frame[i];
    }
    float mean = (float)(sum / size);
    for (int i = size - 1; i >= 0; i--) {
        frame[i] = (frame[i] - mean) - PREEMPHASIS * (frame[MAX(i - 1, 0)] - mean);
    }
}

/* A clip's own length may set the frame's, so the tables are made for each. That takes as long as
 * a few frames do. */
void filter_banks_apply(const FilterBanks *banks, const Samples *samples,
                        const uint64_t *dither_key, float *features)
{
    int frames = filter_banks_frames(banks, samples->count);
    if (frames == 0) {
        return;
    }
    int size = frame_size(banks, samples->count);
    int fft_size = 2;
    while (fft_size < size) {
        fft_size *= 2;
    }
    AUTO_FREE float *taper = window_new(banks->window, size, false);
    AUTO_FREE float *window = allocate(fft_size, sizeof *window);
    memcpy(window, taper, size * sizeof *window);
    MelLayout layout = {banks->rate, fft_size, banks->bins, LOWEST_HERTZ, banks->rate / 2.0};
    AUTO_FREE float *weights = mel_triangles_as_kaldi(&layout);
    MelFilters *filters = mel_filters_new(weights, banks->bins, fft_size / 2 + 1);
    Stft *stft = stft_new(window, fft_size);
    Dither dither;
    dither_prepare(&dither, banks->dither);

    AUTO_FREE float *frame = allocate(fft_size, sizeof *frame);
    for (int i = 0; i < frames; i++, features += banks->bins) {
        cut_frame(banks, samples, i, size, frame);
        if (dither_key && banks->dither > 0) { /* frames that overlap do not share their noise */
            dither_add(&dither, random_key(*dither_key, RANDOM_DITHER, i), frame, size);
        }
        centre_and_emphasise(frame, size);
        mel_filters_apply(filters, stft_power(stft, frame), features);
        for (int bin = 0; bin < banks->bins; bin++) {
            features[bin] = logf(MAX(features[bin], FLT_EPSILON));
        }
    }
    stft_free(stft);
    mel_filters_free(filters);
}

int stacked_frames(Stacking stacking, int frames)
{
    return CEIL_DIV(frames, stacking.step);
}

void stack_frames(Stacking stacking, const float *features, int frames, int bins, float *stacked)
{
    for (int centre = 0; centre < frames; centre += stacking.step) {
        for (int i = 0; i < stacking.count; i++, stacked += bins) {
            int source = centre - (stacking.count - 1) / 2 + i;
            source = MIN(MAX(source, 0), frames - 1);
            memcpy(stacked, features + (size_t)source * bins, bins * sizeof *stacked);
        }
    }
}
