/* Cases for depthwise convolutions. */
#include <math.h>

#include "backends/cases/cases.h"

enum { SEQUENCES = 4 };

typedef struct Shape {
    int channels;
    int32_t lengths[SEQUENCES];
    Axis time;
    int bands; /* 0 in one dimension */
    Axis band;
    bool one_input;
} Shape;

static const Shape shapes[] = {
    {3, {0}, {3, 1, 1, 1, 1}},
    {1, {1}, {1, 1, 1}},
    {5, {0, 2, 0, 40}, {31, 1, 1, 15, 15}},
    {32, {129, 1, 8, 7}, {9, 1, 1, 8, 0}},
    {37, {8, 9, 3, 30}, {9, 1, 1}},
    {80, {300, 0, 127, 10}, {5, 1, 1, 2, 2}},
    {16, {140, 33}, {41, 1, 1, 20, 20}},
    {33, {261, 2, 1, 20}, {11, 2, 1, 5, 5}},
    {7, {150, 11, 12}, {8, 1, 2, 7, 7}},
    {9, {50, 4, 31}, {2, 3, 2, 5, 0}},
    {1, {2200}, {DEPTHWISE_MOST_TAPS, DEPTHWISE_MOST_STEP, DEPTHWISE_MOST_STEP, 2040, 2040}},
    {64, {21, 0, 1, 30}, {3, 2, 1, 1, 1}, 20, {3, 2, 1, 1, 1}},
    {261, {5, 2}, {3, 2, 1, 2, 1}, 5, {3, 2, 1, 2, 1}},
    {3, {90, 7}, {2, 1, 3, 0, 1}, 11, {4, 3, 2, 3, 0}},
    {4, {6}, {3, 1, 1, 1, 1}, 1, {1, 2, 1, 1, 0}},
    {64, {25, 0, 1, 14}, {3, 2, 1, 1, 1}, 41, {3, 2, 1, 1, 1}, true},
    {261, {5, 2}, {3, 2, 1, 2, 1}, 8, {3, 2, 1, 2, 1}, true},
    {1, {9, 4}, {5, 1, 1, 2, 2}, .one_input = true},
};

static int outputs_along(Axis axis, int length)
{
    int room = length + axis.before + axis.after - (axis.taps - 1) * axis.dilation - 1;
    return length == 0 || room < 0 ? 0 : room / axis.stride + 1;
}

/* All but the data of y. */
static DepthwiseArgs operands(Trial *trial, const Shape *shape, bool biased, bool relu)
{
    describe(trial, "%d channels, %dx%d taps%s", shape->channels, shape->time.taps,
             shape->band.taps, shape->one_input ? ", one input" : "");
    DepthwiseArgs args = {.time = shape->time, .one_input = shape->one_input};
    args.band = shape->bands ? shape->band : (Axis){1, 1, 1};
    args.relu = relu && shape->one_input;
    int32_t lengths[SEQUENCES];
    for (int i = 0; i < SEQUENCES; i++) {
        lengths[i] = outputs_along(args.time, shape->lengths[i]);
    }
    int rows;
    int bands = MAX(shape->bands, 1);
    args.x_spans = spans_of(trial, shape->lengths, SEQUENCES, 0, &rows);
    args.y_spans = spans_of(trial, lengths, SEQUENCES, 0, &args.y.rows);
    args.y.cols = outputs_along(args.band, bands) * shape->channels;
    args.x = input(trial, rows, bands * (shape->one_input ? 1 : shape->channels), 1);
    args.weight = input(trial, shape->channels, args.time.taps * args.band.taps, 1);
    args.bias = biased ? input(trial, 1, shape->channels, 1).data : NULL;
    return args;
}

static void depthwise_case(Trial *trial, int number)
{
    bool plain = pick(&number, 2);
    DepthwiseArgs args = operands(trial, &shapes[number], !plain, !plain);
    args.y = output(trial, "y", args.y.rows, args.y.cols, of_products(args.weight.cols));
    if (!plain && args.x.rows > 1) {
        /* At the end of a sequence, from where it must not reach the next. */
        poke(trial, args.x, MAX(shapes[number].lengths[0] - 1, 0), 0, NAN);
    }
    trial->kernels->depthwise(trial->stream, &args);
}

const KernelCases depthwise_cases = {"depthwise", depthwise_case, COUNT_OF(shapes) * 2};

static void depthwise_backward_case(Trial *trial, int number)
{
    enum { ALL, ALL_ADDED, ONLY_DX, ONLY_DWEIGHT } form = pick(&number, 4);
    DepthwiseBackwardArgs args = {operands(trial, &shapes[number], true, form != ONLY_DWEIGHT)};
    DepthwiseArgs *forward = &args.forward;
    Matrix weight = forward->weight;
    args.dy = input(trial, forward->y.rows, forward->y.cols, 1);
    if (forward->relu) {
        forward->y = input(trial, args.dy.rows, args.dy.cols, 1);
    }
    bool add = form == ALL_ADDED;
    Tolerance within = of_products(args.dy.rows * args.dy.cols / weight.rows);
    if (form != ONLY_DWEIGHT && !forward->one_input) {
        args.dx =
            gradient(trial, "dx", forward->x.rows, forward->x.cols, add, of_products(weight.cols));
    }
    if (form != ONLY_DX) {
        args.dweight = gradient(trial, "dweight", weight.rows, weight.cols, add, within);
    }
    if (form <= ALL_ADDED) {
        args.dbias = gradient(trial, "dbias", 1, weight.rows, add, within);
    }
    args.workspace = workspace(trial, depthwise_workspace(weight));
    trial->kernels->depthwise_backward(trial->stream, &args);
}

const KernelCases depthwise_backward_cases = {"depthwise_backward", depthwise_backward_case,
                                              COUNT_OF(shapes) * 4};
