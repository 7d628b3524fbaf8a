/* The optimisers' kernels. */
#pragma once

#include <math.h>

#include "base/random.h"
#include "device/kernels/operands.h"

typedef enum ReduceKind {
    SUM_OF_VALUES,
    SUM_OF_SQUARES,
    SUM_OF_MAGNITUDES,
    LARGEST_MAGNITUDE, /* in which NaN counts as infinity */
} ReduceKind;

/* What a value brings to a reduction, and how two such terms or totals are joined. */
HOST_DEVICE static inline double reduce_term(ReduceKind kind, double value)
{
    return kind == SUM_OF_VALUES                         ? value
           : kind == SUM_OF_SQUARES                      ? value * value
           : kind == LARGEST_MAGNITUDE && value != value ? INFINITY
                                                         : fabs(value);
}

HOST_DEVICE static inline double reduce_join(ReduceKind kind, double a, double b)
{
    return kind != LARGEST_MAGNITUDE ? a + b : a > b ? a : b;
}

/* Takes the values into *total. */
typedef struct ReduceArgs {
    const float *values;
    size_t count;
    ReduceKind kind;
    double *total;
} ReduceArgs;

/* One step of Adam, with either kind of weight decay. With g = gradient_scale gradient + penalty w:
 *   m = beta1 m + (1 - beta1) g          v = beta2 v + (1 - beta2) g^2
 *   w = w (1 - rate decay) - rate (m / correction1) / (sqrt(v / correction2) + epsilon) */
typedef struct AdamwArgs {
    float *weights;
    const float *gradients;
    float *first_moments;
    float *second_moments;
    size_t count;
    double gradient_scale;
    double rate;
    double beta1;
    double beta2;
    double epsilon;
    double decay;
    double correction1; /* 1 - beta1^step */
    double correction2;
    double penalty;
} AdamwArgs;

/* One step of Adadelta (Zeiler, 2012). With g as above:
 *   v = rho v + (1 - rho) g^2        d = g sqrt(u + epsilon) / sqrt(v + epsilon)
 *   u = rho u + (1 - rho) d^2        w = w - rate d */
typedef struct AdadeltaArgs {
    float *weights;
    const float *gradients;
    float *squared_steps;     /* u */
    float *squared_gradients; /* v */
    size_t count;
    double gradient_scale;
    double penalty;
    double rate;
    double rho;
    double epsilon;
} AdadeltaArgs;

/* Adds normal noise. Element i takes noise_at(key, first + i) times the deviation. */
typedef struct AddNoiseArgs {
    float *values;
    size_t count;
    size_t first;
    uint64_t key;
    float deviation;
} AddNoiseArgs;

/* By Box and Muller's transform. */
HOST_DEVICE static inline float noise_at(uint64_t key, uint64_t position)
{
    Philox counter = {{(uint32_t)position, (uint32_t)(position >> 32)}};
    Philox bits = philox(key, counter);
    float radius = sqrtf(-2 * logf((float)((bits.words[0] >> 8) + 1) * 0x1p-24f));
    return radius * cosf((float)(bits.words[1] >> 8) * (0x1p-23f * (float)M_PI));
}

/* One step of NovoGrad on a tensor or a part of one. Its second moment is one number.
 * With g = gradient_scale gradient:
 *   v = beta2 v + (1 - beta2) |g|^2, or just |g|^2 while v is 0
 *   m = beta1 m + g / (sqrt(v) + epsilon) + decay w          w = w - rate m */
typedef struct NovogradArgs {
    float *weights;
    const float *gradients;
    float *first_moments;
    float *second_moment;
    size_t count;
    double squares; /* the sum over the whole tensor's gradient, without its scale */
    double gradient_scale;
    double rate;
    double beta1;
    double beta2;
    double epsilon;
    double decay;
} NovogradArgs;
