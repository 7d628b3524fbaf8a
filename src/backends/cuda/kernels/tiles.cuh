/* Tiles of bf16 in shared memory, and a warp's products of them on the tensor cores. */
#pragma once

#include "backends/cuda/kernels/packs.cuh"

constexpr int TILE_WARPS = 4;
constexpr int TILE_THREADS = TILE_WARPS * WARP;

/* The spare pack in each row puts the eight rows of a load into different banks. */
template <int ROWS, int COLS> struct alignas(sizeof(uint4)) Tile {
    uint16_t at[ROWS][COLS + PACK];
};

DEVICE int my_lane()
{
    return threadIdx.x % WARP;
}

DEVICE int my_warp()
{
    return threadIdx.x / WARP;
}

/* A lane's share of a warp's 16 rows by COLS columns: in each run of eight columns, two neighbours
 * in each of two rows. */
template <int COLS> struct Sums {
    static constexpr int RUNS = COLS / PACK;
    float at[RUNS][4];

    /* `half` is 0 or 1. */
    static DEVICE int row(int half)
    {
        return my_lane() / 4 + half * 8;
    }
    static DEVICE int col(int run)
    {
        return run * PACK + my_lane() % 4 * 2;
    }

    /* Calls `visit(half, run, i, sum)` for each sum; `i` tells the two neighbours apart. */
    template <class Visit> DEVICE void each(Visit visit)
    {
        each_pair([&](int half, int run, float *pair) {
            visit(half, run, 0, pair[0]);
            visit(half, run, 1, pair[1]);
        });
    }

    template <class Visit> DEVICE void each_pair(Visit visit)
    {
        UNROLLED
        for (int run = 0; run < RUNS; run++) {
            visit(0, run, &at[run][0]);
            visit(1, run, &at[run][2]);
        }
    }
};

DEVICE bool has_whole_packs(const Matrix &matrix)
{
    return matrix.dtype == DTYPE_BF16 && matrix.cols % PACK == 0 && matrix.stride % PACK == 0 &&
           (uintptr_t)matrix.data % sizeof(uint4) == 0;
}

/* The block fills a tile from a matrix, and a row of biases if there is one. Whatever lies outside
 * the matrix's rows and columns becomes zero. The tile is whole after await_copies and a barrier.
 */
template <int ROWS, int COLS>
DEVICE void fill_tile(Tile<ROWS, COLS> &tile, const Matrix &from, int first_row,
                      const Matrix &bias = {})
{
    constexpr int ACROSS = COLS / PACK;
    constexpr int DOWN = TILE_THREADS / ACROSS;
    int own = threadIdx.x / ACROSS;
    Place place = place_at(first_row + own, threadIdx.x % ACROSS * PACK, from.cols);
    auto is_inside = [&](int row) { return row >= 0 && row < from.rows && place.count > 0; };
    if (has_whole_packs(from) && !bias.data) {
        const char *start = address_of(from, place.row, place.col);
        UNROLLED
        for (int down = 0; down < ROWS; down += DOWN) {
            copy_soon(&tile.at[own + down][place.col],
                      start + (ptrdiff_t)down * from.stride * sizeof(uint16_t),
                      !is_inside(place.row + down));
        }
        return;
    }
    Pack biases = place.count > 0 ? load_or(bias, in_row(place, 0), 0) : splat(0);
    ROLLED
    for (int down = 0; down < ROWS; down += DOWN) {
        int row = place.row + down;
        *(uint4 *)&tile.at[own + down][place.col] =
            is_inside(row) ? narrow_pack(load(from, in_row(place, row)) + biases) : uint4{};
    }
}

/* Which index of a tile runs along the depth of a product. */
enum Depth { DEEP_ACROSS, DEEP_DOWN };

/* Loads 16 by 16 elements as four quarters. ROWS_FIRST gives both halves of the rows before it
 * moves on in the columns. */
template <bool TRANSPOSED, bool ROWS_FIRST, class AnyTile>
DEVICE void load_quarters(uint32_t (&quarters)[4], const AnyTile &tile, int row, int col)
{
    int inner = my_lane() / 8 % 2 * 8;
    int outer = my_lane() / 16 * 8;
    row += my_lane() % 8 + (ROWS_FIRST ? inner : outer);
    load_matrices<TRANSPOSED>(quarters, &tile.at[row][col + (ROWS_FIRST ? outer : inner)]);
}

/* sums += a b, for 16 of the depth. b's lines begin at `first`. */
template <Depth B_DEPTH, int COLS, class B>
DEVICE void multiply_step(Sums<COLS> &sums, const uint32_t (&a)[4], const B &b, int first,
                          int depth)
{
    UNROLLED
    for (int run = 0; run < Sums<COLS>::RUNS; run += 2) {
        uint32_t quarters[4];
        if (B_DEPTH == DEEP_ACROSS) {
            load_quarters<false, false>(quarters, b, first + run * PACK, depth);
        } else {
            load_quarters<true, true>(quarters, b, depth, first + run * PACK);
        }
        multiply_fragments(sums.at[run], a, quarters[0], quarters[1]);
        multiply_fragments(sums.at[run + 1], a, quarters[2], quarters[3]);
    }
}

/* sums += 16 lines of a, from `a_first`, times COLS lines of b, from `b_first`, over DEPTH from
 * `start`. */
template <int DEPTH, Depth A_DEPTH, Depth B_DEPTH, int COLS, class A, class B>
DEVICE void multiply_tiles(Sums<COLS> &sums, const A &a, int a_first, const B &b, int b_first,
                           int start = 0)
{
    UNROLLED
    for (int depth = 0; depth < DEPTH; depth += 16) {
        uint32_t quarters[4];
        if (A_DEPTH == DEEP_ACROSS) {
            load_quarters<false, true>(quarters, a, a_first, start + depth);
        } else {
            load_quarters<true, false>(quarters, a, start + depth, a_first);
        }
        multiply_step<B_DEPTH>(sums, quarters, b, b_first, start + depth);
    }
}

/* sums += a times the rows of b from `first_row`. Two runs of a lie in the lanes just as the left
 * operand of a product does, so they never leave the registers. */
template <int COLS, int DEPTH, class B>
DEVICE void multiply_sums(Sums<COLS> &sums, const Sums<DEPTH> &a, const B &b, int first_row)
{
    UNROLLED
    for (int run = 0; run < Sums<DEPTH>::RUNS; run += 2) {
        const float *left = a.at[run];
        const float *right = a.at[run + 1];
        uint32_t quarters[4] = {narrow_pair(left[0], left[1]), narrow_pair(left[2], left[3]),
                                narrow_pair(right[0], right[1]), narrow_pair(right[2], right[3])};
        multiply_step<DEEP_DOWN>(sums, quarters, b, 0, first_row + run * PACK);
    }
}

template <int COLS> struct alignas(sizeof(float4)) Stage {
    float at[16][COLS + 4];
};

/* Puts a multiple of a warp's sums at a row of a gradient, as far as that reaches. They pass
 * through the start of the shared memory, which no warp may still be reading, to leave in whole
 * packs. */
template <int COLS>
DEVICE void put_sums(const Gradient &to, int row, Sums<COLS> &sums, float factor = 1)
{
    Stage<COLS> &stage = (&shared_memory<Stage<COLS>>())[my_warp()];
    sums.each_pair([&](int half, int run, const float *pair) {
        *(float2 *)&stage.at[sums.row(half)][sums.col(run)] = {pair[0] * factor, pair[1] * factor};
    });
    __syncwarp();
    ROLLED
    for (int item = my_lane(); item < 16 * sums.RUNS; item += WARP) {
        const float *values = &stage.at[item / sums.RUNS][item % sums.RUNS * PACK];
        Place place = place_at(row + item / sums.RUNS, item % sums.RUNS * PACK, to.matrix.cols);
        if (place.row < to.matrix.rows && place.count > 0) {
            Pack pack;
            EACH (i) {
                pack[i] = values[i];
            }
            put(to, place, pack);
        }
    }
    __syncwarp();
}
