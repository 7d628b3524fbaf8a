/* The decoder of Qwen3 (Yang et al., 2025): RMS norm, rotary positions, grouped heads and SwiGLU.
 */
#pragma once

#include "nn/transformer.h"
#include "ops/rotary.h"

typedef struct QwenLayer {
    const Block *block;
    LayerNorm attention_norm;
    MultiHeadAttention attention; /* its keys and values may have fewer heads than its queries */
    LayerNorm query_norm;         /* these two are over each head, and absent without a weight */
    LayerNorm key_norm;
    LayerNorm feed_forward_norm;
    Linear gate;
    Linear up;
    Linear down;
} QwenLayer;

typedef struct Qwen {
    Tensor *embedding; /* [vocabulary, width] */
    int32_t padding;   /* the token whose look-ups give the embedding no gradient, or -1 */
    QwenLayer *layers;
    int layer_count;
    int head_size;
    Frequencies rotary;
    LayerNorm final_norm;
    Linear output; /* its weight may be the embedding */
} Qwen;

typedef struct QwenInputs {
    const Sequences *sequences; /* of x */

    const KeyValues *cache;           /* one for each layer, or NULL */
    const Sequences *cache_sequences; /* what it holds once x is there; x's rows are its last */

    /* Optional, in place of a cache. Sequences that begin alike may leave those rows to one of
     * them. These are then the whole sequences, and the row of x for each of their positions. */
    const Sequences *whole_sequences;
    const int32_t *whole_rows;
} QwenInputs;

/* The tokens' embeddings, with zeros for a negative token: [count, width]. */
Tensor *qwen_embed(Graph *g, const Qwen *stack, const int32_t *tokens, int count);

/* Embeddings to the normalised states that `output` takes: [rows, width]. */
Tensor *qwen(Graph *g, const Qwen *stack, Tensor *x, const QwenInputs *inputs);

/* A cache in the innermost scope, with room for `rows` positions in all. */
const KeyValues *qwen_cache(Graph *g, const Qwen *stack, int rows);
