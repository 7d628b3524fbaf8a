/* Matrix products, and the kernels that work row by row. */
#pragma once

#include "device/kernels/operands.h"

/* Room in which a back end may keep b in a form of its own, for a series of products with it. */
typedef struct GemmMemo {
    void *data;   /* optional */
    bool written; /* by an earlier product with the same b and transpose_b */
} GemmMemo;

enum { GEMM_MEMO_COLS = 64 };

static inline size_t gemm_memo_bytes(int depth, int cols)
{
    return sizeof(float) * depth * (cols + GEMM_MEMO_COLS);
}

/* c = activation(a b + bias) + residual, with a and b transposed first where asked. */
typedef struct GemmArgs {
    Matrix a;
    Matrix b;
    Matrix c;
    bool transpose_a;
    bool transpose_b;
    GemmMemo memo;
    bool add;          /* c += a b; excludes everything below */
    const float *bias; /* optional, one for each column */
    Activation activation;
    Matrix pre_activation; /* optional output: a b + bias */
    Matrix residual;       /* optional */
} GemmArgs;

HOST_DEVICE static inline int gemm_depth(const GemmArgs *args)
{
    return args->transpose_a ? args->a.rows : args->a.cols;
}

/* y = dropout(activation(x)). y may be x. Without dropout, the same bytes as gemm's epilogue. */
typedef struct ActivateArgs {
    Matrix x;
    Matrix y;
    Activation activation;
    Dropout dropout;
    Spans spans; /* read only for dropout; they cover all rows, in order */
} ActivateArgs;

/* dx may be dy, when it is overwritten. `forward.y` is unused, and so is x with no activation. */
typedef struct ActivateBackwardArgs {
    ActivateArgs forward;
    Matrix dy;
    Gradient dx;
} ActivateBackwardArgs;

/* y = a + scale * b, where a is optional. y may be either. */
typedef struct AddArgs {
    Matrix a;
    Matrix b;
    Matrix y;
    float scale;
} AddArgs;

/* Turns pairs of columns. x has heads side by side, each as wide as the table, whose rows hold the
 * cosines of a row's angles and then their sines. With a and b the halves of a head, those of y are
 * a cos - b sin and b cos + a sin. y may be x. */
typedef struct RotateArgs {
    Matrix x;
    Matrix y;
    Matrix table;
    bool back; /* by the opposite angles, which is also the backward pass */
} RotateArgs;

/* The sum of x's rows, as one row: the gradient of a bias. */
typedef struct SumRowsArgs {
    Matrix x;
    Gradient sum;
} SumRowsArgs;

/* Row targets[i] of y = the sum of x's rows sources[starts[i]] to sources[starts[i + 1] - 1].
 * Targets are distinct, and a negative source is a row of zeros. The backward pass of a gather is
 * another gather, with the lists turned round. */
typedef struct GatherRowsArgs {
    Matrix x;
    Gradient y;
    int count;
    const int32_t *targets; /* optional: without it, row i */
    const int32_t *starts;  /* optional: without it, the one row sources[i] */
    const int32_t *sources;
} GatherRowsArgs;

/* Row i of y = row sources[i] of x, or zeros where that is negative. x is f16 or bf16, on any back
 * end, and this is the only kernel that reads f16. */
typedef struct WidenArgs {
    Matrix x;
    Matrix y;
    const int32_t *sources; /* optional: without it, row i */
} WidenArgs;

/* Row i of y = the largest, in each column, of x's rows sources[i * taps] to
 * sources[(i + 1) * taps - 1]. Any of these but the first may be negative, and is then left out. */
typedef struct MaxRowsArgs {
    Matrix x;
    Matrix y;
    const int32_t *sources;
    int taps;
} MaxRowsArgs;

/* Of equal values the first takes the gradient. Every row of x is a source exactly once. */
typedef struct MaxRowsBackwardArgs {
    MaxRowsArgs forward;
    Matrix dy;
    Gradient dx;
} MaxRowsBackwardArgs;

/* Each row of y = (x - mean) / sqrt(variance + epsilon) * weight + bias. */
typedef struct LayerNormArgs {
    Matrix x;
    Matrix y;
    const float *weight;
    const float *bias; /* optional */
    float epsilon;
    bool rms;          /* the mean is taken to be 0 */
    float *statistics; /* optional output, [rows, 2]: the mean and the reciprocal of that root */
} LayerNormArgs;

/* Each of the three gradients is optional. dx is not dy. */
typedef struct LayerNormBackwardArgs {
    Matrix x;
    Matrix dy;
    const float *weight;
    const float *statistics;
    bool rms;
    Gradient dx;
    Gradient dweight;
    Gradient dbias;
} LayerNormBackwardArgs;
