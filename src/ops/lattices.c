#include "ops/lattices.h"

Lattice *lattices_describe(Graph *g, const Sequences *frames, int rows, Labels labels, int classes)
{
    REQUIRE(g, frames->packed && frames->rows == rows);
    REQUIRE(g, labels.blank >= 0 && labels.blank < classes);
    Lattice *table = arena_allocate(&g->arena, frames->count, sizeof *table);
    int tokens = 0;
    for (int i = 0; i < frames->count && !g->failed; i++) {
        table[i] = (Lattice){.key = frames->keys[i],
                             .first_frame = frames->starts[i],
                             .frames = frames->lengths[i],
                             .first_token = tokens,
                             .labels = labels.lengths[i],
                             .first_prediction = tokens + i,
                             .scale = labels.scales ? labels.scales[i] : 1};
        REQUIRE(g, frames->lengths[i] > 0 && labels.lengths[i] >= 0);
        for (int u = 0; u < labels.lengths[i]; u++, tokens++) {
            int32_t token = labels.tokens[tokens];
            REQUIRE(g, token >= 0 && token < classes && token != labels.blank);
        }
    }
    return table;
}

Lattices lattices_upload(Graph *g, const Lattice *table, int count, Labels labels)
{
    int tokens = count > 0 ? table[count - 1].first_token + table[count - 1].labels : 0;
    /* Kernels offset the tokens' address, so there is always one. */
    const int32_t *host_tokens = tokens > 0 ? labels.tokens : &(const int32_t){0};
    return (Lattices){graph_constant(g, table, count * sizeof *table), count,
                      graph_constant(g, host_tokens, MAX(tokens, 1) * sizeof *host_tokens)};
}
