/* Activations, dropout, sums and rotations, element by element. */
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

void LEVELED(install_pointwise)(Kernels *kernels)
{
    kernels->activate = activate;
    kernels->activate_backward = activate_backward;
    kernels->add = add;
    kernels->rotate = rotate;
}
