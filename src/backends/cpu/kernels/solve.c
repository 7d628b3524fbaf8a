/* The complex kernels that work on each bin's small matrices. */
#include "backends/cpu/kernels/pairs.h"

static Pairs trace_of(BinMatrices square, Band band)
{
    Pairs sum = {0};
    for (int i = 0; i < square.rows; i++) {
        sum += entry_of(square, band, i, i);
    }
    return sum;
}

/* The loaded a as L D L^H. L lies below the diagonal, and 1 / D on it, in both lanes. */
static BinMatrices factorise(const SolveArgs *args, Band band, Pairs *scaled)
{
    BinMatrices factors = args->a;
    factors.data = args->workspace;
    Pairs added = args->loading * real_twice(trace_of(args->a, band)) + args->least;
    for (int row = 0; row < factors.rows; row++) {
        for (int col = 0; col <= row; col++) {
            PairSum sum = {0};
            for (int k = 0; k < col; k++) {
                add_product(&sum, scaled[k], entry_of(factors, band, col, k));
            }
            scaled[col] = entry_of(args->a, band, row, col) - total(sum);
            set_entry(factors, band, row, col,
                      col < row ? scaled[col] * entry_of(factors, band, col, col)
                                : 1 / (real_twice(scaled[col]) + added));
        }
    }
    return factors;
}

/* x may be b. */
static void solve_into(const SolveArgs *args, BinMatrices b, BinMatrices x, Band band,
                       Pairs *column)
{
    BinMatrices factors = factorise(args, band, column);
    for (int col = 0; col < x.cols; col++) {
        for (int row = 0; row < x.rows; row++) {
            PairSum sum = {0};
            for (int k = 0; k < row; k++) {
                add_product(&sum, column[k], conjugate(entry_of(factors, band, row, k)));
            }
            column[row] = entry_of(b, band, row, col) - total(sum);
        }
        for (int row = x.rows - 1; row >= 0; row--) {
            PairSum sum = {0};
            for (int k = row + 1; k < x.rows; k++) {
                add_product(&sum, column[k], entry_of(factors, band, k, row));
            }
            column[row] = column[row] * entry_of(factors, band, row, row) - total(sum);
            set_entry(x, band, row, col, column[row]);
        }
    }
}

static double solving_cycles(BinMatrices x)
{
    return x.rows * x.rows * (x.rows + 4.0 * x.cols);
}

static void solve_band(const void *context, Band band, Pairs *scratch)
{
    const SolveArgs *args = context;
    solve_into(args, args->b, args->x, band, scratch);
}

static void solve(Stream *stream, const SolveArgs *args)
{
    LEVELED(run_bands)(stream, args->x, solving_cycles(args->x), solve_band, args);
}

static void solve_band_backward(const void *context, Band band, Pairs *scratch)
{
    const SolveBackwardArgs *args = context;
    BinMatrices z = args->dx;
    solve_into(&args->forward, z, z, band, scratch);
    for (int row = 0; row < z.rows; row++) {
        for (int col = 0; col < z.cols; col++) {
            scratch[col] = entry_of(z, band, row, col);
            put_entry(args->db, band, row, col, scratch[col]);
        }
        for (int other = 0; other < z.rows; other++) {
            PairSum sum = {0};
            for (int col = 0; col < z.cols; col++) {
                add_product(&sum, scratch[col], entry_of(args->forward.x, band, other, col));
            }
            put_entry(args->da, band, row, other, -total(sum));
        }
    }
}

static void solve_backward(Stream *stream, const SolveBackwardArgs *args)
{
    LEVELED(run_bands)(stream, args->dx, solving_cycles(args->dx), solve_band_backward, args);
}

/* 1 / (trace + epsilon) */
static Pairs steering_scale(const SteerArgs *args, Band band)
{
    Pairs sum = trace_of(args->x, band);
    sum = shuffle(sum + args->epsilon, sum, EACH_PAIR(0, PAIR_LANES + 1));
    return conjugate(sum) / dot_twice(sum, sum);
}

static double reference_share(const SteerArgs *args, Band band, int channel)
{
    return *row_of(args->reference, band.sequence * args->x.rows + channel);
}

static void steer_band(const void *context, Band band, Pairs *scratch)
{
    (void)scratch;
    const SteerArgs *args = context;
    Pairs scale = steering_scale(args, band);
    for (int row = 0; row < args->x.rows; row++) {
        Pairs sum = {0};
        for (int col = 0; col < args->x.cols; col++) {
            sum += entry_of(args->x, band, row, col) * reference_share(args, band, col);
        }
        set_entry(args->y, band, row, 0, times(sum, scale));
    }
}

static double passing_cycles(BinMatrices matrices)
{
    return 8.0 * matrices.rows * matrices.cols;
}

static void steer(Stream *stream, const SteerArgs *args)
{
    LEVELED(run_bands)(stream, args->x, passing_cycles(args->x), steer_band, args);
}

static void steer_band_backward(const void *context, Band band, Pairs *dproducts)
{
    const SteerBackwardArgs *args = context;
    const SteerArgs *forward = &args->forward;
    Pairs scale = steering_scale(forward, band);
    Pairs dtrace = {0};
    for (int row = 0; row < forward->x.rows; row++) {
        dproducts[row] = times_conjugate(entry_of(args->dy, band, row, 0), scale);
        dtrace -= times_conjugate(dproducts[row], entry_of(forward->y, band, row, 0));
    }
    for (int row = 0; row < forward->x.rows; row++) {
        for (int col = 0; col < forward->x.cols; col++) {
            Pairs dx = dproducts[row] * reference_share(forward, band, col);
            put_entry(args->dx, band, row, col, row == col ? dx + dtrace : dx);
        }
    }
}

static void sum_reference_gradients(const void *context, int begin, int end)
{
    const SteerBackwardArgs *args = context;
    BinMatrices x = args->forward.x;
    for (int i = begin; i < end; i++) {
        double sum = 0;
        for (int bin = 0; bin < x.bins; bin += PAIRS) {
            Band band = {i / x.cols, bin, MIN(PAIRS, x.bins - bin)};
            Pairs scale = steering_scale(&args->forward, band);
            Pairs terms = {0};
            for (int row = 0; row < x.rows; row++) {
                terms += times_conjugate(entry_of(args->dy, band, row, 0), scale) *
                         entry_of(x, band, row, i % x.cols);
            }
            for (int lane = 0; lane < 2 * band.count; lane++) {
                sum += terms[lane];
            }
        }
        float *target = row_of(args->dreference.matrix, i);
        *target = (float)(args->dreference.add ? *target + sum : sum);
    }
}

static void steer_backward(Stream *stream, const SteerBackwardArgs *args)
{
    BinMatrices x = args->forward.x;
    LEVELED(run_bands)(stream, x, passing_cycles(x), steer_band_backward, args);
    if (args->dreference.matrix.data) {
        run_ranges(stream, x.count * x.cols, 4.0 * x.rows * x.bins, sum_reference_gradients, args);
    }
}

static void cross_means_band(const void *context, Band band, Pairs *scratch)
{
    (void)scratch;
    const CrossMeansArgs *args = context;
    int channels = args->x.rows;
    for (int row = 0; row < channels; row++) {
        Pairs sum = {0};
        for (int col = 0; col < channels; col++) {
            sum += col == row ? (Pairs){0} : entry_of(args->x, band, row, col);
        }
        store_band(row_of(args->y, band.sequence * channels + row), band, sum / (channels - 1.0));
    }
}

static void cross_means(Stream *stream, const CrossMeansArgs *args)
{
    LEVELED(run_bands)(stream, args->x, passing_cycles(args->x), cross_means_band, args);
}

static void cross_means_band_backward(const void *context, Band band, Pairs *scratch)
{
    (void)scratch;
    const CrossMeansBackwardArgs *args = context;
    int channels = args->dx.matrices.rows;
    for (int row = 0; row < channels; row++) {
        Pairs dy = load_band(row_of(args->dy, band.sequence * channels + row), band);
        for (int col = 0; col < channels; col++) {
            put_entry(args->dx, band, row, col, col == row ? (Pairs){0} : dy / (channels - 1.0));
        }
    }
}

static void cross_means_backward(Stream *stream, const CrossMeansBackwardArgs *args)
{
    BinMatrices dx = args->dx.matrices;
    LEVELED(run_bands)(stream, dx, passing_cycles(dx), cross_means_band_backward, args);
}

void LEVELED(install_solve)(Kernels *kernels)
{
    kernels->solve = solve;
    kernels->solve_backward = solve_backward;
    kernels->steer = steer;
    kernels->steer_backward = steer_backward;
    kernels->cross_means = cross_means;
    kernels->cross_means_backward = cross_means_backward;
}
