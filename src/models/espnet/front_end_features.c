/* Log-mel features and their normalisation, as ops that pass gradients. */
#include <math.h>

#include "audio/mel_filters.h"
#include "formats/feature_files.h"
#include "models/espnet/front_end.h"
#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/scaling.h"

#define LEAST 1e-20f /* of an energy, and of a variance */

enum { MOST_MELS = 1 << 10 };

static MelLayout read_layout(const Section *arguments, int bins)
{
    MelLayout layout = {section_int(arguments, "fbank_fs", 16000, 1, INT_MAX), 2 * (bins - 1),
                        section_int(arguments, "n_mels", 80, 1, MOST_MELS)};
    layout.lowest = section_real(arguments, "fbank_fmin", 0, 0, INT_MAX);
    layout.highest = section_real(arguments, "fbank_fmax", layout.rate / 2.0, 0, INT_MAX);
    if (layout.lowest >= layout.highest) {
        section_fail(arguments, "fbank_fmin", "is %g, and not below the highest frequency, %g",
                     layout.lowest, layout.highest);
    }
    if (bins < 2) {
        section_fail(arguments, "use_frontend", "needs a spectrum of at least 2 bins");
    }
    return layout;
}

/* Each filter's weights add up to 1. */
static void lay_out_filters(const MelLayout *layout, int bins, float *filters)
{
    AUTO_FREE float *triangles = mel_triangles(layout);
    for (size_t mel = 0; mel < (size_t)layout->bins; mel++) {
        const float *triangle = triangles + mel * bins;
        double sum = 0;
        for (int bin = 0; bin < bins; bin++) {
            sum += triangle[bin];
        }
        for (size_t bin = 0; bin < (size_t)bins && sum > 0; bin++) {
            filters[bin * layout->bins + mel] = (float)(triangle[bin] / sum);
        }
    }
}

/* The file has the features' sums, their sums of squares and the number of frames. */
static bool read_statistics(const char *path, int mels, float *bias, float *scale, Error *error)
{
    AUTO(matrix_free) StoredMatrix sums = {0};
    FeatureFiles *files = feature_files_new();
    bool ok = feature_files_read(files, path, "npy", &sums, error);
    feature_files_free(files);
    if (!ok) {
        return false;
    }
    if (!matrix_check_plain(&sums, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    size_t wanted = 2 * (size_t)mels + 1;
    if (sums.rows != wanted || sums.columns != 1) {
        return FAIL(error,
                    "%s holds %zu by %zu numbers, and not a vector of %zu: the sums of %d mel "
                    "bands, their sums of squares and the number of frames",
                    path, sums.rows, sums.columns, wanted, mels);
    }
    double frames = sums.values[wanted - 1];
    if (!(frames > 0 && isfinite(frames))) {
        return FAIL(error, "%s counts %g frames", path, frames);
    }
    for (int i = 0; i < mels; i++) {
        double mean = sums.values[i] / frames;
        double variance = sums.values[mels + i] / frames - mean * mean;
        bias[i] = (float)-mean;
        scale[i] = variance > LEAST ? 1 / (float)sqrt(variance) : 1;
        if (!isfinite(bias[i]) || !isfinite(variance)) {
            return FAIL(error, "%s holds a number that is not finite", path);
        }
    }
    return true;
}

static void give_first_values(MelStage *stage, const Section *arguments, const MelLayout *layout,
                              const char *statistics)
{
    size_t weights = tensor_elements(stage->filters);
    float *filters = stage->first_values =
        allocate(weights + 2 * (size_t)layout->bins, sizeof *filters);
    lay_out_filters(layout, stage->filters->rows, filters);
    stage->filters->parameter->spec.values = filters;
    if (statistics) {
        float *bias = filters + weights;
        float *scale = bias + layout->bins;
        Error error;
        if (!read_statistics(statistics, layout->bins, bias, scale, &error)) {
            section_fail(arguments, "stats_file", "cannot be used: %s", error.message);
        }
        stage->bias->parameter->spec.values = bias;
        stage->scale->parameter->spec.values = scale;
    }
}

void mel_stage_declare(MelStage *stage, const Blueprint *blueprint, int bins, bool is_new)
{
    const Section *arguments = blueprint->arguments;
    MelLayout layout = read_layout(arguments, bins);
    const char *statistics = section_text(arguments, "stats_file", NULL);
    Module module = torch_module(blueprint->set, "feature_transform");
    block_declare(blueprint->set);
    stage->filters = declare_tensor(&module, "logmel.melmat",
                                    (ParameterSpec){{bins, layout.bins}, .fixed = true});
    if (statistics) {
        ParameterSpec vector = {{layout.bins}, .fixed = true};
        stage->bias = declare_tensor(&module, "global_mvn.bias", vector);
        stage->scale = declare_tensor(&module, "global_mvn.scale", vector);
    }
    if (is_new && !arguments->reader->failed) {
        give_first_values(stage, arguments, &layout, statistics);
    }
    /* ESPnet leaves the means in only where it divides by the deviations. */
    bool applies = section_flag(arguments, "apply_uttmvn", true);
    stage->scales = applies && section_flag(arguments, "uttmvn_norm_vars", false);
    stage->centres =
        applies && (section_flag(arguments, "uttmvn_norm_means", true) || !stage->scales);
}

void mel_stage_free(MelStage *stage)
{
    free(stage->first_values);
}

static Tensor *transposed(Graph *g, Tensor *x)
{
    AUTO_FREE int32_t *sources = allocate(tensor_elements(x), sizeof *sources);
    for (int i = 0; i < x->rows * x->cols; i++) {
        sources[i] = i % x->rows * x->cols + i / x->rows;
    }
    return gather_patches(g, x, x->cols, sources, x->cols, x->rows);
}

static Tensor *without_means(Graph *g, Tensor *x, const Sequences *sequences)
{
    AUTO_FREE int32_t *owners = allocate(x->rows, sizeof *owners);
    for (int i = 0; i < sequences->count; i++) {
        for (int frame = 0; frame < sequences->lengths[i]; frame++) {
            owners[sequences->starts[i] + frame] = i;
        }
    }
    return add_scaled(g, x, gather_rows(g, sequence_means(g, x, sequences), owners, x->rows), -1);
}

static Tensor *normalise_utterances(Graph *g, const MelStage *stage, Tensor *x,
                                    const Sequences *sequences)
{
    Tensor *centred = without_means(g, x, sequences);
    if (!stage->scales) {
        return centred;
    }
    Tensor *variances = sequence_means(g, curve(g, centred, CURVE_SQUARE, 0), sequences);
    Tensor *scale = curve(g, curve(g, variances, CURVE_ROOT, LEAST), CURVE_RECIPROCAL, 0);
    return scale_channels(
        g, (Scaling){stage->centres ? centred : x, sequences->spans, .scale = scale});
}

Tensor *mel_stage_run(Graph *g, const MelStage *stage, Tensor *powers, const Sequences *sequences)
{
    Scope scope = scope_open(g);
    Tensor *x = linear(g, &(Linear){transposed(g, stage->filters)}, powers);
    x = curve(g, x, CURVE_LOG, LEAST);
    if (stage->bias) {
        Tensor *mean = add_scaled(g, NULL, stage->bias, -1);
        x = scale_channels(g, (Scaling){x, sequences->spans, mean, stage->scale});
    }
    if (stage->centres || stage->scales) {
        x = normalise_utterances(g, stage, x, sequences);
    }
    return scope_close(g, scope, x);
}
