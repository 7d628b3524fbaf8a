/* Writes what one of FunASR's models computes, for comparison with FunASR itself:
 *
 *   probe_funasr outputs|pass MODEL LIST OUT.safetensors [OPTION=VALUE...]
 *
 * In evaluation mode, for row i: features.i, and encoded.i, which the encoder makes of those alone.
 * With `pass`, labels.i, and from one training pass over all rows: loss, loss.TERM and
 * gradient.NAME. */
#include <stdio.h>
#include <string.h>

#include "models/funasr/funasr.h"
#include "models/probe.h"

static void add_outputs(Results *results, const Model *model, Graph *g, const Example *example,
                        int row)
{
    const Funasr *funasr = (const Funasr *)model;
    Shape shape = {2, {example->frames, funasr->feature_width}};
    float *features = results_add(results, string_format("features.%d", row), shape);
    Shape length = {1, {(int64_t)example->labels.count}};
    float *labels = results_add(results, string_format("labels.%d", row), length);
    for (size_t i = 0; i < example->labels.count; i++) {
        labels[i] = (float)example->labels.items[i];
    }
    if (example->frames == 0) {
        return;
    }
    memcpy(features, example->features, shape_elements(&shape) * sizeof *features);
    const Tensor *x =
        funasr_encode(funasr, g, frames_upload(g, example, 1, funasr->feature_width, 0));
    shape.sizes[1] = x->cols;
    graph_download(g, results_add(results, string_format("encoded.%d", row), shape), x->data,
                   tensor_bytes(x));
    graph_reset(g);
}

int main(int count, char **arguments)
{
    bool pass = count >= 5 && string_equal(arguments[1], "pass");
    if (count < 5 || (!pass && !string_equal(arguments[1], "outputs"))) {
        fprintf(stderr,
                "usage: probe_funasr outputs|pass MODEL LIST OUT.safetensors [OPTION=VALUE...]\n");
        return 1;
    }
    return probe_run(&(Probe){arguments[2], arguments[3], arguments[4], &arguments[5],
                              .admits = pass, .unlabelled = !pass, .add_outputs = add_outputs});
}
