/* An encoder of self-attention with memory (Gao et al., 2020): a depthwise filter over the values
 * is added to each attention's output. SenseVoice's has two stacks of such layers. */
#pragma once

#include "nn/feed_forward.h"
#include "ops/convolution.h"

typedef struct SanmLayer {
    const Block *block;
    LayerNorm attention_norm;
    Linear projections; /* the queries', the keys' and the values', one below another */
    Conv memory;
    Linear output;
    LayerNorm feed_forward_norm;
    FeedForward feed_forward;
} SanmLayer;

typedef struct SanmStack {
    SanmLayer *layers;
    int layer_count;
    LayerNorm final_norm;
} SanmStack;

typedef struct Sanm {
    SanmStack stacks[2];
    int width;
    int heads;
    float dropout;           /* on each branch, before it joins the residual stream */
    float attention_dropout; /* on the attention weights, and on the memory */
} Sanm;

/* From features, [frames, an even width], to [frames, width]. */
Tensor *sanm(Graph *g, const Sanm *encoder, Tensor *x, const Sequences *sequences);
