/* Cases for the loss, the best tokens and the update of the weights. */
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

static const int reduce_counts[] = {0, 1, 31, 4097, 1100003};

static void reduce_case(Trial *trial, int number)
{
    ReduceArgs args = {.kind = pick(&number, 4)};
    bool poisoned = pick(&number, 2);
    int count = reduce_counts[number];
    describe(trial, "%d, kind %d%s", count, args.kind, poisoned ? ", with NaN" : "");
    /* The larger values' squares overflow a float. */
    float spread = number % 2 ? 1e25f : 1;
    Matrix values = input(trial, 1, count, spread);
    if (poisoned && count > 0) {
        poke(trial, values, 0, count / 2, NAN);
    }
    args.values = values.data;
    args.count = count;
    args.total = records(trial, "total", "d", 1, &(double){2.5}, (Tolerance){0, 1e-11});
    trial->kernels->reduce(trial->stream, &args);
}

const KernelCases reduce_cases = {"reduce", reduce_case, COUNT_OF(reduce_counts) * 8};

static const int adamw_counts[] = {0, 1, 19, 4096, 30011};

/* With a penalty they take the gradients' signs, since a sum that cancels has no relative error to
 * hold it to. */
static float *weights_for(Trial *trial, Matrix gradients, double penalty)
{
    Matrix weights =
        updated(trial, "weights", 1, gradients.cols, 1, (Tolerance){3e-8, 2 * FLT_EPSILON});
    for (int i = 0; penalty > 0 && i < gradients.cols; i++) {
        poke(trial, weights, 0, i,
             copysignf(peek(trial, weights, 0, i), peek(trial, gradients, 0, i)));
    }
    return weights.data;
}

static void adamw_case(Trial *trial, int number)
{
    int step = pick(&number, 2) ? 1000 : 1;
    int count = adamw_counts[number];
    describe(trial, "%d, step %d", count, step);
    AdamwArgs args = {.count = count, .gradient_scale = 0.7, .rate = 0.01, .epsilon = 1e-8};
    args.beta1 = 0.9;
    args.beta2 = 0.999;
    args.decay = number % 2 ? 0 : 0.1;
    args.penalty = number == 2 ? 0.1 : 0;
    args.correction1 = 1 - pow(args.beta1, step);
    args.correction2 = 1 - pow(args.beta2, step);
    float history = step == 1 ? 0 : 1;
    Matrix gradients = input(trial, 1, count, 1);
    Matrix first = updated(trial, "first_moments", 1, count, history, (Tolerance){2e-8, 4e-7});
    Matrix second = updated(trial, "second_moments", 1, count, history, (Tolerance){1e-36, 6e-7});
    for (int i = 0; i < count && step > 1; i++) {
        poke(trial, second, 0, i, fabsf(peek(trial, second, 0, i)) + 0.01f);
    }
    const float extremes[] = {0, 1e-8f, -1e-25f, 1e15f, NAN};
    for (int i = 0; i < MIN((int)COUNT_OF(extremes), count - 1); i++) {
        poke(trial, gradients, 0, i, extremes[i]);
    }
    args.weights = weights_for(trial, gradients, args.penalty);
    args.gradients = gradients.data;
    args.first_moments = first.data;
    args.second_moments = second.data;
    trial->kernels->adamw(trial->stream, &args);
}

const KernelCases adamw_cases = {"adamw", adamw_case, COUNT_OF(adamw_counts) * 2};

static void adadelta_case(Trial *trial, int number)
{
    float history = pick(&number, 2) ? 1 : 0;
    int count = adamw_counts[number];
    describe(trial, "%d%s", count, history > 0 ? "" : ", first step");
    AdadeltaArgs args = {.count = count, .gradient_scale = 0.7, .rate = 0.9, .rho = 0.95};
    args.epsilon = number % 2 ? 1e-8 : 1e-14;
    args.penalty = number == 2 ? 0.01 : 0;
    Matrix gradients = input(trial, 1, count, 1);
    Matrix u = updated(trial, "squared_steps", 1, count, history, (Tolerance){1e-36, 2e-6});
    Matrix v = updated(trial, "squared_gradients", 1, count, history, (Tolerance){1e-36, 2e-6});
    for (int i = 0; i < count && history > 0; i++) {
        poke(trial, u, 0, i, fabsf(peek(trial, u, 0, i)) * 1e-4f);
        poke(trial, v, 0, i, fabsf(peek(trial, v, 0, i)) + 0.01f);
    }
    const float extremes[] = {0, 1e-8f, -1e-25f, 1e15f, NAN};
    for (int i = 0; i < MIN((int)COUNT_OF(extremes), count - 1); i++) {
        poke(trial, gradients, 0, i, extremes[i]);
    }
    args.weights = weights_for(trial, gradients, args.penalty);
    args.gradients = gradients.data;
    args.squared_steps = u.data;
    args.squared_gradients = v.data;
    trial->kernels->adadelta(trial->stream, &args);
}

const KernelCases adadelta_cases = {"adadelta", adadelta_case, COUNT_OF(adamw_counts) * 2};

static void add_noise_case(Trial *trial, int number)
{
    int count = adamw_counts[number];
    describe(trial, "%d", count);
    AddNoiseArgs args = {.count = count, .first = 0xFFFFFFF0u, .deviation = 0.6f};
    args.key = random_bits(&trial->random);
    args.values = updated(trial, "values", 1, count, 1, (Tolerance){2e-6, 2 * FLT_EPSILON}).data;
    trial->kernels->add_noise(trial->stream, &args);
}

const KernelCases add_noise_cases = {"add_noise", add_noise_case, COUNT_OF(adamw_counts)};

static const int novograd_counts[] = {0, 1, 19, 4096, 100003};

static void novograd_case(Trial *trial, int number)
{
    static const float spreads[] = {1, 0, 1e-9f, 1e12f};
    bool first_step = pick(&number, 2);
    float spread = spreads[pick(&number, COUNT_OF(spreads))];
    int count = novograd_counts[number];
    describe(trial, "%d within %g%s", count, spread, first_step ? ", first step" : "");
    NovogradArgs args = {.count = count, .gradient_scale = 0.7, .rate = 0.05, .epsilon = 1e-8};
    args.beta1 = 0.8;
    args.beta2 = 0.25;
    args.decay = number % 2 ? 0 : 0.1;
    args.gradients = input(trial, 1, count, spread).data;
    args.squares = (count + 1.0) * spread * spread;
    args.weights = updated(trial, "weights", 1, count, 1, (Tolerance){3e-8, 2 * FLT_EPSILON}).data;
    args.first_moments =
        updated(trial, "first_moments", 1, count, first_step ? 0 : 1, (Tolerance){2e-7, 2e-7}).data;
    float second = first_step ? 0 : 3 * spread * spread;
    args.second_moment =
        records(trial, "second_moment", "f", 1, &second, (Tolerance){0, FLT_EPSILON});
    trial->kernels->novograd(trial->stream, &args);
}

const KernelCases novograd_cases = {"novograd", novograd_case, COUNT_OF(novograd_counts) * 8};
