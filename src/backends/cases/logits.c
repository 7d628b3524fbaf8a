/* Cases for the loss and the best tokens. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

static const int shapes[][2] = {{0, 5}, {1, 1}, {4, 2}, {5, 16}, {7, 37}, {30, 1001}, {4, 51865}};

static void cross_entropy_case(Trial *trial, int number)
{
    CrossEntropyArgs args = {.differentiate = pick(&number, 2), .weight = 0.37f};
    bool extreme = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d%s", rows, cols, extreme ? ", extreme" : "");
    float spread = extreme ? 1000 : 4;
    /* Most of a softmax is tiny, so its error must be relative. */
    Tolerance within = {cols > 1000 && !extreme ? 1e-10 : 1e-7, 4e-6};
    args.logits = args.differentiate ? updated(trial, "logits", rows, cols, spread, within)
                                     : input(trial, rows, cols, spread);
    AUTO_FREE int32_t *targets = allocate(rows, sizeof *targets);
    for (int row = 0; row < rows; row++) {
        targets[row] = row == 0 ? cols - 1 : (int)random_below(&trial->random, cols);
    }
    if (rows > 3) {
        poke(trial, args.logits, 0, 0, -INFINITY);
        poke(trial, args.logits, 1, cols / 2, NAN);
        /* A confident and wrong row, where every other term is near the sum's last digit. */
        poke(trial, args.logits, 2, targets[2] == 0, 18);
    }
    args.targets = constant(trial, targets, rows * sizeof *targets);
    args.losses = records(trial, "losses", "f", rows, NULL, (Tolerance){2e-6, 2 * FLT_EPSILON});
    trial->kernels->cross_entropy(trial->stream, &args);
}

const KernelCases cross_entropy_cases = {"cross_entropy", cross_entropy_case, COUNT_OF(shapes) * 4};

static void smoothed_cross_entropy_case(Trial *trial, int number)
{
    CrossEntropyArgs args = {.differentiate = pick(&number, 2), .weight = 0.37f, .offset = -0.3f};
    args.certainty = pick(&number, 2) ? 0.75f : 0;
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d, certainty %g", rows, cols, args.certainty);
    args.logits = args.differentiate
                      ? updated(trial, "logits", rows, cols, 4, (Tolerance){1e-7, 4e-6})
                      : input(trial, rows, cols, 4);
    AUTO_FREE float *spread = allocate(cols, sizeof *spread);
    for (int col = 0; col < cols; col++) { /* a ramp */
        spread[col] = (float)((1 - args.certainty) * (2.0 * col + 1) / cols / cols);
    }
    AUTO_FREE int32_t *targets = allocate(rows, sizeof *targets);
    for (int row = 0; row < rows; row++) {
        targets[row] = (int)random_below(&trial->random, cols);
        if (row % 4 > 0) { /* the target leads; alone, or level with the first or the last */
            poke(trial, args.logits, row, targets[row], 5);
            poke(trial, args.logits, row, row % 4 == 1 ? targets[row] : row % 2 * (cols - 1), 5);
        }
    }
    args.spread = constant(trial, spread, cols * sizeof *spread);
    args.targets = constant(trial, targets, rows * sizeof *targets);
    args.losses = records(trial, "losses", "f", rows, NULL, (Tolerance){2e-6, 2 * FLT_EPSILON});
    args.hits = records(trial, "hits", "f", rows, NULL, (Tolerance){0, 0});
    trial->kernels->cross_entropy(trial->stream, &args);
}

const KernelCases smoothed_cross_entropy_cases = {
    "smoothed cross_entropy", smoothed_cross_entropy_case, COUNT_OF(shapes) * 4};

static void softmax_case(Trial *trial, int number)
{
    bool extreme = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d%s", rows, cols, extreme ? ", extreme" : "");
    SoftmaxArgs args = {input(trial, rows, cols, extreme ? 1000 : 4)};
    args.y = output(trial, "y", rows, cols, (Tolerance){extreme ? 1e-7 : 1e-10, 4e-6});
    if (rows > 3) {
        poke(trial, args.x, 0, 0, -INFINITY);
        poke(trial, args.x, 1, cols / 2, NAN);
    }
    trial->kernels->softmax(trial->stream, &args);
}

const KernelCases softmax_cases = {"softmax", softmax_case, COUNT_OF(shapes) * 2};

static void softmax_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d", rows, cols);
    SoftmaxBackwardArgs args = {input(trial, rows, cols, 1 / sqrtf((float)cols))};
    args.dy = input(trial, rows, cols, 1);
    args.dx = gradient(trial, "dx", rows, cols, add, (Tolerance){4 * FLT_EPSILON, 4 * FLT_EPSILON});
    trial->kernels->softmax_backward(trial->stream, &args);
}

const KernelCases softmax_backward_cases = {"softmax_backward", softmax_backward_case,
                                            COUNT_OF(shapes) * 2};

/* Row 0 hides a random third of the columns, and row 1 all but two. */
static Matrix masks_of(Trial *trial, int cols)
{
    AUTO_FREE float *masks = allocate(cols, 2 * sizeof(float));
    for (int col = 0; col < cols; col++) {
        masks[col] = random_below(&trial->random, 3) == 0 ? -INFINITY : 0;
        masks[cols + col] = col == 1 || col == cols - 2 ? 0 : -INFINITY;
    }
    void *data = (void *)constant(trial, masks, cols * sizeof(float[2]));
    return (Matrix){data, 2, cols, cols, DTYPE_F32};
}

static void top_k_case(Trial *trial, int number)
{
    TopKArgs args = {.k = pick(&number, 2) ? 5 : 1};
    bool masked = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%d of %dx%d%s", args.k, rows, cols, masked ? ", masked" : "");
    args.logits = input(trial, rows, cols, number % 2 ? 200 : 5);
    args.masks = masked ? masks_of(trial, cols) : (Matrix){0};
    if (rows > 3) {
        poke(trial, args.logits, 1, cols / 2, NAN);
        for (int col = cols - 1; col >= 0; col -= cols / 7 + 1) {
            poke(trial, args.logits, 2, col, 201);
        }
    }
    /* Each row whole, and then a part of it. The first part is empty. */
    args.count = 2 * rows;
    AUTO_FREE TokenRange *ranges = allocate(args.count, sizeof *ranges);
    for (int row = 0; row < rows; row++) {
        int begin = (int)random_below(&trial->random, cols);
        int end = row == 0 ? begin : begin + 1 + (int)random_below(&trial->random, cols - begin);
        ranges[row] = (TokenRange){row, 0, cols, masked ? row % 2 : -1};
        ranges[rows + row] = (TokenRange){row, begin, end, masked ? row % 3 - 1 : -1};
    }
    args.ranges = constant(trial, ranges, args.count * sizeof *ranges);
    Tolerance within = {1e-6, 2 * FLT_EPSILON};
    args.best = records(trial, "best", "iff", args.count * args.k, NULL, within);
    trial->kernels->top_k(trial->stream, &args);
}

const KernelCases top_k_cases = {"top_k", top_k_case, COUNT_OF(shapes) * 4};
