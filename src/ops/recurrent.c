/* Inside a layer the rows are in the order of time: step 0 of every sequence, then step 1, and so
 * on, with longer sequences first. The rows of a step are then adjacent, and continue the first
 * rows of the step before. */
#include "ops/recurrent.h"

#include <stdlib.h>

#include "ops/movement.h"
#include "ops/recurrent_cell.h"
#include "ops/slices.h"
#include "tensor/tape.h"

typedef struct Timeline {
    int steps;
    const int32_t *starts; /* the first row of each step, and then the number of rows */
    /* These are on the device. */
    const int32_t *to_time;   /* for each row in the order of time, its row in the batch */
    const int32_t *previous;  /* the row in the batch of the step before; -1 in step 0 */
    const int32_t *from_time; /* for each row in the batch, its row in the order of time */
} Timeline;

typedef struct RnnOp {
    Rnn layer;
    Timeline timeline;
    Tensor *x;
    Tensor *gates; /* these two are in the order of time */
    Tensor *memory;
    Tensor *y;
} RnnOp;

typedef struct Run {
    int32_t start;
    int32_t length;
} Run;

static int longer_first(const void *left, const void *right)
{
    const Run *a = left;
    const Run *b = right;
    return a->length != b->length ? b->length - a->length : a->start - b->start;
}

static Timeline timeline_of(Graph *g, const Sequences *sequences, bool reversed)
{
    Run *runs = arena_allocate(&g->arena, sequences->count, sizeof *runs);
    for (int i = 0; i < sequences->count; i++) {
        runs[i] = (Run){sequences->starts[i], sequences->lengths[i]};
    }
    qsort(runs, sequences->count, sizeof *runs, longer_first);

    int steps = sequences->spans.longest;
    size_t rows = sequences->rows;
    int32_t *starts = arena_allocate(&g->arena, steps + 1, sizeof *starts);
    int32_t *to_time = arena_allocate(&g->arena, 3 * rows, sizeof *to_time);
    int32_t *previous = to_time + rows;
    int32_t *from_time = previous + rows;
    int row = 0;
    for (int step = 0; step < steps; step++) {
        starts[step] = row;
        for (int i = 0; i < sequences->count && runs[i].length > step; i++, row++) {
            to_time[row] = runs[i].start + (reversed ? runs[i].length - 1 - step : step);
            previous[row] = step > 0 ? to_time[starts[step - 1] + i] : -1;
            from_time[to_time[row]] = row;
        }
    }
    starts[steps] = row;
    const int32_t *lists = graph_constant(g, to_time, 3 * rows * sizeof *to_time);
    return lists ? (Timeline){steps, starts, lists, lists + rows, lists + 2 * rows} : (Timeline){0};
}

/* The rows of step `from` that belong to the sequences that reach `step`. */
static Matrix rows_at(const Timeline *timeline, const Tensor *tensor, int from, int step)
{
    if (from < 0) {
        return (Matrix){0};
    }
    int count = timeline->starts[step + 1] - timeline->starts[step];
    return matrix_rows(matrix_of(tensor), timeline->starts[from], count);
}

static void reorder(Graph *g, Matrix from, const int32_t *sources, Gradient to)
{
    GatherRowsArgs args = {.x = from, .y = to, .count = to.matrix.rows, .sources = sources};
    LAUNCH(g, gather_rows, &args);
}

static Tensor *reordered(Graph *g, Matrix from, const int32_t *sources, int count)
{
    Tensor *copy = tensor_new(g, count, from.cols);
    reorder(g, from, sources, (Gradient){matrix_of(copy)});
    return copy;
}

/* All but y_before, y and the memo. */
static CellStep step_at(const RnnOp *op, int step)
{
    CellStep cell = {.gates = rows_at(&op->timeline, op->gates, step, step),
                     .memory = rows_at(&op->timeline, op->memory, step, step)};
    if (op->layer.kind == CELL_LSTM) {
        cell.cell_before = rows_at(&op->timeline, op->memory, step - 1, step);
    }
    return cell;
}

/* `before` has the output that each row began from. */
static void backward_through_time(Graph *g, const RnnOp *op, const Tensor *before)
{
    const Timeline *timeline = &op->timeline;
    Scope scope = scope_open(g);
    Tensor *dy = reordered(g, gradient_of(op->y), timeline->to_time, op->y->rows);
    Tensor *dcell = tensor_new(g, timeline->steps > 0 ? timeline->starts[1] : 0, op->y->cols);
    graph_zero(g, dcell->data, tensor_bytes(dcell));
    void *memo = graph_scratch(g, gemm_memo_bytes(op->gates->cols, dy->cols));
    for (int step = timeline->steps - 1; step >= 0; step--) {
        CellStep cell = step_at(op, step);
        cell.memo = (GemmMemo){memo, .written = step < timeline->steps - 1};
        cell.y_before = rows_at(timeline, before, step, step);
        cell_backward(g, &op->layer, &cell, rows_at(timeline, dy, step, step),
                      rows_at(timeline, dcell, 0, step),
                      (Gradient){rows_at(timeline, dy, step - 1, step), .add = true});
    }
    scope_close(g, scope, NULL);
}

static void rnn_backward(Graph *g, const void *state)
{
    const RnnOp *op = state;
    const Timeline *timeline = &op->timeline;
    int rows = op->x->rows;
    Scope scope = scope_open(g);
    Tensor *before = reordered(g, matrix_of(op->y), timeline->previous, rows);
    backward_through_time(g, op, before);
    CellStep all = {matrix_of(op->gates), matrix_of(op->memory), .y_before = matrix_of(before)};
    Tensor *x = trains(op->layer.input.weight)
                    ? reordered(g, matrix_of(op->x), timeline->to_time, rows)
                    : NULL;
    cell_weights_backward(g, &op->layer, &all, matrix_of(x));
    scope_close(g, scope, NULL);
    if (trains(op->x)) {
        Matrix dx = matrix_of(tensor_new(g, rows, op->x->cols));
        GemmArgs args = {.a = all.gates, .b = matrix_of(op->layer.input.weight), .c = dx};
        LAUNCH(g, gemm, &args);
        reorder(g, dx, timeline->from_time, gradient_target(g, op->x));
    }
}

static Tensor *rnn_along(Graph *g, const Rnn *layer, Tensor *x, const Sequences *sequences,
                         bool reversed)
{
    REQUIRE(g, cell_fits(layer, x) && sequences->packed && sequences->rows == x->rows);
    Scope scope = scope_open(g);
    RnnOp op = {*layer, timeline_of(g, sequences, reversed), x};
    const Timeline *timeline = &op.timeline;
    op.gates = tensor_new(g, x->rows, layer->hidden.weight->rows);
    op.memory = tensor_new(g, x->rows, cell_memory_width(layer));
    Tensor *outputs = tensor_new(g, x->rows, layer->hidden.weight->cols);
    Tensor *inputs = reordered(g, matrix_of(x), timeline->to_time, x->rows);
    cell_start(g, layer, matrix_of(inputs), matrix_of(op.gates));
    void *memo = graph_scratch(g, gemm_memo_bytes(outputs->cols, op.gates->cols));
    for (int step = 0; step < timeline->steps; step++) {
        CellStep cell = step_at(&op, step);
        cell.memo = (GemmMemo){memo, .written = step > 1}; /* step 0 has no product */
        cell.y_before = rows_at(timeline, outputs, step - 1, step);
        cell.y = rows_at(timeline, outputs, step, step);
        cell_forward(g, layer, &cell);
    }
    op.y = reordered(g, matrix_of(outputs), timeline->from_time, x->rows);

    if (g->recording && (trains(x) || cell_trains(layer))) {
        Node *node = tape_record(g, op.y, rnn_backward, &op, sizeof op);
        node_save(node, trains(layer->input.weight) ? x : NULL);
        node_save(node, op.y);
        node_save(node, trains(x) ? layer->input.weight : NULL);
        node_save(node, layer->hidden.weight);
        node_save(node, op.gates);
        node_save(node, op.memory);
    }
    return scope_close(g, scope, op.y);
}

Tensor *rnn(Graph *g, const Rnn *layer, Tensor *x, const Sequences *sequences)
{
    return rnn_along(g, layer, x, sequences, false);
}

Tensor *bidirectional_rnn(Graph *g, const Rnn layers[2], Tensor *x, const Sequences *sequences)
{
    Scope scope = scope_open(g);
    Tensor *forward = rnn_along(g, &layers[0], x, sequences, false);
    Tensor *backward = rnn_along(g, &layers[1], x, sequences, true);
    return scope_close(g, scope, join_cols(g, (Tensor *[]){forward, backward}, 2));
}
