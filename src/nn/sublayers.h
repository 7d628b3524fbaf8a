/* The parts that Transformer and Conformer layers share. */
#pragma once

#include "nn/pictures.h"
#include "ops/attention.h"
#include "ops/dense.h"
#include "tensor/parameters.h"

typedef struct MultiHeadAttention {
    Linear query;
    Linear key;
    Linear value;
    Linear output;
    int heads;
    float dropout; /* on the attention weights */
} MultiHeadAttention;

/* MODULE, for a layer whose weight is named MODULE.LAYER.weight. The caller frees it. */
char *module_name_of(const Linear *layer);

KeyValues project_keys(Graph *g, const MultiHeadAttention *a, Tensor *source);

/* All but `output`, which ends the branch. `positions` is all zeros for plain attention. With
 * `pictures` there is one sequence, and its weights are added under the name of `a`'s module. */
Tensor *attend(Graph *g, const MultiHeadAttention *a, Tensor *q, KeyValues kv,
               RelativePositions positions, AttentionPattern pattern, Pictures *pictures);

typedef struct FeedForward {
    Linear expand;
    Linear contract;
    Activation activation;
    float dropout; /* after the activation */
} FeedForward;

/* All but `contract`, which ends the branch. */
Tensor *feed_forward_hidden(Graph *g, const FeedForward *f, Tensor *x, const Sequences *sequences);

/* How a branch joins the residual stream. */
typedef struct Junction {
    float scale;
    float dropout;
    const Sequences *sequences;
} Junction;

/* x + scale * dropout(projection(h)), in one kernel where that is a plain sum. */
Tensor *join_branch(Graph *g, Junction junction, Tensor *x, const Linear *projection, Tensor *h);

/* Whether this step skips a layer that training skips at the given rate. All ranks agree. */
bool layer_is_dropped(const Graph *g, const Block *block, float rate);
