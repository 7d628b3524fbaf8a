#include "nn/transformer.h"

#include "ops/movement.h"
#include "tensor/block.h"

typedef struct LayerCall {
    const TransformerLayer *layer;
    const LayerCache *cache;
    TransformerInputs inputs;
} LayerCall;

static Tensor *join(Graph *g, const LayerCall *call, Tensor *x, const Linear *projection, Tensor *h)
{
    Junction junction = {1, call->layer->dropout, call->inputs.sequences};
    return join_branch(g, junction, x, projection, h);
}

static Tensor *self_attention(Graph *g, const LayerCall *call, Tensor *x)
{
    const MultiHeadAttention *a = &call->layer->self;
    const TransformerInputs *in = &call->inputs;
    AttentionPattern pattern = {in->sequences, in->sequences, in->causal};
    Tensor *h = branch_norm(g, &call->layer->self_norm, x);
    KeyValues kv = project_keys(g, a, h);
    if (call->cache) {
        store_rows(g, call->cache->self.keys, in->cache_rows, kv.keys);
        store_rows(g, call->cache->self.values, in->cache_rows, kv.values);
        kv = call->cache->self;
        pattern.keys = in->cache_sequences;
    }
    h = attend(g, a, linear(g, &a->query, h), kv, (RelativePositions){0}, pattern, in->pictures);
    return join(g, call, x, &a->output, h);
}

static Tensor *self_convolution(Graph *g, const LayerCall *call, Tensor *x)
{
    const LightConvolution *c = &call->layer->light;
    const TransformerInputs *in = &call->inputs;
    AttentionPattern pattern = {in->sequences, in->sequences};
    Tensor *gated = light_gate(g, c, branch_norm(g, &call->layer->self_norm, x));
    Tensor *sources = gated;
    if (call->cache) {
        sources = call->cache->self.keys;
        store_rows(g, sources, in->cache_rows, gated);
        pattern.keys = in->cache_sequences;
    }
    Tensor *h = light_convolve(g, c, gated, sources, pattern, in->pictures);
    return join(g, call, x, &c->output, h);
}

static Tensor *cross_attention(Graph *g, const LayerCall *call, Tensor *x)
{
    const MultiHeadAttention *a = &call->layer->cross;
    const TransformerInputs *in = &call->inputs;
    AttentionPattern pattern = {in->memory_readers ? in->memory_readers : in->sequences,
                                in->memory_sequences};
    KeyValues kv = call->cache ? call->cache->cross : project_keys(g, a, in->memory);
    Tensor *h = branch_norm(g, &call->layer->cross_norm, x);
    h = attend(g, a, linear(g, &a->query, h), kv, (RelativePositions){0}, pattern, in->pictures);
    return join(g, call, x, &a->output, h);
}

static Tensor *feed_forward(Graph *g, const LayerCall *call, Tensor *x)
{
    const FeedForward *f = &call->layer->feed_forward;
    Tensor *h = branch_norm(g, &call->layer->feed_forward_norm, x);
    h = feed_forward_hidden(g, f, h, call->inputs.sequences);
    return join(g, call, x, &f->contract, h);
}

/* One layer. x: [frames or tokens, width] */
static Tensor *transformer_layer(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    Scope scope = scope_open(g);
    bool convolves = call->layer->light.expand.weight;
    x = scope_close(g, scope,
                    convolves ? self_convolution(g, call, x) : self_attention(g, call, x));
    if (call->inputs.memory_sequences) {
        x = scope_close(g, scope, cross_attention(g, call, x));
    }
    return feed_forward(g, call, x);
}

Tensor *transformer(Graph *g, const Transformer *stack, Tensor *x, const TransformerInputs *inputs)
{
    Scope scope = scope_open(g);
    for (int i = 0; i < stack->layer_count; i++) {
        const TransformerLayer *layer = &stack->layers[i];
        if (!layer_is_dropped(g, layer->block, stack->layer_drop)) {
            LayerCall call = {layer, inputs->cache ? &inputs->cache[i] : NULL, *inputs};
            BlockCall block = {layer->block,  transformer_layer, &call, sizeof call, x,
                               inputs->memory};
            x = scope_close(g, scope, block_run(g, block));
        }
    }
    return scope_close(g, scope,
                       stack->final_norm.weight ? layer_norm(g, &stack->final_norm, x) : x);
}

const LayerCache *transformer_cache(Graph *g, const Transformer *stack, Tensor *memory, int rows)
{
    LayerCache *cache = arena_allocate(&g->arena, stack->layer_count, sizeof *cache);
    for (int i = 0; i < stack->layer_count; i++) {
        const TransformerLayer *layer = &stack->layers[i];
        cache[i].self.keys = tensor_new_as(g, branch_type(g), rows, layer->self.key.weight->rows);
        cache[i].self.values =
            tensor_new_as(g, branch_type(g), rows, layer->self.value.weight->rows);
        cache[i].cross = project_keys(g, &layer->cross, memory);
    }
    return cache;
}
