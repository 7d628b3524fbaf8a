#include "ops/recurrent_cell.h"

#include "ops/movement.h"
#include "tensor/tape.h"

static bool makes_gates(const Linear *layer, int inputs, int gates)
{
    return layer->weight->rows == gates && layer->weight->cols == inputs &&
           (!layer->bias || layer->bias->cols == gates);
}

bool cell_fits(const Rnn *layer, const Tensor *x)
{
    int width = layer->hidden.weight->cols;
    int gates = gate_count(layer->kind) * width;
    return makes_gates(&layer->input, x->cols, gates) && makes_gates(&layer->hidden, width, gates);
}

bool cell_trains(const Rnn *layer)
{
    return trains(layer->input.weight) || trains(layer->input.bias) ||
           trains(layer->hidden.weight) || trains(layer->hidden.bias);
}

int cell_memory_width(const Rnn *layer)
{
    return layer->kind == CELL_LSTM ? layer->hidden.weight->cols : layer->hidden.weight->rows;
}

void cell_start(Graph *g, const Rnn *layer, Matrix x, Matrix gates)
{
    GemmArgs args = {.a = x,
                     .b = matrix_of(layer->input.weight),
                     .transpose_b = true,
                     .c = gates,
                     .bias = data_of(layer->input.bias)};
    LAUNCH(g, gemm, &args);
}

/* Where y_before's share of the gates goes, and its gradient comes from. */
static Matrix recurrent_share(const Rnn *layer, const CellStep *step)
{
    return layer->kind == CELL_LSTM ? step->gates : step->memory;
}

static LstmCellArgs lstm_args(const CellStep *step, const float *bias)
{
    return (LstmCellArgs){step->gates, bias, step->cell_before, step->memory, step->y};
}

static GruCellArgs gru_args(const CellStep *step, const float *bias)
{
    return (GruCellArgs){step->gates, step->memory, bias, step->y_before, step->y};
}

void cell_forward(Graph *g, const Rnn *layer, const CellStep *step)
{
    if (step->y_before.data) {
        GemmArgs args = {.a = step->y_before,
                         .b = matrix_of(layer->hidden.weight),
                         .transpose_b = true,
                         .memo = step->memo,
                         .c = recurrent_share(layer, step),
                         .add = layer->kind == CELL_LSTM};
        LAUNCH(g, gemm, &args);
    }
    if (layer->kind == CELL_LSTM) {
        LstmCellArgs args = lstm_args(step, data_of(layer->hidden.bias));
        LAUNCH(g, lstm_cell, &args);
    } else {
        GruCellArgs args = gru_args(step, data_of(layer->hidden.bias));
        LAUNCH(g, gru_cell, &args);
    }
}

void cell_backward(Graph *g, const Rnn *layer, const CellStep *step, Matrix dy, Matrix dcell,
                   Gradient dy_before)
{
    if (layer->kind == CELL_LSTM) {
        LstmCellBackwardArgs args = {lstm_args(step, NULL), dy, dcell};
        LAUNCH(g, lstm_cell_backward, &args);
    } else {
        GruCellBackwardArgs args = {gru_args(step, NULL), dy};
        LAUNCH(g, gru_cell_backward, &args);
        put_matrix(g, dy_before, dy);
        dy_before.add = true;
    }
    if (dy_before.matrix.data) {
        GemmArgs args = {.a = recurrent_share(layer, step),
                         .b = matrix_of(layer->hidden.weight),
                         .memo = step->memo,
                         .c = dy_before.matrix,
                         .add = dy_before.add};
        LAUNCH(g, gemm, &args);
    }
}

static void linear_weights_backward(Graph *g, const Linear *layer, Matrix x, Matrix dy)
{
    if (trains(layer->bias)) {
        SumRowsArgs args = {.x = dy, .sum = gradient_target(g, layer->bias)};
        LAUNCH(g, sum_rows, &args);
    }
    if (trains(layer->weight)) {
        /* An x that is absent has no rows, and gives zeros. */
        Gradient dw = gradient_target(g, layer->weight);
        GemmArgs args = {.a = matrix_rows(dy, 0, x.rows),
                         .transpose_a = true,
                         .b = x.rows > 0 ? x : matrix_rows(dw.matrix, 0, 0),
                         .c = dw.matrix,
                         .add = dw.add};
        LAUNCH(g, gemm, &args);
    }
}

void cell_weights_backward(Graph *g, const Rnn *layer, const CellStep *steps, Matrix x)
{
    linear_weights_backward(g, &layer->input, x, steps->gates);
    linear_weights_backward(g, &layer->hidden, steps->y_before, recurrent_share(layer, steps));
}

typedef struct StepOp {
    Rnn layer;
    Tensor *x;
    RnnState before;
    Tensor *gates;
    Tensor *memory;
    RnnState after;
} StepOp;

static CellStep step_of(const StepOp *op)
{
    return (CellStep){matrix_of(op->gates), matrix_of(op->memory), matrix_of(op->before.cell),
                      matrix_of(op->before.output), matrix_of(op->after.output)};
}

/* A node has one output. This one runs first, and gives both of an LSTM's a gradient if one has. */
static void reach_both(Graph *g, const void *state)
{
    const RnnState *after = state;
    if (after->output->gradient || after->cell->gradient) {
        gradient_running(g, after->output);
        gradient_running(g, after->cell);
    }
}

static void step_backward(Graph *g, const void *state)
{
    const StepOp *op = state;
    Tensor *cell = op->after.cell;
    CellStep step = step_of(op);
    cell_backward(g, &op->layer, &step, gradient_of(op->after.output),
                  cell ? gradient_of(cell) : (Matrix){0}, gradient_target(g, op->before.output));
    if (cell) {
        gradient_move(g, op->before.cell, cell);
        pool_return(g->device->pool, TAKE(cell->gradient));
    }
    cell_weights_backward(g, &op->layer, &step, matrix_of(op->x));
    if (trains(op->x)) {
        Gradient dx = gradient_target(g, op->x);
        GemmArgs args = {
            .a = step.gates, .b = matrix_of(op->layer.input.weight), .c = dx.matrix, .add = dx.add};
        LAUNCH(g, gemm, &args);
    }
}

static void record_step(Graph *g, const StepOp *op)
{
    const Rnn *layer = &op->layer;
    Node *node = tape_record(g, op->after.output, step_backward, op, sizeof *op);
    node_save(node, trains(layer->input.weight) ? op->x : NULL);
    node_save(node, layer->input.weight);
    node_save(node, layer->hidden.weight);
    node_save(node, op->before.output);
    node_save(node, op->before.cell);
    node_save(node, op->gates);
    node_save(node, op->memory);
    if (op->after.cell) {
        op->after.cell->trains = true;
        tape_record(g, NULL, reach_both, &op->after, sizeof op->after);
    }
}

static bool absent_or_shaped(const Tensor *tensor, int rows, int cols)
{
    return !tensor || (tensor->rows == rows && tensor->cols == cols);
}

RnnState rnn_step(Graph *g, const Rnn *layer, Tensor *x, RnnState before)
{
    int width = layer->hidden.weight->cols;
    bool lstm = layer->kind == CELL_LSTM;
    REQUIRE(g, cell_fits(layer, x) && absent_or_shaped(before.output, x->rows, width));
    REQUIRE(g, !lstm || absent_or_shaped(before.cell, x->rows, width));
    StepOp op = {*layer, x, {before.output, lstm ? before.cell : NULL}};
    op.after.output = tensor_new(g, x->rows, width);
    op.after.cell = lstm ? tensor_new(g, x->rows, width) : NULL;

    Scope scope = scope_open(g);
    op.gates = tensor_new(g, x->rows, layer->hidden.weight->rows);
    op.memory = lstm ? op.after.cell : tensor_new(g, x->rows, cell_memory_width(layer));
    CellStep step = step_of(&op);
    cell_start(g, layer, matrix_of(x), step.gates);
    cell_forward(g, layer, &step);
    if (g->recording &&
        (trains(x) || trains(op.before.output) || trains(op.before.cell) || cell_trains(layer))) {
        record_step(g, &op);
    }
    scope_close(g, scope, NULL);
    return op.after;
}
