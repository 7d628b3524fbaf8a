/* The packed matrix product. A task owns a rectangle of c and shares nothing. For each block of
 * the depth it packs its columns of b, to stay in the second-level cache, and passes a's rows over
 * them TILE_ROWS at a time, so that those stay in the first. */
#include "backends/cpu/kernels/gemm.h"

#include <string.h>

enum {
    /* Deep blocks pass over c less often. A transposed a is packed again for each block of columns,
     * so those are shallow and wide. */
    BLOCK_DEPTH = 512,
    TRANSPOSED_DEPTH = 256,
    BLOCK_FLOATS = 160 << 10, /* of b */
    BLOCK_COLS = 640,
    STRIP_ROWS = 48,      /* of a, packed at a time when it is transposed: whole tiles and lines */
    FETCHING_STRIPS = 2,  /* the last, which fetch the next b; sooner would crowd the cache */
    TASKS_PER_THREAD = 8, /* beyond which an uneven share hardly matters */
    AMPLE_SIDE = 768,     /* of a rectangle, for its packing to be negligible */
    AMPLE_COLS = 256,     /* for a's reading to be so, unless it is transposed */
};

enum { STRIP_FLOATS = STRIP_ROWS * TRANSPOSED_DEPTH };

_Static_assert(STRIP_FLOATS + BLOCK_FLOATS <= SCRATCH_FLOATS, "a block must fit");

typedef struct Plan {
    const Stream *stream;
    const GemmArgs *args;
    int block_depth;
    int block_cols;
    int row_parts;
    int col_parts;
} Plan;

/* A task's rows of c, with the columns and the part of the depth that are packed at one time. */
typedef struct Block {
    int row;
    int rows;
    int col;
    int cols;
    int start;
    int depth;
} Block;

void gemm_finish(const GemmArgs *args, int row, int col, int rows, int cols)
{
    const float *bias = args->bias;
    Activation activation = args->activation;
    if (!bias && activation == ACTIVATION_NONE && !args->pre_activation.data &&
        !args->residual.data) {
        return;
    }
    int end = col + cols;
    for (int i = row; i < row + rows; i++) {
        float *c = row_of(args->c, i);
        float *pre_activation = args->pre_activation.data ? row_of(args->pre_activation, i) : NULL;
        const float *residual = args->residual.data ? row_of(args->residual, i) : NULL;
        for (int j = col; j < end; j += LANES) {
            Vector value = load_some(c + j, end - j);
            if (bias) {
                value += load_some(bias + j, end - j);
            }
            if (pre_activation) {
                store_some(pre_activation + j, value, end - j);
            }
            value = activation_value(activation, value);
            if (residual) {
                value += load_some(residual + j, end - j);
            }
            store_some(c + j, value, end - j);
        }
    }
}

/* These two are windows of the operands as they are stored. */
static Matrix a_window(const GemmArgs *args, int row, int rows, int start, int depth)
{
    return args->transpose_a ? window(args->a, start, row, depth, rows)
                             : window(args->a, row, start, rows, depth);
}

static Matrix b_window(const GemmArgs *args, int col, int cols, int start, int depth)
{
    return args->transpose_b ? window(args->b, col, start, cols, depth)
                             : window(args->b, start, col, depth, cols);
}

/* Packed, b is a series of panels, each [depth, TILE_COLS]. */
static Matrix panel_at(float *panels, const Block *block, int offset)
{
    return matrix_at(panels + (ptrdiff_t)offset * block->depth, block->depth, TILE_COLS, TILE_COLS);
}

void gemm_pack_panel(Matrix b, bool transposed, int col, float *to)
{
    if (transposed) {
        pack_transposed(window(b, col, 0, TILE_COLS, b.cols), to, TILE_COLS);
    } else {
        pack(window(b, 0, col, b.rows, TILE_COLS), to, TILE_COLS);
    }
}

static void pack_panels(const GemmArgs *args, const Block *block, float *panels)
{
    Matrix b = b_window(args, block->col, block->cols, block->start, block->depth);
    for (int offset = 0; offset < block->cols; offset += TILE_COLS) {
        gemm_pack_panel(b, args->transpose_b, offset, panel_at(panels, block, offset).data);
    }
}

static Matrix share_of_rows(Matrix matrix, int part, int parts)
{
    int rows = CEIL_DIV(matrix.rows, parts);
    return window(matrix, part * rows, 0, rows, matrix.cols);
}

/* What is read after a strip, and is fetched while that is multiplied. */
typedef struct Upcoming {
    Matrix a;
    Matrix b;
} Upcoming;

/* Passes the rows `a` over all panels, into the rows of c from `row`. */
static void multiply_strip(const GemmArgs *args, const Block *block, Matrix a, int row,
                           float *panels, Upcoming upcoming)
{
    bool last = block->start + block->depth == gemm_depth(args);
    Product product = {.add = args->add || block->start > 0};
    int col = block->col;
    int passes = CEIL_DIV(a.rows, TILE_ROWS);
    for (int pass = 0; pass < passes; pass++, row += TILE_ROWS) {
        product.a = window(a, pass * TILE_ROWS, 0, TILE_ROWS, a.cols);
        int rows = product.a.rows;
        Lookahead ahead;
        lookahead_clear(&ahead);
        if (last) {
            lookahead_add(&ahead, window(args->residual, row, col, rows, block->cols));
            lookahead_add(&ahead, window(args->pre_activation, row, col, rows, block->cols));
        }
        lookahead_add(&ahead, window(args->c, row + rows, col, rows, block->cols));
        lookahead_add(&ahead, share_of_rows(upcoming.a, pass, passes));
        lookahead_add(&ahead, share_of_rows(upcoming.b, pass, passes));
        for (int offset = 0; offset < block->cols; offset += TILE_COLS) {
            product.b = panel_at(panels, block, offset);
            product.c = window(args->c, row, col + offset, rows, TILE_COLS);
            multiply(&product, &ahead);
        }
        if (last) {
            gemm_finish(args, row, col, rows, block->cols);
        }
    }
}

static void multiply_block(const GemmArgs *args, const Block *block, const Block *next,
                           float *scratch)
{
    float *panels = scratch + STRIP_FLOATS;
    pack_panels(args, block, panels);
    Matrix next_b = b_window(args, next->col, next->cols, next->start, next->depth);
    int strips = CEIL_DIV(block->rows, STRIP_ROWS);
    int fetching = MIN(strips, FETCHING_STRIPS);
    for (int strip = 0; strip < strips; strip++) {
        int row = block->row + strip * STRIP_ROWS;
        int rows = MIN(STRIP_ROWS, block->row + block->rows - row);
        Matrix a = a_window(args, row, rows, block->start, block->depth);
        if (args->transpose_a) {
            a = pack_transposed(a, scratch, TRANSPOSED_DEPTH);
        }
        int after = strips - 1 - strip;
        Upcoming upcoming = {0};
        upcoming.a = after > 0 ? a_window(args, row + rows, STRIP_ROWS, block->start, block->depth)
                               : a_window(args, next->row, STRIP_ROWS, next->start, next->depth);
        if (after < fetching) {
            upcoming.b = share_of_rows(next_b, fetching - 1 - after, fetching);
        }
        multiply_strip(args, block, a, row, panels, upcoming);
    }
}

/* The multiple of `unit` that covers `size` most evenly in pieces of at most `most`. */
static int even_piece(int size, int most, int unit)
{
    return ROUND_UP(CEIL_DIV(size, CEIL_DIV(size, most)), unit);
}

static void multiply_rectangle(const void *context, int task, int thread)
{
    const Plan *plan = context;
    const GemmArgs *args = plan->args;
    int depth = gemm_depth(args);
    int row_part = task / plan->col_parts;
    int col_part = task % plan->col_parts;
    int col_end = cut(args->c.cols, TILE_COLS, col_part + 1, plan->col_parts);
    Block block = {.row = cut(args->c.rows, TILE_ROWS, row_part, plan->row_parts),
                   .col = cut(args->c.cols, TILE_COLS, col_part, plan->col_parts),
                   .depth = MIN(plan->block_depth, depth)};
    block.rows = cut(args->c.rows, TILE_ROWS, row_part + 1, plan->row_parts) - block.row;
    int block_cols = even_piece(col_end - block.col, plan->block_cols, TILE_COLS);
    block.cols = MIN(block_cols, col_end - block.col);
    while (block.cols > 0) {
        Block next = block;
        next.start += block.depth;
        if (next.start == depth) {
            next.start = 0;
            next.col += block.cols;
            next.cols = MIN(block_cols, col_end - next.col);
        }
        next.depth = MIN(plan->block_depth, depth - next.start);
        multiply_block(args, &block, &next, thread_scratch(plan->stream, thread));
        block = next;
    }
}

/* Cuts the rectangles until the threads have even shares: across the longer side, but where it
 * costs nothing between columns, since each part of the rows packs b again. */
static void plan_rectangles(Plan *plan, int threads)
{
    Matrix c = plan->args->c;
    plan->col_parts = 1;
    plan->row_parts = 1;
    while (threads > 1 && plan->row_parts * plan->col_parts < threads * TASKS_PER_THREAD) {
        int rows = c.rows / plan->row_parts;
        int cols = c.cols / plan->col_parts;
        if (plan->row_parts * plan->col_parts % threads == 0 && MAX(rows, cols) < 2 * AMPLE_SIDE) {
            break;
        }
        bool ample = !plan->args->transpose_a && c.cols / (plan->col_parts + 1) >= AMPLE_COLS &&
                     plan->row_parts == 1 && rows < 2 * AMPLE_SIDE;
        bool has_rows = plan->row_parts < CEIL_DIV(c.rows, TILE_ROWS);
        if ((cols > rows || ample || !has_rows) && plan->col_parts < CEIL_DIV(c.cols, TILE_COLS)) {
            plan->col_parts++;
        } else if (has_rows) {
            plan->row_parts++;
        } else {
            break;
        }
    }
}

/* A packed block of b takes a little over half the cache, and what streams past has the rest. */
static void plan_blocks(Plan *plan)
{
    int deepest = plan->args->transpose_a ? TRANSPOSED_DEPTH : BLOCK_DEPTH;
    plan->block_depth = even_piece(gemm_depth(plan->args), deepest, LINE_FLOATS);
    size_t floats = MIN(plan->stream->cache_bytes * 5 / 8 / sizeof(float), BLOCK_FLOATS);
    size_t fitting = floats / plan->block_depth;
    plan->block_cols = (int)MAX(MIN(fitting, BLOCK_COLS) / TILE_COLS, 1) * TILE_COLS;
}

/* With no depth, a b is zeros. */
static void finish_empty_product(const void *context, int begin, int end)
{
    const GemmArgs *args = context;
    for (int row = begin; row < end && !args->add; row++) {
        memset(row_of(args->c, row), 0, args->c.cols * sizeof(float));
        gemm_finish(args, row, 0, 1, args->c.cols);
    }
}

static void gemm(Stream *stream, const GemmArgs *args)
{
    int depth = gemm_depth(args);
    if (args->memo.data && !args->memo.written) {
        gemm_write_memo(stream, args);
    }
    if (args->c.rows == 0 || args->c.cols == 0) {
        return;
    }
    if (depth == 0) {
        run_ranges(stream, args->c.rows, args->c.cols, finish_empty_product, args);
    } else if (gemm_can_read_memo(args)) {
        gemm_from_memo(stream, args);
    } else if (gemm_has_few_rows(args)) {
        gemm_few_rows(stream, args);
    } else if (gemm_needs_no_packing(args)) {
        gemm_unpacked(stream, args);
    } else {
        Plan plan = {stream, args};
        int threads = threads_for(stream, (double)args->c.rows * args->c.cols * depth / LANES / 2);
        plan_rectangles(&plan, threads);
        plan_blocks(&plan);
        run_tasks(stream, threads, plan.row_parts * plan.col_parts, multiply_rectangle, &plan);
    }
}

void LEVELED(install_gemm)(Kernels *kernels)
{
    kernels->gemm = gemm;
}
