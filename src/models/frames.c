#include "models/frames.h"

#include "ops/movement.h"

const Sequences *frames_describe(Graph *g, const Example *examples, int count, int lead)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        lengths[i] = lead + examples[i].frames;
        keys[i] = examples[i].key;
    }
    return sequences_new(g, count, lengths, keys);
}

Frames frames_upload(Graph *g, const Example *examples, int count, int width, int lead)
{
    const Sequences *sequences = frames_describe(g, examples, count, lead);
    Tensor *x = tensor_new(g, sequences->rows, width);
    if (lead > 0) {
        graph_zero(g, x->data, tensor_bytes(x));
    }
    for (int i = 0; i < count; i++) {
        tensor_write(g, x, sequences->starts[i] + lead, examples[i].frames, examples[i].features);
    }
    return (Frames){x, sequences};
}

Frames frames_select(Graph *g, Frames all, const bool *kept)
{
    const Sequences *sequences = all.sequences;
    AUTO_FREE int32_t *lengths = allocate(sequences->count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(sequences->count, sizeof *keys);
    AUTO(tokens_free) Tokens rows = {0};
    int count = 0;
    for (int i = 0; i < sequences->count; i++) {
        if (!kept[i]) {
            continue;
        }
        for (int row = 0; row < sequences->lengths[i]; row++) {
            array_push(&rows, sequences->starts[i] + row);
        }
        lengths[count] = sequences->lengths[i];
        keys[count++] = sequences->keys[i];
    }
    if (count == sequences->count) {
        return all;
    }
    Tensor *x = gather_rows(g, all.x, rows.items, (int)rows.count);
    return (Frames){x, sequences_new(g, count, lengths, keys)};
}
