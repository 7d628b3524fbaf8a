#include "nn/attention.h"

#include "ops/movement.h"

/* Queries or keys, ready to be compared. */
static Tensor *project(Graph *g, const Linear *projection, const LayerNorm *norm, Tensor *x,
                       Rotations rotations)
{
    Scope scope = scope_open(g);
    Tensor *h = linear_fused(g, projection, x, (Epilogue){.begins_branch = true});
    if (norm->weight) {
        h = scope_close(g, scope, layer_norm(g, norm, h));
    }
    if (rotations.table.cols > 0) {
        h = scope_close(g, scope, rotary(g, h, rotations));
    }
    return h;
}

static Tensor *project_queries(Graph *g, const MultiHeadAttention *a, Tensor *x, const Scene *scene)
{
    return project(g, &a->query, &a->query_norm, x, scene->rotations);
}

static KeyValues project_keys(Graph *g, const MultiHeadAttention *a, Tensor *x, Rotations rotations)
{
    KeyValues kv = {project(g, &a->key, &a->key_norm, x, rotations)};
    kv.values = linear_fused(g, &a->value, x, (Epilogue){.begins_branch = true});
    return kv;
}

KeyValues project_memory(Graph *g, const MultiHeadAttention *a, Tensor *memory)
{
    return project_keys(g, a, memory, (Rotations){0});
}

Tensor *cache_append(Graph *g, Tensor *cache, const Tensor *x, AttentionPattern pattern)
{
    const Sequences *sequences = pattern.queries;
    AUTO_FREE int32_t *rows = row_positions(sequences, pattern.keys);
    for (int s = 0; s < sequences->count; s++) {
        for (int i = 0; i < sequences->lengths[s]; i++) {
            rows[sequences->starts[s] + i] += pattern.keys->starts[s];
        }
    }
    store_rows(g, cache, rows, x);
    return cache;
}

int keys_behind(Reach reach)
{
    return reach.chunk > 0 && reach.back >= 0 ? reach.back * reach.chunk : -1;
}

/* From the keys and values of x's rows to all that the pattern has. */
static KeyValues with_earlier(Graph *g, KeyValues kv, const Scene *scene)
{
    AttentionPattern pattern = scene->pattern;
    if (scene->cache) {
        kv.keys = cache_append(g, scene->cache->keys, kv.keys, pattern);
        kv.values = cache_append(g, scene->cache->values, kv.values, pattern);
    } else if (scene->history) {
        int limit = keys_behind(pattern.reach);
        kv.keys = history_extend(g, &scene->history->keys, kv.keys, limit);
        kv.values = history_extend(g, &scene->history->values, kv.values, limit);
    } else if (scene->whole_rows) {
        kv.keys = gather_rows(g, kv.keys, scene->whole_rows, pattern.keys->rows);
        kv.values = gather_rows(g, kv.values, scene->whole_rows, pattern.keys->rows);
    }
    return kv;
}

static RelativePositions relative_terms(Graph *g, const MultiHeadAttention *a, const Scene *scene)
{
    if (!a->position.weight) {
        return (RelativePositions){0};
    }
    Tensor *table =
        scene->history ? scene->history->positions : linear(g, &a->position, scene->distances);
    return (RelativePositions){table, a->content_bias, a->position_bias, scene->wraps};
}

static Tensor *attend(Graph *g, const MultiHeadAttention *a, Tensor *q, KeyValues kv,
                      const Scene *scene)
{
    RelativePositions positions = relative_terms(g, a, scene);
    if (scene->pictures) {
        float *weights = pictures_add_beside(scene->pictures, a->query.weight->parameter->name, "",
                                             a->heads, q->rows, kv.keys->rows);
        attention_weights(g, q, kv.keys, positions, a->heads, scene->pattern, weights);
    }
    return relative_attention(g, q, kv, positions, a->heads, scene->pattern, a->dropout);
}

Tensor *self_attention(Graph *g, const MultiHeadAttention *a, const LayerNorm *norm, Tensor *x,
                       const Scene *scene, Junction junction)
{
    Scope scope = scope_open(g);
    Tensor *h = branch_norm(g, norm, x);
    Tensor *q = scene->keys_first ? NULL : project_queries(g, a, h, scene);
    KeyValues kv = with_earlier(g, project_keys(g, a, h, scene->rotations), scene);
    h = attend(g, a, q ? q : project_queries(g, a, h, scene), kv, scene);
    return scope_close(g, scope, join_branch(g, junction, x, &a->output, h));
}

Tensor *cross_attention(Graph *g, const MultiHeadAttention *a, const LayerNorm *norm, Tensor *x,
                        KeyValues memory, const Scene *scene, Junction junction)
{
    Scope scope = scope_open(g);
    Tensor *q = project_queries(g, a, branch_norm(g, norm, x), scene);
    Tensor *h = attend(g, a, q, memory, scene);
    return scope_close(g, scope, join_branch(g, junction, x, &a->output, h));
}
