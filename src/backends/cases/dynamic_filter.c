/* Cases for filters that differ from row to row. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

enum { SEQUENCES = 4 };

typedef struct Shape {
    int width; /* of a head */
    int32_t lengths[SEQUENCES];
    FilterForm form;
} Shape;

static const Shape shapes[] = {
    {3, {0}, {2, 3, 1, 1}},
    {1, {1}, {1, 1, 0, 0}},
    {5, {0, 2, 0, 40}, {3, 31, 15, 15}},
    {16, {33, 1, 8, 7}, {4, 9, 4, 0}},
    {83, {8, 9, 3, 30}, {2, 4, 1, 2}},
    {64, {70, 0, 27}, {2, 11, 5, 5}},
    {2, {270}, {1, FILTER_MOST_TAPS, 127, 128}},
    /* From here on, the filters move across. */
    {1, {3}, {1, 5, 2, 2, true}},
    {12, {20, 1}, {1, 31, 15, 15, true}},
    {149, {60, 9}, {1, 11, 5, 5, true}},
    {300, {2}, {1, FILTER_MOST_TAPS, 200, 30, true}},
};

enum { SHAPES_IN_TIME = 7 };

/* With `cached`, the sequences of x are longer and lie apart. Sets the rows of both matrices. */
static FilterRows rows_of(Trial *trial, const Shape *shape, bool cached, int *rows, int *x_rows)
{
    FilterForm form = shape->form;
    describe(trial, "%d heads of %d, %d taps%s%s", form.heads, shape->width, form.taps,
             form.across ? ", across" : "", cached ? ", cached" : "");
    int32_t lengths[SEQUENCES];
    for (int i = 0; i < SEQUENCES; i++) {
        lengths[i] = shape->lengths[i] + (cached ? 3 * i + 1 : 0);
    }
    FilterRows both = {spans_of(trial, shape->lengths, SEQUENCES, 0, rows)};
    both.x = spans_of(trial, lengths, SEQUENCES, cached ? 2 : 0, x_rows);
    return both;
}

static void filter_softmax_case(Trial *trial, int number)
{
    bool extreme = pick(&number, 2);
    const Shape *shape = &shapes[number];
    int cols = shape->form.heads * shape->form.taps;
    int rows;
    int x_rows;
    FilterSoftmaxArgs args = {shape->form, rows_of(trial, shape, extreme, &rows, &x_rows)};
    args.logits = input(trial, rows, cols, extreme ? 200 : 3);
    if (!extreme && rows > 0 && shape->form.before > 0) { /* at a tap that is not in use */
        poke(trial, args.logits, 0, 0, NAN);
    }
    args.weights = output(trial, "weights", rows, cols, (Tolerance){FLT_EPSILON, 8 * FLT_EPSILON});
    trial->kernels->filter_softmax(trial->stream, &args);
}

const KernelCases filter_softmax_cases = {"filter_softmax", filter_softmax_case,
                                          SHAPES_IN_TIME * 2};

/* All but y and the bias. A filter across has one row of weights for all where it is `varied`, and
 * one in time then reads a cache. */
static DynamicFilterArgs operands(Trial *trial, const Shape *shape, bool varied)
{
    FilterForm form = shape->form;
    int rows;
    int x_rows;
    DynamicFilterArgs args = {form, rows_of(trial, shape, varied && !form.across, &rows, &x_rows)};
    args.x = input(trial, x_rows, form.heads * shape->width, 1);
    bool shared = varied && form.across;
    args.weights = input(trial, shared ? 1 : rows, form.heads * form.taps, 1);
    args.weights.rows = rows;
    args.weights.stride = shared ? 0 : args.weights.stride;
    return args;
}

static void dynamic_filter_case(Trial *trial, int number)
{
    bool varied = pick(&number, 2);
    DynamicFilterArgs args = operands(trial, &shapes[number], varied);
    args.bias = varied ? NULL : input(trial, 1, args.x.cols, 1).data;
    args.y = output(trial, "y", args.weights.rows, args.x.cols, of_products(args.form.taps));
    if (!varied && args.x.rows > 1) {
        /* At the end of a sequence, from where it must not reach the next. */
        poke(trial, args.x, MAX(shapes[number].lengths[0] - 1, 0), 0, NAN);
    }
    trial->kernels->dynamic_filter(trial->stream, &args);
}

const KernelCases dynamic_filter_cases = {"dynamic_filter", dynamic_filter_case,
                                          COUNT_OF(shapes) * 2};

static void dynamic_filter_backward_case(Trial *trial, int number)
{
    enum { BOTH_ADDED, ONLY_DX, ONLY_DWEIGHTS } wanted = pick(&number, 3);
    const Shape *shape = &shapes[number];
    bool add = wanted == BOTH_ADDED;
    DynamicFilterBackwardArgs args = {operands(trial, shape, add && shape->form.across)};
    Matrix x = args.forward.x;
    args.dy = input(trial, x.rows, x.cols, 1);
    if (wanted != ONLY_DWEIGHTS) {
        args.dx = gradient(trial, "dx", x.rows, x.cols, add, of_products(shape->form.taps));
    }
    if (wanted != ONLY_DX) {
        args.dweights = gradient(trial, "dweights", x.rows, args.forward.weights.cols, add,
                                 of_products(shape->width));
    }
    trial->kernels->dynamic_filter_backward(trial->stream, &args);
}

const KernelCases dynamic_filter_backward_cases = {
    "dynamic_filter_backward", dynamic_filter_backward_case, COUNT_OF(shapes) * 3};
