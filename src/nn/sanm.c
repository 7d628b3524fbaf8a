#include "nn/sanm.h"

#include <math.h>

#include "nn/positions.h"
#include "ops/attention.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

typedef struct LayerCall {
    const Sanm *encoder;
    const SanmLayer *layer;
    const Sequences *sequences;
} LayerCall;

static Tensor *remember(Graph *g, const LayerCall *call, Tensor *values)
{
    const Sequences *sequences = call->sequences;
    Scope scope = scope_open(g);
    Tensor *h = add(g, conv(g, &call->layer->memory, values, &sequences, ACTIVATION_NONE), values);
    return scope_close(g, scope, dropout(g, h, call->encoder->attention_dropout, sequences));
}

static Tensor *attention_with_memory(Graph *g, const LayerCall *call, Tensor *x)
{
    const Sanm *encoder = call->encoder;
    const SanmLayer *layer = call->layer;
    Tensor *qkv[3];
    linear_split(g, &layer->projections, branch_norm(g, &layer->attention_norm, x), qkv, 3);
    Tensor *memory = remember(g, call, qkv[2]);
    AttentionPattern pattern = {call->sequences, call->sequences};
    Tensor *h = attention(g, qkv[0], (KeyValues){qkv[1], qkv[2]}, encoder->heads, pattern,
                          encoder->attention_dropout);
    h = linear_fused(g, &layer->output, h, (Epilogue){.residual = memory});
    h = dropout(g, h, encoder->dropout, call->sequences);
    /* The residual stream begins after the first attention, unless the features are as wide. */
    return x->cols == h->cols ? add(g, x, h) : h;
}

static Tensor *sanm_layer(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    const SanmLayer *layer = call->layer;
    Junction junction = {1, call->encoder->dropout, call->sequences};
    Scope scope = scope_open(g);
    x = scope_close(g, scope, attention_with_memory(g, call, x));
    return feed_forward(g, &layer->feed_forward, &layer->feed_forward_norm, x, junction);
}

Tensor *sanm(Graph *g, const Sanm *encoder, Tensor *x, const Sequences *sequences)
{
    Scope scope = scope_open(g);
    x = add_halved_sinusoids(g, x, sqrtf((float)encoder->width), sequences, 1);
    for (size_t s = 0; s < COUNT_OF(encoder->stacks); s++) {
        const SanmStack *stack = &encoder->stacks[s];
        for (int i = 0; i < stack->layer_count; i++) {
            LayerCall call = {encoder, &stack->layers[i], sequences};
            BlockCall block = {call.layer->block, sanm_layer, &call, sizeof call, x};
            x = scope_close(g, scope, block_run(g, block));
        }
        x = scope_close(g, scope, layer_norm(g, &stack->final_norm, x));
    }
    return x;
}
