#include "ops/norm.h"

#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/scaling.h"
#include "ops/shared_batch.h"
#include "tensor/tape.h"

typedef struct LayerNormOp {
    LayerNorm layer;
    Tensor *x;
    int heads;
    Tensor *y;
    Tensor *statistics;
} LayerNormOp;

static void layer_norm_forward(Graph *g, const void *state)
{
    const LayerNormOp *op = state;
    LayerNormArgs args = {
        .x = by_band(matrix_of(op->x), op->heads),
        .y = by_band(matrix_of(op->y), op->heads),
        .weight = op->layer.weight->data,
        .bias = data_of(op->layer.bias),
        .epsilon = op->layer.epsilon,
        .rms = op->layer.rms,
        .statistics = data_of(op->statistics),
    };
    LAUNCH(g, layer_norm, &args);
}

static void layer_norm_backward(Graph *g, const void *state)
{
    const LayerNormOp *op = state;
    LayerNormBackwardArgs args = {
        .x = by_band(matrix_of(op->x), op->heads),
        .dy = by_band(gradient_of(op->y), op->heads),
        .weight = op->layer.weight->data,
        .statistics = op->statistics->data,
        .rms = op->layer.rms,
    };
    args.dx = gradient_target(g, op->x);
    args.dx.matrix = by_band(args.dx.matrix, op->heads);
    args.dweight = gradient_target(g, op->layer.weight);
    args.dbias = gradient_target(g, op->layer.bias);
    LAUNCH(g, layer_norm_backward, &args);
}

static Tensor *layer_norm_as(Graph *g, DType dtype, const LayerNorm *layer, Tensor *x)
{
    int heads = layer->rms ? x->cols / MAX(layer->weight->cols, 1) : 1;
    REQUIRE(g, x->cols == heads * layer->weight->cols && (heads == 1 || x->stride == x->cols));
    REQUIRE(g, layer->rms ? !layer->bias : x->cols == layer->bias->cols);
    bool recorded = g->recording && (trains(x) || trains(layer->weight) || trains(layer->bias));
    LayerNormOp op = {*layer, x, heads, tensor_new_as(g, dtype, x->rows, x->cols)};
    op.statistics = recorded ? tensor_new(g, x->rows * heads, 2) : NULL;
    layer_norm_forward(g, &op);

    if (recorded) {
        Node *node = tape_record(g, op.y, layer_norm_backward, &op, sizeof op);
        node_save(node, x);
        node_save(node, op.statistics);
        node_offer_remake(node, layer_norm_forward);
    }
    return op.y;
}

Tensor *layer_norm(Graph *g, const LayerNorm *layer, Tensor *x)
{
    return layer_norm_as(g, x->dtype, layer, x);
}

Tensor *branch_norm(Graph *g, const LayerNorm *layer, Tensor *x)
{
    return layer_norm_as(g, branch_type(g), layer, x);
}

static Pooling pooling_of(const Graph *g, const ChannelNorm *layer)
{
    if (layer->groups > 0) {
        return POOLING_GROUPS;
    }
    bool frozen = layer->weight && !trains(layer->weight);
    return g->training && !frozen ? POOLING_BATCH : POOLING_NONE;
}

/* Fills the op's mean and scale. They are saved, so a remake never comes here. */
static void find_statistics(Graph *g, const ChannelNorm *layer, Scaling *op)
{
    ChannelStatisticsArgs args = {
        .x = matrix_of(op->x),
        .spans = op->spans,
        .pooling = op->pooling,
        .groups = op->groups,
        .epsilon = layer->epsilon,
        .mean = matrix_of(op->mean),
        .scale = matrix_of(op->scale),
        .momentum = layer->momentum,
    };
    /* A block that runs again has already moved them. */
    if (op->pooling == POOLING_NONE || !g->replaying) {
        args.running_mean = data_of(layer->mean);
        args.running_variance = data_of(layer->variance);
    }
    Scope scope = scope_open(g);
    args.workspace = graph_scratch(g, channels_workspace(args.x, op->spans.count));
    if (g->ranks && op->pooling == POOLING_BATCH) {
        op->all_rows = shared_batch_statistics(g, &args);
    } else {
        LAUNCH(g, channel_statistics, &args);
    }
    scope_close(g, scope, NULL);
}

static bool fits(const Tensor *vector, const Tensor *x)
{
    return !vector || vector->cols == x->cols;
}

Tensor *channel_norm(Graph *g, const ChannelNorm *layer, Tensor *x, const Sequences *sequences,
                     Activation activation, float dropout_rate)
{
    REQUIRE(g, sequences->packed && sequences->rows == x->rows);
    REQUIRE(g, fits(layer->weight, x) && fits(layer->bias, x));
    REQUIRE(g, fits(layer->mean, x) && fits(layer->variance, x));
    REQUIRE(g, layer->groups > 0 ? x->cols % layer->groups == 0 : layer->mean && layer->variance);
    Scaling op = {
        .x = x,
        .spans = sequences->spans,
        .weight = layer->weight,
        .bias = layer->bias,
        .pooling = pooling_of(g, layer),
        .groups = layer->groups,
        .activation = activation,
        .dropout = next_dropout(g, dropout_rate),
    };
    g->used_batch_norm |= op.pooling == POOLING_BATCH;
    Scope scope = scope_open(g);
    int sets = op.pooling == POOLING_GROUPS ? sequences->count : 1;
    op.mean = tensor_new(g, sets, x->cols);
    op.scale = tensor_new(g, sets, x->cols);
    find_statistics(g, layer, &op);
    return scope_close(g, scope, scale_channels(g, op));
}

typedef struct SoftmaxOp {
    Tensor *x;
    Tensor *y;
} SoftmaxOp;

static void softmax_backward(Graph *g, const void *state)
{
    const SoftmaxOp *op = state;
    SoftmaxBackwardArgs args = {matrix_of(op->y), gradient_of(op->y), gradient_target(g, op->x)};
    LAUNCH(g, softmax_backward, &args);
}

Tensor *softmax(Graph *g, Tensor *x)
{
    SoftmaxOp op = {x, tensor_new_as(g, x->dtype, x->rows, x->cols)};
    SoftmaxArgs args = {matrix_of(x), matrix_of(op.y)};
    LAUNCH(g, softmax, &args);
    if (g->recording && trains(x)) {
        node_save(tape_record(g, op.y, softmax_backward, &op, sizeof op), op.y);
    }
    return op.y;
}
