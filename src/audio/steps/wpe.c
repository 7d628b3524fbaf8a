/* wpe: dereverberation by weighted prediction error, as nara_wpe computes it. At each frequency,
 * a frame loses what a linear filter predicts of it from earlier frames of all channels. The filter
 * is the least-squares one, with each frame weighed by the inverse of the power that was left. */
#include <complex.h>
#include <math.h>
#include <string.h>

#include "audio/steps/step.h"

enum { MOST_TAPS = 100, MOST_UNKNOWNS = 1024, MOST_ITERATIONS = 100 };

static const double LEAST_POWER = 1e-10; /* as a share of the greatest */
/* An unknown of which the others leave less than this share adds nothing but rounding. */
static const double LEAST_PIVOT = 1e-13;

typedef struct Wpe {
    int taps;
    int delay;
    int iterations;
    double context; /* frames on each side over which the power is averaged; may be infinite */
    const char *mode;
} Wpe;

/* The working space for one frequency. Real and imaginary parts lie apart, to be vectorised. */
typedef struct Band {
    size_t frames;
    size_t channels;
    size_t unknowns;        /* taps * channels */
    size_t lead;            /* frames of zeros before the first, so that each has a past */
    double *signal[2];      /* [lead + frames, channels] */
    double *sums[2];        /* [unknowns + channels, unknowns] */
    double complex *system; /* the same sums, and then the factors */
} Band;

static void band_free(Band *band)
{
    for (int part = 0; part < 2; part++) {
        free(band->signal[part]);
        free(band->sums[part]);
    }
    free(band->system);
}

static size_t system_size(const Band *band)
{
    return (band->unknowns + band->channels) * band->unknowns;
}

static Band band_new(const Wpe *wpe, SignalShape shape)
{
    size_t channels = MAX(shape.channels, 1);
    Band band = {shape.rows, channels, wpe->taps * channels, wpe->taps + wpe->delay - 1};
    for (int part = 0; part < 2; part++) {
        band.signal[part] = allocate((band.lead + band.frames) * channels, sizeof(double));
        band.sums[part] = allocate(system_size(&band), sizeof(double));
    }
    band.system = allocate(system_size(&band), sizeof *band.system);
    return band;
}

/* Means over those neighbours that exist. */
static void smooth(double *power, size_t frames, size_t reach)
{
    AUTO_FREE double *before = allocate(frames + 1, sizeof *before);
    for (size_t t = 0; t < frames; t++) {
        before[t + 1] = before[t] + power[t];
    }
    for (size_t t = 0; t < frames; t++) {
        size_t first = t - MIN(t, reach);
        size_t end = MIN(t + reach + 1, frames);
        power[t] = (before[end] - before[first]) / (double)(end - first);
    }
}

/* Fills [bins, frames]. */
static void weigh_frames(const Wpe *wpe, const Features *spectrum, double *weights)
{
    size_t frames = spectrum->shape.rows;
    size_t bins = spectrum->shape.columns;
    size_t channels = MAX(spectrum->shape.channels, 1);
    memset(weights, 0, bins * frames * sizeof *weights);
    const float *value = spectrum->values;
    for (size_t line = 0; line < frames * channels; line++) {
        for (size_t bin = 0; bin < bins; bin++, value += 2) {
            weights[bin * frames + line / channels] +=
                (double)value[0] * value[0] + (double)value[1] * value[1];
        }
    }
    for (size_t bin = 0; wpe->context > 0 && bin < bins; bin++) {
        smooth(weights + bin * frames, frames, (size_t)fmin(wpe->context, (double)frames));
    }
    double least = 0;
    for (size_t i = 0; i < bins * frames; i++) {
        least = fmax(least, LEAST_POWER * weights[i]);
    }
    for (size_t i = 0; i < bins * frames; i++) {
        weights[i] = least > 0 ? 1 / fmax(weights[i], least) : 1;
    }
}

/* Adds (real + i imaginary) times the conjugates. */
static void add_products(double *restrict sums_real, double *restrict sums_imaginary, double real,
                         double imaginary, const double *reals, const double *imaginaries,
                         size_t count)
{
    for (size_t j = 0; j < count; j++) {
        sums_real[j] += real * reals[j] + imaginary * imaginaries[j];
        sums_imaginary[j] += imaginary * reals[j] - real * imaginaries[j];
    }
}

/* The first rows get the lower half of the past's covariance, and the rest each channel's
 * correlation with the past. Frame t's past begins at frame t of the padded signal. */
static void correlate(Band *band, const double *weights, size_t first)
{
    size_t unknowns = band->unknowns;
    memset(band->sums[0], 0, system_size(band) * sizeof(double));
    memset(band->sums[1], 0, system_size(band) * sizeof(double));
    for (size_t t = first; t < band->frames; t++) {
        const double *reals = band->signal[0] + t * band->channels;
        const double *imaginaries = band->signal[1] + t * band->channels;
        for (size_t row = 0; row < unknowns + band->channels; row++) {
            size_t at = row < unknowns ? row : band->lead * band->channels + row - unknowns;
            add_products(band->sums[0] + row * unknowns, band->sums[1] + row * unknowns,
                         weights[t] * reals[at], weights[t] * imaginaries[at], reals, imaginaries,
                         MIN(row + 1, unknowns));
        }
    }
    for (size_t i = 0; i < system_size(band); i++) {
        band->system[i] = __builtin_complex(band->sums[0][i], band->sums[1][i]);
    }
}

/* Turns each channel's row into its filter, by Cholesky's factors. Silent or identical channels
 * leave unknowns that the others already decide; these get 0, which predicts as well as any. */
static void solve(Band *band)
{
    size_t unknowns = band->unknowns;
    for (size_t j = 0; j < unknowns; j++) {
        const double complex *pivot_row = band->system + j * unknowns;
        double whole = creal(pivot_row[j]);
        double scale = 0;
        for (size_t i = j; i < unknowns + band->channels; i++) {
            double complex *row = band->system + i * unknowns;
            double complex left = row[j];
            for (size_t k = 0; k < j; k++) {
                left -= row[k] * conj(pivot_row[k]);
            }
            if (i == j && creal(left) > LEAST_PIVOT * whole) {
                scale = 1 / sqrt(creal(left));
            }
            row[j] = left * scale;
        }
    }
    for (size_t channel = 0; channel < band->channels; channel++) {
        double complex *filter = band->system + (unknowns + channel) * unknowns;
        for (size_t j = unknowns; j-- > 0;) {
            const double complex *factors = band->system + j * unknowns;
            filter[j] = creal(factors[j]) > 0 ? filter[j] / creal(factors[j]) : 0;
            for (size_t k = 0; k < j; k++) {
                filter[k] -= filter[j] * factors[k];
            }
        }
    }
}

/* `left` points at this frequency in the first row, and the next lies `stride` floats on. */
static void subtract_prediction(const Band *band, float *left, size_t stride)
{
    size_t channels = band->channels;
    for (size_t line = 0; line < band->frames * channels; line++, left += stride) {
        size_t channel = line % channels;
        const double complex *filter = band->system + (band->unknowns + channel) * band->unknowns;
        const double *reals = band->signal[0] + line - channel;
        const double *imaginaries = band->signal[1] + line - channel;
        double real = reals[band->lead * channels + channel];
        double imaginary = imaginaries[band->lead * channels + channel];
        for (size_t j = 0; j < band->unknowns; j++) {
            real -= creal(filter[j]) * reals[j] - cimag(filter[j]) * imaginaries[j];
            imaginary -= creal(filter[j]) * imaginaries[j] + cimag(filter[j]) * reals[j];
        }
        left[0] = (float)real;
        left[1] = (float)imaginary;
    }
}

static bool apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Wpe *wpe = settings;
    size_t bins = features->shape.columns;
    AUTO(band_free) Band band = band_new(wpe, features->shape);
    AUTO_FREE double *weights = allocate(bins * band.frames, sizeof *weights);
    Features left = features_new(call->result);
    memcpy(left.values, features->values, feature_floats(left.shape) * sizeof(float));
    for (int iteration = 0; iteration < wpe->iterations; iteration++) {
        weigh_frames(wpe, &left, weights);
        for (size_t bin = 0; bin < bins; bin++) {
            for (size_t line = 0; line < band.frames * band.channels; line++) {
                const float *value = features->values + 2 * (line * bins + bin);
                band.signal[0][band.lead * band.channels + line] = value[0];
                band.signal[1][band.lead * band.channels + line] = value[1];
            }
            correlate(&band, weights + bin * band.frames,
                      string_equal(wpe->mode, "valid") ? band.lead : 0);
            solve(&band);
            subtract_prediction(&band, left.values + 2 * bin, 2 * bins);
        }
    }
    features_replace(features, left);
    return true;
}

static bool prepare(void *settings, Error *error)
{
    const Wpe *wpe = settings;
    if (wpe->context != floor(wpe->context)) {
        return FAIL(error, "\"psd_context\" must be a whole number or .inf");
    }
    return string_equal(wpe->mode, "full") || string_equal(wpe->mode, "valid") ||
           FAIL(error, "\"statistics_mode\" must be full or valid, not %s", wpe->mode);
}

static bool check_shape(const void *settings, const StepCall *call, SignalShape *shape,
                        Error *error)
{
    (void)call;
    int taps = ((const Wpe *)settings)->taps;
    if (!shape->is_complex) {
        return FAIL(error, "it needs the complex spectrum that stft gives");
    }
    return taps * shape->channels <= MOST_UNKNOWNS ||
           FAIL(error, "%d taps of %zu channels are over the limit of %d together", taps,
                shape->channels, MOST_UNKNOWNS);
}

#define AT(member) offsetof(Wpe, member)

const StepType WPE_STEP = {
    .name = "wpe",
    .channels = CHANNELS_TOGETHER,
    .keys = (const StepKey[]){{"taps", KEY_INT, AT(taps), 1, MOST_TAPS},
                              {"delay", KEY_INT, AT(delay), 0, MOST_TAPS},
                              {"iterations", KEY_INT, AT(iterations), 0, MOST_ITERATIONS},
                              {"psd_context", KEY_REAL, AT(context), 0, INFINITY},
                              {"statistics_mode", KEY_TEXT, AT(mode)},
                              {0}},
    .defaults = &(const Wpe){.taps = 10, .delay = 3, .iterations = 3, .mode = "full"},
    .size = sizeof(Wpe),
    .prepare = prepare,
    .shape = check_shape,
    .apply = apply,
};
