/* The gradient's norm, and the optimisers' steps. */
#include <math.h>

#include "backends/reference/kernels.h"

static void reduce(Stream *stream, const ReduceArgs *args)
{
    (void)stream;
    double sum = 0;
    for (size_t i = 0; i < args->count; i++) {
        double value = args->values[i];
        switch (args->kind) {
        case SUM_OF_VALUES:
            sum += value;
            break;
        case SUM_OF_SQUARES:
            sum += value * value;
            break;
        case SUM_OF_MAGNITUDES:
            sum += fabs(value);
            break;
        case LARGEST_MAGNITUDE:
            *args->total = fmax(*args->total, isnan(value) ? INFINITY : fabs(value));
            break;
        }
    }
    *args->total += sum;
}

static void adamw(Stream *stream, const AdamwArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] + args->penalty * args->weights[i];
        double m = args->beta1 * args->first_moments[i] + (1 - args->beta1) * g;
        double v = args->beta2 * args->second_moments[i] + (1 - args->beta2) * g * g;
        double step = (m / args->correction1) / (sqrt(v / args->correction2) + args->epsilon);
        double decayed = args->weights[i] * (1 - args->rate * args->decay);
        args->weights[i] = (float)(decayed - args->rate * step);
        args->first_moments[i] = (float)m;
        args->second_moments[i] = (float)v;
    }
}

static void adadelta(Stream *stream, const AdadeltaArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] + args->penalty * args->weights[i];
        double v = args->rho * args->squared_gradients[i] + (1 - args->rho) * g * g;
        double d = g * sqrt(args->squared_steps[i] + args->epsilon) / sqrt(v + args->epsilon);
        args->weights[i] = (float)(args->weights[i] - args->rate * d);
        args->squared_gradients[i] = (float)v;
        args->squared_steps[i] =
            (float)(args->rho * args->squared_steps[i] + (1 - args->rho) * d * d);
    }
}

static void add_noise(Stream *stream, const AddNoiseArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        args->values[i] += args->deviation * noise_at(args->key, args->first + i);
    }
}

static void novograd(Stream *stream, const NovogradArgs *args)
{
    (void)stream;
    double squares = args->squares * args->gradient_scale * args->gradient_scale;
    double v = *args->second_moment;
    v = v == 0 ? squares : args->beta2 * v + (1 - args->beta2) * squares;
    *args->second_moment = (float)v;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] / (sqrt(v) + args->epsilon);
        double m = args->beta1 * args->first_moments[i] + g + args->decay * args->weights[i];
        args->weights[i] = (float)(args->weights[i] - args->rate * m);
        args->first_moments[i] = (float)m;
    }
}

void reference_install_update(Kernels *kernels)
{
    kernels->reduce = reduce;
    kernels->adamw = adamw;
    kernels->adadelta = adadelta;
    kernels->add_noise = add_noise;
    kernels->novograd = novograd;
}
