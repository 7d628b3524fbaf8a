#include "audio/mel_filters.h"

#include <math.h>

#include "base/memory.h"

/* The run of frequencies where one filter is not zero. */
typedef struct Band {
    int first;
    int count;
} Band;

struct MelFilters {
    ARRAY(Band) bands;
    ARRAY(float) weights; /* each band's, end to end */
};

/* Slaney's scale is linear up to a knee, and above it takes 27 steps for a factor of 6.4. */
#define LINEAR_STEP (200.0 / 3)
#define LOG_STEP (log(6.4) / 27)
#define KNEE_HERTZ 1000.0
#define KNEE_MEL (KNEE_HERTZ / LINEAR_STEP)

static double slaney_mel(double hertz)
{
    return hertz < KNEE_HERTZ ? hertz / LINEAR_STEP : KNEE_MEL + log(hertz / KNEE_HERTZ) / LOG_STEP;
}

static double slaney_hertz(double mel)
{
    return mel < KNEE_MEL ? mel * LINEAR_STEP : KNEE_HERTZ * exp((mel - KNEE_MEL) * LOG_STEP);
}

/* Filter i rises from corner i, peaks at the next, and ends at the one after. */
static double corner_hertz(const MelLayout *layout, int corner)
{
    double lowest = slaney_mel(layout->lowest);
    double highest = slaney_mel(layout->highest);
    double step = (highest - lowest) / (layout->bins + 1);
    return slaney_hertz(corner > layout->bins ? highest : corner * step + lowest);
}

float *mel_triangles(const MelLayout *layout)
{
    size_t frequencies = layout->fft_size / 2 + 1;
    double hertz_step = (double)layout->rate / layout->fft_size;
    float *weights = allocate(layout->bins * frequencies, sizeof *weights);
    for (int bin = 0; bin < layout->bins; bin++) {
        double low = corner_hertz(layout, bin);
        double peak = corner_hertz(layout, bin + 1);
        double high = corner_hertz(layout, bin + 2);
        double scale = layout->norm == MEL_EQUAL_PEAKS ? 1 : 2 / (high - low);
        for (size_t i = 0; i < frequencies; i++) {
            double hertz = (double)i * hertz_step;
            double height = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak));
            if (layout->norm == MEL_EQUAL_AREAS_AS_LIBROSA) {
                height = (float)height;
            }
            weights[bin * frequencies + i] = height > 0 ? (float)(height * scale) : 0;
        }
    }
    return weights;
}

static double kaldi_mel(double hertz)
{
    return 1127 * log(1 + hertz / 700);
}

/* Rounded as torchaudio rounds them. The highest frequency has no part in any. */
float *mel_triangles_as_kaldi(const MelLayout *layout)
{
    size_t frequencies = layout->fft_size / 2 + 1;
    float hertz_step = (float)((double)layout->rate / layout->fft_size);
    double lowest = kaldi_mel(layout->lowest);
    float step = (float)((kaldi_mel(layout->highest) - lowest) / (layout->bins + 1));
    float *weights = allocate(layout->bins * frequencies, sizeof *weights);
    for (size_t i = 0; i + 1 < frequencies; i++) {
        float mel = 1127 * logf(1 + hertz_step * (float)i / 700);
        for (int bin = 0; bin < layout->bins; bin++) {
            float low = (float)lowest + (float)bin * step;
            float peak = (float)lowest + (float)(bin + 1) * step;
            float high = (float)lowest + (float)(bin + 2) * step;
            if (mel > low && mel < high) {
                weights[bin * frequencies + i] =
                    fminf((mel - low) / (peak - low), (high - mel) / (high - peak));
            }
        }
    }
    return weights;
}

MelFilters *mel_filters_new(const float *weights, int bins, int frequencies)
{
    MelFilters *filters = allocate(1, sizeof *filters);
    for (int bin = 0; bin < bins; bin++, weights += frequencies) {
        int first = 0;
        int end = frequencies;
        while (first < end && weights[first] == 0) {
            first++;
        }
        while (first < end && weights[end - 1] == 0) {
            end--;
        }
        for (int i = first; i < end; i++) {
            array_push(&filters->weights, weights[i]);
        }
        array_push(&filters->bands, (Band){.first = first, .count = end - first});
    }
    return filters;
}

void mel_filters_free(MelFilters *filters)
{
    free(filters->bands.items);
    free(filters->weights.items);
    free(filters);
}

void mel_filters_apply(const MelFilters *filters, const float *spectrum, float *energies)
{
    const float *weight = filters->weights.items;
    for (size_t bin = 0; bin < filters->bands.count; bin++) {
        Band band = filters->bands.items[bin];
        float sum = 0;
        for (int i = 0; i < band.count; i++) {
            sum += *weight++ * spectrum[band.first + i];
        }
        energies[bin] = sum;
    }
}
