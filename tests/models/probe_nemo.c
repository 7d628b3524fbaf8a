/* Writes what a NeMo model computes, for comparison with NeMo itself:
 *
 *   probe_nemo MODEL MANIFEST OUT.safetensors [ATT_CONTEXT]
 *
 * In evaluation mode, for row i: encoded.i, and the logits ctc.i and joint.i. Then, from one
 * training pass over all rows: loss, loss.HEAD, gradient.NAME and statistic.NAME. */
#include <stdio.h>

#include "backends/backends.h"
#include "models/nemo_results.h"
#include "settings/options.h"

static bool probe(const Model *model, Graph *g, const Corpus *corpus, const char *out, Error *error)
{
    int count = (int)corpus->utterances.count;
    AUTO_FREE Example *examples = allocate(count, sizeof *examples);
    AUTO(results_free) Results results = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        examples[i] =
            example_load(model, &corpus->utterances.items[i], i, (ExampleRecipe){.labels = true});
        const char *trouble = examples[i].problem ? examples[i].problem : examples[i].misfit;
        ok = !trouble || FAIL(error, "row %d: %s", i, trouble);
        if (ok) {
            results_add_outputs(&results, model, g, &examples[i], i);
        }
    }
    if (ok) {
        results_add_pass(&results, model, g, examples, count);
    }
    ok = ok && graph_check(g, error) && results_write(&results, out, error);
    for (int i = 0; i < count; i++) {
        example_free(&examples[i]);
    }
    return ok;
}

static bool run(char **arguments, Error *error)
{
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    const Option *context = option_find(COMMAND_TRAIN, "att-context", error);
    Backend backend;
    if (!option_set(&settings, context, arguments[4], SOURCE_FLAG, error) ||
        !backend_open(&(BackendRequest){"cpu"}, &backend, error)) {
        return false;
    }
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    AUTO(corpus_free) Corpus corpus = {0};
    Model *model = model_open(arguments[1], &settings, error);
    bool ok = model && model_load(model, g, 0, error) &&
              corpus_read(&corpus, arguments[2], error) &&
              probe(model, g, &corpus, arguments[3], error);
    model_close(model);
    graph_free(g);
    device_free(device);
    return ok;
}

int main(int count, char **arguments)
{
    Error error = {.message = "usage: probe_nemo MODEL MANIFEST OUT.safetensors [ATT_CONTEXT]"};
    if (count < 4 || count > 5 || !run(arguments, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
