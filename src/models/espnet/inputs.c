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

static Encoded upload_input(Graph *g, const Example *examples, int count, int input, int size)
{
    AUTO_FREE Example *views = allocate(count, sizeof *views); /* with that input as their own */
    for (int i = 0; i < count; i++) {
        views[i] = examples[i];
        if (input > 0) {
            views[i].features = examples[i].other_inputs[input - 1].features;
            views[i].frames = examples[i].other_inputs[input - 1].frames;
        }
    }
    Frames features = frames_upload(g, views, count, size, 0);
    return (Encoded){features.x, features.sequences};
}

Streams espnet_inputs(const Espnet *espnet, Graph *g, const Example *examples, int count)
{
    if (espnet->front_end) {
        return array_front_end_run(g, espnet->front_end, examples,
                                   frames_describe(g, examples, count, 0));
    }
    Streams features = {.count = espnet->input_count};
    for (int i = 0; i < features.count; i++) {
        features.items[i] = upload_input(g, examples, count, i, espnet->input_sizes[i]);
    }
    return features;
}
