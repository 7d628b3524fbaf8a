#include "ops/gates.h"

#include "ops/pointwise.h"
#include "ops/scaling.h"
#include "tensor/tape.h"

typedef struct GluOp {
    Tensor *x;
    Tensor *y;
} GluOp;

static Matrix half_of(Matrix matrix, int half)
{
    return matrix_cols(matrix, half * matrix.cols / 2, matrix.cols / 2);
}

static GluArgs glu_args(const GluOp *op)
{
    Matrix x = matrix_of(op->x);
    return (GluArgs){half_of(x, 0), half_of(x, 1), matrix_of(op->y)};
}

static void glu_forward(Graph *g, const void *state)
{
    GluArgs args = glu_args(state);
    LAUNCH(g, glu, &args);
}

static void glu_backward(Graph *g, const void *state)
{
    const GluOp *op = state;
    Gradient dx = gradient_target(g, op->x);
    GluBackwardArgs args = {glu_args(op), gradient_of(op->y)};
    args.dvalues = (Gradient){half_of(dx.matrix, 0), dx.add};
    args.dgates = (Gradient){half_of(dx.matrix, 1), dx.add};
    LAUNCH(g, glu_backward, &args);
}

Tensor *glu(Graph *g, Tensor *x)
{
    REQUIRE(g, x->cols % 2 == 0);
    GluOp op = {x, tensor_new_as(g, x->dtype, x->rows, x->cols / 2)};
    glu_forward(g, &op);

    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, glu_backward, &op, sizeof op);
        node_save(node, x);
        node_offer_remake(node, glu_forward);
    }
    return op.y;
}

typedef struct SwigluOp {
    Tensor *gate;
    Tensor *up;
    Tensor *y;
} SwigluOp;

static GluArgs swiglu_args(const SwigluOp *op)
{
    return (GluArgs){matrix_of(op->up), matrix_of(op->gate), matrix_of(op->y), .swish = true};
}

static void swiglu_forward(Graph *g, const void *state)
{
    GluArgs args = swiglu_args(state);
    LAUNCH(g, glu, &args);
}

static void swiglu_backward(Graph *g, const void *state)
{
    const SwigluOp *op = state;
    GluBackwardArgs args = {swiglu_args(op), gradient_of(op->y)};
    args.dvalues = gradient_target(g, op->up);
    args.dgates = gradient_target(g, op->gate);
    LAUNCH(g, glu_backward, &args);
}

Tensor *swiglu(Graph *g, Tensor *gate, Tensor *up)
{
    REQUIRE(g, gate != up && gate->rows == up->rows && gate->cols == up->cols);
    SwigluOp op = {gate, up, tensor_new_as(g, up->dtype, up->rows, up->cols)};
    swiglu_forward(g, &op);

    if (g->recording && (trains(gate) || trains(up))) {
        Node *node = tape_record(g, op.y, swiglu_backward, &op, sizeof op);
        node_save(node, gate);
        node_save(node, up);
        node_offer_remake(node, swiglu_forward);
    }
    return op.y;
}

typedef struct MeansOp {
    Tensor *x;
    Spans spans;
    Tensor *means;
} MeansOp;

static void means_backward(Graph *g, const void *state)
{
    const MeansOp *op = state;
    SequenceMeansBackwardArgs args = {gradient_of(op->means), op->spans, gradient_target(g, op->x)};
    LAUNCH(g, sequence_means_backward, &args);
}

Tensor *sequence_means(Graph *g, Tensor *x, const Sequences *sequences)
{
    REQUIRE(g, sequences->packed && sequences->rows == x->rows);
    Scope scope = scope_open(g);
    MeansOp op = {x, sequences->spans, tensor_new(g, sequences->count, x->cols)};
    SequenceMeansArgs args = {matrix_of(x), op.spans, matrix_of(op.means)};
    args.workspace = graph_scratch(g, channels_workspace(args.x, sequences->count));
    LAUNCH(g, sequence_means, &args);

    if (g->recording && trains(x)) {
        tape_record(g, op.means, means_backward, &op, sizeof op);
    }
    return scope_close(g, scope, op.means);
}

Tensor *excite(Graph *g, Tensor *x, Tensor *gates, Epilogue epilogue, float dropout_rate,
               const Sequences *sequences)
{
    const Tensor *residual = epilogue.residual;
    REQUIRE(g, sequences->packed && sequences->rows == x->rows);
    REQUIRE(g, gates->rows == sequences->count && gates->cols == x->cols);
    REQUIRE(g, !residual || (residual->rows == x->rows && residual->cols == x->cols));
    Scope scope = scope_open(g);
    Scaling scaling = {
        .x = x,
        .spans = sequences->spans,
        .residual = epilogue.residual,
        .activation = epilogue.activation,
        .dropout = next_dropout(g, dropout_rate),
    };
    scaling.scale = activate(g, gates, ACTIVATION_SIGMOID, 0, NULL);
    return scope_close(g, scope, scale_channels(g, scaling));
}
