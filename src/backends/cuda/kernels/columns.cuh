/* Sums down the columns, without atomics. Each block sums a part of the rows into the stream's
 * scratch memory, and whoever needs a total adds up the parts.
 *
 * A Term says what is summed. It has SUMS sums of the type Sum in each column of each set, a set's
 * `rows(set)`, and `add(set, place, sums)`. */
#pragma once

#include "backends/cuda/kernels/packs.cuh"

constexpr int COLUMN_PACKS = 8; /* across a block */
constexpr int COLUMN_LANES = THREADS / COLUMN_PACKS;

struct Rows {
    int first;
    int count;
};

struct ColumnSums {
    double *parts; /* [sets, sums, part_count, cols] */
    int sums;
    int part_count;
    int cols;

    DEVICE double &part(int set, int sum, int number, int col) const
    {
        return parts[(((ptrdiff_t)set * sums + sum) * part_count + number) * cols + col];
    }

    DEVICE double total(int set, int sum, int col) const
    {
        double all = 0;
        UNROLLED_BY_16 /* or each load would wait for the one before */
            for (int number = 0; number < part_count; number++)
        {
            all += part(set, sum, number, col);
        }
        return all;
    }
};

template <class Term>
using ColumnLanes = typename Term::Sum[Term::SUMS][COLUMN_LANES][COLUMN_PACKS * PACK + 1];

template <class Term> KERNEL sum_columns_kernel(const __grid_constant__ Term term, ColumnSums out)
{
    int set = blockIdx.x;
    int first_col = blockIdx.y * COLUMN_PACKS * PACK;
    Place place = place_at(0, first_col + threadIdx.x * PACK, out.cols);
    Rows rows = term.rows(set);
    typename Term::Sum sums[Term::SUMS][PACK] = {};
    for (int row = blockIdx.z * COLUMN_LANES + threadIdx.y; row < rows.count && place.count > 0;
         row += gridDim.z * COLUMN_LANES) {
        term.add(set, in_row(place, rows.first + row), sums);
    }

    ColumnLanes<Term> &lanes = shared_memory<ColumnLanes<Term>>();
    UNROLLED
    for (int sum = 0; sum < Term::SUMS; sum++) {
        EACH (i) {
            lanes[sum][threadIdx.y][threadIdx.x * PACK + i] = sums[sum][i];
        }
    }
    __syncthreads();
    int thread = threadIdx.y * COLUMN_PACKS + threadIdx.x;
    int sum = thread / (COLUMN_PACKS * PACK);
    int col = thread % (COLUMN_PACKS * PACK);
    if (sum < Term::SUMS && first_col + col < out.cols) {
        double all = 0;
        for (int lane = 0; lane < COLUMN_LANES; lane++) {
            all += lanes[sum][lane][col];
        }
        out.part(set, sum, blockIdx.z, first_col + col) = all;
    }
}

/* No set has more than `most_rows`. */
template <class Term>
ColumnSums sum_columns(Stream *stream, Carver &scratch, Term term, int sets, int most_rows,
                       int cols)
{
    constexpr int ROWS_FOR_A_PART = 4 * COLUMN_LANES;
    constexpr int AMPLE_BLOCKS = 1024;
    constexpr int MOST_PARTS = 128;
    int across = CEIL_DIV(cols, COLUMN_PACKS * PACK);
    int wanted = CEIL_DIV(AMPLE_BLOCKS, MAX(sets * across, 1));
    int parts = MIN(CEIL_DIV(most_rows, ROWS_FOR_A_PART), MIN(wanted, MOST_PARTS));
    size_t count = (size_t)sets * Term::SUMS * parts * cols;
    ColumnSums out = {(double *)scratch.take(count * sizeof(double)), Term::SUMS, parts, cols};
    if (scratch_holds(stream, scratch)) {
        Grid grid = {dim3(sets, across, parts), dim3(COLUMN_PACKS, COLUMN_LANES),
                     sizeof(ColumnLanes<Term>)};
        launch(stream, sum_columns_kernel<Term>, grid, term, out);
    }
    return out;
}

template <class Sum> DEVICE void add_to(Sum (&sums)[PACK], const Pack &values)
{
    EACH (i) {
        sums[i] += values[i];
    }
}

/* rows.cu: the sum of x's rows, laid out as the rows of the gradient, one after another. */
void put_column_sums(Stream *stream, Matrix x, Gradient gradient);
