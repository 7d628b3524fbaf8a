/* The exponential and the activations, on vectors. NaN goes through all of them. The polynomials
 * are minimax fits, unless they are called a series. */
#pragma once

#include <math.h>

#include "backends/cpu/vector/vector.h"
#include "base/memory.h"
#include "device/kernels.h"

#define LOG2_E ((float)M_LOG2E)

/* The coefficients start with the highest power. */
INLINE Vector polynomial(Vector x, const float *coefficients, int count)
{
    Vector sum = splat(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++) {
        sum = multiply_add(sum, x, splat(coefficients[i]));
    }
    return sum;
}

/* 2^x to about one unit in the last place. 0 gives exactly 1, and -127 or less gives 0. */
INLINE Vector power_of_two(Vector x)
{
    /* For -1/2 to 1/2, with a relative error of 2e-9. */
    static const float near_zero[] = {1.535337131e-4f,
                                      1.339887785e-3f,
                                      9.618437354e-3f,
                                      5.550332463e-2f,
                                      2.402264791e-1f,
                                      6.931472029e-1f,
                                      1};
#ifdef HAS_EXPONENT_INSTRUCTIONS
    Vector fraction = distance_from_integer(x);
    return times_power_of_two(polynomial(fraction, near_zero, COUNT_OF(near_zero)), x - fraction);
#else
    /* Adding this rounds to an integer, and leaves it in the lowest bits with a float's bias. */
    const float rounder = 0x1.8p23f + 127;
    x = smaller(splat(128), larger(splat(-127), x));
    Vector rounded = x + rounder;
    Vector fraction = x - (rounded - rounder);
    return polynomial(fraction, near_zero, COUNT_OF(near_zero)) * (Vector)((Bits)rounded << 23);
#endif
}

INLINE Vector exponential(Vector x)
{
    return power_of_two(x * LOG2_E);
}

/* |x|, up to where the normal distribution's tail and density are both 0 as floats. */
INLINE Vector normal_distance(Vector x)
{
    return smaller(splat(16), absolute(x));
}

/* The chance that a standard normal exceeds `distance`. Its logarithm is nearly a parabola, and is
 * fitted so that neither the tail nor distance * tail is off by more than 4e-8. */
INLINE Vector normal_tail(Vector distance)
{
    static const float logarithm[] = {-1.250476454e-6f, 2.131339802e-5f, -1.054036573e-4f,
                                      -3.176875715e-4f, 7.277234661e-3f, -5.262565178e-2f,
                                      -4.591728304e-1f, -1.151108296f,   -1};
    return power_of_two(polynomial(distance, logarithm, COUNT_OF(logarithm)));
}

INLINE Vector relu(Vector x)
{
    return larger(splat(0), x);
}

INLINE Vector gelu(Vector x)
{
    Vector distance = normal_distance(x);
    return multiply_add(-distance, normal_tail(distance), relu(x));
}

INLINE Vector gelu_slope(Vector x)
{
    const float peak_density = (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
    Vector distance = normal_distance(x);
    Vector bell = power_of_two(distance * distance * (-LOG2_E / 2));
    Vector on_the_left = multiply_add(distance * -peak_density, bell, normal_tail(distance));
    return choose(x < 0, on_the_left, 1 - on_the_left);
}

INLINE Vector sigmoid(Vector x)
{
    return 1 / (1 + exponential(-x));
}

INLINE Vector sigmoid_slope(Vector x)
{
    Vector small = sigmoid(-absolute(x));
    return small * (1 - small);
}

INLINE Vector hyperbolic_tangent(Vector x)
{
    /* The series of tanh(x) / x in x^2, for where 1 - decay would lose its digits. */
    static const float near_zero[] = {-1382.0f / 155925, 62.0f / 2835, -17.0f / 315,
                                      2.0f / 15,         -1.0f / 3,    1};
    Vector decay = power_of_two(absolute(x) * (-2 * LOG2_E));
    Vector size = (1 - decay) / (1 + decay);
    return choose(absolute(x) < 0.35f, x * polynomial(x * x, near_zero, COUNT_OF(near_zero)),
                  choose(x < 0, -size, size));
}

/* From the side where the sigmoid is small, because 1 - sigmoid loses its digits on the other. */
INLINE Vector swish_slope(Vector x)
{
    Vector left = -absolute(x);
    Vector small = sigmoid(left);
    Vector on_the_left = small * multiply_add(left, 1 - small, splat(1));
    return choose(x < 0, on_the_left, 1 - on_the_left);
}

/* exp(x) - 1 = 2 t / (1 - t) with t = tanh(x / 2), which keeps its digits near 0. */
INLINE Vector selu(Vector x)
{
    Vector half = hyperbolic_tangent(x * 0.5f);
    return choose(x > 0, x * SELU_SCALE, half * (2 * SELU_DEPTH) / (1 - half));
}

INLINE Vector activation_value(Activation activation, Vector x)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return gelu(x);
    case ACTIVATION_RELU:
        return relu(x);
    case ACTIVATION_SWISH:
        return x * sigmoid(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_HARDTANH:
        return smaller(splat(1), larger(splat(-1), x));
    case ACTIVATION_SELU:
        return selu(x);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

INLINE Vector activation_slope(Activation activation, Vector x)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return gelu_slope(x);
    case ACTIVATION_RELU:
        return choose(x > 0, splat(1), relu(x));
    case ACTIVATION_SWISH:
        return swish_slope(x);
    case ACTIVATION_SIGMOID:
        return sigmoid_slope(x);
    case ACTIVATION_TANH:
        return 4 * sigmoid_slope(2 * x);
    case ACTIVATION_HARDTANH:
        return choose(absolute(x) < 1, splat(1), relu(1 - absolute(x)));
    case ACTIVATION_SELU:
        return choose(x > 0, splat(SELU_SCALE), exponential(x) * SELU_DEPTH);
    case ACTIVATION_NONE:
        break;
    }
    return splat(1);
}
