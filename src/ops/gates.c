#include "ops/gates.h"

#include "ops/pointwise.h"
#include "ops/scaling.h"
#include "tensor/tape.h"

/* Where the values and the gates are one tensor, they are its halves. */
typedef struct GluOp {
    Tensor *values;
    Tensor *gates;
    bool swish;
    Tensor *y;
} GluOp;

static Matrix part_of(const GluOp *op, Matrix matrix, int half)
{
    int cols = op->y->cols;
    return op->values == op->gates ? matrix_cols(matrix, half * cols, cols) : matrix;
}

static GluArgs glu_args(const GluOp *op)
{
    return (GluArgs){part_of(op, matrix_of(op->values), 0), part_of(op, matrix_of(op->gates), 1),
                     matrix_of(op->y), op->swish};
}

static void glu_forward(Graph *g, const void *state)
{
    GluArgs args = glu_args(state);
    LAUNCH(g, glu, &args);
}

static void glu_backward(Graph *g, const void *state)
{
    const GluOp *op = state;
    GluBackwardArgs args = {glu_args(op), gradient_of(op->y), gradient_target(g, op->values)};
    args.dgates = op->values == op->gates ? args.dvalues : gradient_target(g, op->gates);
    args.dvalues.matrix = part_of(op, args.dvalues.matrix, 0);
    args.dgates.matrix = part_of(op, args.dgates.matrix, 1);
    LAUNCH(g, glu_backward, &args);
}

static Tensor *run_glu(Graph *g, GluOp op, int cols)
{
    op.y = tensor_new_as(g, op.values->dtype, op.values->rows, cols);
    glu_forward(g, &op);
    if (g->recording && (trains(op.values) || trains(op.gates))) {
        Node *node = tape_record(g, op.y, glu_backward, &op, sizeof op);
        node_save(node, op.gates);
        node_save(node, op.values);
        node_offer_remake(node, glu_forward);
    }
    return op.y;
}

Tensor *glu(Graph *g, Tensor *x)
{
    REQUIRE(g, x->cols % 2 == 0);
    return run_glu(g, (GluOp){x, x}, x->cols / 2);
}

Tensor *swiglu(Graph *g, Tensor *gate, Tensor *up)
{
    REQUIRE(g, gate != up && gate->rows == up->rows && gate->cols == up->cols);
    return run_glu(g, (GluOp){up, gate, .swish = true}, up->cols);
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
