/* The kernels of beamforming and dereverberation. A complex number is its real and then its
 * imaginary part, and its gradient is those of the two parts. A row of a spectrum is one frame:
 * [channels, bins, 2].
 *
 * Neighbouring microphones hear nearly the same, so their covariances are close to singular. Those,
 * all that is solved from them, and their gradients are computed and kept in double precision. */
#pragma once

#include "device/kernels/operands.h"

/* A complex matrix for each sequence and frequency bin: [count, rows, cols, bins, 2], dense. */
typedef struct BinMatrices {
    double *data;
    int count;
    int rows;
    int cols;
    int bins;
} BinMatrices;

/* As a Gradient. */
typedef struct BinGradient {
    BinMatrices matrices;
    bool add;
} BinGradient;

HOST_DEVICE static inline double *bin_entry(BinMatrices matrices, int sequence, int row, int col,
                                            int bin)
{
    ptrdiff_t entry = ((ptrdiff_t)sequence * matrices.rows + row) * matrices.cols + col;
    return matrices.data + 2 * (entry * matrices.bins + bin);
}

static inline size_t bin_bytes(BinMatrices matrices)
{
    return 2 * sizeof(double) * matrices.count * matrices.rows * matrices.cols * matrices.bins;
}

/* For each frame t and bin, a vector of taps * channels numbers. Number tap * channels + channel is
 * that channel in frame t - delay - tap, or 0 before the sequence's start. */
typedef struct Stack {
    Matrix spectrum;
    int channels;
    int taps;
    int delay;
} Stack;

HOST_DEVICE static inline int stack_size(Stack stack)
{
    return stack.taps * stack.channels;
}

enum { STACK_MOST = 512 }; /* numbers in a stack, and rows or columns in a bin's matrix */

/* y = the sum of weights(t) left(t) right(t)^H over each sequence's frames from number `first`. */
typedef struct CovarianceArgs {
    Spans spans; /* they cover all rows, in order */
    Stack left;
    Stack right;
    Matrix weights; /* optional: [frames, bins] */
    int first;
    bool mean; /* divides by the sequence's whole length, unless that is 0 */
    BinMatrices y;
} CovarianceArgs;

/* `forward.weights` and `forward.y` are unused. Frames before the first get a gradient of 0. */
typedef struct CovarianceBackwardArgs {
    CovarianceArgs forward;
    BinMatrices dy;
    Gradient dweights;
} CovarianceBackwardArgs;

/* x = (a + (loading * trace(a) + least) I)^-1 b, for a Hermitian a with no negative eigenvalue. It
 * needs no pivoting, and may read either triangle. */
typedef struct SolveArgs {
    BinMatrices a;
    BinMatrices b;
    BinMatrices x;
    double loading;
    double least;
    void *workspace; /* as large as a */
} SolveArgs;

/* What is added to the diagonal counts as a constant. dx becomes z, the solution for dx in place of
 * b; then db = z and da = -z x^H, each of which is optional. `forward.b` is unused. */
typedef struct SolveBackwardArgs {
    SolveArgs forward;
    BinMatrices dx;
    BinGradient da;
    BinGradient db;
} SolveBackwardArgs;

/* y(t) = filters^H x(t), a spectrum with a channel for each column of the filters. Their gradient
 * is the covariance of x and dy. */
typedef struct FilterArgs {
    Spans spans; /* they cover all rows, in order */
    Stack x;
    BinMatrices filters;
    Matrix y;
} FilterArgs;

/* y = x reference / (trace(x) + epsilon), which is one column. */
typedef struct SteerArgs {
    BinMatrices x;    /* square */
    Matrix reference; /* [sequences * channels, 1], the same for all bins */
    double epsilon;
    BinMatrices y;
} SteerArgs;

/* Each gradient is optional. */
typedef struct SteerBackwardArgs {
    SteerArgs forward;
    BinMatrices dy;
    BinGradient dx;
    Gradient dreference;
} SteerBackwardArgs;

/* The mean of each row of x without its element on the diagonal. */
typedef struct CrossMeansArgs {
    BinMatrices x; /* square, with at least two rows */
    Matrix y;      /* [sequences * channels, bins * 2] */
} CrossMeansArgs;

typedef struct CrossMeansBackwardArgs {
    Matrix dy;
    BinGradient dx;
} CrossMeansBackwardArgs;

/* y = |x|^2, in half as many columns. */
typedef struct PowerArgs {
    Matrix x;
    Matrix y;
} PowerArgs;

typedef struct PowerBackwardArgs {
    Matrix x;
    Matrix dy;
    Gradient dx;
} PowerBackwardArgs;

typedef enum CurveKind {
    CURVE_LOG,        /* log(x + least) */
    CURVE_ROOT,       /* sqrt(x + least) */
    CURVE_RECIPROCAL, /* 1 / max(x, least) */
    CURVE_SQUARE,     /* x^2 */
} CurveKind;

/* Of real numbers, element by element. For the first two, x + least is not negative. */
typedef struct CurveArgs {
    Matrix x;
    Matrix y;
    CurveKind curve;
    float least;
} CurveArgs;

/* `forward.y` is unused. The reciprocal's slope is 0 where x < least. */
typedef struct CurveBackwardArgs {
    CurveArgs forward;
    Matrix dy;
    Gradient dx;
} CurveBackwardArgs;
