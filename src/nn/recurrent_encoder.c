#include "nn/recurrent_encoder.h"

#include "ops/movement.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

typedef int Shortening(int length, int stride);

static int thinned_length(int length, int stride)
{
    return CEIL_DIV(length, stride);
}

int strided_length(int length, int stride)
{
    return stride == 1 ? length : (length + 1) / stride;
}

static const Sequences *shortened(Graph *g, const Sequences *sequences, Shortening *shorten,
                                  int stride)
{
    if (stride == 1) {
        return sequences;
    }
    AUTO_FREE int32_t *lengths = allocate(sequences->count, sizeof *lengths);
    for (int i = 0; i < sequences->count; i++) {
        lengths[i] = shorten(sequences->lengths[i], stride);
    }
    return sequences_new(g, sequences->count, lengths, sequences->keys);
}

static Tensor *take_every(Graph *g, Tensor *x, int stride, const Sequences *from,
                          const Sequences *to)
{
    if (stride == 1) {
        return x;
    }
    AUTO_FREE int32_t *sources = allocate(to->rows, sizeof *sources);
    for (int i = 0; i < to->count; i++) {
        for (int frame = 0; frame < to->lengths[i]; frame++) {
            sources[to->starts[i] + frame] = from->starts[i] + frame * stride;
        }
    }
    return gather_rows(g, x, sources, to->rows);
}

Tensor *thin_frames(Graph *g, Tensor *x, int stride, const Sequences **sequences)
{
    const Sequences *from = *sequences;
    *sequences = shortened(g, from, thinned_length, stride);
    return take_every(g, x, stride, from, *sequences);
}

typedef struct StageCall {
    const VggStage *stage;
    const Sequences *sequences;
} StageCall;

static Tensor *vgg_block(Graph *g, const void *context, Tensor *x)
{
    const StageCall *call = context;
    const Conv *convs = call->stage->convs;
    const Sequences *sequences = call->sequences;
    x = conv(g, &convs[0], x, &sequences, ACTIVATION_RELU);
    x = conv(g, &convs[1], x, &sequences, ACTIVATION_RELU);
    return max_pool(g, x, convs[1].linear.weight->rows, VGG_POOL, &sequences);
}

Tensor *vgg_stage(Graph *g, const VggStage *stage, Tensor *x, const Sequences **sequences)
{
    StageCall call = {stage, *sequences};
    *sequences = shortened(g, call.sequences, thinned_length, VGG_POOL);
    return block_run(g, (BlockCall){stage->block, vgg_block, &call, sizeof call, x});
}

/* Of each row. It lists a source for each row, where slice_cols has one for each element. */
static Tensor *take_half(Graph *g, Tensor *x, int half)
{
    AUTO_FREE int32_t *sources = allocate(x->rows, sizeof *sources);
    for (int row = 0; row < x->rows; row++) {
        sources[row] = 2 * row + half;
    }
    return gather_patches(g, x, 2, sources, x->rows, 1);
}

typedef struct LayerCall {
    const RecurrentLayer *layer;
    const Sequences *from;
    const Sequences *to;
} LayerCall;

static Tensor *recurrent_block(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    const RecurrentLayer *layer = call->layer;
    x = layer->bidirectional ? bidirectional_rnn(g, layer->directions, x, call->from)
                             : rnn(g, layer->directions, x, call->from);
    if (layer->summed) {
        Tensor *forward = take_half(g, x, 0);
        x = add(g, forward, take_half(g, x, 1));
    }
    x = take_every(g, x, layer->stride, call->from, call->to);
    if (layer->projection.weight) {
        x = linear(g, &layer->projection, x);
    }
    x = dropout(g, x, layer->dropout, call->to);
    return layer->activation == ACTIVATION_NONE ? x : activate(g, x, layer->activation, 0, NULL);
}

Tensor *recurrent_layer(Graph *g, const RecurrentLayer *layer, Tensor *x,
                        const Sequences **sequences)
{
    LayerCall call = {layer, *sequences, shortened(g, *sequences, strided_length, layer->stride)};
    *sequences = call.to;
    return block_run(g, (BlockCall){layer->block, recurrent_block, &call, sizeof call, x});
}
