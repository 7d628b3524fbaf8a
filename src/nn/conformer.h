/* A stack of Conformer layers (Gulati et al., 2020), for training and for streams. */
#pragma once

#include "nn/attention.h"
#include "nn/feed_forward.h"
#include "nn/light_convolution.h"
#include "ops/convolution.h"

typedef struct ConvModule {
    Linear expand;
    Conv depthwise;
    LayerNorm layer_norm; /* used if it has a weight; otherwise the next is */
    ChannelNorm channel_norm;
    Activation activation;
    Linear contract;
} ConvModule;

/* A part whose norm has no weight is left out: `first`, `conv` or the final norm. Without the
 * first, the second counts in full. Without all three, this is a Transformer's layer. */
typedef struct ConformerLayer {
    const Block *block;
    LayerNorm first_norm;
    FeedForward first;
    LayerNorm attention_norm;
    MultiHeadAttention attention;
    LightConvolution light; /* in place of that, if it is there; not in a stream */
    LayerNorm conv_norm;
    ConvModule conv;
    LayerNorm second_norm;
    FeedForward second;
    LayerNorm final_norm;
    float dropout;   /* on each branch, before it joins the residual stream */
    float drop_rate; /* of the layer in training; when it runs, its branches make up for that */
} ConformerLayer;

typedef enum PositionForm {
    POSITION_ABSOLUTE, /* added to the input; the others enter attention */
    POSITION_RELATIVE,
    POSITION_BEHIND,   /* the same, but for no term for a key after its query */
    POSITION_WRAPPING, /* ESPnet's legacy form; see RelativeTerms */
} PositionForm;

typedef struct Conformer {
    ConformerLayer *layers;
    int layer_count;
    PositionForm positions;
    Tensor *position_weight; /* a scalar for absolute positions, or NULL */
    float input_scale;
    float input_dropout;
    float position_dropout;
} Conformer;

/* What a layer remembers of a stream. */
typedef struct ConformerMemory {
    AttentionHistory attention;
    History gated; /* the depthwise convolution's input */
} ConformerMemory;

typedef struct ConformerCache {
    ConformerMemory *layers;
    int64_t frames;      /* that have passed */
    Distances distances; /* that the latest chunks met */
} ConformerCache;

/* x: [frames, width]. With a cache, x continues one stream, in whole chunks of the reach but for
 * the last; that needs a reach with nothing ahead, causal convolutions, and norms that do not look
 * along a sequence. */
Tensor *conformer(Graph *g, const Conformer *stack, Tensor *x, const Sequences *sequences,
                  Reach reach, ConformerCache *cache);

/* The same in stages, for a caller that works between the layers. */
typedef struct ConformerPass {
    const Conformer *stack;
    AttentionPattern pattern;
    ConformerCache *cache; /* these two may be NULL */
    Pictures *pictures;    /* see Scene */
    Tensor *positions;     /* NULL unless they are relative, and in a stream */
} ConformerPass;

/* Its positions go in the innermost scope. */
ConformerPass conformer_begin(Graph *g, const Conformer *stack, const Sequences *sequences,
                              int width, Reach reach, ConformerCache *cache);
/* What the first layer takes. */
Tensor *conformer_input(Graph *g, const ConformerPass *pass, Tensor *x);
/* x itself if the layer is dropped. */
Tensor *conformer_layer(Graph *g, const ConformerPass *pass, int index, Tensor *x);

ConformerCache conformer_cache_new(const Conformer *stack);
void conformer_cache_free(Graph *g, const Conformer *stack, ConformerCache *cache);
