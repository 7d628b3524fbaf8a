#include "ops/dense.h"

#include "ops/movement.h"
#include "ops/narrow.h"
#include "ops/pointwise.h"
#include "ops/slices.h"
#include "tensor/parameters.h"
#include "tensor/tape.h"

/* x weight^T. A layer's output has one such term, and its adapter adds another. */
typedef struct Term {
    Tensor *x;
    Tensor *weight; /* NULL if the term is absent */
} Term;

static const Adapter *adapter_of(const Linear *layer)
{
    const Parameter *parameter = layer->weight->parameter;
    return parameter && parameter->adapter.up ? &parameter->adapter : NULL;
}

/* Its input is x brought down to the rank, by ops of their own. */
static Term adapter_term(Graph *g, const Linear *layer, Tensor *x, int bands)
{
    const Adapter *adapter = adapter_of(layer);
    if (!adapter) {
        return (Term){0};
    }
    Tensor *low = linear_on_bands(g, &(Linear){adapter->down}, x, bands, (Epilogue){0});
    return (Term){add_scaled(g, NULL, low, adapter->scale), adapter->up};
}

static bool term_trains(Term term)
{
    return trains(term.x) || trains(term.weight);
}

static void save_term(Node *node, Term term)
{
    node_save(node, trains(term.weight) ? term.x : NULL);
    node_save(node, trains(term.x) ? term.weight : NULL);
}

/* These two are for the outputs from `first` on, as many as y is wide. */

static void add_term(Graph *g, Term term, int bands, int first, Matrix y)
{
    GemmArgs args = {.a = by_band(matrix_of(term.x), bands),
                     .b = matrix_rows(matrix_of(term.weight), first, y.cols),
                     .transpose_b = true,
                     .c = y,
                     .add = true};
    LAUNCH(g, gemm, &args);
}

static void linear_backward(Graph *g, Term term, int bands, int first, Matrix dy, Gradient dw)
{
    if (trains(term.weight)) {
        Matrix x = by_band(matrix_of(term.x), bands);
        GemmArgs args = {.a = dy, .transpose_a = true, .b = x, .add = dw.add};
        args.c = matrix_rows(dw.matrix, first, dy.cols);
        LAUNCH(g, gemm, &args);
    }
    if (trains(term.x)) {
        Gradient dx = gradient_target(g, term.x);
        Matrix weight = matrix_rows(matrix_of(term.weight), first, dy.cols);
        GemmArgs args = {.a = dy, .b = weight, .c = by_band(dx.matrix, bands), .add = dx.add};
        MULTIPLY(g, &args);
    }
}

typedef struct LinearOp {
    Term own;
    Term adapted;
    Tensor *bias;
    Epilogue epilogue;
    int bands;
    Tensor *pre_activation; /* if the backward pass needs it */
    Tensor *y;
} LinearOp;

static ActivateArgs activation_args(const LinearOp *op)
{
    /* A ReLU has the same slope at its output as at its input. */
    return (ActivateArgs){.x = matrix_of(op->pre_activation ? op->pre_activation : op->y),
                          .y = matrix_of(op->y),
                          .activation = op->epilogue.activation};
}

static void linear_remake(Graph *g, const void *state)
{
    ActivateArgs args = activation_args(state);
    LAUNCH(g, activate, &args);
}

static void fused_backward(Graph *g, const void *state)
{
    const LinearOp *op = state;
    Matrix dy = gradient_of(op->y);
    bool activated = op->epilogue.activation != ACTIVATION_NONE;
    if (activated) {
        gradient_add(g, op->epilogue.residual, op->y, 1);
        ActivateBackwardArgs args = {.forward = activation_args(op), .dy = dy, .dx = {dy}};
        LAUNCH(g, activate_backward, &args);
    }
    dy = by_band(dy, op->bands);
    if (trains(op->bias)) {
        SumRowsArgs args = {.x = dy, .sum = gradient_target(g, op->bias)};
        LAUNCH(g, sum_rows, &args);
    }
    linear_backward(g, op->own, op->bands, 0, dy, gradient_target(g, op->own.weight));
    linear_backward(g, op->adapted, op->bands, 0, dy, gradient_target(g, op->adapted.weight));
    if (!activated) {
        gradient_move(g, op->epilogue.residual, op->y);
    }
}

/* An activation must wait for the second term, and so cannot be the product's epilogue. */
static void multiply_adapted(Graph *g, const LinearOp *op, GemmArgs args)
{
    bool activated = args.activation != ACTIVATION_NONE;
    if (activated) {
        args = (GemmArgs){args.a, args.b, args.pre_activation.data ? args.pre_activation : args.c,
                          .transpose_b = true, .bias = args.bias};
    }
    MULTIPLY(g, &args);
    add_term(g, op->adapted, op->bands, 0, args.c);
    if (activated) {
        linear_remake(g, op);
    }
    if (activated && op->epilogue.residual) {
        put_matrix(g, (Gradient){matrix_of(op->y), true}, matrix_of(op->epilogue.residual));
    }
}

Tensor *linear_on_bands(Graph *g, const Linear *layer, Tensor *x, int bands, Epilogue epilogue)
{
    const Tensor *residual = epilogue.residual;
    int cols = bands * layer->weight->rows;
    REQUIRE(g, x->cols == bands * layer->weight->cols && (bands == 1 || x->stride == x->cols));
    REQUIRE(g, !layer->bias || layer->bias->cols == layer->weight->rows);
    REQUIRE(g, !residual || (residual->rows == x->rows && residual->cols == cols));
    Scope scope = scope_open(g);
    LinearOp op = {
        {x, layer->weight}, adapter_term(g, layer, x, bands), layer->bias, epilogue, bands};
    bool recorded = g->recording && (term_trains(op.own) || term_trains(op.adapted) ||
                                     trains(layer->bias) || trains(residual));
    bool saves_y = epilogue.activation == ACTIVATION_RELU && !residual;

    DType dtype = residual ? DTYPE_F32 : epilogue.begins_branch ? branch_type(g) : x->dtype;
    if (recorded && epilogue.activation != ACTIVATION_NONE && !saves_y) {
        op.pre_activation = tensor_new_as(g, dtype, x->rows, cols);
    }
    op.y = tensor_new_as(g, dtype, x->rows, cols);
    GemmArgs args = {
        .a = by_band(matrix_of(x), bands),
        .b = matrix_of(layer->weight),
        .transpose_b = true,
        .c = by_band(matrix_of(op.y), bands),
        .bias = data_of(layer->bias),
        .activation = epilogue.activation,
        .pre_activation = by_band(matrix_of(op.pre_activation), bands),
        .residual = by_band(matrix_of(residual), bands),
    };
    if (op.adapted.weight) {
        multiply_adapted(g, &op, args);
    } else {
        MULTIPLY(g, &args);
    }

    if (recorded) {
        Node *node = tape_record(g, op.y, fused_backward, &op, sizeof op);
        save_term(node, op.own);
        save_term(node, op.adapted);
        node_save(node, saves_y ? op.y : op.pre_activation);
        if (op.pre_activation && !residual) {
            node_offer_remake(node, linear_remake);
        }
    }
    return scope_close(g, scope, op.y);
}

Tensor *linear_fused(Graph *g, const Linear *layer, Tensor *x, Epilogue epilogue)
{
    return linear_on_bands(g, layer, x, 1, epilogue);
}

Tensor *linear(Graph *g, const Linear *layer, Tensor *x)
{
    return linear_fused(g, layer, x, (Epilogue){0});
}

typedef struct SplitOp {
    Term own;
    Term adapted;
    Tensor *bias;
    Tensor **parts;
    int count;
} SplitOp;

/* The node is the first part's, and takes the others' gradients along. */
static void split_backward(Graph *g, const void *state)
{
    const SplitOp *op = state;
    Gradient dbias = gradient_target(g, op->bias);
    Gradient dw = gradient_target(g, op->own.weight);
    Gradient dup = gradient_target(g, op->adapted.weight);
    for (int i = 0; i < op->count; i++) {
        REQUIRE(g, op->parts[i]->gradient);
        Matrix dy = gradient_of(op->parts[i]);
        int first = i * dy.cols;
        if (trains(op->bias)) {
            SumRowsArgs args = {dy, {matrix_cols(dbias.matrix, first, dy.cols), dbias.add}};
            LAUNCH(g, sum_rows, &args);
        }
        linear_backward(g, op->own, 1, first, dy, dw);
        linear_backward(g, op->adapted, 1, first, dy, dup);
        pool_return(g->device->pool, TAKE(op->parts[i]->gradient));
    }
}

void linear_split(Graph *g, const Linear *layer, Tensor *x, Tensor **parts, int count)
{
    REQUIRE(g, x->cols == layer->weight->cols && layer->weight->rows % count == 0);
    REQUIRE(g, !layer->bias || layer->bias->cols == layer->weight->rows);
    SplitOp op = {{x, layer->weight}, adapter_term(g, layer, x, 1), layer->bias, .count = count};
    bool recorded =
        g->recording && (term_trains(op.own) || term_trains(op.adapted) || trains(layer->bias));
    int cols = layer->weight->rows / count;
    for (int i = 0; i < count; i++) {
        parts[i] = tensor_new_as(g, x->dtype, x->rows, cols);
        parts[i]->trains = recorded;
        GemmArgs args = {
            .a = matrix_of(x),
            .b = matrix_rows(matrix_of(layer->weight), i * cols, cols),
            .transpose_b = true,
            .c = matrix_of(parts[i]),
            .bias = matrix_cols(matrix_of(layer->bias), i * cols, cols).data,
        };
        MULTIPLY(g, &args);
        if (op.adapted.weight) {
            add_term(g, op.adapted, 1, i * cols, args.c);
        }
    }
    if (recorded) {
        op.parts = arena_copy(&g->arena, parts, count * sizeof(Tensor *));
        Node *node = tape_record(g, parts[0], split_backward, &op, sizeof op);
        save_term(node, op.own);
        save_term(node, op.adapted);
    }
}

typedef struct MergeOp {
    Tensor *up; /* scaled */
    Tensor *down;
    Tensor *weight;
} MergeOp;

static void merge_backward(Graph *g, const void *state)
{
    const MergeOp *op = state;
    Matrix dw = gradient_of(op->weight);
    Gradient dup = gradient_target(g, op->up);
    GemmArgs up = {dw, matrix_of(op->down), dup.matrix, .transpose_b = true, .add = dup.add};
    LAUNCH(g, gemm, &up);
    Gradient ddown = gradient_target(g, op->down);
    GemmArgs down = {matrix_of(op->up), dw, ddown.matrix, .transpose_a = true, .add = ddown.add};
    LAUNCH(g, gemm, &down);
}

Linear linear_merged(Graph *g, const Linear *layer)
{
    const Adapter *adapter = adapter_of(layer);
    if (!adapter) {
        return *layer;
    }
    Scope scope = scope_open(g);
    MergeOp op = {add_scaled(g, NULL, adapter->up, adapter->scale), adapter->down};
    op.weight = slice_rows(g, layer->weight, 0, layer->weight->rows);
    GemmArgs args = {matrix_of(op.up), matrix_of(op.down), matrix_of(op.weight), .add = true};
    LAUNCH(g, gemm, &args);
    if (g->recording) {
        node_save(tape_record(g, op.weight, merge_backward, &op, sizeof op), op.up);
    }
    return (Linear){scope_close(g, scope, op.weight), layer->bias};
}
