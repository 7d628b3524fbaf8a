#include "nn/recurrent_encoder.h"

#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/slices.h"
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
        int units = x->cols / 2;
        Tensor *forward = slice_cols(g, x, 0, units);
        x = add(g, forward, slice_cols(g, x, units, units));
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
