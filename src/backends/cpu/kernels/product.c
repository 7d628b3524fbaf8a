#include "backends/cpu/kernels/product.h"

#include <string.h>

enum { ROWS_AHEAD = 16 }; /* of a copy; the processor does not foresee short rows far apart */

/* A tile of c. Wherever one is passed, its `rows` and `vectors` are constants. */
typedef Vector Sums[TILE_ROWS][TILE_VECTORS];

INLINE void load_tile(const Product *product, int row, int col, int rows, int vectors, Sums sums)
{
    const float *c = row_of(product->c, row) + col;
    int last_lanes = product->c.cols - col - (vectors - 1) * LANES;
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        UNROLLED
        for (ptrdiff_t j = 0; j < vectors; j++) {
            int lanes = j < vectors - 1 ? LANES : last_lanes;
            const float *from = c + i * product->c.stride + j * LANES;
            sums[i][j] = product->add ? load_some(from, lanes) : splat(0);
        }
    }
}

INLINE void store_tile(Matrix c, int row, int col, int rows, int vectors, Sums sums)
{
    float *to = row_of(c, row) + col;
    int last_lanes = c.cols - col - (vectors - 1) * LANES;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (ptrdiff_t j = 0; j < vectors; j++) {
            store_some(to + j * LANES, sums[i][j], j < vectors - 1 ? LANES : last_lanes);
        }
        to += c.stride;
    }
}

/* Adds the outer product of a column of a and a row of b. */
INLINE void add_step(const float *a, ptrdiff_t a_down, const float *b, int rows, int vectors,
                     Sums sums)
{
    Vector b_row[TILE_VECTORS];
    UNROLLED
    for (ptrdiff_t j = 0; j < vectors; j++) {
        b_row[j] = load(b + j * LANES);
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        Vector factor = splat(a[i * a_down]);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = multiply_add(factor, b_row[j], sums[i][j]);
        }
    }
}

INLINE void multiply_tile(const Product *product, Lookahead *ahead, int row, int col, int rows,
                          int vectors)
{
    ptrdiff_t a_down = product->transpose_a ? 1 : product->a.stride;
    ptrdiff_t a_along = product->transpose_a ? product->a.stride : 1;
    ptrdiff_t b_down = product->b.stride;
    const float *a = (const float *)product->a.data + row * a_down;
    const float *b = (const float *)product->b.data + col;
    int depth = product->b.rows;
    const uintptr_t *lines = ahead->lines + ahead->asked;
    int asking = MIN(depth, ahead->count - ahead->asked);
    ahead->asked += asking;

    Sums sums;
    load_tile(product, row, col, rows, vectors, sums);
    for (int k = 0; k < asking; k++, a += a_along, b += b_down) {
        prefetch((const float *)lines[k]); // NOLINT(performance-no-int-to-ptr)
        add_step(a, a_down, b, rows, vectors, sums);
    }
    for (int k = asking; k < depth; k++, a += a_along, b += b_down) {
        add_step(a, a_down, b, rows, vectors, sums);
    }
    /* Without this barrier the compiler keeps every address of the tile through the loops. */
    __asm__ volatile("" ::: "memory");
    store_tile(product->c, row, col, rows, vectors, sums);
}

/* One function for each size of tile, so that each has the registers to itself. */
#define DEFINE_TILE(rows, vectors)                                                         \
    static void tile_##rows##_##vectors(const Product *product, Lookahead *ahead, int row, \
                                        int col)                                           \
    {                                                                                      \
        if ((vectors) <= TILE_VECTORS) {                                                   \
            multiply_tile(product, ahead, row, col, rows, vectors);                        \
        }                                                                                  \
    }
#define NAME_TILE(rows, vectors) tile_##rows##_##vectors,
#define EACH_WIDTH(apply, rows) apply(rows, 1) apply(rows, 2) apply(rows, 3) apply(rows, 4)

EACH_WIDTH(DEFINE_TILE, 1)
EACH_WIDTH(DEFINE_TILE, 2)
EACH_WIDTH(DEFINE_TILE, 3)
EACH_WIDTH(DEFINE_TILE, 4)
EACH_WIDTH(DEFINE_TILE, 5)
EACH_WIDTH(DEFINE_TILE, 6)

static void (*const tiles[TILE_ROWS][4])(const Product *product, Lookahead *ahead, int row,
                                         int col) = {
    {EACH_WIDTH(NAME_TILE, 1)}, {EACH_WIDTH(NAME_TILE, 2)}, {EACH_WIDTH(NAME_TILE, 3)},
    {EACH_WIDTH(NAME_TILE, 4)}, {EACH_WIDTH(NAME_TILE, 5)}, {EACH_WIDTH(NAME_TILE, 6)},
};

void lookahead_add(Lookahead *ahead, Matrix block)
{
    typedef uintptr_t Addresses __attribute__((vector_size(sizeof(Vector))));
    enum { AT_ONCE = sizeof(Addresses) / sizeof(uintptr_t), LINE = LINE_FLOATS * sizeof(float) };
    Addresses offsets = {0};
    UNROLLED
    for (uintptr_t i = 0; i < AT_ONCE; i++) {
        offsets[i] = i * LINE;
    }
    int each = CEIL_DIV(block.cols, LINE_FLOATS);
    int count = ahead->count;
    for (int row = 0; row < block.rows && count + each <= LOOKAHEAD_LINES; row++) {
        for (ptrdiff_t i = 0; i < each; i += AT_ONCE) {
            Addresses lines = offsets + (uintptr_t)(row_of(block, row) + i * LINE_FLOATS);
            memcpy(ahead->lines + count + i, &lines, sizeof lines);
        }
        count += each;
    }
    ahead->count = count;
}

void multiply(const Product *product, Lookahead *ahead)
{
    for (int row = 0; row < product->c.rows; row += TILE_ROWS) {
        int rows = MIN(TILE_ROWS, product->c.rows - row);
        for (int col = 0; col < product->c.cols; col += TILE_COLS) {
            int vectors = CEIL_DIV(MIN(TILE_COLS, product->c.cols - col), LANES);
            tiles[rows - 1][vectors - 1](product, ahead, row, col);
        }
    }
}

Matrix pack(Matrix from, float *to, int stride)
{
    Matrix copy = matrix_at(to, from.rows, from.cols, stride);
    for (int row = 0; row < from.rows; row++) {
        const float *later = row_of(from, MIN(row + ROWS_AHEAD, from.rows - 1));
        for (int col = 0; col < from.cols; col += LANES) {
            prefetch(later + col);
            store(row_of(copy, row) + col, load_some(row_of(from, row) + col, from.cols - col));
        }
    }
    return copy;
}

Matrix pack_transposed(Matrix from, float *to, int stride)
{
    Matrix copy = matrix_at(to, from.cols, from.rows, stride);
    for (int row = 0; row < from.rows; row += LANES) {
        Matrix band = window(from, row, 0, LANES, from.cols);
        for (int col = 0; col < from.cols; col += LANES) {
            Vector columns[LANES];
            load_columns(band, col, columns);
            if (row + 2 * LANES <= from.rows && col % LINE_FLOATS == 0) {
                UNROLLED
                for (int i = 0; i < LANES; i++) {
                    prefetch(row_of(band, LANES + i) + col);
                }
            }
            UNROLLED
            for (int i = 0; i < LANES; i++) {
                if (col + i < from.cols) {
                    store(row_of(copy, col + i) + row, columns[i]);
                }
            }
        }
    }
    return copy;
}
