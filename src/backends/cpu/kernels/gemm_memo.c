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

static void multiply_panels(const void *context, int begin, int end)
{
    const GemmArgs *args = context;
    Matrix c = args->c;
    Product product = {.a = args->a, .add = args->add};
    Lookahead ahead;
    for (int panel = begin; panel < end; panel++) {
        int col = panel * TILE_COLS;
        product.b = panel_at(args, panel);
        product.c = window(c, 0, col, c.rows, TILE_COLS);
        lookahead_clear(&ahead);
        if (panel + 1 < end) {
            lookahead_add(&ahead, window(c, 0, col + TILE_COLS, c.rows, TILE_COLS));
        }
        multiply(&product, &ahead);
    }
    int col = begin * TILE_COLS;
    gemm_finish(args, 0, col, c.rows, MIN(end * TILE_COLS, c.cols) - col);
}

bool gemm_can_read_memo(const GemmArgs *args)
{
    return args->memo.data && !args->transpose_a && args->c.rows <= MOST_ROWS;
}

void gemm_from_memo(Stream *stream, const GemmArgs *args)
{
    double cycles = 0.5 * TILE_VECTORS * MAX(args->c.rows, TILE_ROWS) * args->a.cols;
    run_ranges(stream, CEIL_DIV(args->c.cols, TILE_COLS), cycles, multiply_panels, args);
}
