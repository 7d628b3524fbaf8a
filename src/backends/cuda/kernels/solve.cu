/* What is computed from the matrices of a bin alone. */
#include "backends/cuda/kernels/complex.cuh"

/* A block solves the systems of so many neighbouring bins, whose entries fill a cache line. Its
 * threads in the other direction share their rows. */
constexpr int SOLVED_BINS = 8;

static Grid over_systems(const BinMatrices &x)
{
    int threads = MIN(ROUND_UP(x.rows * SOLVED_BINS, WARP), THREADS);
    return {dim3(x.count, CEIL_DIV(x.bins, SOLVED_BINS)), dim3(SOLVED_BINS, threads / SOLVED_BINS),
            0};
}

/* Calls `visit` with each of this thread's rows. */
template <class Visit> DEVICE void my_rows(const BinMatrices &x, Cell at, Visit visit)
{
    for (int row = threadIdx.y; row < x.rows && at.bin < x.bins; row += blockDim.y) {
        visit(row);
    }
}

DEVICE void subtract_row(const BinMatrices &matrices, Cell at, int row, Complex factor, int pivot,
                         int first_col)
{
    for (int col = first_col; col < matrices.cols; col++) {
        Complex &target = entry(matrices, at, row, col);
        target = target - factor * entry(matrices, at, pivot, col);
    }
}

/* Gauss-Jordan elimination, in which a pivot needs only one barrier: its step writes neither its
 * row nor its column. b may be x. */
KERNEL solve_kernel(const __grid_constant__ SolveArgs args)
{
    Cell at = {(int)blockIdx.x, (int)(blockIdx.y * SOLVED_BINS + threadIdx.x)};
    BinMatrices a = args.a;
    a.data = (double *)args.workspace;
    my_rows(a, at, [&](int row) {
        for (int col = 0; col < a.cols; col++) {
            entry(a, at, row, col) = entry(args.a, at, row, col);
        }
        entry(a, at, row, row).re += args.loading * trace(args.a, at).re + args.least;
        for (int col = 0; col < args.x.cols; col++) {
            entry(args.x, at, row, col) = entry(args.b, at, row, col);
        }
    });
    __syncthreads();
    for (int pivot = 0; pivot < a.rows; pivot++) {
        my_rows(a, at, [&](int row) {
            if (row != pivot) {
                Complex factor = entry(a, at, row, pivot) * reciprocal(entry(a, at, pivot, pivot));
                subtract_row(a, at, row, factor, pivot, pivot + 1);
                subtract_row(args.x, at, row, factor, pivot, 0);
            }
        });
        __syncthreads();
    }
    my_rows(a, at, [&](int row) {
        Complex scale = reciprocal(entry(a, at, row, row));
        for (int col = 0; col < args.x.cols; col++) {
            entry(args.x, at, row, col) = entry(args.x, at, row, col) * scale;
        }
    });
}

/* These two run once dx has become z. */

KERNEL solve_da_kernel(const __grid_constant__ SolveBackwardArgs args)
{
    Cell at;
    if (my_entry(args.da.matrices, at)) {
        Complex sum = {};
        for (int i = 0; i < args.dx.cols; i++) {
            sum = sum -
                  entry(args.dx, at, at.row, i) * conjugate(entry(args.forward.x, at, at.col, i));
        }
        put_entry(args.da, at, sum);
    }
}

KERNEL solve_db_kernel(const __grid_constant__ SolveBackwardArgs args)
{
    Cell at;
    if (my_entry(args.db.matrices, at)) {
        put_entry(args.db, at, entry(args.dx, at, at.row, at.col));
    }
}

static void solve_backward(Stream *stream, const SolveBackwardArgs *args)
{
    SolveArgs again = args->forward;
    again.b = again.x = args->dx;
    launch(stream, solve_kernel, over_systems(again.x), again);
    launch(stream, solve_da_kernel, over_entries(args->da.matrices), *args);
    launch(stream, solve_db_kernel, over_entries(args->db.matrices), *args);
}

DEVICE Complex steering_scale(const SteerArgs &args, Cell at)
{
    return reciprocal(trace(args.x, at) + Complex{args.epsilon, 0});
}

DEVICE double share_of(const SteerArgs &args, Cell at, int channel)
{
    return get(args.reference, at.sequence * args.x.rows + channel, 0);
}

KERNEL steer_kernel(const __grid_constant__ SteerArgs args)
{
    Cell at;
    if (my_entry(args.y, at)) {
        Complex sum = {};
        for (int col = 0; col < args.x.cols; col++) {
            sum = sum + entry(args.x, at, at.row, col) * share_of(args, at, col);
        }
        entry(args.y, at, at.row, 0) = sum * steering_scale(args, at);
    }
}

KERNEL steer_dx_kernel(const __grid_constant__ SteerBackwardArgs args)
{
    const SteerArgs &forward = args.forward;
    Cell at;
    if (my_entry(args.dx.matrices, at)) {
        Complex sum = entry(args.dy, at, at.row, 0) * share_of(forward, at, at.col);
        for (int i = 0; i < args.dy.rows && at.row == at.col; i++) { /* through the trace */
            sum = sum - entry(args.dy, at, i, 0) * conjugate(entry(forward.y, at, i, 0));
        }
        put_entry(args.dx, at, sum * conjugate(steering_scale(forward, at)));
    }
}

/* A warp for each channel of each sequence. */
KERNEL steer_dreference_kernel(const __grid_constant__ SteerBackwardArgs args)
{
    int channels = args.dy.rows;
    int place = WarpTeam::row();
    if (place >= args.dy.count * channels) {
        return;
    }
    double total = 0;
    for (Cell at = {place / channels, (int)threadIdx.x}; at.bin < args.dy.bins; at.bin += WARP) {
        Complex sum = {};
        for (int row = 0; row < channels; row++) {
            sum = plus_product(sum, conjugate(entry(args.dy, at, row, 0)),
                               entry(args.forward.x, at, row, place % channels));
        }
        total += (sum * steering_scale(args.forward, at)).re;
    }
    total = WarpTeam::join(total, Sum());
    if (threadIdx.x == 0) {
        put(args.dreference, place, 0, total);
    }
}

HOST_DEVICE inline Cells rows_of(const BinMatrices &matrices)
{
    return {matrices.count, matrices.rows, 1, matrices.bins};
}

KERNEL cross_means_kernel(const __grid_constant__ CrossMeansArgs args)
{
    Cell at = rows_of(args.x)[my_item()];
    if (at.sequence < args.x.count) {
        Complex sum = {};
        for (int col = 0; col < args.x.cols; col++) {
            sum = col == at.row ? sum : sum + entry(args.x, at, at.row, col);
        }
        put_pair({args.y}, at.sequence * args.x.rows + at.row, at.bin,
                 sum * (1.0 / (args.x.cols - 1)));
    }
}

KERNEL cross_means_backward_kernel(const __grid_constant__ CrossMeansBackwardArgs args)
{
    int channels = args.dx.matrices.rows;
    Cell at;
    if (my_entry(args.dx.matrices, at)) {
        Complex dy = get_pair(args.dy, at.sequence * channels + at.row, at.bin);
        put_entry(args.dx, at, at.row == at.col ? Complex{} : dy * (1.0 / (channels - 1)));
    }
}

void install_solve(Kernels *kernels)
{
    kernels->solve = [](Stream *stream, const SolveArgs *args) {
        launch(stream, solve_kernel, over_systems(args->x), *args);
    };
    kernels->solve_backward = solve_backward;
    kernels->steer = [](Stream *stream, const SteerArgs *args) {
        launch(stream, steer_kernel, over_entries(args->y), *args);
    };
    kernels->steer_backward = [](Stream *stream, const SteerBackwardArgs *args) {
        launch(stream, steer_dx_kernel, over_entries(args->dx.matrices), *args);
        if (args->dreference.matrix.data) {
            Grid grid = WarpTeam::grid(args->dy.count * args->dy.rows);
            launch(stream, steer_dreference_kernel, grid, *args);
        }
    };
    kernels->cross_means = [](Stream *stream, const CrossMeansArgs *args) {
        launch(stream, cross_means_kernel, over_items(rows_of(args->x).total()), *args);
    };
    kernels->cross_means_backward = [](Stream *stream, const CrossMeansBackwardArgs *args) {
        launch(stream, cross_means_backward_kernel, over_entries(args->dx.matrices), *args);
    };
}
