#include "nn/beam_cache.h"

#include "ops/movement.h"

enum { LEAST_SPARE_ROWS = 16 };

BeamCache beam_cache_new(Graph *g, const Transformer *stack, Tensor *memory,
                         const Sequences *memory_sequences)
{
    LayerCache *layers = allocate(stack->layer_count, sizeof *layers);
    for (int i = 0; i < stack->layer_count; i++) {
        layers[i].cross = project_memory(g, &stack->layers[i].cross, memory);
    }
    return (BeamCache){layers, stack, memory_sequences};
}

BeamCache beam_cache_after(const Transformer *stack, CachedPrefixes prefixes,
                           const Sequences *memory_sequences)
{
    LayerCache *layers = allocate(stack->layer_count, sizeof *layers);
    for (int i = 0; i < stack->layer_count; i++) {
        layers[i].cross = prefixes.layers[i].cross;
    }
    return (BeamCache){layers, stack, memory_sequences, prefixes};
}

void beam_cache_free(Graph *g, BeamCache *cache)
{
    for (int i = 0; cache->stack && i < cache->stack->layer_count; i++) {
        tensor_release(g, cache->layers[i].self.keys);
        tensor_release(g, cache->layers[i].self.values);
    }
    free(cache->layers);
    free(cache->slots);
    *cache = (BeamCache){0};
}

/* A parent's first child takes its slot, and the other hypotheses take those that are left. */
static void inherit_slots(const BeamCache *cache, const Lineage *hypotheses, int count,
                          int32_t *slots)
{
    AUTO_FREE bool *taken = allocate(cache->slot_count, sizeof *taken);
    for (int i = 0; i < count; i++) {
        int slot = cache->slots[hypotheses[i].parent];
        slots[i] = taken[slot] ? -1 : slot;
        taken[slot] = true;
    }
    for (int i = 0, vacant = 0; i < count; i++) {
        if (slots[i] < 0) {
            while (taken[vacant]) {
                vacant++;
            }
            slots[i] = vacant++;
        }
    }
}

/* The rows to copy in each store, and the size of a new one to copy them to, if that is above 0. */
typedef struct Moves {
    ARRAY(int32_t) from;
    ARRAY(int32_t) to;
    int new_rows;
} Moves;

static void move_rows(Graph *g, Tensor *source, Tensor **store, int width, const Moves *moves)
{
    Scope scope = scope_open(g);
    int count = (int)moves->from.count;
    Tensor *moved = count > 0 ? gather_rows(g, source, moves->from.items, count) : NULL;
    if (moves->new_rows > 0) {
        tensor_release(g, *store);
        *store = tensor_hold(g, moves->new_rows, width);
    }
    if (moved) {
        store_rows(g, *store, moves->to.items, moved);
    }
    scope_close(g, scope, NULL);
}

static int rows_before(const BeamCache *cache, Lineage hypothesis, int position)
{
    return position + (cache->prefixes.layers ? cache->prefixes.lengths[hypothesis.source] : 0);
}

/* Gives each hypothesis a slot that holds its parent's rows, and has room for one more. */
static void follow_parents(Graph *g, BeamCache *cache, const Lineage *hypotheses, int count,
                           int position)
{
    int longest = 0;
    for (int i = 0; i < count; i++) {
        longest = MAX(longest, rows_before(cache, hypotheses[i], position));
    }
    bool fits = position > 0 && longest < cache->slot_rows && count <= cache->slot_count;
    int slot_rows = fits ? cache->slot_rows : longest + MAX(position / 2, LEAST_SPARE_ROWS);
    int32_t *slots = allocate(count, sizeof *slots);
    for (int i = 0; i < count; i++) {
        slots[i] = i;
    }
    if (fits) {
        inherit_slots(cache, hypotheses, count, slots);
    }
    Moves moves = {.new_rows = fits ? 0 : count * slot_rows};
    bool from_prefixes = position == 0 && longest > 0;
    for (int i = 0; i < count && longest > 0; i++) {
        int from = from_prefixes ? cache->prefixes.starts[hypotheses[i].source]
                                 : cache->slots[hypotheses[i].parent] * cache->slot_rows;
        bool in_place = fits && from == slots[i] * slot_rows;
        for (int row = 0; row < rows_before(cache, hypotheses[i], position) && !in_place; row++) {
            array_push(&moves.from, from + row);
            array_push(&moves.to, slots[i] * slot_rows + row);
        }
    }
    for (int i = 0; i < cache->stack->layer_count; i++) {
        LayerCache *layer = &cache->layers[i];
        KeyValues source = from_prefixes ? cache->prefixes.layers[i].self : layer->self;
        move_rows(g, source.keys, &layer->self.keys, layer->cross.keys->cols, &moves);
        if (!cache->stack->layers[i].light.expand.weight) {
            move_rows(g, source.values, &layer->self.values, layer->cross.values->cols, &moves);
        }
    }
    free(moves.from.items);
    free(moves.to.items);
    free(cache->slots);
    cache->slots = slots;
    cache->slot_rows = slot_rows;
    cache->slot_count = fits ? cache->slot_count : count;
}

/* Neighbours with one source attend to it as one sequence, so that its keys are read once. */
static void share_memory(Graph *g, const Sequences *memory, const Lineage *hypotheses, int count,
                         TransformerInputs *inputs)
{
    AUTO_FREE int32_t *sharers = allocate(count, sizeof *sharers);
    AUTO_FREE int32_t *starts = allocate(count, sizeof *starts);
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    int groups = 0;
    for (int i = 0; i < count; i++) {
        int source = hypotheses[i].source;
        if (i == 0 || source != hypotheses[i - 1].source) {
            starts[groups] = memory->starts[source];
            lengths[groups++] = memory->lengths[source];
        }
        sharers[groups - 1]++;
    }
    inputs->memory_readers = sequences_new(g, groups, sharers, NULL);
    inputs->memory_sequences = sequences_at(g, groups, starts, lengths);
}

TransformerInputs beam_cache_advance(Graph *g, BeamCache *cache, const Lineage *hypotheses,
                                     int count, int position)
{
    follow_parents(g, cache, hypotheses, count, position);
    AUTO_FREE int32_t *starts = allocate(count, sizeof *starts);
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    for (int i = 0; i < count; i++) {
        starts[i] = cache->slots[i] * cache->slot_rows;
        lengths[i] = rows_before(cache, hypotheses[i], position) + 1;
    }
    TransformerInputs inputs = {.causal = true, .cache = cache->layers};
    inputs.sequences = sequences_equal(g, count, 1, NULL);
    inputs.whole = sequences_at(g, count, starts, lengths);
    share_memory(g, cache->memory_sequences, hypotheses, count, &inputs);
    return inputs;
}
