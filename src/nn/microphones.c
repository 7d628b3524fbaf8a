#include "nn/microphones.h"

#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/scaling.h"
#include "ops/spans.h"

/* All but the second are ESPnet's. That one lies just above the rounding of a covariance, and keeps
 * identical channels solvable at any loudness. */
#define LEAST_VARIANCE 1e-6f
#define PREDICTION_LOADING 1e-14
#define PREDICTION_LEAST 1e-10
#define NOISE_LOADING 1e-7
#define NOISE_LEAST 1e-8
#define LEAST_TRACE 1e-8
#define LEAST_MASK 1e-15f
#define LEAST_COHERENCE 1e-6f
#define REFERENCE_SHARPNESS 2

/* `count` channels from `first`, each with all frames. */
static Tensor *by_channel(Graph *g, Tensor *x, int channels, int first, int count)
{
    AUTO_FREE int32_t *sources = allocate((size_t)count * x->rows, sizeof *sources);
    for (int i = 0; i < count * x->rows; i++) {
        sources[i] = i % x->rows * channels + first + i / x->rows;
    }
    return gather_patches(g, x, channels, sources, count * x->rows, 1);
}

Tensor *channel_of(Graph *g, Spectrum x, int channel)
{
    return x.channels == 1 ? x.frames : by_channel(g, x.frames, x.channels, channel, 1);
}

Tensor *channel_powers(Graph *g, Spectrum x)
{
    Scope scope = scope_open(g);
    return scope_close(g, scope, by_channel(g, power(g, x.frames), x.channels, 0, x.channels));
}

Tensor *dereverberate(Graph *g, Spectrum x, Tensor *variances, Lags past)
{
    Scope scope = scope_open(g);
    Tensor *weights = curve(g, variances, CURVE_RECIPROCAL, LEAST_VARIANCE);
    int first = past.delay + past.taps - 1; /* with a whole past */
    BinTensor within = covariance(g, x, weights, (Covariance){past, past, first});
    BinTensor across = covariance(g, x, weights, (Covariance){past, PRESENT, first});
    BinTensor predictor = solve(g, within, across, PREDICTION_LOADING, PREDICTION_LEAST);
    scope_close(g, scope, predictor.entries);
    return scope_close(g, scope, add_scaled(g, x.frames, filter(g, predictor, x, past), -1));
}

static Tensor *fixed_shares(Graph *g, Spectrum x, int channel)
{
    int rows = x.sequences->count * x.channels;
    AUTO_FREE float *values = allocate(rows, sizeof *values);
    for (int i = 0; i < rows; i++) {
        values[i] = i % x.channels == channel ? 1 : 0;
    }
    Tensor *shares = tensor_new(g, rows, 1);
    tensor_write(g, shares, 0, rows, values);
    return shares;
}

/* Each channel is scored by how much of the voice it has in common with the others. */
static Tensor *attended_shares(Graph *g, const Reference *reference, Spectrum x, BinTensor voice)
{
    int count = x.sequences->count;
    AUTO_FREE int32_t *utterances = allocate(count, sizeof *utterances);
    for (int i = 0; i < count; i++) {
        utterances[i] = i;
    }
    Outlook channels =
        outlook_new(g, sequences_equal(g, count, x.channels, NULL), utterances, count);
    Tensor *common = curve(g, power(g, cross_means(g, voice)), CURVE_ROOT, LEAST_COHERENCE);
    Tensor *hidden = linear_fused(g, &reference->hidden, common, (Epilogue){ACTIVATION_TANH});
    return span_softmax(g, &channels, linear(g, &reference->score, hidden), REFERENCE_SHARPNESS);
}

/* A mask with a mean of 1 over each utterance, in each bin. */
static Tensor *as_weights(Graph *g, Tensor *mask, const Sequences *sequences)
{
    Tensor *scale = curve(g, sequence_means(g, mask, sequences), CURVE_RECIPROCAL, LEAST_MASK);
    return scale_channels(g, (Scaling){mask, sequences->spans, .scale = scale});
}

Tensor *beamform(Graph *g, const Reference *reference, Spectrum x, Tensor *const *masks, int count,
                 int voice)
{
    Scope scope = scope_open(g);
    /* The sum of the others' covariances is the covariance under the sum of their weights. */
    Tensor *others = NULL;
    for (int i = 0; i < count; i++) {
        if (i != voice) {
            Tensor *weights = as_weights(g, masks[i], x.sequences);
            others = others ? add(g, others, weights) : weights;
        }
    }
    Covariance spatial = {PRESENT, PRESENT, .mean = true};
    BinTensor unwanted = covariance(g, x, others, spatial);
    BinTensor wanted = covariance(g, x, as_weights(g, masks[voice], x.sequences), spatial);
    Tensor *shares = reference->channel >= 0 || x.channels == 1
                         ? fixed_shares(g, x, MAX(reference->channel, 0))
                         : attended_shares(g, reference, x, wanted);
    BinTensor ratio = solve(g, unwanted, wanted, NOISE_LOADING, NOISE_LEAST);
    return scope_close(g, scope, filter(g, steer(g, ratio, shares, LEAST_TRACE), x, PRESENT));
}
