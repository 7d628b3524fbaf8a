/* The steps between sound and spectra, as librosa computes them: stft, istft, spectrogram, fbank
 * and stft2fbank. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "audio/audio.h"
#include "audio/mel_filters.h"
#include "audio/real_fft.h"
#include "audio/steps/step.h"
#include "audio/stft.h"
#include "audio/window.h"

enum { LARGEST_FFT = 1 << 15, MOST_BINS = 1024 };

static const float LEAST_ENERGY = 1e-10f;

/* Each step has keys for only some of these. */
typedef struct Spectra {
    int fft_size;
    int hop;
    int window_size; /* 0 for the FFT's */
    const char *window_name;
    bool centred;
    const char *padding;
    int rate;
    int bins;
    double lowest;
    double highest; /* 0 for half the rate */
    WindowShape window;
    MelFilters *filters;
} Spectra;

static bool find_window(Spectra *spectra, Error *error)
{
    static const struct {
        const char *name;
        WindowShape shape;
    } WINDOWS[] = {{"hann", WINDOW_HANN},
                   {"hanning", WINDOW_HANN},
                   {"hamming", WINDOW_HAMMING},
                   {"blackman", WINDOW_BLACKMAN},
                   {"bartlett", WINDOW_BARTLETT}};
    for (size_t i = 0; i < COUNT_OF(WINDOWS); i++) {
        if (string_equal(spectra->window_name, WINDOWS[i].name)) {
            spectra->window = WINDOWS[i].shape;
            return true;
        }
    }
    return FAIL(error, "\"window\" must be hann, hamming, blackman or bartlett, not %s",
                spectra->window_name);
}

static bool make_filters(Spectra *spectra, Error *error)
{
    MelLayout layout = {.rate = spectra->rate,
                        .fft_size = spectra->fft_size,
                        .bins = spectra->bins,
                        .lowest = spectra->lowest,
                        .highest = spectra->highest > 0 ? spectra->highest : spectra->rate / 2.0,
                        .norm = MEL_EQUAL_AREAS_AS_LIBROSA};
    if (layout.lowest >= layout.highest) {
        return FAIL(error, "\"fmin\" must be below %g", layout.highest);
    }
    AUTO_FREE float *weights = mel_triangles(&layout);
    spectra->filters = mel_filters_new(weights, layout.bins, layout.fft_size / 2 + 1);
    return true;
}

static bool check_window_fits(const Spectra *spectra, size_t fft_size, Error *error)
{
    return (size_t)spectra->window_size <= fft_size ||
           FAIL(error, "\"win_length\" must be at most the FFT's size, %zu", fft_size);
}

static bool prepare(void *settings, Error *error)
{
    Spectra *spectra = settings;
    if (spectra->fft_size % 2) {
        return FAIL(error, "\"n_fft\" must be even, not %d", spectra->fft_size);
    }
    if (!string_equal(spectra->padding, "reflect") && !string_equal(spectra->padding, "constant")) {
        return FAIL(error, "\"pad_mode\" must be reflect or constant, not %s", spectra->padding);
    }
    return (!spectra->fft_size || check_window_fits(spectra, spectra->fft_size, error)) &&
           find_window(spectra, error) && (!spectra->bins || make_filters(spectra, error));
}

static void release(void *settings)
{
    Spectra *spectra = settings;
    if (spectra->filters) {
        mel_filters_free(spectra->filters);
    }
}

/* In the middle of `fft_size` zeros. The caller frees it. */
static float *padded_window(const Spectra *spectra, int fft_size)
{
    int size = spectra->window_size ? spectra->window_size : fft_size;
    AUTO_FREE float *window = window_new(spectra->window, size, true);
    float *padded = allocate(fft_size, sizeof *padded);
    memcpy(padded + (fft_size - size) / 2, window, size * sizeof *window);
    return padded;
}

static void take_frame(const Spectra *spectra, const Features *sound, size_t index, float *frame)
{
    size_t count = sound->shape.rows;
    Signal signal = {sound->values, count, string_equal(spectra->padding, "reflect") ? count : 0};
    size_t centre = index * spectra->hop + (spectra->centred ? 0 : spectra->fft_size / 2);
    signal_frame(&signal, centre, spectra->fft_size, frame);
}

static bool frames_shape(const Spectra *spectra, SignalShape *shape, Error *error)
{
    size_t unpadded = spectra->centred ? 0 : spectra->fft_size;
    if (!step_needs_sound(shape, error)) {
        return false;
    }
    if (shape->rows < unpadded) {
        return FAIL(error, "%zu samples do not fill one frame of %zu", shape->rows, unpadded);
    }
    shape->rows = (shape->rows - unpadded) / spectra->hop + 1;
    shape->columns = spectra->fft_size / 2 + 1;
    return true;
}

static bool mel_shape(const void *settings, const StepCall *call, SignalShape *shape, Error *error)
{
    (void)call;
    const Spectra *spectra = settings;
    if (shape->columns != (size_t)spectra->fft_size / 2 + 1) {
        return FAIL(error, "\"n_fft\" is %d, which does not give rows of %zu", spectra->fft_size,
                    shape->columns);
    }
    if (shape->rate && shape->rate != spectra->rate) {
        return FAIL(error, "\"fs\" is %d, and the sound has %d Hz", spectra->rate, shape->rate);
    }
    shape->columns = spectra->bins;
    shape->is_complex = false;
    return true;
}

static void log_mel_of(const Spectra *spectra, const float *magnitudes, float *row)
{
    mel_filters_apply(spectra->filters, magnitudes, row);
    for (int bin = 0; bin < spectra->bins; bin++) {
        row[bin] = log10f(fmaxf(row[bin], LEAST_ENERGY));
    }
}

static bool mel_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    size_t columns = features->shape.columns;
    Features mel = features_new(call->result);
    AUTO_FREE float *magnitudes = allocate(columns, sizeof *magnitudes);
    const float *value = features->values;
    for (size_t row = 0; row < mel.shape.rows; row++) {
        for (size_t i = 0; i < columns; i++) {
            float real = *value++;
            magnitudes[i] = hypotf(real, features->shape.is_complex ? *value++ : 0);
        }
        log_mel_of(settings, magnitudes, mel.values + row * mel.shape.columns);
    }
    features_replace(features, mel);
    return true;
}

/* This and the next serve spectrogram, and with filters fbank. */
static bool magnitudes_shape(const void *settings, const StepCall *call, SignalShape *shape,
                             Error *error)
{
    const Spectra *spectra = settings;
    return frames_shape(spectra, shape, error) &&
           (!spectra->filters || mel_shape(settings, call, shape, error));
}

static bool magnitudes_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Spectra *spectra = settings;
    AUTO_FREE float *window = padded_window(spectra, spectra->fft_size);
    AUTO_FREE float *frame = allocate(spectra->fft_size, sizeof *frame);
    Stft *stft = stft_new(window, spectra->fft_size);
    Features result = features_new(call->result);
    for (size_t index = 0; index < result.shape.rows; index++) {
        float *row = result.values + index * result.shape.columns;
        take_frame(spectra, features, index, frame);
        const float *power = stft_power(stft, frame);
        float *magnitudes = spectra->filters ? frame : row;
        for (int i = 0; i <= spectra->fft_size / 2; i++) {
            magnitudes[i] = sqrtf(power[i]);
        }
        if (spectra->filters) {
            log_mel_of(spectra, magnitudes, row);
        }
    }
    stft_free(stft);
    features_replace(features, result);
    return true;
}

static bool forward_shape(const void *settings, const StepCall *call, SignalShape *shape,
                          Error *error)
{
    (void)call;
    bool ok = frames_shape(settings, shape, error);
    shape->is_complex = true;
    return ok;
}

static bool forward_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Spectra *spectra = settings;
    AUTO_FREE float *window = padded_window(spectra, spectra->fft_size);
    AUTO_FREE float *frame = allocate(spectra->fft_size, sizeof *frame);
    Stft *stft = stft_new(window, spectra->fft_size);
    Features result = features_new(call->result);
    size_t width = 2 * result.shape.columns;
    for (size_t index = 0; index < result.shape.rows; index++) {
        take_frame(spectra, features, index, frame);
        memcpy(result.values + index * width, stft_spectrum(stft, frame), width * sizeof(float));
    }
    stft_free(stft);
    features_replace(features, result);
    return true;
}

static bool inverse_shape(const void *settings, const StepCall *call, SignalShape *shape,
                          Error *error)
{
    (void)call;
    const Spectra *spectra = settings;
    if (!shape->is_complex || shape->columns < 2) {
        return FAIL(error, "it needs the complex spectrum that stft gives");
    }
    size_t fft_size = 2 * (shape->columns - 1);
    size_t samples = (shape->rows - 1) * spectra->hop + (spectra->centred ? 0 : fft_size);
    *shape = (SignalShape){samples, 1, .rate = shape->rate, .channels = shape->channels};
    return check_window_fits(spectra, fft_size, error);
}

/* Adds the frames up under the window, and divides by the sum of its squares. */
static bool inverse_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Spectra *spectra = settings;
    size_t columns = features->shape.columns;
    int fft_size = 2 * ((int)columns - 1);
    size_t padding = spectra->centred ? fft_size / 2 : 0;
    Features sound = features_new(call->result);
    AUTO_FREE float *window = padded_window(spectra, fft_size);
    AUTO_FREE float *frame = allocate(fft_size, sizeof *frame);
    AUTO_FREE float *weights = allocate(sound.shape.rows, sizeof *weights);
    AUTO_FREE kiss_fftr_cfg plan = real_fft_plan(fft_size, true);
    for (size_t index = 0; index < features->shape.rows; index++) {
        kiss_fftri(plan, (const kiss_fft_cpx *)features->values + index * columns, frame);
        for (int i = 0; i < fft_size; i++) {
            size_t at = index * spectra->hop + i;
            if (at >= padding && at - padding < sound.shape.rows) {
                sound.values[at - padding] += window[i] * frame[i] / fft_size;
                weights[at - padding] += window[i] * window[i];
            }
        }
    }
    for (size_t i = 0; i < sound.shape.rows; i++) {
        sound.values[i] /= weights[i] > FLT_MIN ? weights[i] : 1;
    }
    features_replace(features, sound);
    return true;
}

static const Spectra DEFAULTS = {.window_name = "hann", .centred = true, .padding = "reflect"};

/* clang-format off */
#define AT(member) offsetof(Spectra, member)
#define FFT_KEY {"n_fft", KEY_INT, AT(fft_size), 4, LARGEST_FFT, .required = true}
#define CENTRE_KEY {"center", KEY_BOOL, AT(centred)}
/* To heed these would give a model other features than ESPnet's decoder does. */
#define IGNORED_KEY(name) {name, KEY_UNUSED, .why_unused = "ESPnet ignores it too"}
#define FRAME_KEYS \
    {"n_shift", KEY_INT, AT(hop), 1, LARGEST_FFT, .required = true}, \
    {"win_length", KEY_INT, AT(window_size), 1, LARGEST_FFT}, \
    {"window", KEY_TEXT, AT(window_name)}
#define MEL_KEYS \
    {"fs", KEY_INT, AT(rate), 1, AUDIO_HIGHEST_RATE, .required = true}, \
    {"n_mels", KEY_INT, AT(bins), 1, MOST_BINS, .required = true}, \
    IGNORED_KEY("eps")
#define SPECTRA_STEP(step_name, step_shape, step_apply, ...) \
    {.name = (step_name), .keys = (const StepKey[]){__VA_ARGS__, {0}}, .defaults = &DEFAULTS, \
     .size = sizeof(Spectra), .prepare = prepare, .release = release, .shape = (step_shape), \
     .apply = (step_apply), .channels = CHANNELS_APART}
/* clang-format on */

const StepType STFT_STEP = SPECTRA_STEP("stft", forward_shape, forward_apply, FFT_KEY, FRAME_KEYS,
                                        CENTRE_KEY, {"pad_mode", KEY_TEXT, AT(padding)});
const StepType ISTFT_STEP =
    SPECTRA_STEP("istft", inverse_shape, inverse_apply, FRAME_KEYS, CENTRE_KEY);
const StepType SPECTROGRAM_STEP =
    SPECTRA_STEP("spectrogram", magnitudes_shape, magnitudes_apply, FFT_KEY, FRAME_KEYS);
const StepType FBANK_STEP =
    SPECTRA_STEP("fbank", magnitudes_shape, magnitudes_apply, FFT_KEY, FRAME_KEYS, MEL_KEYS,
                 IGNORED_KEY("fmin"), IGNORED_KEY("fmax"));
const StepType STFT_TO_FBANK_STEP =
    SPECTRA_STEP("stft2fbank", mel_shape, mel_apply, FFT_KEY, MEL_KEYS,
                 {"fmin", KEY_REAL, AT(lowest), 0, AUDIO_HIGHEST_RATE},
                 {"fmax", KEY_REAL, AT(highest), 1, AUDIO_HIGHEST_RATE});
