/* The product of blocks that are in cache, on which gemm and attention both stand, and the copies
 * that lay such blocks out.
 *
 * Every element of a product is one chain of multiply-adds in the order of the depth. A chain can
 * be stored and taken up again, so no way of cutting a product into blocks changes its bytes. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

#define multiply LEVELED(multiply)
#define lookahead_add LEVELED(lookahead_add)
#define pack LEVELED(pack)
#define pack_transposed LEVELED(pack_transposed)

/* The tile of c that is held in registers. */
enum {
    TILE_ROWS = 6,
    TILE_VECTORS = REGISTERS / 8,
    TILE_COLS = TILE_VECTORS * LANES,
};

enum { LOOKAHEAD_LINES = 2560 };

/* Cache lines that will be needed soon. A product asks for one at each step of its depth, which is
 * about the pace of memory; asked for all at once, they would stall it as misses do. */
typedef struct Lookahead {
    int asked;
    int count;
    uintptr_t lines[LOOKAHEAD_LINES + LANES]; /* the list is written in whole vectors */
} Lookahead;

/* Starts a list, dropping any lines that were not reached. */
INLINE void lookahead_clear(Lookahead *ahead)
{
    ahead->asked = 0;
    ahead->count = 0;
}

/* Lists a block's lines, as far as there is room. */
void lookahead_add(Lookahead *ahead, Matrix block);

/* c = a b, or c += a b. */
typedef struct Product {
    Matrix a;
    bool transpose_a;
    Matrix b; /* as deep as it has rows; they are read in whole vectors, as far as c is wide */
    Matrix c;
    bool add;
} Product;

void multiply(const Product *product, Lookahead *ahead);

/* Each returns its copy, whose rows are filled up to whole vectors with zeros. */
Matrix pack(Matrix from, float *to, int stride);
Matrix pack_transposed(Matrix from, float *to, int stride);

/* Columns `col` onwards of up to LANES rows, each column as a vector, with zeros past the edges. */
INLINE void load_columns(Matrix from, int col, Vector columns[LANES])
{
    const float *corner = (const float *)from.data + col;
    int left = from.cols - col;
    if (__builtin_expect(from.rows >= LANES && left >= LANES, 1)) {
        UNROLLED
        for (ptrdiff_t i = 0; i < LANES; i++) {
            columns[i] = load(corner + i * from.stride);
        }
    } else {
        UNROLLED
        for (ptrdiff_t i = 0; i < LANES; i++) {
            columns[i] = i < from.rows ? load_some(corner + i * from.stride, left) : splat(0);
        }
    }
    transpose(columns);
}

INLINE void prefetch_block(Matrix block)
{
    for (int row = 0; row < block.rows; row++) {
        for (int col = 0; col < block.cols; col += LINE_FLOATS) {
            prefetch(row_of(block, row) + col);
        }
    }
}
