#include "ops/dense.h"

#include "ops/movement.h"
#include "tensor/tape.h"

typedef struct LinearOp {
    Linear layer;
    Epilogue epilogue;
    Tensor *x;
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

static void linear_backward(Graph *g, const void *state)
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
    if (trains(op->layer.bias)) {
        SumRowsArgs args = {.x = dy, .sum = gradient_target(g, op->layer.bias)};
        LAUNCH(g, sum_rows, &args);
    }
    if (trains(op->layer.weight)) {
        Gradient dw = gradient_target(g, op->layer.weight);
        Matrix x = by_band(matrix_of(op->x), op->bands);
        GemmArgs args = {.a = dy, .transpose_a = true, .b = x, .c = dw.matrix, .add = dw.add};
        LAUNCH(g, gemm, &args);
    }
    if (trains(op->x)) {
        Gradient dx = gradient_target(g, op->x);
        dx.matrix = by_band(dx.matrix, op->bands);
        GemmArgs args = {.a = dy, .b = matrix_of(op->layer.weight), .c = dx.matrix, .add = dx.add};
        LAUNCH(g, gemm, &args);
    }
    if (!activated) {
        gradient_move(g, op->epilogue.residual, op->y);
    }
}

Tensor *linear_on_bands(Graph *g, const Linear *layer, Tensor *x, int bands, Epilogue epilogue)
{
    const Tensor *residual = epilogue.residual;
    int cols = bands * layer->weight->rows;
    REQUIRE(g, x->cols == bands * layer->weight->cols && (bands == 1 || x->stride == x->cols));
    REQUIRE(g, !layer->bias || layer->bias->cols == layer->weight->rows);
    REQUIRE(g, !residual || (residual->rows == x->rows && residual->cols == cols));
    bool recorded = g->recording &&
                    (trains(x) || trains(layer->weight) || trains(layer->bias) || trains(residual));
    bool saves_y = epilogue.activation == ACTIVATION_RELU && !residual;

    Scope scope = scope_open(g);
    DType dtype = residual ? DTYPE_F32 : epilogue.begins_branch ? branch_type(g) : x->dtype;
    LinearOp op = {*layer, epilogue, x, bands};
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
    LAUNCH(g, gemm, &args);

    if (recorded) {
        Node *node = tape_record(g, op.y, linear_backward, &op, sizeof op);
        node_save(node, trains(layer->weight) ? x : NULL);
        node_save(node, trains(x) ? layer->weight : NULL);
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
    Linear layer;
    Tensor *x;
    Tensor **parts;
    int count;
} SplitOp;

/* The node is the first part's, and takes the others' gradients along. */
static void split_backward(Graph *g, const void *state)
{
    const SplitOp *op = state;
    Gradient dbias = gradient_target(g, op->layer.bias);
    Gradient dw = gradient_target(g, op->layer.weight);
    for (int i = 0; i < op->count; i++) {
        REQUIRE(g, op->parts[i]->gradient);
        Matrix dy = gradient_of(op->parts[i]);
        int first = i * dy.cols;
        if (trains(op->layer.bias)) {
            SumRowsArgs args = {dy, {matrix_cols(dbias.matrix, first, dy.cols), dbias.add}};
            LAUNCH(g, sum_rows, &args);
        }
        if (trains(op->layer.weight)) {
            GemmArgs args = {.a = dy, .transpose_a = true, .b = matrix_of(op->x), .add = dw.add};
            args.c = matrix_rows(dw.matrix, first, dy.cols);
            LAUNCH(g, gemm, &args);
        }
        if (trains(op->x)) {
            Gradient dx = gradient_target(g, op->x);
            Matrix weight = matrix_rows(matrix_of(op->layer.weight), first, dy.cols);
            GemmArgs args = {.a = dy, .b = weight, .c = dx.matrix, .add = dx.add};
            LAUNCH(g, gemm, &args);
        }
        pool_return(g->device->pool, TAKE(op->parts[i]->gradient));
    }
}

void linear_split(Graph *g, const Linear *layer, Tensor *x, Tensor **parts, int count)
{
    REQUIRE(g, x->cols == layer->weight->cols && layer->weight->rows % count == 0);
    REQUIRE(g, !layer->bias || layer->bias->cols == layer->weight->rows);
    bool recorded = g->recording && (trains(x) || trains(layer->weight) || trains(layer->bias));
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
        LAUNCH(g, gemm, &args);
    }
    if (recorded) {
        SplitOp op = {*layer, x, arena_copy(&g->arena, parts, count * sizeof(Tensor *)), count};
        Node *node = tape_record(g, parts[0], split_backward, &op, sizeof op);
        node_save(node, trains(layer->weight) ? x : NULL);
    }
}
