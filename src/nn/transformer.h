/* A stack of pre-norm Transformer layers, for encoders and decoders, training and search. */
#pragma once

#include "nn/attention.h"
#include "nn/feed_forward.h"
#include "nn/light_convolution.h"

typedef struct TransformerLayer {
    const Block *block;
    LayerNorm self_norm;
    MultiHeadAttention self;
    LightConvolution light; /* in place of `self`, if it is there */
    LayerNorm cross_norm;   /* these two only with a memory */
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
    Frequencies rotary;   /* with a base, self-attention has rotary positions */
    int head_size;        /* for those */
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
    const Sequences *memory_sequences; /* NULL without one */
    const Sequences *memory_readers; /* the rows that attend to each of those; NULL: `sequences` */

    /* Optional: longer sequences, of which x has the last rows. One of the next two has the rest.
     */
    const Sequences *whole;
    const LayerCache *cache; /* one for each layer; `whole` is what it holds once x is there */
    /* Sequences that begin alike may leave those rows to one of them. This is then the row of x for
     * each position of `whole`. */
    const int32_t *whole_rows;

    Pictures *pictures; /* see Scene; may be NULL */
} TransformerInputs;

Tensor *transformer(Graph *g, const Transformer *stack, Tensor *x, const TransformerInputs *inputs);

/* An attending decoder's cache, in the innermost scope, with room for `rows` tokens in all.
 * `memory` may be NULL. */
const LayerCache *transformer_cache(Graph *g, const Transformer *stack, Tensor *memory, int rows);
