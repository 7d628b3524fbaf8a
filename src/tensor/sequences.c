#include "tensor/sequences.h"

static const Sequences *describe(Graph *g, int count, const int32_t *starts, const int32_t *lengths,
                                 const uint64_t *keys)
{
    /* One table, so one upload: the keys, the starts, the lengths. */
    size_t bytes = count * (sizeof *keys + 2 * sizeof *lengths);
    uint64_t *own_keys = arena_allocate(&g->arena, 1, bytes);
    int32_t *own_starts = (int32_t *)(own_keys + count);
    int32_t *own_lengths = own_starts + count;
    Sequences *sequences = arena_allocate(&g->arena, 1, sizeof *sequences);
    *sequences = (Sequences){.count = count,
                             .packed = true,
                             .starts = own_starts,
                             .lengths = own_lengths,
                             .keys = own_keys,
                             .spans.count = count};
    for (int i = 0; i < count; i++) {
        own_keys[i] = keys ? keys[i] : 0;
        own_starts[i] = starts ? starts[i] : sequences->rows;
        own_lengths[i] = lengths[i];
        sequences->packed &= own_starts[i] == sequences->rows;
        sequences->rows = MAX(sequences->rows, own_starts[i] + lengths[i]);
        sequences->spans.longest = MAX(sequences->spans.longest, lengths[i]);
    }
    Spans *spans = &sequences->spans;
    spans->keys = graph_lasting_constant(g, own_keys, bytes);
    if (spans->keys) {
        spans->starts = (const int32_t *)(spans->keys + count);
        spans->lengths = spans->starts + count;
    }
    return sequences;
}

const Sequences *sequences_new(Graph *g, int count, const int32_t *lengths, const uint64_t *keys)
{
    return describe(g, count, NULL, lengths, keys);
}

const Sequences *sequences_equal(Graph *g, int count, int length, const uint64_t *keys)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    for (int i = 0; i < count; i++) {
        lengths[i] = length;
    }
    return sequences_new(g, count, lengths, keys);
}

const Sequences *sequences_at(Graph *g, int count, const int32_t *starts, const int32_t *lengths)
{
    return describe(g, count, starts, lengths, NULL);
}

int32_t *row_positions(const Sequences *sequences, const Sequences *whole)
{
    int32_t *positions = allocate(sequences->rows, sizeof *positions);
    for (int s = 0; s < sequences->count; s++) {
        int first = whole ? whole->lengths[s] - sequences->lengths[s] : 0;
        for (int i = 0; i < sequences->lengths[s]; i++) {
            positions[sequences->starts[s] + i] = first + i;
        }
    }
    return positions;
}
