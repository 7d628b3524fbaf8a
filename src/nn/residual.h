/* The residual stream of a stack of layers. A sublayer takes the stream x, with a norm and a
 * junction, and returns x + scale * dropout(f(norm(x))) for an f of its own. */
#pragma once

#include "ops/dense.h"
#include "ops/norm.h"
#include "tensor/parameters.h"

/* How a branch joins the stream. */
typedef struct Junction {
    float scale;
    float dropout;
    const Sequences *sequences;
} Junction;

/* x + scale * dropout(projection(h)), in one kernel where that is a plain sum. */
Tensor *join_branch(Graph *g, Junction junction, Tensor *x, const Linear *projection, Tensor *h);

/* Whether this step skips a layer that training skips at the given rate. All ranks agree. */
bool layer_is_dropped(const Graph *g, const Block *block, float rate);
