/* A spectrum's power, and the curves that it passes through. */
#include <math.h>

#include "backends/cpu/kernels/kernels.h"

#if defined(LEVEL_avx512)
#define EVERY_OTHER(a) \
    FOUR_STEPS(a), FOUR_STEPS((a) + 8), FOUR_STEPS((a) + 16), FOUR_STEPS((a) + 24)
#define FIRST_HALF_TWICE 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7
#elif defined(LEVEL_avx2)
#define EVERY_OTHER(a) FOUR_STEPS(a), FOUR_STEPS((a) + 8)
#define FIRST_HALF_TWICE 0, 0, 1, 1, 2, 2, 3, 3
#else
#define EVERY_OTHER(a) FOUR_STEPS(a)
#define FIRST_HALF_TWICE 0, 0, 1, 1
#endif
#define FOUR_STEPS(a) a, (a) + 2, (a) + 4, (a) + 6

static void power_rows(const void *context, int begin, int end)
{
    const PowerArgs args = *(const PowerArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.y.cols; col += LANES) {
            int left = args.y.cols - col;
            const float *x = row_of(args.x, row) + (ptrdiff_t)2 * col;
            Vector low = load_some(x, 2 * left);
            Vector high = 2 * left > LANES ? load_some(x + LANES, 2 * left - LANES) : splat(0);
            Vector real = shuffle(low, high, EVERY_OTHER(0));
            Vector imaginary = shuffle(low, high, EVERY_OTHER(1));
            store_some(row_of(args.y, row) + col, real * real + imaginary * imaginary, left);
        }
    }
}

static void power(Stream *stream, const PowerArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols, power_rows, args);
}

static void power_rows_backward(const void *context, int begin, int end)
{
    const PowerBackwardArgs args = *(const PowerBackwardArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.x.cols; col += LANES) {
            int left = args.x.cols - col;
            Vector dy = load_some(row_of(args.dy, row) + col / 2, left / 2);
            Vector x = load_some(row_of(args.x, row) + col, left);
            put_some(row_of(args.dx.matrix, row) + col, 2 * x * shuffle(dy, dy, FIRST_HALF_TWICE),
                     left, args.dx.add);
        }
    }
}

static void power_backward(Stream *stream, const PowerBackwardArgs *args)
{
    run_ranges(stream, args->x.rows, args->x.cols, power_rows_backward, args);
}

INLINE Vector curve_value(CurveKind curve, Vector x, float least)
{
    switch (curve) {
    case CURVE_LOG:
        for (int lane = 0; lane < LANES; lane++) {
            x[lane] = logf(x[lane] + least);
        }
        return x;
    case CURVE_ROOT:
        return square_root(x + least);
    case CURVE_RECIPROCAL:
        return 1 / larger(splat(least), x);
    case CURVE_SQUARE:
        break;
    }
    return x * x;
}

INLINE Vector curve_gradient(CurveKind curve, Vector x, float least, Vector dy)
{
    switch (curve) {
    case CURVE_LOG:
        return dy / (x + least);
    case CURVE_ROOT:
        return 0.5f * dy / square_root(x + least);
    case CURVE_RECIPROCAL:
        return choose(x < least, 0 * dy, -dy / x / x);
    case CURVE_SQUARE:
        break;
    }
    return 2 * x * dy;
}

static void curve_rows(const void *context, int begin, int end)
{
    const CurveArgs args = *(const CurveArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.x.cols; col += LANES) {
            int left = args.x.cols - col;
            Vector x = load_some(row_of(args.x, row) + col, left);
            store_some(row_of(args.y, row) + col, curve_value(args.curve, x, args.least), left);
        }
    }
}

static void curve(Stream *stream, const CurveArgs *args)
{
    run_ranges(stream, args->x.rows, 4.0 * args->x.cols, curve_rows, args);
}

static void curve_rows_backward(const void *context, int begin, int end)
{
    const CurveBackwardArgs args = *(const CurveBackwardArgs *)context;
    const CurveArgs *forward = &args.forward;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.dy.cols; col += LANES) {
            int left = args.dy.cols - col;
            Vector x = load_some(row_of(forward->x, row) + col, left);
            Vector dy = load_some(row_of(args.dy, row) + col, left);
            put_some(row_of(args.dx.matrix, row) + col,
                     curve_gradient(forward->curve, x, forward->least, dy), left, args.dx.add);
        }
    }
}

static void curve_backward(Stream *stream, const CurveBackwardArgs *args)
{
    run_ranges(stream, args->dy.rows, 2.0 * args->dy.cols, curve_rows_backward, args);
}

void LEVELED(install_curves)(Kernels *kernels)
{
    kernels->power = power;
    kernels->power_backward = power_backward;
    kernels->curve = curve;
    kernels->curve_backward = curve_backward;
}
