/* Activations and dropout. */
#pragma once

#include "backends/cuda/kernels/packs.cuh"
#include "base/random.h"

DEVICE float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

DEVICE float normal_distribution(float x)
{
    return 0.5f * erfcf(x * -0.70710678f);
}

DEVICE float activation_value(Activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return x * normal_distribution(x);
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_SWISH:
        return x * sigmoid(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_HARDTANH:
        return fabsf(x) > 1 ? copysignf(1, x) : x;
    case ACTIVATION_SELU:
        return x > 0 ? SELU_SCALE * x : SELU_DEPTH * expm1f(x);
    default:
        return x;
    }
}

DEVICE float activation_slope(Activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return normal_distribution(x) + x * 0.39894228f * expf(-0.5f * x * x);
    case ACTIVATION_RELU:
        return x != x ? x : (float)(x > 0);
    case ACTIVATION_SWISH:
        return sigmoid(x) * (1 + x * sigmoid(-x));
    case ACTIVATION_SIGMOID:
        return sigmoid(x) * sigmoid(-x);
    case ACTIVATION_TANH:
        return 4 * sigmoid(2 * x) * sigmoid(-2 * x);
    case ACTIVATION_HARDTANH:
        return x != x ? x : (float)(fabsf(x) < 1);
    case ACTIVATION_SELU:
        return x > 0 ? SELU_SCALE : SELU_DEPTH * expf(x);
    default:
        return 1;
    }
}

DEVICE Pack activated(Activation activation, Pack x)
{
    EACH (i) {
        x[i] = activation_value(activation, x[i]);
    }
    return x;
}

DEVICE Pack slopes(Activation activation, Pack x)
{
    EACH (i) {
        x[i] = activation_slope(activation, x[i]);
    }
    return x;
}

/* The normal distribution to within 2e-7 (Abramowitz and Stegun, 26.2.17), from its density. */
DEVICE float rough_distribution(float x, float density)
{
    float t = __fdividef(1, 1 + 0.2316419f * fabsf(x));
    float tail =
        density * t *
        (0.31938153f + t * (-0.35656378f + t * (1.7814779f + t * (-1.821256f + t * 1.3302744f))));
    return x < 0 ? tail : 1 - tail;
}

DEVICE float rough_density(float x)
{
    return 0.39894228f * power_of_two(-0.72134752f * x * x);
}

/* These two are for results of a given type. erfc would take longer than the memory does, for
 * digits that bf16 drops. */
DEVICE Pack activated_for(DType type, Activation activation, Pack x)
{
    if (type != DTYPE_BF16 || activation != ACTIVATION_GELU) {
        return activation == ACTIVATION_NONE ? x : activated(activation, x);
    }
    EACH (i) {
        x[i] *= rough_distribution(x[i], rough_density(x[i]));
    }
    return x;
}

DEVICE Pack slopes_for(DType type, Activation activation, Pack x)
{
    if (type != DTYPE_BF16 || activation != ACTIVATION_GELU) {
        return slopes(activation, x);
    }
    EACH (i) {
        float density = rough_density(x[i]);
        x[i] = rough_distribution(x[i], density) + x[i] * density;
    }
    return x;
}

/* For eight columns from `col`, a multiple of eight. The rate is above 0. */
DEVICE Pack dropout_factors(Dropout dropout, uint64_t key, int head, int row, int col)
{
    Philox counter = {{(uint32_t)col / PACK, (uint32_t)row, dropout.site, (uint32_t)head}};
    Philox draws = philox(key, counter);
    uint32_t threshold = (uint32_t)roundf(dropout.rate * 65536);
    Pack factors;
    EACH (i) {
        uint32_t draw = draws.words[i / 2] >> i % 2 * 16 & 0xFFFF;
        factors[i] = draw < threshold ? 0 : 1 / (1 - dropout.rate);
    }
    return factors;
}

/* The last of `count` things whose start is not after `place`; the first one's is not. */
template <class Start> DEVICE int last_not_after(int count, int64_t place, Start start_of)
{
    int low = 0;
    for (int high = count; high - low > 1;) {
        int middle = (low + high) / 2;
        if (start_of(middle) <= place) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

/* The spans cover all rows, in order. */
DEVICE int sequence_of(const Spans &spans, int row)
{
    return last_not_after(spans.count, row, [&](int i) { return spans.starts[i]; });
}

DEVICE Pack dropped(const Pack &values, Dropout dropout, const Spans &spans, Place place)
{
    if (dropout.rate == 0) {
        return values;
    }
    int sequence = sequence_of(spans, place.row);
    int row = place.row - spans.starts[sequence];
    return values * dropout_factors(dropout, spans.keys[sequence], 0, row, place.col);
}
