/* Cases for the gradient's norm and the optimisers' steps. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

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
