#include "nn/sublayers.h"

#include <string.h>

#include "base/random.h"
#include "base/strings.h"
#include "ops/pointwise.h"

KeyValues project_keys(Graph *g, const MultiHeadAttention *a, Tensor *source)
{
    Epilogue branch = {.begins_branch = true};
    KeyValues kv = {linear_fused(g, &a->key, source, branch)};
    kv.values = linear_fused(g, &a->value, source, branch);
    return kv;
}

char *module_name_of(const Linear *layer)
{
    char *name = string_copy(layer->weight->parameter->name);
    for (int part = 0; part < 2 && strchr(name, '.'); part++) {
        *strrchr(name, '.') = '\0';
    }
    return name;
}

Tensor *attend(Graph *g, const MultiHeadAttention *a, Tensor *q, KeyValues kv,
               RelativePositions positions, AttentionPattern pattern, Pictures *pictures)
{
    if (pictures) {
        AUTO_FREE char *name = module_name_of(&a->query);
        float *weights = pictures_add(pictures, name, a->heads, q->rows, kv.keys->rows);
        attention_weights(g, q, kv.keys, positions, a->heads, pattern, weights);
    }
    return positions.table ? relative_attention(g, q, kv, positions, a->heads, pattern, a->dropout)
                           : attention(g, q, kv, a->heads, pattern, a->dropout);
}

Tensor *feed_forward_hidden(Graph *g, const FeedForward *f, Tensor *x, const Sequences *sequences)
{
    /* Dropout takes a pass of its own each way, and the activation then goes along with that. */
    bool drops = g->training && f->dropout > 0;
    Tensor *h = linear_fused(g, &f->expand, x, (Epilogue){drops ? ACTIVATION_NONE : f->activation});
    return activate(g, h, drops ? f->activation : ACTIVATION_NONE, f->dropout, sequences);
}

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
