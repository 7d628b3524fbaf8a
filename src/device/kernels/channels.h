/* Kernels that sum, shift and scale each channel. Their spans cover all rows, in order. */
#pragma once

#include "device/kernels/operands.h"

enum { CHANNELS_TILE_ROWS = 32 };

/* In bytes, for any kernel here: room for sums over each tile of rows and each sequence. */
static inline size_t channels_workspace(Matrix x, int sequences)
{
    size_t tiles = x.rows / CHANNELS_TILE_ROWS + sequences;
    return 2 * sizeof(float) * x.cols * (tiles + 2 * (size_t)sequences);
}

/* The elements that share a mean and a variance. */
typedef enum Pooling {
    POOLING_NONE,   /* the statistics are given, and do not depend on x */
    POOLING_BATCH,  /* a channel in all rows */
    POOLING_GROUPS, /* a group of neighbouring channels in one sequence */
} Pooling;

/* Each channel's mean and 1 / sqrt(variance + epsilon): a row for each sequence with groups, and
 * otherwise one row. Without any elements the mean and the variance are 0.
 *
 * POOLING_NONE reads the running statistics. POOLING_BATCH moves them, if they are there, towards
 * the batch's mean and unbiased variance; but not towards one that is undefined or not finite. */
typedef struct ChannelStatisticsArgs {
    Matrix x;
    Spans spans;
    Pooling pooling;
    int groups;
    float epsilon;
    Matrix mean;
    Matrix scale;
    float *running_mean;
    float *running_variance;
    float momentum;
    void *workspace;
} ChannelStatisticsArgs;

/* The statistics of a batch from those of its parts, as POOLING_BATCH gives and moves them. Row i
 * of the parts' means and scales is of rows[i] rows, and is not read if those are none. At least
 * one part has some. */
typedef struct JoinStatisticsArgs {
    Matrix means;
    Matrix scales;
    const int32_t *rows;
    float epsilon;
    Matrix mean;
    Matrix scale;
    float *running_mean; /* both optional */
    float *running_variance;
    float momentum;
} JoinStatisticsArgs;

/* Pools the parts of one channel in turn (Chan et al., 1979). All zeros has seen none. */
typedef struct PooledMoments {
    double rows;
    double mean;
    double squares; /* of the distances from the mean */
} PooledMoments;

HOST_DEVICE static inline void pool_part(PooledMoments *pooled, int rows, double mean, double scale,
                                         float epsilon)
{
    if (rows > 0) {
        double step = mean - pooled->mean;
        double share = rows / (pooled->rows + rows);
        pooled->squares +=
            rows * (1 / (scale * scale) - epsilon) + step * step * pooled->rows * share;
        pooled->squares = pooled->squares < 0 ? 0 : pooled->squares;
        pooled->mean += step * share;
        pooled->rows += rows;
    }
}

/* y = dropout(activation((x - mean) * scale * weight + bias + residual)) */
typedef struct ScaleChannelsArgs {
    Matrix x;
    Matrix y;
    Spans spans;
    Matrix mean;         /* optional; shaped like the scale */
    Matrix scale;        /* one row, or a row for each sequence */
    const float *weight; /* optional, as are the next two */
    const float *bias;
    Matrix residual;
    Activation activation;
    Dropout dropout;
} ScaleChannelsArgs;

/* First turns dy into the gradient before the activation, which is the residual's. With a ReLU,
 * `forward.y` may be given in place of the residual; its zeros then stand for the dropout's draws.
 * Otherwise it must be absent.
 *
 * Each gradient is optional. dx may be dy, when it is overwritten. */
typedef struct ScaleChannelsBackwardArgs {
    ScaleChannelsArgs forward;
    Pooling pooling; /* how the mean and the scale came from x, for dx to follow */
    int groups;
    Matrix dy;
    Gradient dx;
    Gradient dscale; /* needs a row for each sequence */
    Gradient dweight;
    Gradient dbias;
    void *workspace;
} ScaleChannelsBackwardArgs;

/* Row i of `means` = the mean of sequence i's rows, or zeros if it has none. */
typedef struct SequenceMeansArgs {
    Matrix x;
    Spans spans;
    Matrix means;
    void *workspace;
} SequenceMeansArgs;

typedef struct SequenceMeansBackwardArgs {
    Matrix dmeans;
    Spans spans;
    Gradient dx;
} SequenceMeansBackwardArgs;

/* y = values * sigmoid(gates) */
typedef struct GluArgs {
    Matrix values;
    Matrix gates;
    Matrix y;
    bool swish; /* in place of the sigmoid */
} GluArgs;

/* Each gradient is optional. `forward.y` is unused. */
typedef struct GluBackwardArgs {
    GluArgs forward;
    Matrix dy;
    Gradient dvalues;
    Gradient dgates;
} GluBackwardArgs;
