/* The feed-forward sublayer: contract(dropout(activation(expand(x)))). */
#pragma once

#include "nn/residual.h"

typedef struct FeedForward {
    Linear expand;
    Linear contract;
    Activation activation;
    float dropout;
    Linear gate; /* with a weight, it is contract(swish(gate(x)) * expand(x)) instead */
} FeedForward;

Tensor *feed_forward(Graph *g, const FeedForward *f, const LayerNorm *norm, Tensor *x,
                     Junction junction);
