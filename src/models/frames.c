#include "models/frames.h"

Frames frames_upload(Graph *g, const Example *const *examples, int count, int width, int lead)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        lengths[i] = lead + examples[i]->frames;
        keys[i] = examples[i]->key;
    }
    const Sequences *sequences = sequences_new(g, count, lengths, keys);
    Tensor *x = tensor_new(g, sequences->rows, width);
    if (lead > 0) {
        graph_zero(g, x->data, tensor_bytes(x));
    }
    for (int i = 0; i < count; i++) {
        tensor_write(g, x, sequences->starts[i] + lead, examples[i]->frames, examples[i]->features);
    }
    return (Frames){x, sequences};
}
