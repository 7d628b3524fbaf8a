/* Activations, dropout, sums, rotations and widening, element by element. */
#include <string.h>

#include "backends/cpu/kernels/places.h"
#include "backends/cpu/vector/dropout.h"

/* One row of either pass: `out` = dropout(activation(x)), or its gradient when there is a dy. */
INLINE void activate_row(const ActivateArgs *args, int row, const float *dy, Gradient out)
{
    Activation activation = args->activation;
    bool drops = args->dropout.rate > 0;
    bool reads_x = !dy || activation != ACTIVATION_NONE;
    const float *x = reads_x ? row_of(args->x, row) : NULL;
    float *y = row_of(out.matrix, row);
    Dropper dropper = {0};
    int position = 0;
    if (drops) {
        Run run = run_from(&args->spans, row, 1);
        dropper = dropper_for(args->dropout, &args->spans, run.sequence, 0);
        position = run.frame;
    }
    float factors[DRAWS_PER_RUN];
    for (int col = 0; col < out.matrix.cols; col += LANES) {
        int left = out.matrix.cols - col;
        Vector value = reads_x ? load_some(x + col, left) : splat(0);
        value = dy ? load_some(dy + col, left) * activation_slope(activation, value)
                   : activation_value(activation, value);
        if (drops) {
            if (col % DRAWS_PER_RUN == 0) {
                dropper_row(&dropper, position, col, DRAWS_PER_RUN, factors);
            }
            value *= load(factors + col % DRAWS_PER_RUN);
        }
        put_some(y + col, value, left, out.add);
    }
}

static void activate_rows(const void *context, int begin, int end)
{
    const ActivateArgs *args = context;
    for (int row = begin; row < end; row++) {
        activate_row(args, row, NULL, (Gradient){args->y});
    }
}

static void activate(Stream *stream, const ActivateArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols, activate_rows, args);
}

static void activate_rows_backward(const void *context, int begin, int end)
{
    const ActivateBackwardArgs *args = context;
    for (int row = begin; row < end; row++) {
        activate_row(&args->forward, row, row_of(args->dy, row), args->dx);
    }
}

static void activate_backward(Stream *stream, const ActivateBackwardArgs *args)
{
    run_ranges(stream, args->dy.rows, args->dy.cols, activate_rows_backward, args);
}

static void add_rows(const void *context, int begin, int end)
{
    const AddArgs args = *(const AddArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.y.cols; col += LANES) {
            int left = args.y.cols - col;
            Vector value = load_some(row_of(args.b, row) + col, left) * args.scale;
            if (args.a.data) {
                value += load_some(row_of(args.a, row) + col, left);
            }
            store_some(row_of(args.y, row) + col, value, left);
        }
    }
}

static void add(Stream *stream, const AddArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols / 2.0, add_rows, args);
}

static void rotate_rows(const void *context, int begin, int end)
{
    const RotateArgs args = *(const RotateArgs *)context;
    int half = args.table.cols / 2;
    float sign = args.back ? -1 : 1;
    for (int row = begin; row < end; row++) {
        const float *table = row_of(args.table, row);
        for (int first = 0; first < args.y.cols; first += 2 * half) {
            const float *x = row_of(args.x, row) + first;
            float *y = row_of(args.y, row) + first;
            for (int col = 0; col < half; col += LANES) {
                int left = half - col;
                Vector cosine = load_some(table + col, left);
                Vector sine = load_some(table + half + col, left) * sign;
                Vector a = load_some(x + col, left);
                Vector b = load_some(x + half + col, left);
                store_some(y + col, multiply_add(a, cosine, -b * sine), left);
                store_some(y + half + col, multiply_add(b, cosine, a * sine), left);
            }
        }
    }
}

static void rotate(Stream *stream, const RotateArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols / 2.0, rotate_rows, args);
}

typedef uint16_t Halves __attribute__((vector_size(LANES * sizeof(uint16_t))));
typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));

/* An f16's denormals go by way of integers, since an f32's may count as zero. */
INLINE Vector widened(DType dtype, const uint16_t *from, int count)
{
    Halves halves = {0};
    memcpy(&halves, from, count * sizeof *from);
    Bits bits = __builtin_convertvector(halves, Bits);
    if (dtype == DTYPE_BF16) {
        return (Vector)(bits << 16);
    }
    Integers magnitude = (Integers)(bits & 0x7FFF);
    Vector normal = (Vector)((magnitude << 13) + (112 << 23));
    Vector denormal = __builtin_convertvector(magnitude, Vector) * 0x1p-24f;
    Vector value = choose(magnitude < 0x400, denormal, normal);
    return (Vector)((Bits)value | ((Bits)(magnitude >= 0x7C00) & 0x7F800000) | (bits >> 15 << 31));
}

static void widen_rows(const void *context, int begin, int end)
{
    const WidenArgs args = *(const WidenArgs *)context;
    int whole = args.y.cols / LANES * LANES;
    for (int row = begin; row < end; row++) {
        ptrdiff_t source = args.sources ? args.sources[row] : row;
        float *y = row_of(args.y, row);
        if (source < 0) {
            memset(y, 0, args.y.cols * sizeof *y);
            continue;
        }
        const uint16_t *x = (const uint16_t *)args.x.data + source * args.x.stride;
        for (int col = 0; col < whole; col += LANES) {
            store(y + col, widened(args.x.dtype, x + col, LANES));
        }
        int left = args.y.cols - whole;
        if (left > 0) {
            store_partial(y + whole, widened(args.x.dtype, x + whole, left), left);
        }
    }
}

static void widen(Stream *stream, const WidenArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols / 2.0, widen_rows, args);
}

void LEVELED(install_pointwise)(Kernels *kernels)
{
    kernels->activate = activate;
    kernels->activate_backward = activate_backward;
    kernels->add = add;
    kernels->rotate = rotate;
    kernels->widen = widen;
}
