/* Covariances, solutions and filters for each frequency bin, and the curves of a spectrum. */
#include <complex.h>
#include <math.h>

#include "backends/reference/kernels.h"

typedef double complex Complex;

/* One sequence in one bin. */
typedef struct Place {
    int sequence;
    int bin;
} Place;

static Complex pair(Matrix matrix, int row, int index)
{
    return __builtin_complex(get(matrix, row, 2 * index), get(matrix, row, 2 * index + 1));
}

static void put_pair(Gradient to, int row, int index, Complex value)
{
    put(to, row, 2 * index, creal(value));
    put(to, row, 2 * index + 1, cimag(value));
}

static Complex *entry(BinMatrices matrices, Place at, int row, int col)
{
    return (Complex *)bin_entry(matrices, at.sequence, row, col, at.bin);
}

static void put_entry(BinGradient to, Place at, int row, int col, Complex value)
{
    if (to.matrices.data) {
        Complex *target = entry(to.matrices, at, row, col);
        *target = to.add ? *target + value : value;
    }
}

static Complex stacked(Stack stack, const Spans *spans, Place at, int frame, int number)
{
    int bins = stack.spectrum.cols / (2 * stack.channels);
    int source = frame - stack.delay - number / stack.channels;
    return source < 0 ? 0
                      : pair(stack.spectrum, spans->starts[at.sequence] + source,
                             number % stack.channels * bins + at.bin);
}

typedef void PlaceFunction(const void *args, Place at);

static void each_place(BinMatrices shape, PlaceFunction *function, const void *args)
{
    for (int sequence = 0; sequence < shape.count; sequence++) {
        for (int bin = 0; bin < shape.bins; bin++) {
            function(args, (Place){sequence, bin});
        }
    }
}

/* What a frame adds to one element, before its weight. */
static Complex term(const CovarianceArgs *args, Place at, int frame, int row, int col)
{
    double divisor = args->mean ? args->spans.lengths[at.sequence] : 1;
    return stacked(args->left, &args->spans, at, frame, row) *
           conj(stacked(args->right, &args->spans, at, frame, col)) / divisor;
}

static void covariance_at(const void *context, Place at)
{
    const CovarianceArgs *args = context;
    int start = args->spans.starts[at.sequence];
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < args->y.cols; col++) {
            Complex sum = 0;
            for (int frame = args->first; frame < args->spans.lengths[at.sequence]; frame++) {
                double weight = args->weights.data ? get(args->weights, start + frame, at.bin) : 1;
                sum += weight * term(args, at, frame, row, col);
            }
            *entry(args->y, at, row, col) = sum;
        }
    }
}

static void covariance(Stream *stream, const CovarianceArgs *args)
{
    (void)stream;
    each_place(args->y, covariance_at, args);
}

static void covariance_backward_at(const void *context, Place at)
{
    const CovarianceBackwardArgs *args = context;
    const CovarianceArgs *forward = &args->forward;
    for (int frame = 0; frame < forward->spans.lengths[at.sequence]; frame++) {
        double sum = 0;
        for (int row = 0; row < args->dy.rows && frame >= forward->first; row++) {
            for (int col = 0; col < args->dy.cols; col++) {
                Complex dy = *entry(args->dy, at, row, col);
                sum += creal(conj(dy) * term(forward, at, frame, row, col));
            }
        }
        put(args->dweights, forward->spans.starts[at.sequence] + frame, at.bin, sum);
    }
}

static void covariance_backward(Stream *stream, const CovarianceBackwardArgs *args)
{
    (void)stream;
    each_place(args->dy, covariance_backward_at, args);
}

static Complex trace(BinMatrices square, Place at)
{
    Complex sum = 0;
    for (int i = 0; i < square.rows; i++) {
        sum += *entry(square, at, i, i);
    }
    return sum;
}

static void copy_matrix(BinMatrices to, BinMatrices from, Place at)
{
    for (int row = 0; row < to.rows; row++) {
        for (int col = 0; col < to.cols; col++) {
            *entry(to, at, row, col) = *entry(from, at, row, col);
        }
    }
}

static void subtract_row(BinMatrices matrices, Place at, int row, Complex factor, int other)
{
    for (int col = 0; col < matrices.cols; col++) {
        *entry(matrices, at, row, col) -= factor * *entry(matrices, at, other, col);
    }
}

/* Gauss-Jordan elimination, which turns the right-hand sides in x into their solutions. */
static void eliminate(const SolveArgs *args, BinMatrices x, Place at)
{
    BinMatrices a = args->a;
    a.data = args->workspace;
    copy_matrix(a, args->a, at);
    double added = args->loading * creal(trace(a, at)) + args->least;
    for (int i = 0; i < a.rows; i++) {
        *entry(a, at, i, i) += added;
    }
    for (int pivot = 0; pivot < a.rows; pivot++) {
        for (int row = 0; row < a.rows; row++) {
            if (row != pivot) {
                Complex factor = *entry(a, at, row, pivot) / *entry(a, at, pivot, pivot);
                subtract_row(a, at, row, factor, pivot);
                subtract_row(x, at, row, factor, pivot);
            }
        }
    }
    for (int row = 0; row < x.rows; row++) {
        for (int col = 0; col < x.cols; col++) {
            *entry(x, at, row, col) /= *entry(a, at, row, row);
        }
    }
}

static void solve_at(const void *context, Place at)
{
    const SolveArgs *args = context;
    copy_matrix(args->x, args->b, at);
    eliminate(args, args->x, at);
}

static void solve(Stream *stream, const SolveArgs *args)
{
    (void)stream;
    each_place(args->x, solve_at, args);
}

static void solve_backward_at(const void *context, Place at)
{
    const SolveBackwardArgs *args = context;
    BinMatrices z = args->dx;
    eliminate(&args->forward, z, at);
    for (int row = 0; row < z.rows; row++) {
        for (int col = 0; col < z.cols; col++) {
            put_entry(args->db, at, row, col, *entry(z, at, row, col));
        }
        for (int other = 0; other < z.rows; other++) {
            Complex sum = 0;
            for (int col = 0; col < z.cols; col++) {
                sum -= *entry(z, at, row, col) * conj(*entry(args->forward.x, at, other, col));
            }
            put_entry(args->da, at, row, other, sum);
        }
    }
}

static void solve_backward(Stream *stream, const SolveBackwardArgs *args)
{
    (void)stream;
    each_place(args->dx, solve_backward_at, args);
}

static void filter_at(const void *context, Place at)
{
    const FilterArgs *args = context;
    BinMatrices filters = args->filters;
    for (int frame = 0; frame < args->spans.lengths[at.sequence]; frame++) {
        for (int col = 0; col < filters.cols; col++) {
            Complex sum = 0;
            for (int row = 0; row < filters.rows; row++) {
                sum += conj(*entry(filters, at, row, col)) *
                       stacked(args->x, &args->spans, at, frame, row);
            }
            put_pair((Gradient){args->y}, args->spans.starts[at.sequence] + frame,
                     col * filters.bins + at.bin, sum);
        }
    }
}

static void filter(Stream *stream, const FilterArgs *args)
{
    (void)stream;
    each_place(args->filters, filter_at, args);
}

static void steer_at(const void *context, Place at)
{
    const SteerArgs *args = context;
    int channels = args->x.rows;
    for (int row = 0; row < channels; row++) {
        Complex sum = 0;
        for (int col = 0; col < channels; col++) {
            sum += *entry(args->x, at, row, col) *
                   get(args->reference, at.sequence * channels + col, 0);
        }
        *entry(args->y, at, row, 0) = sum / (trace(args->x, at) + args->epsilon);
    }
}

static void steer(Stream *stream, const SteerArgs *args)
{
    (void)stream;
    each_place(args->y, steer_at, args);
}

/* The gradient of a row of x times the reference. */
static Complex dproduct(const SteerBackwardArgs *args, Place at, int row)
{
    return *entry(args->dy, at, row, 0) / conj(trace(args->forward.x, at) + args->forward.epsilon);
}

static void steer_backward_at(const void *context, Place at)
{
    const SteerBackwardArgs *args = context;
    int channels = args->dy.rows;
    Complex dtrace = 0;
    for (int row = 0; row < channels; row++) {
        dtrace -= dproduct(args, at, row) * conj(*entry(args->forward.y, at, row, 0));
    }
    for (int row = 0; row < channels; row++) {
        for (int col = 0; col < channels; col++) {
            double share = get(args->forward.reference, at.sequence * channels + col, 0);
            put_entry(args->dx, at, row, col,
                      dproduct(args, at, row) * share + (row == col ? dtrace : 0));
        }
    }
}

static void steer_backward(Stream *stream, const SteerBackwardArgs *args)
{
    (void)stream;
    each_place(args->dy, steer_backward_at, args);
    int channels = args->dy.rows;
    for (int i = 0; i < args->dy.count * channels; i++) {
        double sum = 0;
        for (Place at = {i / channels}; at.bin < args->dy.bins; at.bin++) {
            for (int row = 0; row < channels; row++) {
                sum += creal(conj(dproduct(args, at, row)) *
                             *entry(args->forward.x, at, row, i % channels));
            }
        }
        put(args->dreference, i, 0, sum);
    }
}

static void cross_means_at(const void *context, Place at)
{
    const CrossMeansArgs *args = context;
    int channels = args->x.rows;
    for (int row = 0; row < channels; row++) {
        Complex sum = 0;
        for (int col = 0; col < channels; col++) {
            sum += col == row ? 0 : *entry(args->x, at, row, col);
        }
        put_pair((Gradient){args->y}, at.sequence * channels + row, at.bin, sum / (channels - 1));
    }
}

static void cross_means(Stream *stream, const CrossMeansArgs *args)
{
    (void)stream;
    each_place(args->x, cross_means_at, args);
}

static void cross_means_backward_at(const void *context, Place at)
{
    const CrossMeansBackwardArgs *args = context;
    int channels = args->dx.matrices.rows;
    for (int row = 0; row < channels; row++) {
        Complex share = pair(args->dy, at.sequence * channels + row, at.bin) / (channels - 1);
        for (int col = 0; col < channels; col++) {
            put_entry(args->dx, at, row, col, col == row ? 0 : share);
        }
    }
}

static void cross_means_backward(Stream *stream, const CrossMeansBackwardArgs *args)
{
    (void)stream;
    each_place(args->dx.matrices, cross_means_backward_at, args);
}

static void power(Stream *stream, const PowerArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < args->y.cols; col++) {
            Complex x = pair(args->x, row, col);
            set(args->y, row, col, creal(x) * creal(x) + cimag(x) * cimag(x));
        }
    }
}

static void power_backward(Stream *stream, const PowerBackwardArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < args->dy.cols; col++) {
            put_pair(args->dx, row, col, 2 * get(args->dy, row, col) * pair(args->x, row, col));
        }
    }
}

static void curve(Stream *stream, const CurveArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->x.rows; row++) {
        for (int col = 0; col < args->x.cols; col++) {
            double x = get(args->x, row, col);
            set(args->y, row, col,
                args->curve == CURVE_LOG          ? log(x + args->least)
                : args->curve == CURVE_ROOT       ? sqrt(x + args->least)
                : args->curve == CURVE_RECIPROCAL ? 1 / (x < args->least ? args->least : x)
                                                  : x * x);
        }
    }
}

static void curve_backward(Stream *stream, const CurveBackwardArgs *args)
{
    (void)stream;
    const CurveArgs *forward = &args->forward;
    double least = forward->least;
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < args->dy.cols; col++) {
            double x = get(forward->x, row, col);
            double slope = forward->curve == CURVE_LOG          ? 1 / (x + least)
                           : forward->curve == CURVE_ROOT       ? 0.5 / sqrt(x + least)
                           : forward->curve == CURVE_RECIPROCAL ? (x < least ? 0 : -1 / (x * x))
                                                                : 2 * x;
            put(args->dx, row, col, slope * get(args->dy, row, col));
        }
    }
}

void reference_install_complex(Kernels *kernels)
{
    kernels->covariance = covariance;
    kernels->covariance_backward = covariance_backward;
    kernels->solve = solve;
    kernels->solve_backward = solve_backward;
    kernels->filter = filter;
    kernels->steer = steer;
    kernels->steer_backward = steer_backward;
    kernels->cross_means = cross_means;
    kernels->cross_means_backward = cross_means_backward;
    kernels->power = power;
    kernels->power_backward = power_backward;
    kernels->curve = curve;
    kernels->curve_backward = curve_backward;
}
