/* The products between a spectrum and the matrices of its bins. A thread works on a square tile,
 * so that each number that it loads and widens serves several sums. */
#include "backends/cuda/kernels/complex.cuh"

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ALONG_TILE(i) UNROLLED for (int i = 0; i < TILE; i++)

constexpr int TILE = 4;
/* Neighbouring lanes that share a covariance's frames. Few microphones make few tiles. */
constexpr int SLICES = 8;

/* Where one number of a stack lies, in one bin. */
struct Tap {
    int lag;
    int index;
};

DEVICE Tap tap_of(const Stack &stack, int number, int bin)
{
    int bins = stack.spectrum.cols / (2 * stack.channels);
    return {stack.delay + number / stack.channels, number % stack.channels * bins + bin};
}

DEVICE Complex stacked(const Stack &stack, Tap tap, int start, int frame)
{
    return frame < tap.lag ? Complex{}
                           : get_pair(stack.spectrum, start + frame - tap.lag, tap.index);
}

/* A tile that sticks out repeats the last of `count`, and those results are thrown away. */
DEVICE int within(int tile, int i, int count)
{
    return MIN(tile * TILE + i, count - 1);
}

HOST_DEVICE inline Cells tiles_of(const BinMatrices &matrices)
{
    return {matrices.count, CEIL_DIV(matrices.rows, TILE), CEIL_DIV(matrices.cols, TILE),
            matrices.bins};
}

DEVICE double factor_of(const CovarianceArgs &args, int length)
{
    return args.mean && length > 0 ? 1.0 / length : 1.0;
}

KERNEL covariance_kernel(const __grid_constant__ CovarianceArgs args)
{
    Cell at = tiles_of(args.y)[my_item() / SLICES];
    bool inside = at.sequence < args.y.count; /* the others still take part in the shuffles */
    int start = inside ? args.spans.starts[at.sequence] : 0;
    int length = inside ? args.spans.lengths[at.sequence] : 0;
    Tap lefts[TILE], rights[TILE];
    ALONG_TILE (i) {
        lefts[i] = tap_of(args.left, within(at.row, i, args.y.rows), at.bin);
        rights[i] = tap_of(args.right, within(at.col, i, args.y.cols), at.bin);
    }
    Complex sums[TILE][TILE] = {};
    int slice = threadIdx.x % SLICES;
    for (int frame = args.first + slice; frame < length; frame += SLICES) {
        double weight = args.weights.data ? get(args.weights, start + frame, at.bin) : 1;
        Complex right[TILE];
        ALONG_TILE (j) {
            right[j] = conjugate(stacked(args.right, rights[j], start, frame));
        }
        ALONG_TILE (i) {
            Complex left = stacked(args.left, lefts[i], start, frame) * weight;
            ALONG_TILE (j) {
                sums[i][j] = plus_product(sums[i][j], left, right[j]);
            }
        }
    }
    double factor = factor_of(args, length);
    ALONG_TILE (i) {
        ALONG_TILE (j) {
            Complex sum = {join_lanes<SLICES>(sums[i][j].re, Sum()),
                           join_lanes<SLICES>(sums[i][j].im, Sum())};
            int row = at.row * TILE + i;
            int col = at.col * TILE + j;
            if (inside && slice == 0 && row < args.y.rows && col < args.y.cols) {
                entry(args.y, at, row, col) = sum * factor;
            }
        }
    }
}

/* A cell's row is here a tile of frames. */
HOST_DEVICE inline Cells frame_tiles(const Spans &spans, int cols, int bins)
{
    return {spans.count, CEIL_DIV(spans.longest, TILE), cols, bins};
}

DEVICE bool has_frames(const Spans &spans, Cell at)
{
    return at.sequence < spans.count && at.row * TILE < spans.lengths[at.sequence];
}

/* sums[i][j] = the sum over n of coefficient(n, j) times number n of the stack at the cell's frame
 * i. */
template <class Coefficient>
DEVICE void multiply_stack(Complex (&sums)[TILE][TILE], const Stack &stack, const Spans &spans,
                           Cell at, Coefficient coefficient)
{
    int start = spans.starts[at.sequence];
    int length = spans.lengths[at.sequence];
    for (int n = 0; n < stack_size(stack); n++) {
        Tap tap = tap_of(stack, n, at.bin);
        Complex coefficients[TILE];
        ALONG_TILE (j) {
            coefficients[j] = coefficient(n, j);
        }
        ALONG_TILE (i) {
            Complex x = stacked(stack, tap, start, within(at.row, i, length));
            ALONG_TILE (j) {
                sums[i][j] = plus_product(sums[i][j], coefficients[j], x);
            }
        }
    }
}

/* A weight's gradient is the real part of left . conjugate(dy right). */
KERNEL covariance_backward_kernel(const __grid_constant__ CovarianceBackwardArgs args)
{
    const CovarianceArgs &forward = args.forward;
    Cell at = frame_tiles(forward.spans, 1, args.dy.bins)[my_item()];
    if (!has_frames(forward.spans, at)) {
        return;
    }
    int start = forward.spans.starts[at.sequence];
    int length = forward.spans.lengths[at.sequence];
    double totals[TILE] = {};
    for (int tile = 0; tile * TILE < args.dy.rows; tile++) {
        Complex sums[TILE][TILE] = {};
        multiply_stack(sums, forward.right, forward.spans, at, [&](int n, int j) {
            return entry(args.dy, at, within(tile, j, args.dy.rows), n);
        });
        ALONG_TILE (j) {
            Tap tap = tap_of(forward.left, within(tile, j, args.dy.rows), at.bin);
            ALONG_TILE (i) {
                Complex left = stacked(forward.left, tap, start, within(at.row, i, length));
                totals[i] += tile * TILE + j < args.dy.rows ? (left * conjugate(sums[i][j])).re : 0;
            }
        }
    }
    ALONG_TILE (i) {
        int frame = at.row * TILE + i;
        if (frame < length) {
            put(args.dweights, start + frame, at.bin,
                frame < forward.first ? 0 : totals[i] * factor_of(forward, length));
        }
    }
}

HOST_DEVICE inline Cells filter_tiles(const FilterArgs &args)
{
    return frame_tiles(args.spans, CEIL_DIV(args.filters.cols, TILE), args.filters.bins);
}

KERNEL filter_kernel(const __grid_constant__ FilterArgs args)
{
    const BinMatrices &filters = args.filters;
    Cell at = filter_tiles(args)[my_item()];
    if (!has_frames(args.spans, at)) {
        return;
    }
    Complex sums[TILE][TILE] = {};
    multiply_stack(sums, args.x, args.spans, at, [&](int n, int j) {
        return conjugate(entry(filters, at, n, within(at.col, j, filters.cols)));
    });
    ALONG_TILE (i) {
        ALONG_TILE (j) {
            int frame = at.row * TILE + i;
            int col = at.col * TILE + j;
            if (frame < args.spans.lengths[at.sequence] && col < filters.cols) {
                put_pair({args.y}, args.spans.starts[at.sequence] + frame,
                         col * filters.bins + at.bin, sums[i][j]);
            }
        }
    }
}

void install_covariance(Kernels *kernels)
{
    kernels->covariance = [](Stream *stream, const CovarianceArgs *args) {
        launch(stream, covariance_kernel, over_items(tiles_of(args->y).total() * SLICES), *args);
    };
    kernels->covariance_backward = [](Stream *stream, const CovarianceBackwardArgs *args) {
        Grid grid = over_items(frame_tiles(args->forward.spans, 1, args->dy.bins).total());
        launch(stream, covariance_backward_kernel, grid, *args);
    };
    kernels->filter = [](Stream *stream, const FilterArgs *args) {
        launch(stream, filter_kernel, over_items(filter_tiles(*args).total()), *args);
    };
}
