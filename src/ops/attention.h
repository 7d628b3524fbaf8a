/* Scaled dot-product attention, for a whole batch or for the latest rows of a cache. */
#pragma once

#include "tensor/sequences.h"

typedef struct KeyValues {
    Tensor *keys;
    Tensor *values;
} KeyValues;

/* Who sees whom. Sequence i of the queries attends to sequence i of the keys. */
typedef struct AttentionPattern {
    const Sequences *queries;
    const Sequences *keys;
    bool causal; /* the queries stand at the last positions of their keys, and see none later */
    Reach reach; /* a closer limit; it excludes `causal` */
} AttentionPattern;

/* softmax(q k^T / sqrt(head size)) v for each head, with dropout on the weights. The weights are
 * never held whole. `heads` are those of q. Narrower keys and values have fewer, and each of these
 * serves a group of neighbouring heads of q (Ainslie et al., 2023). */
Tensor *attention(Graph *g, Tensor *q, KeyValues kv, int heads, AttentionPattern pattern,
                  float dropout_rate);

/* The distances, a query's position less a key's, that a pattern can hold. */
typedef struct Distances {
    int most;
    int count; /* from `most` down */
} Distances;

Distances attention_distances(AttentionPattern pattern);

/* Transformer-XL's terms, or all zeros for none. The biases are parameters: [heads, head size]. */
typedef struct RelativePositions {
    Tensor *table; /* a row for each of attention_distances, as wide as q */
    Tensor *content_bias;
    Tensor *position_bias;
    bool wraps; /* as RelativeTerms says; the table then has a row for each key of the longest */
} RelativePositions;

/* The same with the scores (q + content_bias) k + (q + position_bias) table[distance]. With
 * such terms its heads are not grouped. */
Tensor *relative_attention(Graph *g, Tensor *q, KeyValues kv, RelativePositions positions,
                           int heads, AttentionPattern pattern, float dropout_rate);

/* Brings one sequence's weights to the host, to be looked at: [heads, queries, keys]. It is slow,
 * and has no gradient. */
void attention_weights(Graph *g, Tensor *q, Tensor *keys, RelativePositions positions, int heads,
                       AttentionPattern pattern, float *weights);
