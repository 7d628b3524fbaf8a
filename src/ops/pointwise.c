#include "ops/pointwise.h"

#include "tensor/tape.h"

typedef struct AddOp {
    Tensor *a;
    Tensor *b;
    float scale;
    Tensor *y;
} AddOp;

static void add_backward(Graph *g, const void *state)
{
    const AddOp *op = state;
    gradient_add(g, op->b, op->y, op->scale);
    gradient_move(g, op->a, op->y);
}

Tensor *add_scaled(Graph *g, Tensor *a, Tensor *b, float scale)
{
    REQUIRE(g, !a || (a->rows == b->rows && a->cols == b->cols));
    AddOp op = {a, b, scale, tensor_new(g, b->rows, b->cols)};
    AddArgs args = {.a = matrix_of(a), .b = matrix_of(b), .y = matrix_of(op.y), .scale = scale};
    LAUNCH(g, add, &args);
    if (g->recording && (trains(a) || trains(b))) {
        tape_record(g, op.y, add_backward, &op, sizeof op);
    }
    return op.y;
}

Tensor *add(Graph *g, Tensor *a, Tensor *b)
{
    return add_scaled(g, a, b, 1);
}

Dropout next_dropout(Graph *g, float rate)
{
    return (Dropout){.rate = g->training ? rate : 0, .site = g->site++};
}

typedef struct ActivateOp {
    Tensor *x;
    Tensor *y;
    Activation activation;
    Dropout dropout;
    Spans spans;
} ActivateOp;

static ActivateArgs activate_args(const ActivateOp *op)
{
    return (ActivateArgs){.x = matrix_of(op->x),
                          .y = matrix_of(op->y),
                          .activation = op->activation,
                          .dropout = op->dropout,
                          .spans = op->spans};
}

static void activate_forward(Graph *g, const void *state)
{
    ActivateArgs args = activate_args(state);
    LAUNCH(g, activate, &args);
}

static void activate_backward(Graph *g, const void *state)
{
    const ActivateOp *op = state;
    Matrix dy = gradient_of(op->y);
    ActivateBackwardArgs args = {.forward = activate_args(op), .dy = dy, .dx = {dy}};
    LAUNCH(g, activate_backward, &args);
    gradient_move(g, op->x, op->y);
}

Tensor *activate(Graph *g, Tensor *x, Activation activation, float dropout_rate,
                 const Sequences *sequences)
{
    ActivateOp op = {.x = x, .activation = activation, .dropout = next_dropout(g, dropout_rate)};
    if (op.dropout.rate > 0) {
        REQUIRE(g, sequences->packed && sequences->rows == x->rows);
        op.spans = sequences->spans;
    } else if (activation == ACTIVATION_NONE) {
        return x;
    }
    op.y = tensor_new_as(g, x->dtype, x->rows, x->cols);
    activate_forward(g, &op);

    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, activate_backward, &op, sizeof op);
        bool free_to_save = x->maker || x->saves > 0;
        if (activation != ACTIVATION_NONE || free_to_save) {
            node_save(node, x);
            node_offer_remake(node, activate_forward);
        }
    }
    return op.y;
}

Tensor *dropout(Graph *g, Tensor *x, float rate, const Sequences *sequences)
{
    return activate(g, x, ACTIVATION_NONE, rate, sequences);
}

typedef struct CurveOp {
    Tensor *x;
    Tensor *y;
    CurveKind kind;
    float least;
} CurveOp;

static CurveArgs curve_args(const CurveOp *op)
{
    return (CurveArgs){matrix_of(op->x), matrix_of(op->y), op->kind, op->least};
}

static void curve_backward(Graph *g, const void *state)
{
    const CurveOp *op = state;
    CurveBackwardArgs args = {curve_args(op), gradient_of(op->y), gradient_target(g, op->x)};
    LAUNCH(g, curve_backward, &args);
}

Tensor *curve(Graph *g, Tensor *x, CurveKind kind, float least)
{
    CurveOp op = {x, tensor_new_as(g, x->dtype, x->rows, x->cols), kind, least};
    CurveArgs args = curve_args(&op);
    LAUNCH(g, curve, &args);
    if (g->recording && trains(x)) {
        node_save(tape_record(g, op.y, curve_backward, &op, sizeof op), x);
    }
    return op.y;
}
