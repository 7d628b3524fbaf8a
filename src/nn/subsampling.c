#include "nn/subsampling.h"

#include "ops/slices.h"
#include "tensor/block.h"

enum {
    /* With three taps to a halving, a frame sees back less than two frames' worth of features. */
    FRAMES_OF_HISTORY = 2,
    FEATURES_PER_PIECE = 2048,
};

int subsampled_length(const Subsampling *s, int length)
{
    for (int i = 0; i < s->conv_count; i++) {
        length = axis_length(s->convs[i].time, length);
    }
    return length;
}

typedef struct SubsamplingCall {
    const Subsampling *subsampling;
    const Sequences *sequences;
} SubsamplingCall;

static Tensor *subsampling_block(Graph *g, const void *context, Tensor *x)
{
    const SubsamplingCall *call = context;
    const Subsampling *s = call->subsampling;
    const Sequences *sequences = call->sequences;
    Scope scope = scope_open(g);
    for (const Conv *layer = s->convs; layer < s->convs + s->conv_count; layer++) {
        Activation activation = layer->depthwise ? ACTIVATION_NONE : ACTIVATION_RELU;
        x = scope_close(g, scope, conv(g, layer, x, &sequences, activation));
    }
    return linear(g, &s->output, x);
}

Tensor *subsample(Graph *g, const Subsampling *s, Tensor *x, const Sequences **sequences)
{
    SubsamplingCall call = {s, *sequences};
    AUTO_FREE int32_t *lengths = allocate(call.sequences->count, sizeof *lengths);
    for (int i = 0; i < call.sequences->count; i++) {
        lengths[i] = subsampled_length(s, call.sequences->lengths[i]);
    }
    *sequences = sequences_new(g, call.sequences->count, lengths, call.sequences->keys);
    return block_run(g, (BlockCall){s->block, subsampling_block, &call, sizeof call, x});
}

int64_t subsampling_settled(const Subsampling *s, int64_t length)
{
    return s->causal ? CEIL_DIV(length, s->factor) : length / s->factor;
}

int64_t subsampling_origin(const Subsampling *s, int64_t first)
{
    return MAX(first - FRAMES_OF_HISTORY, 0) * s->factor;
}

/* The frames at the start of a piece see padding where the utterance has features, so the piece
 * starts early and they are left out. */
static Tensor *subsample_piece(Graph *g, const Subsampling *s, FeatureRun run, int64_t first,
                               int count)
{
    int64_t origin = subsampling_origin(s, first);
    int32_t length = (int32_t)(MIN((first + count) * s->factor, run.end) - origin);
    REQUIRE(g, origin >= run.origin && length > 0);
    Tensor *x = tensor_new(g, length, s->bins);
    tensor_write(g, x, 0, length, run.values + (origin - run.origin) * s->bins);
    const Sequences *sequences = sequences_new(g, 1, &length, NULL);
    x = subsample(g, s, x, &sequences);
    return slice_rows(g, x, (int)(first - origin / s->factor), count);
}

Tensor *subsample_part(Graph *g, const Subsampling *s, FeatureRun run, int64_t first, int count)
{
    Tensor *y = tensor_new(g, count, s->output.weight->rows);
    int most = FEATURES_PER_PIECE / s->factor;
    for (int done = 0; done < count; done += most) {
        Scope scope = scope_open(g);
        store_slice(g, y, done, subsample_piece(g, s, run, first + done, MIN(most, count - done)));
        scope_close(g, scope, NULL);
    }
    return y;
}
