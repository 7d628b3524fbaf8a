/* Normalising rows or channels. */
#pragma once

#include "tensor/sequences.h"

typedef struct LayerNorm {
    Tensor *weight;
    Tensor *bias; /* NULL with `rms` */
    float epsilon;
    bool rms; /* RMS norm (Zhang and Sennrich, 2019), which subtracts no mean */
} LayerNorm;

/* Normalises each row. An RMS norm whose weight is narrower than x takes each head on its own. */
Tensor *layer_norm(Graph *g, const LayerNorm *layer, Tensor *x);
/* The same at the start of a residual branch, whose type the result has. */
Tensor *branch_norm(Graph *g, const LayerNorm *layer, Tensor *x);

/* Makes each row a distribution. */
Tensor *softmax(Graph *g, Tensor *x);

/* Batch norm, or group norm; instance norm is a group for each channel. */
typedef struct ChannelNorm {
    Tensor *weight; /* both may be NULL */
    Tensor *bias;
    int groups;   /* 0 for batch norm, which alone has the next three */
    Tensor *mean; /* the running statistics */
    Tensor *variance;
    float momentum;
    float epsilon;
} ChannelNorm;

/* dropout(activation(norm(x))). Group norm takes its statistics from each sequence. Batch norm
 * takes them from all rows, and moves its running ones towards them, while the graph is training
 * and the layer's weight trains; otherwise it uses the running ones. */
Tensor *channel_norm(Graph *g, const ChannelNorm *layer, Tensor *x, const Sequences *sequences,
                     Activation activation, float dropout_rate);
