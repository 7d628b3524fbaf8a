/* The product of a few rows with weights that are stored [in, out], as in the backward pass of a
 * recurrent step. Packing the weights would take as long as multiplying by them. So a task reads
 * its columns where they lie, a few rows at a time, and fetches the next rows meanwhile. */
#include "backends/cpu/kernels/gemm.h"

enum { MOST_ROWS = 6 * TILE_ROWS, SLICE_DEPTH = 16, MOST_COLS = 1024 };

typedef struct Unpacked {
    const GemmArgs *args;
    int parts;
} Unpacked;

static void multiply_columns(const void *context, int part, int thread)
{
    (void)thread;
    const Unpacked *unpacked = context;
    const GemmArgs *args = unpacked->args;
    int rows = args->c.rows;
    int col = cut(args->c.cols, TILE_COLS, part, unpacked->parts);
    int cols = cut(args->c.cols, TILE_COLS, part + 1, unpacked->parts) - col;
    Product product = {.c = window(args->c, 0, col, rows, cols), .add = args->add};
    Lookahead ahead;
    for (int start = 0; start < args->a.cols; start += SLICE_DEPTH) {
        product.a = window(args->a, 0, start, rows, SLICE_DEPTH);
        product.b = window(args->b, start, col, SLICE_DEPTH, cols);
        lookahead_clear(&ahead);
        lookahead_add(&ahead, window(args->b, start + SLICE_DEPTH, col, SLICE_DEPTH, cols));
        multiply(&product, &ahead);
        product.add = true;
    }
    gemm_finish(args, 0, col, rows, cols);
}

/* A product reads b in whole vectors. */
bool gemm_needs_no_packing(const GemmArgs *args)
{
    return !args->transpose_a && !args->transpose_b && args->c.rows <= MOST_ROWS &&
           args->c.cols % LANES == 0;
}

void gemm_unpacked(Stream *stream, const GemmArgs *args)
{
    int cols = args->c.cols;
    int threads = threads_for(stream, 0.5 * cols * args->a.cols);
    int parts = ROUND_UP(CEIL_DIV(cols, MOST_COLS), threads);
    Unpacked unpacked = {args, MIN(parts, CEIL_DIV(cols, TILE_COLS))};
    run_tasks(stream, threads, unpacked.parts, multiply_columns, &unpacked);
}
