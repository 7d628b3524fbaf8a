/* The steps that work on each column apart: delta, cmvn and utterance_cmvn. */
#include <math.h>
#include <string.h>

#include "audio/steps/step.h"
#include "formats/cmvn_file.h"
#include "formats/kaldi_list.h"

typedef struct Delta {
    int window; /* frames on each side */
    int order;
} Delta;

typedef struct Cmvn {
    bool means;
    bool variances;
    bool reverse;
    double floor;            /* of a deviation */
    json_object *statistics; /* a path, or the sums */
    const char *path;
    const char *filetype;
    const char *utt2spk;
    const char *spk2utt;
    CmvnFile *file;
    KaldiList speakers;
} Cmvn;

static bool delta_shape(const void *settings, const StepCall *call, SignalShape *shape,
                        Error *error)
{
    shape->columns *= ((const Delta *)settings)->order + 1;
    return step_needs_real(settings, call, shape, error);
}

/* Fills the `columns` that follow those at `from` with their slopes. The end frames repeat. */
static void add_slopes(float *from, SignalShape whole, size_t columns, size_t window)
{
    size_t twice_squares = window * (window + 1) * (2 * window + 1) / 3;
    for (size_t row = 0; row < whole.rows; row++) {
        float *slopes = from + row * whole.columns + columns;
        for (size_t distance = 1; distance <= window; distance++) {
            const float *later = from + MIN(row + distance, whole.rows - 1) * whole.columns;
            const float *earlier = from + (row - MIN(distance, row)) * whole.columns;
            float weight = (float)distance / twice_squares;
            for (size_t i = 0; i < columns; i++) {
                slopes[i] += weight * (later[i] - earlier[i]);
            }
        }
    }
}

static bool delta_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    const Delta *delta = settings;
    size_t columns = features->shape.columns;
    Features wide = features_new(call->result);
    for (size_t row = 0; row < wide.shape.rows; row++) {
        memcpy(wide.values + row * wide.shape.columns, features->values + row * columns,
               columns * sizeof(float));
    }
    for (int order = 0; order < delta->order; order++) {
        add_slopes(wide.values + order * columns, wide.shape, columns, delta->window);
    }
    features_replace(features, wide);
    return true;
}

const StepType DELTA_STEP = {
    .name = "delta",
    .keys = (const StepKey[]){{"window", KEY_INT, offsetof(Delta, window), 1, 100},
                              {"order", KEY_INT, offsetof(Delta, order), 0, 10},
                              {0}},
    .defaults = &(const Delta){.window = 2, .order = 2},
    .size = sizeof(Delta),
    .shape = delta_shape,
    .apply = delta_apply,
};

/* `moments` has a row of means and a row of deviations. */
static void normalise(const Cmvn *cmvn, const StoredMatrix *moments, Features *features)
{
    size_t columns = moments->columns;
    for (size_t row = 0; row < features->shape.rows; row++) {
        float *values = features->values + row * columns;
        for (size_t i = 0; i < columns; i++) {
            double mean = cmvn->means ? moments->values[i] : 0;
            double deviation = cmvn->variances ? MAX(moments->values[columns + i], cmvn->floor) : 1;
            values[i] = (float)(cmvn->reverse ? values[i] * deviation + mean
                                              : (values[i] - mean) / deviation);
        }
    }
}

static bool cmvn_prepare(void *settings, Error *error)
{
    Cmvn *cmvn = settings;
    bool named = json_object_is_type(cmvn->statistics, json_type_string);
    cmvn->path = named ? json_object_get_string(cmvn->statistics) : "\"stats\"";
    cmvn->file = named ? cmvn_file_open(cmvn->path, cmvn->filetype, error)
                       : cmvn_file_of_sums(cmvn->path, cmvn->statistics, error);
    if (!cmvn->file) {
        return false;
    }
    if (!cmvn->utt2spk && !cmvn->spk2utt) {
        return true;
    }
    if (cmvn_file_is_global(cmvn->file)) {
        return FAIL(error, "speakers need the filetype ark or hdf5: %s holds one matrix for all",
                    cmvn->filetype);
    }
    return cmvn->utt2spk ? kaldi_list_read(cmvn->utt2spk, &cmvn->speakers, error)
                         : kaldi_list_read_inverted(cmvn->spk2utt, &cmvn->speakers, error);
}

static void cmvn_release(void *settings)
{
    Cmvn *cmvn = settings;
    cmvn_file_close(cmvn->file);
    kaldi_list_free(&cmvn->speakers);
}

static bool stored_moments(const Cmvn *cmvn, const char *id, size_t columns, StoredMatrix *moments,
                           Error *error)
{
    if (cmvn->speakers.path) {
        const KaldiLine *line = kaldi_list_find(&cmvn->speakers, id, error);
        if (!line) {
            return false;
        }
        id = line->value;
    }
    return cmvn_file_moments(cmvn->file, id, moments, error) &&
           (moments->columns == columns ||
            FAIL(error, "%s: the statistics are for %zu columns, and the features have %zu",
                 cmvn->path, moments->columns, columns));
}

static bool cmvn_shape(const void *settings, const StepCall *call, SignalShape *shape, Error *error)
{
    AUTO(matrix_free) StoredMatrix moments = {0};
    bool unknown = !call->id && !cmvn_file_is_global(((const Cmvn *)settings)->file);
    return step_needs_real(settings, call, shape, error) &&
           (unknown || stored_moments(settings, call->id, shape->columns, &moments, error));
}

static bool cmvn_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    AUTO(matrix_free) StoredMatrix moments = {0};
    if (!stored_moments(settings, call->id, features->shape.columns, &moments, error)) {
        return false;
    }
    normalise(settings, &moments, features);
    return true;
}

static bool utterance_apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)call;
    (void)error;
    size_t rows = features->shape.rows;
    size_t columns = features->shape.columns;
    AUTO(matrix_free) StoredMatrix moments = matrix_new(2, columns);
    for (size_t i = 0; i < columns; i++) {
        double sum = 0;
        double squares = 0;
        for (size_t row = 0; row < rows; row++) {
            sum += features->values[row * columns + i];
        }
        for (size_t row = 0; row < rows; row++) {
            double distance = features->values[row * columns + i] - sum / rows;
            squares += distance * distance;
        }
        moments.values[i] = sum / rows;
        moments.values[columns + i] = sqrt(squares / rows);
    }
    normalise(settings, &moments, features);
    return true;
}

#define AT(member) offsetof(Cmvn, member)

static const Cmvn CMVN_DEFAULTS = {.means = true, .floor = 1e-20, .filetype = "mat"};

const StepType CMVN_STEP = {
    .name = "cmvn",
    .channels = CHANNELS_APART,
    .keys = (const StepKey[]){{"stats", KEY_ANY, AT(statistics), .required = true},
                              {"norm_means", KEY_BOOL, AT(means)},
                              {"norm_vars", KEY_BOOL, AT(variances)},
                              {"filetype", KEY_TEXT, AT(filetype)},
                              {"utt2spk", KEY_TEXT, AT(utt2spk)},
                              {"spk2utt", KEY_TEXT, AT(spk2utt)},
                              {"reverse", KEY_BOOL, AT(reverse)},
                              {"std_floor", KEY_REAL, AT(floor), 0, 1e30},
                              {0}},
    .defaults = &CMVN_DEFAULTS,
    .size = sizeof(Cmvn),
    .prepare = cmvn_prepare,
    .release = cmvn_release,
    .shape = cmvn_shape,
    .apply = cmvn_apply,
};

const StepType UTTERANCE_CMVN_STEP = {
    .name = "utterance_cmvn",
    .channels = CHANNELS_APART,
    .keys = (const StepKey[]){{"norm_means", KEY_BOOL, AT(means)},
                              {"norm_vars", KEY_BOOL, AT(variances)},
                              {"std_floor", KEY_REAL, AT(floor), 0, 1e30},
                              {0}},
    .defaults = &CMVN_DEFAULTS,
    .size = sizeof(Cmvn),
    .shape = step_needs_real,
    .apply = utterance_apply,
};
