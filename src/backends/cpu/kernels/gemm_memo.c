/* Products with weights that were packed once for many of them, as in a recurrent layer. With the
 * 30 rows of one step, packing would take a quarter of the time. */
#include "backends/cpu/kernels/gemm.h"

enum { MOST_ROWS = 16 * TILE_ROWS }; /* beyond which they no longer stay in cache */

_Static_assert(GEMM_MEMO_COLS % TILE_COLS == 0, "whole panels must fit");

/* The memo is a series of panels, each [depth, TILE_COLS]. */
static Matrix panel_at(const GemmArgs *args, int panel)
{
    int depth = gemm_depth(args);
    float *data = (float *)args->memo.data + (ptrdiff_t)panel * depth * TILE_COLS;
    return matrix_at(data, depth, TILE_COLS, TILE_COLS);
}

static void pack_panels(const void *context, int begin, int end)
{
    const GemmArgs *args = context;
    for (int panel = begin; panel < end; panel++) {
        gemm_pack_panel(args->b, args->transpose_b, panel * TILE_COLS, panel_at(args, panel).data);
    }
}

void gemm_write_memo(Stream *stream, const GemmArgs *args)
{
    int panels = CEIL_DIV(args->c.cols, TILE_COLS);
    run_ranges(stream, panels, 0.5 * TILE_COLS * gemm_depth(args), pack_panels, args);
}

typedef struct Shares {
    const GemmArgs *args;
    int count;
} Shares;

/* A share may begin and end within a panel, since a layer may have fewer panels than threads. */
static void multiply_share(const void *context, int share, int thread)
{
    (void)thread;
    const Shares *shares = context;
    const GemmArgs *args = shares->args;
    Matrix c = args->c;
    int begin = cut(c.cols, LANES, share, shares->count);
    int end = cut(c.cols, LANES, share + 1, shares->count);
    Product product = {.a = args->a, .add = args->add};
    Lookahead ahead;
    for (int col = begin; col < end; col += product.c.cols) {
        int cols = MIN(TILE_COLS - col % TILE_COLS, end - col);
        Matrix panel = panel_at(args, col / TILE_COLS);
        product.b = window(panel, 0, col % TILE_COLS, panel.rows, cols);
        product.c = window(c, 0, col, c.rows, cols);
        lookahead_clear(&ahead);
        lookahead_add(&ahead, window(c, 0, col + cols, c.rows, MIN(TILE_COLS, end - col - cols)));
        multiply(&product, &ahead);
    }
    gemm_finish(args, 0, begin, c.rows, end - begin);
}

bool gemm_can_read_memo(const GemmArgs *args)
{
    return args->memo.data && !args->transpose_a && args->c.rows <= MOST_ROWS;
}

void gemm_from_memo(Stream *stream, const GemmArgs *args)
{
    int vectors = CEIL_DIV(args->c.cols, LANES);
    int threads = threads_for(stream, 0.5 * vectors * MAX(args->c.rows, TILE_ROWS) * args->a.cols);
    Shares shares = {args, MIN(threads, vectors)};
    run_tasks(stream, threads, shares.count, multiply_share, &shares);
}
