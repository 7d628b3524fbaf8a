#include "ops/scaling.h"

#include "ops/shared_batch.h"
#include "tensor/tape.h"

typedef struct ScalingOp {
    Scaling in;
    Tensor *y;
    bool saves_y;
} ScalingOp;

static ScaleChannelsArgs scaling_args(const Scaling *in, const Tensor *residual, const Tensor *y)
{
    return (ScaleChannelsArgs){
        .x = matrix_of(in->x),
        .y = matrix_of(y),
        .spans = in->spans,
        .mean = matrix_of(in->mean),
        .scale = matrix_of(in->scale),
        .weight = data_of(in->weight),
        .bias = data_of(in->bias),
        .residual = matrix_of(residual),
        .activation = in->activation,
        .dropout = in->dropout,
    };
}

static void scaling_forward(Graph *g, const void *state)
{
    const ScalingOp *op = state;
    ScaleChannelsArgs args = scaling_args(&op->in, op->in.residual, op->y);
    LAUNCH(g, scale_channels, &args);
}

/* The residual, if the activation's slope has to be found from it. */
static Tensor *saved_residual(const ScalingOp *op)
{
    return op->saves_y || op->in.activation == ACTIVATION_NONE ? NULL : op->in.residual;
}

static void scaling_backward(Graph *g, const void *state)
{
    const ScalingOp *op = state;
    const Scaling *in = &op->in;
    ScaleChannelsBackwardArgs args = {
        .forward = scaling_args(in, saved_residual(op), op->saves_y ? op->y : NULL),
        .pooling = in->pooling,
        .groups = in->groups,
        .dy = gradient_of(op->y),
    };
    /* The memory of dy goes on to the residual, or else to x. */
    bool in_place = trains(in->x) && !trains(in->residual);
    args.dx = in_place ? (Gradient){args.dy} : gradient_target(g, in->x);
    args.dscale = gradient_target(g, in->scale);
    args.dweight = gradient_target(g, in->weight);
    args.dbias = gradient_target(g, in->bias);
    args.workspace = graph_scratch(g, channels_workspace(args.dy, in->spans.count));
    if (g->ranks && in->pooling == POOLING_BATCH) {
        shared_batch_backward(g, &args, in->all_rows);
    } else {
        LAUNCH(g, scale_channels_backward, &args);
    }
    gradient_move(g, in_place ? in->x : in->residual, op->y);
}

Tensor *scale_channels(Graph *g, Scaling scaling)
{
    DType dtype = scaling.residual ? DTYPE_F32 : scaling.x->dtype;
    ScalingOp op = {scaling, tensor_new_as(g, dtype, scaling.x->rows, scaling.x->cols)};
    /* After a ReLU the output's zeros stand for both the draws and the residual. */
    op.saves_y =
        scaling.activation == ACTIVATION_RELU && (scaling.dropout.rate > 0 || scaling.residual);
    scaling_forward(g, &op);

    if (g->recording && (trains(scaling.x) || trains(scaling.scale) || trains(scaling.weight) ||
                         trains(scaling.bias) || trains(scaling.residual))) {
        Node *node = tape_record(g, op.y, scaling_backward, &op, sizeof op);
        node_save(node, scaling.x);
        node_save(node, scaling.mean);
        node_save(node, scaling.scale);
        node_save(node, scaling.weight);
        node_save(node, scaling.bias);
        node_save(node, op.saves_y ? op.y : saved_residual(&op));
        /* Through residuals, one remake could reach back over the whole network. */
        if (!scaling.residual) {
            node_offer_remake(node, scaling_forward);
        }
    }
    return op.y;
}
