/* Writes what an ESPnet model computes, for comparison with ESPnet itself:
 *
 *   probe_espnet MODEL DATA_JSON OUT.safetensors
 *
 * From one training pass over all rows: loss, loss.TERM, gradient.NAME and statistic.NAME. */
#include <stdio.h>

#include "backends/backends.h"
#include "models/results.h"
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
    settings.base = string_copy(arguments[1]);
    Backend backend;
    if (!backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, error)) {
        return false;
    }
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    AUTO(dataset_free) Dataset dataset = {0};
    Model *model = model_open(arguments[1], &settings, error);
    /* Label smoothing counts the tokens of the rows that the model admits. */
    bool ok = model && model_load(model, g, 0, error) &&
              model_read_dataset(model, &settings, &arguments[2], 1, true, &dataset, error) &&
              probe(model, g, &dataset.corpus, arguments[3], error);
    model_close(model);
    graph_free(g);
    device_free(device);
    return ok;
}

int main(int count, char **arguments)
{
    Error error = {.message = "usage: probe_espnet MODEL DATA_JSON OUT.safetensors"};
    if (count != 4 || !run(arguments, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
