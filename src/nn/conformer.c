#include "nn/conformer.h"

#include "base/random.h"
#include "nn/positions.h"
#include "ops/gates.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

/* The positions that ESPnet's legacy form counts down from, unless an utterance has more. */
enum { WRAPPING_POSITIONS = 5000 };

typedef struct LayerCall {
    const ConformerLayer *layer;
    Scene scene;
    History *gated; /* NULL outside a stream */
    float gain;     /* of every branch */
} LayerCall;

static Tensor *conv_module(Graph *g, const ConvModule *c, const LayerNorm *norm, Tensor *x,
                           History *gated, Junction junction)
{
    const Sequences *sequences = junction.sequences;
    Scope scope = scope_open(g);
    Tensor *h = glu(g, linear(g, &c->expand, branch_norm(g, norm, x)));
    Conv depthwise = c->depthwise;
    if (gated) { /* what a stream remembers takes the place of padding */
        h = history_extend(g, gated, h, depthwise.time.before);
        depthwise.time.before -= h->rows - x->rows;
        sequences = sequences_new(g, 1, &h->rows, NULL);
    }
    h = conv(g, &depthwise, h, &sequences, ACTIVATION_NONE);
    if (c->layer_norm.weight) {
        h = activate(g, layer_norm(g, &c->layer_norm, h), c->activation, 0, sequences);
    } else {
        h = channel_norm(g, &c->channel_norm, h, sequences, c->activation, 0);
    }
    return scope_close(g, scope, join_branch(g, junction, x, &c->contract, h));
}

/* One layer. x: [frames, width] */
static Tensor *layer_block(Graph *g, const void *context, Tensor *x)
{
    const LayerCall *call = context;
    const ConformerLayer *l = call->layer;
    const Scene *scene = &call->scene;
    bool macaron = l->first_norm.weight;
    Junction full = {call->gain, l->dropout, scene->pattern.queries};
    Junction half = {call->gain / 2, l->dropout, scene->pattern.queries};

    Scope scope = scope_open(g);
    if (macaron) {
        x = feed_forward(g, &l->first, &l->first_norm, x, half);
    }
    x = l->light.expand.weight
            ? light_convolution(g, &l->light, &l->attention_norm, x, scene, full)
            : self_attention(g, &l->attention, &l->attention_norm, x, scene, full);
    scope_close(g, scope, x);
    if (l->conv_norm.weight) {
        x = scope_close(g, scope, conv_module(g, &l->conv, &l->conv_norm, x, call->gated, full));
    }
    x = feed_forward(g, &l->second, &l->second_norm, x, macaron ? half : full);
    scope_close(g, scope, x);
    return l->final_norm.weight ? layer_norm(g, &l->final_norm, x) : x;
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
    AUTO_FREE uint64_t *keys = allocate(distances.count, sizeof *keys);
    for (int i = 0; i < distances.count; i++) {
        keys[i] = random_key(g->step_key, RANDOM_POSITIONS, (uint64_t)(distances.most - i));
    }
    return dropout(g, table, stack->position_dropout, sequences_equal(g, distances.count, 1, keys));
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
        Tensor **kept = &cache->layers[i].attention.positions;
        tensor_release(g, *kept);
        *kept = tensor_hold(g, distances.count, width);
        Scope scope = scope_open(g);
        store_slice(g, *kept, 0, linear(g, &stack->layers[i].attention.position, table));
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
    Scene scene = {pass->pattern, .distances = pass->positions,
                   .wraps = pass->stack->positions == POSITION_WRAPPING,
                   .pictures = pass->pictures};
    LayerCall call = {layer, scene, .gain = g->training ? 1 / (1 - layer->drop_rate) : 1};
    if (pass->cache) {
        call.scene.history = &pass->cache->layers[index].attention;
        call.gated = &pass->cache->layers[index].gated;
    }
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
        history_free(g, &cache->layers[i].attention.keys);
        history_free(g, &cache->layers[i].attention.values);
        history_free(g, &cache->layers[i].gated);
        tensor_release(g, cache->layers[i].attention.positions);
    }
    free(TAKE(cache->layers));
}
