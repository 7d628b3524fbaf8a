/* What the channel norms and squeeze-and-excitation share. */
#pragma once

#include "tensor/graph.h"

/* The operands of ScaleChannelsArgs, of which the same ones are optional. */
typedef struct Scaling {
    Tensor *x;
    Spans spans;
    Tensor *mean;
    Tensor *scale; /* if it trains, it has a row for each sequence */
    Tensor *weight;
    Tensor *bias;
    Tensor *residual;
    Pooling pooling; /* how the mean and the scale came from x */
    int groups;
    int64_t all_rows; /* with POOLING_BATCH, of all ranks */
    Activation activation;
    Dropout dropout;
} Scaling;

/* dropout(activation((x - mean) * scale * weight + bias + residual)). The caller checks shapes. */
Tensor *scale_channels(Graph *g, Scaling scaling);
