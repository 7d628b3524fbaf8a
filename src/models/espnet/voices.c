#include "models/espnet/voices.h"

#include "base/random.h"
#include "ops/slices.h"

Encoded voices_join(Graph *g, const Streams *voices)
{
    int each = voices->items[0].sequences->count;
    AUTO_FREE int32_t *lengths = allocate((size_t)voices->count * each, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate((size_t)voices->count * each, sizeof *keys);
    Tensor *frames[MAX_INPUTS];
    for (int voice = 0; voice < voices->count; voice++) {
        const Sequences *own = voices->items[voice].sequences;
        frames[voice] = voices->items[voice].frames;
        for (int i = 0; i < each; i++) {
            lengths[voice * each + i] = own->lengths[i];
            keys[voice * each + i] = random_redrawn(own->keys[i], voice);
        }
    }
    const Sequences *sequences = sequences_new(g, voices->count * each, lengths, keys);
    return (Encoded){join_rows(g, frames, voices->count), sequences};
}

Streams voices_part(Graph *g, const Encoded *joined, int count)
{
    const Sequences *all = joined->sequences;
    int each = all->count / count;
    Streams voices = {.count = count};
    for (int voice = 0, first = 0; voice < count; voice++, first += each) {
        const Sequences *own = sequences_new(g, each, all->lengths + first, all->keys + first);
        voices.items[voice] =
            (Encoded){slice_rows(g, joined->frames, all->starts[first], own->rows), own};
    }
    return voices;
}
