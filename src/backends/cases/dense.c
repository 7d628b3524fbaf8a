/* Cases for matrix products, activations and sums. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

/* Rows, columns and depth. */
static const int gemm_shapes[][3] = {
    {0, 5, 3},    {4, 0, 3},     {5, 19, 0},    {1, 1, 1},      {1, 523, 96},
    {2, 33, 17},  {3, 16, 1030}, {4, 47, 64},   {5, 70, 31},    {7, 9, 385},
    {8, 64, 48},  {11, 130, 7},  {13, 35, 100}, {16, 401, 35},  {17, 49, 16},
    {29, 18, 40}, {50, 81, 800}, {97, 410, 23}, {1543, 21, 12}, {2, 1029, 9},
};

enum { GEMM_FORMS = 4, GEMM_ENDINGS = 3, ACTIVATIONS = ACTIVATION_SELU + 1 };

/* By a product with no rows. */
static void write_memo(Trial *trial, GemmArgs args)
{
    *(args.transpose_a ? &args.a.cols : &args.a.rows) = 0;
    args.c.rows = args.residual.rows = args.pre_activation.rows = 0;
    trial->kernels->gemm(trial->stream, &args);
}

static void gemm_case(Trial *trial, int number)
{
    int form = pick(&number, GEMM_FORMS);
    int ending = pick(&number, GEMM_ENDINGS);
    int rows = gemm_shapes[number][0];
    int cols = gemm_shapes[number][1];
    int depth = gemm_shapes[number][2];
    GemmArgs args = {.transpose_a = form / 2, .transpose_b = form % 2, .add = ending == 1};
    describe(trial, "%dx%dx%d %c%c", rows, cols, depth, "NT"[form / 2], "NT"[form % 2]);
    /* A chain of n terms rounds n times, at sizes that grow as the root of n. */
    Tolerance within = {FLT_EPSILON * (depth + 8), 2 * FLT_EPSILON};
    args.a = args.transpose_a ? input(trial, depth, rows, 1) : input(trial, rows, depth, 1);
    args.b = args.transpose_b ? input(trial, cols, depth, 1) : input(trial, depth, cols, 1);
    args.c = gradient(trial, "c", rows, cols, args.add, within).matrix;
    if (ending == 2) {
        int parts = (int)random_below(&trial->random, 8);
        args.activation = (Activation)((number + form) % ACTIVATIONS);
        args.bias = parts & 1 ? NULL : input(trial, 1, cols, 2).data;
        args.residual = parts & 2 ? (Matrix){0} : input(trial, rows, cols, 1);
        args.pre_activation =
            parts & 4 ? (Matrix){0} : output(trial, "pre_activation", rows, cols, within);
    }
    if (rows > 2 && cols > 2 && depth > 2) {
        poke(trial, args.a, 2, 1, NAN);
    }
    /* Every shape and form meets a memo with one of the endings. */
    if ((number + form) % GEMM_ENDINGS == ending) {
        args.memo.data = workspace(trial, gemm_memo_bytes(depth, cols));
        write_memo(trial, args);
        args.memo.written = true;
    }
    trial->kernels->gemm(trial->stream, &args);
}

const KernelCases gemm_cases = {"gemm", gemm_case,
                                COUNT_OF(gemm_shapes) * GEMM_FORMS *GEMM_ENDINGS};

typedef struct Batch {
    int cols;
    int count;
    int32_t lengths[4];
    float rate;
} Batch;

static const Batch batches[] = {
    {7, 0, {0}, 0.5f},
    {0, 1, {3}, 0.5f},
    {1, 1, {1}, 0},
    {37, 2, {5, 2}, 0},
    {64, 1, {4}, 1},
    {301, 1, {70}, 0},
    {15, 4, {3, 0, 1, 9}, 0.5f},
    {263, 3, {40, 1, 45}, 0.1f},
};

/* All but x and y. */
static ActivateArgs activation_of(Trial *trial, int number, int *rows, int *cols)
{
    ActivateArgs args = {.activation = (Activation)pick(&number, ACTIVATIONS)};
    const Batch *batch = &batches[number];
    args.dropout = (Dropout){batch->rate, (uint32_t)random_bits(&trial->random)};
    Spans spans = spans_of(trial, batch->lengths, batch->count, 0, rows);
    args.spans = batch->rate > 0 ? spans : (Spans){0};
    *cols = batch->cols;
    describe(trial, "%dx%d, activation %d, dropout %g", *rows, *cols, args.activation, batch->rate);
    return args;
}

static void poke_extremes(Trial *trial, Matrix x)
{
    const float extremes[] = {0, -0.0f, 1e-42f, 1e-20f, 15, -15, 90, -90, 1e30f, -1e30f, NAN};
    for (int i = 0; i < MIN((int)COUNT_OF(extremes), x.cols - 1) && x.rows > 0; i++) {
        poke(trial, x, x.rows - 1, i, extremes[i]);
    }
}

static void activate_case(Trial *trial, int number)
{
    bool in_place = pick(&number, 2);
    int rows;
    int cols;
    ActivateArgs args = activation_of(trial, number, &rows, &cols);
    Tolerance within = {1.5e-7, 3 * FLT_EPSILON};
    args.y = updated(trial, "y", rows, cols, in_place ? 7 : NAN, within);
    args.x = in_place ? args.y : input(trial, rows, cols, 7);
    poke_extremes(trial, args.x);
    trial->kernels->activate(trial->stream, &args);
}

const KernelCases activate_cases = {"activate", activate_case, COUNT_OF(batches) * ACTIVATIONS * 2};

static void activate_backward_case(Trial *trial, int number)
{
    int destination = pick(&number, 3);
    int rows;
    int cols;
    ActivateBackwardArgs args = {.forward = activation_of(trial, number, &rows, &cols)};
    if (args.forward.activation != ACTIVATION_NONE) {
        args.forward.x = input(trial, rows, cols, 7);
        poke_extremes(trial, args.forward.x);
        if (rows > 0 && cols > 3) {
            /* A back end may take a denormal for 0, where the rectifier's slope jumps. */
            poke(trial, args.forward.x, rows - 1, 2, FLT_MIN);
        }
    }
    args.dx = gradient(trial, "dx", rows, cols, destination > 0, (Tolerance){3e-7, 3e-7});
    args.dx.add = destination == 1;
    args.dy = destination == 2 ? args.dx.matrix : input(trial, rows, cols, 1);
    trial->kernels->activate_backward(trial->stream, &args);
}

const KernelCases activate_backward_cases = {"activate_backward", activate_backward_case,
                                             COUNT_OF(batches) * ACTIVATIONS * 3};

static const int add_shapes[][2] = {{0, 3}, {3, 0}, {1, 1}, {5, 16}, {3, 47}, {150, 301}};

static void add_case(Trial *trial, int number)
{
    enum { APART, INTO_A, INTO_B, WITHOUT_A } form = pick(&number, 4);
    int rows = add_shapes[number][0];
    int cols = add_shapes[number][1];
    describe(trial, "%dx%d, form %d", rows, cols, form);
    AddArgs args = {.scale = number % 2 ? -0.3f : 1};
    bool in_place = form == INTO_A || form == INTO_B;
    args.y = updated(trial, "y", rows, cols, in_place ? 1 : NAN, (Tolerance){2 * FLT_EPSILON});
    args.b = form == INTO_B ? args.y : input(trial, rows, cols, 1);
    if (form != WITHOUT_A) {
        args.a = form == INTO_A ? args.y : input(trial, rows, cols, 1);
    }
    trial->kernels->add(trial->stream, &args);
}

const KernelCases add_cases = {"add", add_case, COUNT_OF(add_shapes) * 4};

/* Rows, heads, and the size of each. */
static const int rotate_shapes[][3] = {{0, 2, 4},  {3, 0, 4},  {1, 1, 2},
                                       {5, 3, 10}, {4, 2, 74}, {70, 5, 128}};

static void rotate_case(Trial *trial, int number)
{
    bool in_place = pick(&number, 2);
    RotateArgs args = {.back = pick(&number, 2)};
    int rows = rotate_shapes[number][0];
    int size = rotate_shapes[number][2];
    int cols = rotate_shapes[number][1] * size;
    describe(trial, "%dx%d, heads of %d%s", rows, cols, size, args.back ? ", back" : "");
    args.y = updated(trial, "y", rows, cols, in_place ? 1 : NAN, (Tolerance){2 * FLT_EPSILON});
    args.x = in_place ? args.y : input(trial, rows, cols, 1);
    args.table = input(trial, rows, size, 1);
    if (rows > 3) {
        poke(trial, args.x, 2, 1, NAN);
    }
    trial->kernels->rotate(trial->stream, &args);
}

const KernelCases rotate_cases = {"rotate", rotate_case, COUNT_OF(rotate_shapes) * 4};
