/* A stack of pre-norm Transformer layers, for encoders and decoders, training and search. */
#pragma once

#include "nn/light_convolution.h"
#include "nn/sublayers.h"
#include "ops/norm.h"
#include "tensor/parameters.h"

typedef struct TransformerLayer {
    const Block *block;
    LayerNorm self_norm;
    MultiHeadAttention self;
    LightConvolution light; /* in place of `self`, if it is there */
    LayerNorm cross_norm;   /* these two only in a decoder */
    MultiHeadAttention cross;
    LayerNorm feed_forward_norm;
    FeedForward feed_forward;
    float dropout; /* on each branch, before it joins the residual stream */
} TransformerLayer;

typedef struct Transformer {
    TransformerLayer *layers;
    int layer_count;
    float layer_drop;     /* the chance that a training step skips a layer */
    LayerNorm final_norm; /* absent without a weight */
} Transformer;

/* What a decoder layer remembers from one step of a search to the next. */
typedef struct LayerCache {
    KeyValues self; /* a light convolution has only keys: what it has gated */
    KeyValues cross;
} LayerCache;

typedef struct TransformerInputs {
    const Sequences *sequences; /* of x */
    bool causal;

    Tensor *memory;                    /* a decoder's encoder output; unused with a cache */
    const Sequences *memory_sequences; /* NULL for an encoder */
    const Sequences *memory_readers; /* the rows that attend to each of those; NULL: `sequences` */

    const LayerCache *cache;          /* one for each layer, or NULL */
    const int32_t *cache_rows;        /* where in it each row of x goes */
    const Sequences *cache_sequences; /* what it holds once they are there */

    Pictures *pictures; /* see `attend`; may be NULL */
} TransformerInputs;

Tensor *transformer(Graph *g, const Transformer *stack, Tensor *x, const TransformerInputs *inputs);

/* An attending decoder's cache, in the innermost scope, with room for `rows` tokens in all. */
const LayerCache *transformer_cache(Graph *g, const Transformer *stack, Tensor *memory, int rows);
