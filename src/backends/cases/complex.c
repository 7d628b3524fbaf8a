/* Cases for the kernels of beamforming and dereverberation. */
#include <math.h>

#include "backends/cases/cases.h"

enum { MOST_SEQUENCES = 4 };

typedef struct Shape {
    int count;
    int32_t lengths[MOST_SEQUENCES];
    int bins;
    int channels;
    int taps;
    int delay;
} Shape;

static const Shape shapes[] = {
    {0, {0}, 5, 2, 1, 0},      {1, {1}, 1, 2, 1, 1},  {4, {3, 0, 9, 1}, 3, 3, 2, 2},
    {2, {70, 6}, 17, 2, 3, 0}, {1, {12}, 2, 5, 5, 3}, {3, {21, 2, 9}, 41, 4, 1, 1},
};

static const Tolerance in_double = {1e-10, 1e-10};
static const Tolerance in_single = {1e-6, 1e-6};

static Shape shape_of(Trial *trial, int number)
{
    Shape shape = shapes[number];
    describe(trial, "%d sequences, %d bins, %d channels, %d taps", shape.count, shape.bins,
             shape.channels, shape.taps);
    return shape;
}

/* On the host, between -1 and 1. */
static BinMatrices drawn(Trial *trial, Shape shape, int rows, int cols)
{
    BinMatrices host = {NULL, shape.count, rows, cols, shape.bins};
    size_t count = bin_bytes(host) / sizeof(double);
    host.data = arena_allocate(&trial->host, count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        host.data[i] = 0x1p-63 * (double)(int64_t)random_bits(&trial->random);
    }
    return host;
}

static BinMatrices given(Trial *trial, BinMatrices host)
{
    host.data = (double *)constant(trial, host.data, bin_bytes(host));
    return host;
}

static BinMatrices bin_input(Trial *trial, Shape shape, int rows, int cols)
{
    return given(trial, drawn(trial, shape, rows, cols));
}

/* Without `add`, it starts as NaN. */
static BinGradient bin_output(Trial *trial, const char *name, Shape shape, int rows, int cols,
                              bool add)
{
    BinMatrices matrices = drawn(trial, shape, rows, cols);
    matrices.data = records(trial, name, "d", (int)(bin_bytes(matrices) / sizeof(double)),
                            add ? matrices.data : NULL, in_double);
    return (BinGradient){matrices, add};
}

static Stack past_of(Trial *trial, Shape shape, int rows)
{
    Matrix spectrum = input(trial, rows, shape.channels * shape.bins * 2, 1);
    return (Stack){spectrum, shape.channels, shape.taps, shape.delay};
}

enum { WITH_ITSELF, WITH_THE_PRESENT, WITH_ANOTHER, PARTNERS };

/* All but the weights and y. */
static CovarianceArgs covariance_of(Trial *trial, Shape shape, int partner)
{
    int rows;
    CovarianceArgs args = {spans_of(trial, shape.lengths, shape.count, 0, &rows)};
    args.left = past_of(trial, shape, rows);
    args.right = partner == WITH_ITSELF ? args.left
                 : partner == WITH_THE_PRESENT
                     ? (Stack){args.left.spectrum, shape.channels, 1, 0}
                     : (Stack){input(trial, rows, shape.bins * 2, 1), 1, 1, 0};
    args.first = partner == WITH_ANOTHER ? 0 : shape.delay + shape.taps - 1;
    args.mean = partner != WITH_THE_PRESENT;
    return args;
}

static void covariance_case(Trial *trial, int number)
{
    int partner = pick(&number, PARTNERS);
    Shape shape = shape_of(trial, number);
    CovarianceArgs args = covariance_of(trial, shape, partner);
    if (partner != WITH_ANOTHER) {
        args.weights = input(trial, args.left.spectrum.rows, shape.bins, 1);
    }
    args.y = bin_output(trial, "y", shape, stack_size(args.left), stack_size(args.right), false)
                 .matrices;
    trial->kernels->covariance(trial->stream, &args);
}

const KernelCases covariance_cases = {"covariance", covariance_case, COUNT_OF(shapes) * PARTNERS};

static void covariance_backward_case(Trial *trial, int number)
{
    int partner = pick(&number, PARTNERS);
    Shape shape = shape_of(trial, number);
    CovarianceBackwardArgs args = {covariance_of(trial, shape, partner)};
    args.dy =
        bin_input(trial, shape, stack_size(args.forward.left), stack_size(args.forward.right));
    args.dweights = gradient(trial, "dweights", args.forward.left.spectrum.rows, shape.bins,
                             (number + partner) % 2, in_single);
    trial->kernels->covariance_backward(trial->stream, &args);
}

const KernelCases covariance_backward_cases = {"covariance_backward", covariance_backward_case,
                                               COUNT_OF(shapes) * PARTNERS};

/* Square matrices with a diagonal that outweighs the rest, and all zeros in the second bin. */
static BinMatrices dominant(Trial *trial, Shape shape, int size, bool hermitian)
{
    BinMatrices host = drawn(trial, shape, size, size);
    for (int i = 0; i < shape.count * shape.bins * size * size; i++) {
        int rest = i;
        int bin = pick(&rest, shape.bins);
        int col = pick(&rest, size);
        int row = pick(&rest, size);
        double *value = bin_entry(host, rest, row, col, bin);
        const double *mirror = bin_entry(host, rest, col, row, bin);
        if (bin == 1) {
            value[0] = value[1] = 0;
        } else if (row == col) {
            value[0] += 1.5 * size;
            value[1] = hermitian ? 0 : value[1];
        } else if (hermitian && row > col) {
            value[0] = mirror[0];
            value[1] = -mirror[1];
        }
    }
    return given(trial, host);
}

/* All but b and x. */
static SolveArgs system_of(Trial *trial, Shape shape)
{
    SolveArgs args = {dominant(trial, shape, shape.channels * shape.taps, true), .loading = 0.01,
                      .least = 0.25};
    args.workspace = workspace(trial, bin_bytes(args.a));
    return args;
}

static void solve_case(Trial *trial, int number)
{
    Shape shape = shape_of(trial, number);
    SolveArgs args = system_of(trial, shape);
    args.b = bin_input(trial, shape, args.a.rows, shape.channels);
    args.x = bin_output(trial, "x", shape, args.a.rows, shape.channels, false).matrices;
    trial->kernels->solve(trial->stream, &args);
}

const KernelCases solve_cases = {"solve", solve_case, COUNT_OF(shapes)};

static void solve_backward_case(Trial *trial, int number)
{
    int form = pick(&number, 3);
    Shape shape = shape_of(trial, number);
    SolveBackwardArgs args = {system_of(trial, shape)};
    int size = args.forward.a.rows;
    args.forward.x = bin_input(trial, shape, size, shape.channels);
    args.dx = bin_output(trial, "dx", shape, size, shape.channels, true).matrices;
    if (form != 1) {
        args.da = bin_output(trial, "da", shape, size, size, form > 0);
    }
    if (form != 2) {
        args.db = bin_output(trial, "db", shape, size, shape.channels, form > 0);
    }
    trial->kernels->solve_backward(trial->stream, &args);
}

const KernelCases solve_backward_cases = {"solve_backward", solve_backward_case,
                                          COUNT_OF(shapes) * 3};

static void filter_case(Trial *trial, int number)
{
    bool single = pick(&number, 2);
    Shape shape = shape_of(trial, number);
    int rows;
    int outputs = single ? 1 : shape.channels;
    FilterArgs args = {spans_of(trial, shape.lengths, shape.count, 0, &rows)};
    args.x = past_of(trial, shape, rows);
    args.filters = bin_input(trial, shape, stack_size(args.x), outputs);
    args.y = output(trial, "y", rows, outputs * shape.bins * 2, in_single);
    if (rows > 2) {
        poke(trial, args.x.spectrum, 0, 0, NAN);
    }
    trial->kernels->filter(trial->stream, &args);
}

const KernelCases filter_cases = {"filter", filter_case, COUNT_OF(shapes) * 2};

/* All but y. */
static SteerArgs steering_of(Trial *trial, Shape shape)
{
    SteerArgs args = {dominant(trial, shape, shape.channels, false), .epsilon = 0.125};
    args.reference = input(trial, shape.count * shape.channels, 1, 1);
    return args;
}

static void steer_case(Trial *trial, int number)
{
    Shape shape = shape_of(trial, number);
    SteerArgs args = steering_of(trial, shape);
    args.y = bin_output(trial, "y", shape, shape.channels, 1, false).matrices;
    trial->kernels->steer(trial->stream, &args);
}

const KernelCases steer_cases = {"steer", steer_case, COUNT_OF(shapes)};

static void steer_backward_case(Trial *trial, int number)
{
    int form = pick(&number, 3);
    Shape shape = shape_of(trial, number);
    SteerBackwardArgs args = {steering_of(trial, shape)};
    args.forward.y = bin_input(trial, shape, shape.channels, 1);
    args.dy = bin_input(trial, shape, shape.channels, 1);
    if (form != 1) {
        args.dx = bin_output(trial, "dx", shape, shape.channels, shape.channels, form > 0);
    }
    if (form != 2) {
        args.dreference =
            gradient(trial, "dreference", shape.count * shape.channels, 1, form > 0, in_single);
    }
    trial->kernels->steer_backward(trial->stream, &args);
}

const KernelCases steer_backward_cases = {"steer_backward", steer_backward_case,
                                          COUNT_OF(shapes) * 3};

static void cross_means_case(Trial *trial, int number)
{
    Shape shape = shape_of(trial, number);
    CrossMeansArgs args = {bin_input(trial, shape, shape.channels, shape.channels)};
    args.y = output(trial, "y", shape.count * shape.channels, shape.bins * 2, in_single);
    trial->kernels->cross_means(trial->stream, &args);
}

const KernelCases cross_means_cases = {"cross_means", cross_means_case, COUNT_OF(shapes)};

static void cross_means_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    Shape shape = shape_of(trial, number);
    CrossMeansBackwardArgs args = {input(trial, shape.count * shape.channels, shape.bins * 2, 1)};
    args.dx = bin_output(trial, "dx", shape, shape.channels, shape.channels, add);
    trial->kernels->cross_means_backward(trial->stream, &args);
}

const KernelCases cross_means_backward_cases = {"cross_means_backward", cross_means_backward_case,
                                                COUNT_OF(shapes) * 2};

static const struct {
    int rows;
    int cols;
} sizes[] = {{0, 8}, {3, 0}, {1, 1}, {2, 16}, {5, 37}, {70, 257}};

/* Its columns are `parts` times those of the size. */
static Matrix elements_of(Trial *trial, int number, int parts)
{
    describe(trial, "%dx%d", sizes[number].rows, sizes[number].cols);
    Matrix x = input(trial, sizes[number].rows, sizes[number].cols * parts, 2);
    if (x.rows > 2 && x.cols > 0) {
        poke(trial, x, 2, 0, NAN);
    }
    return x;
}

static void power_case(Trial *trial, int number)
{
    PowerArgs args = {elements_of(trial, number, 2)};
    args.y = output(trial, "y", args.x.rows, args.x.cols / 2, in_single);
    trial->kernels->power(trial->stream, &args);
}

const KernelCases power_cases = {"power", power_case, COUNT_OF(sizes)};

static void power_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    PowerBackwardArgs args = {elements_of(trial, number, 2)};
    args.dy = input(trial, args.x.rows, args.x.cols / 2, 1);
    args.dx = gradient(trial, "dx", args.x.rows, args.x.cols, add, in_single);
    trial->kernels->power_backward(trial->stream, &args);
}

const KernelCases power_backward_cases = {"power_backward", power_backward_case,
                                          COUNT_OF(sizes) * 2};

enum { CURVES = CURVE_SQUARE + 1 };

/* All but y. The single row of 1 column is silence, with the least that a logarithm is given. */
static CurveArgs curve_of(Trial *trial, int number)
{
    CurveKind curve = pick(&number, CURVES);
    CurveArgs args = {elements_of(trial, number, 1), .curve = curve,
                      .least = curve == CURVE_RECIPROCAL ? 0.5f : 2.5f};
    if (args.x.cols == 1) {
        poke(trial, args.x, 0, 0, 0);
        args.least = 1e-20f;
    } else if (args.x.rows > 0 && args.x.cols > 1) {
        poke(trial, args.x, 0, 1, 1e15f);
    }
    return args;
}

static void curve_case(Trial *trial, int number)
{
    CurveArgs args = curve_of(trial, number);
    args.y = output(trial, "y", args.x.rows, args.x.cols, in_single);
    trial->kernels->curve(trial->stream, &args);
}

const KernelCases curve_cases = {"curve", curve_case, COUNT_OF(sizes) * CURVES};

static void curve_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    CurveBackwardArgs args = {curve_of(trial, number)};
    Matrix x = args.forward.x;
    args.dy = input(trial, x.rows, x.cols, 1);
    args.dx = gradient(trial, "dx", x.rows, x.cols, add, in_single);
    trial->kernels->curve_backward(trial->stream, &args);
}

const KernelCases curve_backward_cases = {"curve_backward", curve_backward_case,
                                          COUNT_OF(sizes) * CURVES * 2};
