/* The sublayers of multi-head attention (Vaswani et al., 2017): for training, search and streams,
 * with absolute, relative or rotary positions. */
#pragma once

#include "nn/pictures.h"
#include "nn/residual.h"
#include "ops/attention.h"
#include "ops/rotary.h"
#include "ops/slices.h"

typedef struct MultiHeadAttention {
    Linear query;
    Linear key; /* keys and values may have fewer heads than queries */
    Linear value;
    Linear output;
    int heads;
    float dropout; /* on the attention weights */

    LayerNorm query_norm; /* these two are over each head, and absent without a weight */
    LayerNorm key_norm;

    Linear position; /* these three only with relative positions */
    Tensor *content_bias;
    Tensor *position_bias;
} MultiHeadAttention;

/* What a layer's attention remembers of a stream. */
typedef struct AttentionHistory {
    History keys;
    History values;
    Tensor *positions; /* with relative ones, the projection of the distances in reach */
} AttentionHistory;

/* What a layer looks at in one pass. All but the pattern is optional. */
typedef struct Scene {
    AttentionPattern pattern;

    /* Where the pattern has more keys than x has rows, one of these gives them. */
    const KeyValues *cache; /* x's are put at the end of each sequence in it */
    AttentionHistory *history;
    const int32_t *whole_rows; /* the row of x for each key */

    Rotations rotations;
    Tensor *distances; /* their sinusoids, for relative positions outside a stream */
    bool wraps;        /* as in RelativePositions */

    /* The order of the projections is that in which their gradients are summed. It shows only in
     * the last bits of a run, which stay the same from version to version. */
    bool keys_first;

    Pictures *pictures; /* of a single sequence; they get the weights, under the module's name */
} Scene;

Tensor *self_attention(Graph *g, const MultiHeadAttention *a, const LayerNorm *norm, Tensor *x,
                       const Scene *scene, Junction junction);

/* What cross-attention needs of an encoder's output. */
KeyValues project_memory(Graph *g, const MultiHeadAttention *a, Tensor *memory);
Tensor *cross_attention(Graph *g, const MultiHeadAttention *a, const LayerNorm *norm, Tensor *x,
                        KeyValues memory, const Scene *scene, Junction junction);

/* Puts x, which has the pattern's queries, at the ends of its keys in `cache`, and returns that. */
Tensor *cache_append(Graph *g, Tensor *cache, const Tensor *x, AttentionPattern pattern);

/* The most keys before its chunk that a query sees; negative for no limit. */
int keys_behind(Reach reach);
