#include "nn/conformer.h"

#include "base/random.h"
#include "nn/positions.h"
#include "ops/gates.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

/* The positions that ESPnet's legacy form counts down from, unless an utterance has more. */
enum { WRAPPING_POSITIONS = 5000 };

typedef struct LayerCall {
    ConformerPass pass;
    const ConformerLayer *layer;
    ConformerMemory *memory; /* NULL outside a stream */
    float gain;              /* of every branch */
} LayerCall;

static Junction junction(const LayerCall *call, float scale)
{
    return (Junction){scale * call->gain, call->layer->dropout, call->pass.pattern.queries};
}

/* The most keys before its chunk that a query sees; negative for no limit. */
static int keys_behind(Reach reach)
{
    return reach.chunk > 0 && reach.back >= 0 ? reach.back * reach.chunk : -1;
}

static Tensor *feed_forward(Graph *g, const LayerCall *call, const LayerNorm *norm,
                            const FeedForward *f, Tensor *x)
{
    Tensor *h = feed_forward_hidden(g, f, branch_norm(g, norm, x), call->pass.pattern.queries);
    float scale = call->layer->first_norm.weight ? 0.5f : 1;
    return join_branch(g, junction(call, scale), x, &f->contract, h);
}

static Tensor *self_attention(Graph *g, const LayerCall *call, Tensor *x)
{
    const ConformerLayer *layer = call->layer;
    const ConformerPass *pass = &call->pass;
    const MultiHeadAttention *a = &layer->attention;
    Tensor *h = branch_norm(g, &layer->attention_norm, x);
    Tensor *q = linear(g, &a->query, h);
    KeyValues kv = project_keys(g, a, h);
    if (call->memory) {
        int limit = keys_behind(pass->pattern.reach);
        kv.keys = history_extend(g, &call->memory->keys, kv.keys, limit);
        kv.values = history_extend(g, &call->memory->values, kv.values, limit);
    }
    RelativePositions positions = {0};
    if (layer->position.weight) {
        Tensor *projected =
            call->memory ? call->memory->positions : linear(g, &layer->position, pass->positions);
        positions = (RelativePositions){projected, layer->content_bias, layer->position_bias,
                                        pass->stack->positions == POSITION_WRAPPING};
    }
    h = attend(g, a, q, kv, positions, pass->pattern, pass->pictures);
    return join_branch(g, junction(call, 1), x, &a->output, h);
}

static Tensor *self_convolution(Graph *g, const LayerCall *call, Tensor *x)
{
    const LightConvolution *c = &call->layer->light;
    REQUIRE(g, !call->memory);
    Tensor *h = light_gate(g, c, branch_norm(g, &call->layer->attention_norm, x));
    h = light_convolve(g, c, h, h, call->pass.pattern, call->pass.pictures);
    return join_branch(g, junction(call, 1), x, &c->output, h);
}

static Tensor *convolution(Graph *g, const LayerCall *call, Tensor *x)
{
    const ConvModule *c = &call->layer->conv;
    const Sequences *sequences = call->pass.pattern.queries;
    Tensor *h = glu(g, linear(g, &c->expand, branch_norm(g, &call->layer->conv_norm, x)));
    Conv depthwise = c->depthwise;
    if (call->memory) { /* what it remembers takes the place of padding */
        h = history_extend(g, &call->memory->gated, h, depthwise.time.before);
        depthwise.time.before -= h->rows - x->rows;
        sequences = sequences_new(g, 1, &h->rows, NULL);
    }
    h = conv(g, &depthwise, h, &sequences, ACTIVATION_NONE);
    if (c->layer_norm.weight) {
        h = activate(g, layer_norm(g, &c->layer_norm, h), c->activation, 0, sequences);
    } else {
        h = channel_norm(g, &c->channel_norm, h, sequences, c->activation, 0);
    }
    return join_branch(g, junction(call, 1), x, &c->contract, h);
}

/* One layer. x: [frames, width] */
static Tensor *layer_block(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    const ConformerLayer *layer = call->layer;
    Scope scope = scope_open(g);
    if (layer->first_norm.weight) {
        x = scope_close(g, scope, feed_forward(g, call, &layer->first_norm, &layer->first, x));
    }
    bool convolves = layer->light.expand.weight;
    x = scope_close(g, scope,
                    convolves ? self_convolution(g, call, x) : self_attention(g, call, x));
    if (layer->conv_norm.weight) {
        x = scope_close(g, scope, convolution(g, call, x));
    }
    x = scope_close(g, scope, feed_forward(g, call, &layer->second_norm, &layer->second, x));
    return layer->final_norm.weight ? layer_norm(g, &layer->final_norm, x) : x;
}

static Tensor *relative_positions(Graph *g, const Conformer *stack, Distances distances, int width)
{
    Tensor *table = sinusoids(g, distances.count, width, distances.most, -1);
    if (stack->positions == POSITION_BEHIND) { /* their projection has no bias */
        int ahead = distances.count - (distances.most + 1);
        Matrix rows = matrix_rows(matrix_of(table), distances.most + 1, ahead);
        graph_zero(g, rows.data, (size_t)ahead * width * sizeof(float));
    }
    if (!g->training || stack->position_dropout == 0) {
        return dropout(g, table, 0, NULL);
    }
    /* Each distance draws for itself, since the batch's longest clip decides where its row lies. */
    AUTO_FREE int32_t *ones = allocate(distances.count, sizeof *ones);
    AUTO_FREE uint64_t *keys = allocate(distances.count, sizeof *keys);
    for (int i = 0; i < distances.count; i++) {
        ones[i] = 1;
        keys[i] = random_key(g->step_key, RANDOM_POSITIONS, (uint64_t)(distances.most - i));
    }
    return dropout(g, table, stack->position_dropout,
                   sequences_new(g, distances.count, ones, keys));
}

/* Once a stream has filled its left context, every chunk meets the same distances. Projecting them
 * would then cost more than all the rest of a short chunk. */
static void keep_positions(Graph *g, const Conformer *stack, Distances distances, int width,
                           ConformerCache *cache)
{
    if (distances.most == cache->distances.most && distances.count == cache->distances.count) {
        return;
    }
    cache->distances = distances;
    Scope whole = scope_open(g);
    Tensor *table = relative_positions(g, stack, distances, width);
    for (int i = 0; i < stack->layer_count; i++) {
        Tensor **kept = &cache->layers[i].positions;
        tensor_release(g, *kept);
        *kept = tensor_hold(g, distances.count, width);
        Scope scope = scope_open(g);
        store_slice(g, *kept, 0, linear(g, &stack->layers[i].position, table));
        scope_close(g, scope, NULL);
    }
    scope_close(g, whole, NULL);
}

ConformerPass conformer_begin(Graph *g, const Conformer *stack, const Sequences *sequences,
                              int width, Reach reach, ConformerCache *cache)
{
    ConformerPass pass = {stack, {sequences, sequences, .reach = reach}, cache};
    if (cache) {
        int limit = keys_behind(reach);
        int32_t keys =
            sequences->rows + (int32_t)(limit < 0 ? cache->frames : MIN(cache->frames, limit));
        pass.pattern.keys = sequences_new(g, 1, &keys, NULL);
    }
    if (stack->positions == POSITION_ABSOLUTE) {
        return pass;
    }
    int longest = sequences->spans.longest;
    Distances distances = stack->positions == POSITION_WRAPPING
                              ? (Distances){MAX(longest, WRAPPING_POSITIONS) - 1, longest}
                              : attention_distances(pass.pattern);
    if (cache) {
        keep_positions(g, stack, distances, width, cache);
    } else {
        pass.positions = relative_positions(g, stack, distances, width);
    }
    return pass;
}

Tensor *conformer_input(Graph *g, const ConformerPass *pass, Tensor *x)
{
    const Conformer *stack = pass->stack;
    const Sequences *sequences = pass->pattern.queries;
    Scope scope = scope_open(g);
    if (stack->positions == POSITION_ABSOLUTE) {
        int64_t first = pass->cache ? pass->cache->frames : 0;
        x = add_sinusoids(g, x, stack->input_scale, stack->position_weight, sequences, first);
    } else if (stack->input_scale != 1) {
        x = add_scaled(g, x, x, stack->input_scale - 1);
    }
    return scope_close(g, scope, dropout(g, x, stack->input_dropout, sequences));
}

Tensor *conformer_layer(Graph *g, const ConformerPass *pass, int index, Tensor *x)
{
    const ConformerLayer *layer = &pass->stack->layers[index];
    if (layer_is_dropped(g, layer->block, layer->drop_rate)) {
        return x;
    }
    LayerCall call = {*pass, layer, pass->cache ? &pass->cache->layers[index] : NULL,
                      g->training ? 1 / (1 - layer->drop_rate) : 1};
    return block_run(
        g, (BlockCall){layer->block, layer_block, &call, sizeof call, x, pass->positions});
}

Tensor *conformer(Graph *g, const Conformer *stack, Tensor *x, const Sequences *sequences,
                  Reach reach, ConformerCache *cache)
{
    Scope whole = scope_open(g);
    ConformerPass pass = conformer_begin(g, stack, sequences, x->cols, reach, cache);
    Scope scope = scope_open(g);
    x = conformer_input(g, &pass, x);
    for (int i = 0; i < stack->layer_count; i++) {
        x = scope_close(g, scope, conformer_layer(g, &pass, i, x));
    }
    if (cache) {
        cache->frames += x->rows;
    }
    return scope_close(g, whole, x);
}

ConformerCache conformer_cache_new(const Conformer *stack)
{
    return (ConformerCache){allocate(stack->layer_count, sizeof(ConformerMemory))};
}

void conformer_cache_free(Graph *g, const Conformer *stack, ConformerCache *cache)
{
    for (int i = 0; i < stack->layer_count; i++) {
        history_free(g, &cache->layers[i].keys);
        history_free(g, &cache->layers[i].values);
        history_free(g, &cache->layers[i].gated);
        tensor_release(g, cache->layers[i].positions);
    }
    free(TAKE(cache->layers));
}
