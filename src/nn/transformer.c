#include "nn/transformer.h"

#include "tensor/block.h"

typedef struct LayerCall {
    const TransformerLayer *layer;
    const LayerCache *cache;
    Tensor *memory;
    Scene self;
    Scene cross; /* without keys unless there is a memory */
} LayerCall;

/* One layer. x: [frames or tokens, width] */
static Tensor *transformer_layer(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    const TransformerLayer *l = call->layer;
    Junction junction = {1, l->dropout, call->self.pattern.queries};
    Scope scope = scope_open(g);
    x = l->light.expand.weight
            ? light_convolution(g, &l->light, &l->self_norm, x, &call->self, junction)
            : self_attention(g, &l->self, &l->self_norm, x, &call->self, junction);
    if (call->cross.pattern.keys) {
        KeyValues memory =
            call->cache ? call->cache->cross : project_memory(g, &l->cross, call->memory);
        x = cross_attention(g, &l->cross, &l->cross_norm, x, memory, &call->cross, junction);
        scope_close(g, scope, x);
    }
    return feed_forward(g, &l->feed_forward, &l->feed_forward_norm, x, junction);
}

/* What the calls of all layers have in common. Any rotations go in the innermost scope. */
static LayerCall begin_calls(Graph *g, const Transformer *stack, const TransformerInputs *in)
{
    const Sequences *whole = in->whole ? in->whole : in->sequences;
    const Sequences *readers = in->memory_readers ? in->memory_readers : in->sequences;
    bool rotates = stack->rotary.base > 0;
    LayerCall call = {
        .memory = in->memory,
        .self = {{in->sequences, whole, in->causal}, .keys_first = !rotates},
        .cross = {{readers, in->memory_sequences}},
    };
    call.self.pictures = call.cross.pictures = in->pictures;
    if (rotates) {
        call.self.rotations = rotations(g, in->sequences, whole, stack->head_size, stack->rotary);
    }
    if (in->whole_rows) { /* the backward pass may run the layers again */
        call.self.whole_rows = arena_copy(&g->arena, in->whole_rows, whole->rows * sizeof(int32_t));
    }
    return call;
}

Tensor *transformer(Graph *g, const Transformer *stack, Tensor *x, const TransformerInputs *inputs)
{
    Scope outer = scope_open(g);
    LayerCall call = begin_calls(g, stack, inputs);
    Scope scope = scope_open(g);
    for (int i = 0; i < stack->layer_count; i++) {
        const TransformerLayer *layer = call.layer = &stack->layers[i];
        if (inputs->cache) {
            call.cache = &inputs->cache[i];
            call.self.cache = &call.cache->self;
        }
        if (!layer_is_dropped(g, layer->block, stack->layer_drop)) {
            BlockCall block = {layer->block, transformer_layer, &call, sizeof call, x, call.memory};
            x = scope_close(g, scope, block_run(g, block));
        }
    }
    return scope_close(g, outer,
                       stack->final_norm.weight ? layer_norm(g, &stack->final_norm, x) : x);
}

const LayerCache *transformer_cache(Graph *g, const Transformer *stack, Tensor *memory, int rows)
{
    LayerCache *cache = arena_allocate(&g->arena, stack->layer_count, sizeof *cache);
    for (int i = 0; i < stack->layer_count; i++) {
        const TransformerLayer *layer = &stack->layers[i];
        int width = layer->self.key.weight->rows;
        cache[i].self.keys = tensor_new_as(g, branch_type(g), rows, width);
        cache[i].self.values = tensor_new_as(g, branch_type(g), rows, width);
        if (memory) {
            cache[i].cross = project_memory(g, &layer->cross, memory);
        }
    }
    return cache;
}
