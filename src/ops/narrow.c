#include "ops/narrow.h"

enum { COLUMN_STEP = 64, LEAST_ROWS = 8, MOST_ROWS = 256, WEIGHTS_PER_ROW = 32 << 10 };

/* With few rows the time goes to streaming the weights, so a widened slice should stay in the
 * cache. With many, it should be wide enough for all threads. */
static int slice_width(const Graph *g, const GemmArgs *args, int depth)
{
    bool on_host = g->device->backend.host_memory;
    int rows = on_host ? MIN(MAX(args->c.rows, LEAST_ROWS), MOST_ROWS) : 4 * MOST_ROWS;
    int width = ROUND_UP(CEIL_DIV(rows * WEIGHTS_PER_ROW, MAX(depth, 1)), COLUMN_STEP);
    return MIN(width, args->c.cols);
}

void multiply_widening(Graph *g, const GemmArgs *args)
{
    bool by_rows = args->transpose_b;
    int depth = by_rows ? args->b.cols : args->b.rows;
    int width = slice_width(g, args, depth);
    Scope scope = scope_open(g);
    void *room = tensor_new_as(g, branch_type(g), width, depth)->data;
    for (int first = 0; first < args->c.cols && !g->failed; first += width) {
        int count = MIN(width, args->c.cols - first);
        Matrix b =
            by_rows ? matrix_rows(args->b, first, count) : matrix_cols(args->b, first, count);
        WidenArgs widen = {b, {room, b.rows, b.cols, b.cols, branch_type(g)}};
        LAUNCH(g, widen, &widen);
        GemmArgs slice = *args;
        slice.b = widen.y;
        slice.c = matrix_cols(args->c, first, count);
        slice.bias = args->bias ? args->bias + first : NULL;
        slice.pre_activation = matrix_cols(args->pre_activation, first, count);
        slice.residual = matrix_cols(args->residual, first, count);
        LAUNCH(g, gemm, &slice);
    }
    scope_close(g, scope, NULL);
}
