#include "ops/slices.h"

#include "ops/movement.h"
#include "tensor/tape.h"

Tensor *slice_rows(Graph *g, Tensor *x, int first, int count)
{
    AUTO_FREE int32_t *sources = allocate(count, sizeof *sources);
    for (int i = 0; i < count; i++) {
        sources[i] = first + i;
    }
    return gather_rows(g, x, sources, count);
}

Tensor *slice_cols(Graph *g, Tensor *x, int first, int count)
{
    REQUIRE(g, first >= 0 && first + count <= x->cols);
    AUTO_FREE int32_t *sources = allocate((size_t)x->rows * count, sizeof *sources);
    for (int i = 0; i < x->rows * count; i++) {
        sources[i] = i / count * x->cols + first + i % count;
    }
    return gather_patches(g, x, x->cols, sources, x->rows, count);
}

typedef struct JoinOp {
    Tensor *const *parts;
    int count;
    bool side_by_side;
    Tensor *y;
} JoinOp;

/* Where a part lies in the whole, from `*offset`, which then moves past it. */
static Matrix next_part(const JoinOp *op, Matrix whole, const Tensor *part, int *offset)
{
    int first = *offset;
    *offset += op->side_by_side ? part->cols : part->rows;
    return op->side_by_side ? matrix_cols(whole, first, part->cols)
                            : matrix_rows(whole, first, part->rows);
}

static void join_backward(Graph *g, const void *state)
{
    const JoinOp *op = state;
    for (int i = 0, offset = 0; i < op->count; i++) {
        Matrix gradient = next_part(op, gradient_of(op->y), op->parts[i], &offset);
        put_matrix(g, gradient_target(g, op->parts[i]), gradient);
    }
}

static Tensor *join(Graph *g, Tensor *const *parts, int count, bool side_by_side)
{
    int rows = parts[0]->rows;
    int cols = parts[0]->cols;
    bool any_trains = trains(parts[0]);
    for (int i = 1; i < count; i++) {
        REQUIRE(g, side_by_side ? parts[i]->rows == rows : parts[i]->cols == cols);
        rows += side_by_side ? 0 : parts[i]->rows;
        cols += side_by_side ? parts[i]->cols : 0;
        any_trains |= trains(parts[i]);
    }
    JoinOp op = {parts, count, side_by_side, tensor_new(g, rows, cols)};
    for (int i = 0, offset = 0; i < count; i++) {
        Matrix place = next_part(&op, matrix_of(op.y), parts[i], &offset);
        put_matrix(g, (Gradient){place}, matrix_of(parts[i]));
    }
    if (g->recording && any_trains) {
        op.parts = arena_copy(&g->arena, parts, count * sizeof(Tensor *));
        tape_record(g, op.y, join_backward, &op, sizeof op);
    }
    return op.y;
}

Tensor *join_rows(Graph *g, Tensor *const *parts, int count)
{
    return join(g, parts, count, false);
}

Tensor *join_cols(Graph *g, Tensor *const *parts, int count)
{
    return join(g, parts, count, true);
}

void store_slice(Graph *g, Tensor *store, int first, const Tensor *x)
{
    REQUIRE(g, !g->recording && store->cols == x->cols && first + x->rows <= store->rows);
    AddArgs args = {
        .b = matrix_of(x), .y = matrix_rows(matrix_of(store), first, x->rows), .scale = 1};
    LAUNCH(g, add, &args);
}

Tensor *history_extend(Graph *g, History *history, const Tensor *x, int limit)
{
    const Tensor *past = history->rows;
    int remembered = past ? past->rows : 0;
    Tensor *all = tensor_new(g, remembered + x->rows, x->cols);
    if (past) {
        store_slice(g, all, 0, past);
    }
    store_slice(g, all, remembered, x);

    int kept = limit < 0 ? all->rows : MIN(limit, all->rows);
    if (!past || kept != remembered) {
        history_free(g, history);
        history->rows = tensor_hold(g, kept, x->cols);
    }
    store_slice(g, history->rows, 0, slice_rows(g, all, all->rows - kept, kept));
    return all;
}

void history_free(Graph *g, History *history)
{
    tensor_release(g, TAKE(history->rows));
}
