/* The language model of Qwen3 (Yang et al., 2025): a causal Transformer with RMS norm, rotary
 * positions, grouped heads and SwiGLU. */
#pragma once

#include "nn/transformer.h"

typedef struct Qwen {
    Tensor *embedding; /* [vocabulary, width] */
    int32_t padding;   /* the token whose look-ups give the embedding no gradient, or -1 */
    Transformer stack;
    Linear output; /* its weight may be the embedding */
} Qwen;

/* The tokens' embeddings, with zeros for a negative token: [count, width]. */
Tensor *qwen_embed(Graph *g, const Qwen *network, const int32_t *tokens, int count);

/* Embeddings to the normalised states that `output` takes: [rows, width]. */
Tensor *qwen(Graph *g, const Qwen *network, Tensor *x, const TransformerInputs *inputs);
