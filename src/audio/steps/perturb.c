/* The steps that perturb an utterance in training: speed_perturbation, volume_perturbation,
 * bandpass_perturbation, noise_injection and rir_convolve. */
#include <math.h>
#include <string.h>

#include "audio/augment.h"
#include "audio/real_fft.h"
#include "audio/steps/step.h"
#include "formats/kaldi_list.h"

#define SLOWEST 0.1
#define FASTEST 10.0
#define LARGEST_RATIO 1e6

/* Each step has keys for only some of these. */
typedef struct Perturbation {
    /* A ratio is drawn between these two, or listed for each utterance. */
    double lower;
    double upper;
    const char *ratios_path;
    KaldiList ratios;
    bool decibels;
    bool keeps_length;
    json_object *axes;
    bool along[2];        /* time and frequency */
    bool counts_two_axes; /* in an array of three, one of those would be the channels */
    /* Each utterance's noise or impulse response. */
    const char *sounds_path;
    const char *filetype;
    KaldiList sounds;
    FeatureFiles *files;
} Perturbation;

static bool read_ratios(Perturbation *step, double lowest, double highest, Error *error)
{
    if (!step->ratios_path) {
        return step->lower <= step->upper || FAIL(error, "\"lower\" is above \"upper\"");
    }
    if (!kaldi_list_read(step->ratios_path, &step->ratios, error)) {
        return false;
    }
    step->lower = highest;
    step->upper = lowest;
    for (size_t i = 0; i < step->ratios.lines.count; i++) {
        KaldiLine line = step->ratios.lines.items[i];
        double ratio;
        if (!parse_real(line.value, &ratio) || ratio < lowest || ratio > highest) {
            return FAIL(error, "%s:%d: \"%s\" is no number from %g to %g", step->ratios_path,
                        line.number, line.value, lowest, highest);
        }
        step->lower = fmin(step->lower, ratio);
        step->upper = fmax(step->upper, ratio);
    }
    return true;
}

static bool prepare(void *settings, Error *error)
{
    Perturbation *step = settings;
    bool listed = string_equal(step->filetype, "list");
    if (step->filetype && !listed && !string_equal(step->filetype, "sound.hdf5")) {
        return FAIL(error, "\"filetype\" must be list or sound.hdf5, not %s", step->filetype);
    }
    step->files = step->sounds_path ? feature_files_new() : NULL;
    return read_ratios(step, -LARGEST_RATIO, LARGEST_RATIO, error) &&
           (!step->sounds_path || !listed ||
            kaldi_list_read(step->sounds_path, &step->sounds, error));
}

static void release(void *settings)
{
    Perturbation *step = settings;
    kaldi_list_free(&step->ratios);
    kaldi_list_free(&step->sounds);
    feature_files_free(step->files);
}

/* Leaves the ratio alone if there is no list, or no id. */
static bool listed_ratio(const Perturbation *step, const char *id, double *ratio, Error *error)
{
    if (!step->ratios_path || !id) {
        return true;
    }
    const KaldiLine *line = kaldi_list_find(&step->ratios, id, error);
    return line && parse_real(line->value, ratio);
}

static bool choose_ratio(const Perturbation *step, StepCall *call, double *ratio, Error *error)
{
    if (!step->ratios_path) {
        *ratio = step->lower + (step->upper - step->lower) * random_uniform(&call->random);
    }
    bool ok = listed_ratio(step, call->id, ratio, error);
    *ratio = step->decibels ? pow(10, *ratio / 20) : *ratio;
    return ok;
}

/* The utterance's noise or impulse response. */
static bool load_sound(const Perturbation *step, const StepCall *call, Features *sound,
                       Error *error)
{
    const KaldiLine *line = NULL;
    if (step->sounds.path && !(line = kaldi_list_find(&step->sounds, call->id, error))) {
        return false;
    }
    AUTO_FREE char *feat =
        line ? string_copy(line->value) : string_format("%s:%s", step->sounds_path, call->id);
    if (!features_load(step->files, feat, line ? "sound" : "sound.hdf5", sound, error)) {
        return false;
    }
    if (sound->shape.channels && sound->shape.channels != call->result.channels) {
        return FAIL(error, "%s has %zu channels, and the utterance %zu", feat,
                    sound->shape.channels, MAX(call->result.channels, 1));
    }
    return !call->result.rate || call->result.rate == sound->shape.rate ||
           FAIL(error, "%s has %d Hz, and the utterance %d", feat, sound->shape.rate,
                call->result.rate);
}

static bool same_shape(const void *settings, const StepCall *call, SignalShape *shape, Error *error)
{
    const Perturbation *step = settings;
    if (!step_needs_real(settings, call, shape, error) ||
        !listed_ratio(step, call->id, &(double){0}, error)) {
        return false;
    }
    if (!step->sounds_path) {
        return true;
    }
    if (!step_needs_sound(shape, error)) {
        return false;
    }
    if (!call->id) {
        return true;
    }
    if (step->sounds.path) {
        return kaldi_list_find(&step->sounds, call->id, error) != NULL;
    }
    AUTO_FREE char *feat = string_format("%s:%s", step->sounds_path, call->id);
    AUTO_FREE char *path =
        feature_files_find_sound(step->files, feat, "sound.hdf5", &(TarMember){0}, error);
    return path != NULL;
}

static bool speed_prepare(void *settings, Error *error)
{
    return read_ratios(settings, SLOWEST, FASTEST, error);
}

static bool speed_shape(const void *settings, const StepCall *call, SignalShape *shape,
                        Error *error)
{
    const Perturbation *step = settings;
    double speed = call->longest ? step->lower : step->upper;
    if (!step_needs_sound(shape, error) || !listed_ratio(step, call->id, &speed, error)) {
        return false;
    }
    if (!step->keeps_length) {
        shape->rows = (size_t)ceil(shape->rows * (1 / speed));
    }
    return true;
}

static bool speed_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    const Perturbation *step = settings;
    size_t count = features->shape.rows;
    AUTO(samples_free) Samples samples = {0};
    samples_append(&samples, features->values, count);
    double speed = 1;
    if (!choose_ratio(step, call, &speed, error) || !speed_change(&samples, speed, error)) {
        return false;
    }
    /* To keep the length, both ends are cut or padded alike. */
    SignalShape shape = features->shape;
    shape.rows = step->keeps_length ? count : samples.count;
    size_t kept = MIN(shape.rows, samples.count);
    features_replace(features, features_new(shape));
    memcpy(features->values + (shape.rows - kept) / 2, samples.items + (samples.count - kept) / 2,
           kept * sizeof(float));
    return true;
}

static bool volume_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    double gain = 1;
    if (!choose_ratio(settings, call, &gain, error)) {
        return false;
    }
    for (size_t i = 0; i < feature_floats(features->shape); i++) {
        features->values[i] *= (float)gain;
    }
    return true;
}

static bool bandpass_prepare(void *settings, Error *error)
{
    Perturbation *step = settings;
    bool ok = !step->axes || json_object_is_type(step->axes, json_type_array);
    step->along[1] = !step->axes;
    for (size_t i = 0; ok && i < json_length(step->axes); i++) {
        json_object *axis = json_object_array_get_idx(step->axes, i);
        int number = json_object_get_int(axis);
        ok = json_object_is_type(axis, json_type_int) && number >= -2 && number <= 1;
        step->along[number & 1] = true;
        step->counts_two_axes |= number == 1 || number == -2;
    }
    return ok ? prepare(settings, error)
              : FAIL(error, "\"axes\" must list 0 or -2 for time, and 1 or -1 for frequency");
}

static bool bandpass_shape(const void *settings, const StepCall *call, SignalShape *shape,
                           Error *error)
{
    (void)call;
    if (shape->channels && ((const Perturbation *)settings)->counts_two_axes) {
        return FAIL(error, "with several channels, \"axes\" may list only 0 and -1");
    }
    return shape->columns > 1 || FAIL(error, "it needs a spectrum, and gets sound");
}

/* A place along the axes is kept if a normal draw for it is above the ratio. */
static bool bandpass_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    const Perturbation *step = settings;
    SignalShape shape = features->shape;
    double threshold = 0;
    if (!choose_ratio(step, call, &threshold, error)) {
        return false;
    }
    size_t rows = step->along[0] ? shape.rows : 1;
    size_t columns = step->along[1] ? shape.columns : 1;
    AUTO_FREE bool *kept = allocate(rows * columns, sizeof *kept);
    for (size_t i = 0; i < rows * columns; i++) {
        kept[i] = random_normal(&call->random) > threshold;
    }
    size_t parts = shape.is_complex ? 2 : 1;
    for (size_t row = 0; row < shape.rows; row++) {
        for (size_t i = 0; i < shape.columns; i++) {
            if (!kept[row % rows * columns + i % columns]) {
                memset(features->values + (row * shape.columns + i) * parts, 0,
                       parts * sizeof(float));
            }
        }
    }
    return true;
}

static double level_of(const Features *features)
{
    size_t count = feature_floats(features->shape);
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        squares += (double)features->values[i] * features->values[i];
    }
    return sqrt(squares / count);
}

/* A longer noise is cut at a random place; a shorter one starts at one, and repeats both ways. */
static bool add_recording(const Features *noise, double level, Random *random, Features *sound,
                          Error *error)
{
    size_t count = sound->shape.rows;
    size_t length = noise->shape.rows;
    double own_level = level_of(noise);
    if (own_level == 0) {
        return FAIL(error, "the utterance's noise is silent");
    }
    size_t spare = MAX(count, length) - MIN(count, length);
    size_t offset = spare ? random_below(random, spare) : 0;
    size_t first = length > count ? offset : length - offset % length;
    size_t channels = MAX(sound->shape.channels, 1);
    for (size_t i = 0; i < count; i++) {
        size_t moment = (first + i) % length;
        for (size_t channel = 0; channel < channels; channel++) {
            size_t place = noise->shape.channels ? moment * channels + channel : moment;
            sound->values[i * channels + channel] +=
                (float)(level / own_level * noise->values[place]);
        }
    }
    return true;
}

static bool noise_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    const Perturbation *step = settings;
    double ratio = 0;
    if (!choose_ratio(step, call, &ratio, error)) {
        return false;
    }
    double level = ratio * level_of(features);
    if (step->sounds_path) {
        AUTO(features_free) Features noise = {0};
        return load_sound(step, call, &noise, error) &&
               add_recording(&noise, level, &call->random, features, error);
    }
    for (size_t i = 0; i < feature_floats(features->shape); i++) {
        features->values[i] += (float)(level * random_normal(&call->random));
    }
    return true;
}

/* Of the sound followed by zeros. The caller frees it. */
static kiss_fft_cpx *spectrum_of(const Features *sound, kiss_fftr_cfg plan, int size)
{
    AUTO_FREE float *padded = allocate(size, sizeof *padded);
    kiss_fft_cpx *spectrum = allocate(size / 2 + 1, sizeof *spectrum);
    memcpy(padded, sound->values, sound->shape.rows * sizeof *padded);
    kiss_fftr(plan, padded, spectrum);
    return spectrum;
}

/* Keeps the middle of the convolution, as long as the utterance was. */
static bool reverberation_apply(const void *settings, StepCall *call, Features *features,
                                Error *error)
{
    AUTO(features_free) Features response = {0};
    if (!load_sound(settings, call, &response, error)) {
        return false;
    }
    int size = kiss_fftr_next_fast_size_real((int)(features->shape.rows + response.shape.rows + 2));
    AUTO_FREE kiss_fftr_cfg forward = real_fft_plan(size, false);
    AUTO_FREE kiss_fftr_cfg inverse = real_fft_plan(size, true);
    AUTO_FREE kiss_fft_cpx *product = spectrum_of(features, forward, size);
    AUTO_FREE kiss_fft_cpx *filter = spectrum_of(&response, forward, size);
    for (int i = 0; i <= size / 2; i++) {
        kiss_fft_cpx a = product[i];
        kiss_fft_cpx b = filter[i];
        product[i] = (kiss_fft_cpx){(a.r * b.r - a.i * b.i) / size, (a.r * b.i + a.i * b.r) / size};
    }
    AUTO_FREE float *whole = allocate(size, sizeof *whole);
    kiss_fftri(inverse, product, whole);
    memcpy(features->values, whole + (response.shape.rows - 1) / 2,
           features->shape.rows * sizeof *whole);
    return true;
}

/* clang-format off */
#define AT(member) offsetof(Perturbation, member)
#define RANGE_KEYS(lowest, highest) \
    {"lower", KEY_REAL, AT(lower), lowest, highest}, \
    {"upper", KEY_REAL, AT(upper), lowest, highest}, \
    {"seed", KEY_UNUSED, .why_unused = "every draw follows from --seed"}
#define LEVEL_KEYS \
    RANGE_KEYS(-LARGEST_RATIO, LARGEST_RATIO), \
    {"utt2ratio", KEY_TEXT, AT(ratios_path)}, \
    {"dbunit", KEY_BOOL, AT(decibels)}
#define PERTURBS .training_only = true, .size = sizeof(Perturbation), .release = release
/* clang-format on */

const StepType SPEED_STEP = {
    .name = "speed_perturbation",
    .channels = CHANNELS_APART,
    PERTURBS,
    .keys = (const StepKey[]){RANGE_KEYS(SLOWEST, FASTEST),
                              {"utt2ratio", KEY_TEXT, AT(ratios_path)},
                              {"keep_length", KEY_BOOL, AT(keeps_length)},
                              {"res_type", KEY_UNUSED, .why_unused = "libsoxr resamples"},
                              {0}},
    .defaults = &(const Perturbation){.lower = 0.9, .upper = 1.1, .keeps_length = true},
    .prepare = speed_prepare,
    .shape = speed_shape,
    .apply = speed_apply,
};

const StepType VOLUME_STEP = {
    .name = "volume_perturbation",
    .channels = CHANNELS_TOGETHER,
    PERTURBS,
    .keys = (const StepKey[]){LEVEL_KEYS, {0}},
    .defaults = &(const Perturbation){.lower = -1.6, .upper = 1.6, .decibels = true},
    .prepare = prepare,
    .shape = same_shape,
    .apply = volume_apply,
};

const StepType BANDPASS_STEP = {
    .name = "bandpass_perturbation",
    .channels = CHANNELS_APART,
    PERTURBS,
    .keys = (const StepKey[]){RANGE_KEYS(-LARGEST_RATIO, LARGEST_RATIO),
                              {"axes", KEY_ANY, AT(axes)},
                              {0}},
    .defaults = &(const Perturbation){.upper = 0.75},
    .prepare = bandpass_prepare,
    .shape = bandpass_shape,
    .apply = bandpass_apply,
};

const StepType NOISE_STEP = {
    .name = "noise_injection",
    .channels = CHANNELS_TOGETHER,
    PERTURBS,
    .keys = (const StepKey[]){LEVEL_KEYS,
                              {"utt2noise", KEY_TEXT, AT(sounds_path)},
                              {"filetype", KEY_TEXT, AT(filetype)},
                              {0}},
    .defaults =
        &(const Perturbation){.lower = -20, .upper = -5, .decibels = true, .filetype = "list"},
    .prepare = prepare,
    .shape = same_shape,
    .apply = noise_apply,
};

const StepType REVERBERATION_STEP = {
    .name = "rir_convolve",
    PERTURBS,
    .keys = (const StepKey[]){{"utt2rir", KEY_TEXT, AT(sounds_path), .required = true},
                              {"filetype", KEY_TEXT, AT(filetype)},
                              {0}},
    .defaults = &(const Perturbation){.filetype = "list"},
    .prepare = prepare,
    .shape = same_shape,
    .apply = reverberation_apply,
};
