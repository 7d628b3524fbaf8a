/* A batch's examples to the features that its encoders take. */
#include "models/espnet/front_end.h"

void espnet_declare_inputs(Espnet *espnet, Blueprint *blueprint)
{
    blueprint->input_size = espnet->input_sizes[0];
    if (espnet->takes_spectra) {
        espnet->front_end = array_front_end_declare(espnet, blueprint);
    }
}

void espnet_close_inputs(Espnet *espnet)
{
    array_front_end_close(espnet->front_end);
}

static const Sequences *frames_of(Graph *g, const Example *examples, int count, int input)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        lengths[i] = input ? examples[i].other_inputs[input - 1].frames : examples[i].frames;
        keys[i] = examples[i].key;
    }
    return sequences_new(g, count, lengths, keys);
}

static Encoded upload_input(Graph *g, const Example *examples, int count, int input, int size)
{
    const Sequences *sequences = frames_of(g, examples, count, input);
    Tensor *features = tensor_new(g, sequences->rows, size);
    for (int i = 0; i < count; i++) {
        tensor_write(g, features, sequences->starts[i], sequences->lengths[i],
                     input ? examples[i].other_inputs[input - 1].features : examples[i].features);
    }
    return (Encoded){features, sequences};
}

Streams espnet_inputs(const Espnet *espnet, Graph *g, const Example *examples, int count)
{
    if (espnet->front_end) {
        return array_front_end_run(g, espnet->front_end, examples,
                                   frames_of(g, examples, count, 0));
    }
    Streams features = {.count = espnet->input_count};
    for (int i = 0; i < features.count; i++) {
        features.items[i] = upload_input(g, examples, count, i, espnet->input_sizes[i]);
    }
    return features;
}
