#include "nn/qwen.h"

#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

typedef struct LayerCall {
    const QwenLayer *layer;
    AttentionPattern pattern;
    Rotations rotations;
    const KeyValues *cache;
    const int32_t *cache_rows; /* where in it each row of x goes */
    const int32_t *whole_rows;
} LayerCall;

/* Queries or keys, ready to be compared. */
static Tensor *turned(Graph *g, const LayerCall *call, const Linear *projection,
                      const LayerNorm *norm, Tensor *x)
{
    Scope scope = scope_open(g);
    Tensor *h = linear(g, projection, x);
    h = norm->weight ? scope_close(g, scope, layer_norm(g, norm, h)) : h;
    return scope_close(g, scope, rotary(g, h, call->rotations));
}

static Tensor *self_attention(Graph *g, const LayerCall *call, Tensor *x)
{
    const QwenLayer *layer = call->layer;
    const MultiHeadAttention *a = &layer->attention;
    Tensor *h = branch_norm(g, &layer->attention_norm, x);
    Tensor *q = turned(g, call, &a->query, &layer->query_norm, h);
    KeyValues kv = {turned(g, call, &a->key, &layer->key_norm, h)};
    kv.values = linear(g, &a->value, h);
    if (call->cache) {
        store_rows(g, call->cache->keys, call->cache_rows, kv.keys);
        store_rows(g, call->cache->values, call->cache_rows, kv.values);
        kv = *call->cache;
    } else if (call->whole_rows) {
        kv.keys = gather_rows(g, kv.keys, call->whole_rows, call->pattern.keys->rows);
        kv.values = gather_rows(g, kv.values, call->whole_rows, call->pattern.keys->rows);
    }
    h = attention(g, q, kv, a->heads, call->pattern, a->dropout);
    return linear_fused(g, &a->output, h, (Epilogue){.residual = x});
}

static Tensor *feed_forward(Graph *g, const QwenLayer *layer, Tensor *x)
{
    Scope scope = scope_open(g);
    Tensor *h = branch_norm(g, &layer->feed_forward_norm, x);
    Tensor *gate = linear(g, &layer->gate, h);
    h = scope_close(g, scope, swiglu(g, gate, linear(g, &layer->up, h)));
    return linear_fused(g, &layer->down, h, (Epilogue){.residual = x});
}

/* One layer. x: [positions, width] */
static Tensor *qwen_layer(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    Scope scope = scope_open(g);
    x = scope_close(g, scope, self_attention(g, call, x));
    return feed_forward(g, call->layer, x);
}

static int32_t *cache_rows(const Sequences *sequences, const Sequences *whole)
{
    int32_t *rows = allocate(sequences->rows, sizeof *rows);
    for (int s = 0; s < sequences->count; s++) {
        int first = whole->starts[s] + whole->lengths[s] - sequences->lengths[s];
        for (int i = 0; i < sequences->lengths[s]; i++) {
            rows[sequences->starts[s] + i] = first + i;
        }
    }
    return rows;
}

Tensor *qwen(Graph *g, const Qwen *stack, Tensor *x, const QwenInputs *inputs)
{
    const Sequences *sequences = inputs->sequences;
    const Sequences *whole = inputs->cache        ? inputs->cache_sequences
                             : inputs->whole_rows ? inputs->whole_sequences
                                                  : sequences;
    AUTO_FREE int32_t *rows = inputs->cache ? cache_rows(sequences, whole) : NULL;
    Scope outer = scope_open(g);
    LayerCall call = {
        .pattern = {sequences, whole, .causal = true},
        .rotations = rotations(g, sequences, whole, stack->head_size, stack->rotary),
        .cache_rows = rows,
    };
    if (inputs->whole_rows) { /* the backward pass may run the layers again */
        call.whole_rows = arena_copy(&g->arena, inputs->whole_rows, whole->rows * sizeof(int32_t));
    }
    Scope scope = scope_open(g);
    for (int i = 0; i < stack->layer_count; i++) {
        call.layer = &stack->layers[i];
        call.cache = inputs->cache ? &inputs->cache[i] : NULL;
        BlockCall block = {call.layer->block, qwen_layer, &call, sizeof call, x};
        x = scope_close(g, scope, block_run(g, block));
    }
    return scope_close(g, outer, layer_norm(g, &stack->final_norm, x));
}

Tensor *qwen_embed(Graph *g, const Qwen *stack, const int32_t *tokens, int count)
{
    if (stack->padding < 0 || !g->recording || !trains(stack->embedding)) {
        return gather_rows(g, stack->embedding, tokens, count);
    }
    AUTO_FREE int32_t *pads = allocate(count, sizeof *pads);
    AUTO_FREE int32_t *others = allocate(count, sizeof *others);
    for (int i = 0; i < count; i++) {
        pads[i] = tokens[i] == stack->padding ? tokens[i] : -1;
        others[i] = tokens[i] == stack->padding ? -1 : tokens[i];
    }
    Scope scope = scope_open(g);
    g->recording = false;
    Tensor *fixed = gather_rows(g, stack->embedding, pads, count);
    g->recording = true;
    return scope_close(g, scope, add(g, gather_rows(g, stack->embedding, others, count), fixed));
}

const KeyValues *qwen_cache(Graph *g, const Qwen *stack, int rows)
{
    KeyValues *cache = arena_allocate(&g->arena, stack->layer_count, sizeof *cache);
    for (int i = 0; i < stack->layer_count; i++) {
        int width = stack->layers[i].attention.key.weight->rows;
        cache[i].keys = tensor_new_as(g, branch_type(g), rows, width);
        cache[i].values = tensor_new_as(g, branch_type(g), rows, width);
    }
    return cache;
}
