#include "nn/residual.h"

#include "base/random.h"
#include "ops/pointwise.h"

Tensor *join_branch(Graph *g, Junction junction, Tensor *x, const Linear *projection, Tensor *h)
{
    if (junction.scale == 1 && (!g->training || junction.dropout == 0)) {
        return linear_fused(g, projection, h, (Epilogue){.residual = x});
    }
    h = dropout(g, linear(g, projection, h), junction.dropout, junction.sequences);
    return add_scaled(g, x, h, junction.scale);
}

bool layer_is_dropped(const Graph *g, const Block *block, float rate)
{
    Random random = {.key = random_key(g->step_key, RANDOM_LAYER_DROP, block->index)};
    return g->training && random_uniform(&random) < rate;
}
