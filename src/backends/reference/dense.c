/* Matrix products, activations and dropout. */
#include <math.h>

#include "backends/reference/kernels.h"
#include "base/random.h"

static double normal_distribution(double x)
{
    return erfc(-x / sqrt(2)) / 2;
}

static double normal_density(double x)
{
    return exp(-x * x / 2) / sqrt(2 * M_PI);
}

double reference_activation(Activation activation, double x)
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
        return tanh(x);
    case ACTIVATION_HARDTANH:
        return fabs(x) > 1 ? copysign(1, x) : x;
    case ACTIVATION_SELU:
        return x > 0 ? SELU_SCALE * x : SELU_DEPTH * expm1(x);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

double reference_slope(Activation activation, double x)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return normal_distribution(x) + x * normal_density(x);
    case ACTIVATION_RELU:
        return isnan(x) ? x : x > 0;
    case ACTIVATION_SWISH:
        return sigmoid(x) * (1 + x * sigmoid(-x));
    case ACTIVATION_SIGMOID:
        return sigmoid(x) * sigmoid(-x);
    case ACTIVATION_TANH:
        return 1 / (cosh(x) * cosh(x));
    case ACTIVATION_HARDTANH:
        return isnan(x) ? x : fabs(x) < 1;
    case ACTIVATION_SELU:
        return x > 0 ? SELU_SCALE : SELU_DEPTH * exp(x);
    case ACTIVATION_NONE:
        break;
    }
    return 1;
}

double reference_dropout(Dropout dropout, const Spans *spans, int sequence, int head, int row,
                         int col)
{
    if (dropout.rate == 0) {
        return 1;
    }
    Philox bits = philox(spans->keys[sequence], (Philox){{col / 8, row, dropout.site, head}});
    int piece = col % 8;
    long draw = (bits.words[piece / 2] >> (piece % 2 * 16)) & 0xFFFF;
    return draw < lround(dropout.rate * 65536.0) ? 0 : 1 / (1.0 - dropout.rate);
}

static double product(const GemmArgs *args, int row, int col)
{
    int depth = gemm_depth(args);
    double sum = 0;
    for (int i = 0; i < depth; i++) {
        double a = args->transpose_a ? get(args->a, i, row) : get(args->a, row, i);
        double b = args->transpose_b ? get(args->b, col, i) : get(args->b, i, col);
        sum += a * b;
    }
    return sum;
}

static void gemm(Stream *stream, const GemmArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->c.rows; row++) {
        for (int col = 0; col < args->c.cols; col++) {
            double value = product(args, row, col) + (args->bias ? args->bias[col] : 0);
            /* Rounded here, so that the activation sees what `activate` would. */
            value = (float)value;
            if (args->pre_activation.data) {
                set(args->pre_activation, row, col, value);
            }
            value = reference_activation(args->activation, value);
            if (args->residual.data) {
                value += get(args->residual, row, col);
            }
            put((Gradient){args->c, args->add}, row, col, value);
        }
    }
}

/* The dropout factor of an element, by its row in the whole matrix. */
static double factor_at(const ActivateArgs *args, int row, int col)
{
    if (args->dropout.rate == 0) {
        return 1;
    }
    const Spans *spans = &args->spans;
    int sequence = 0;
    while (row >= spans->starts[sequence] + spans->lengths[sequence]) {
        sequence++;
    }
    return reference_dropout(args->dropout, spans, sequence, 0, row - spans->starts[sequence], col);
}

static void activate(Stream *stream, const ActivateArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < args->y.cols; col++) {
            double value = reference_activation(args->activation, get(args->x, row, col));
            set(args->y, row, col, value * factor_at(args, row, col));
        }
    }
}

static void activate_backward(Stream *stream, const ActivateBackwardArgs *args)
{
    (void)stream;
    const ActivateArgs *forward = &args->forward;
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < args->dy.cols; col++) {
            double x = forward->activation == ACTIVATION_NONE ? 0 : get(forward->x, row, col);
            double slope = reference_slope(forward->activation, x);
            put(args->dx, row, col, get(args->dy, row, col) * factor_at(forward, row, col) * slope);
        }
    }
}

void reference_install_dense(Kernels *kernels)
{
    kernels->gemm = gemm;
    kernels->activate = activate;
    kernels->activate_backward = activate_backward;
}
