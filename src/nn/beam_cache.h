/* A Transformer decoder's cache for a search whose hypotheses fork and die. Each has a slot of
 * rows, which its first child inherits, so only forks are copied. It grows with the hypotheses. */
#pragma once

#include "nn/transformer.h"

/* What an ordinary cache already holds for each sequence of the memory, such as a prompt. */
typedef struct CachedPrefixes {
    const LayerCache *layers;
    const int32_t *starts;
    const int32_t *lengths;
} CachedPrefixes;

typedef struct BeamCache {
    LayerCache *layers;
    const Transformer *stack;
    const Sequences *memory_sequences;
    CachedPrefixes prefixes; /* all NULL without any */
    int slot_count;
    int slot_rows;
    int32_t *slots; /* of the latest step's hypotheses */
} BeamCache;

/* The keys and values of `memory` go in the innermost scope. The rest is held until it is freed. */
BeamCache beam_cache_new(Graph *g, const Transformer *stack, Tensor *memory,
                         const Sequences *memory_sequences);
/* One whose hypotheses follow the prefixes. It borrows those, and their view of the memory. */
BeamCache beam_cache_after(const Transformer *stack, CachedPrefixes prefixes,
                           const Sequences *memory_sequences);
void beam_cache_free(Graph *g, BeamCache *cache);

typedef struct Lineage {
    int source; /* its sequence of the memory */
    int parent; /* among the step before's hypotheses; unused at position 0 */
} Lineage;

/* Makes room for each hypothesis's token at `position` after its prefix, which is 0 or follows
 * the step before's, and gives what the stack needs to run on those tokens. */
TransformerInputs beam_cache_advance(Graph *g, BeamCache *cache, const Lineage *hypotheses,
                                     int count, int position);
