#include "models/probe.h"

#include <stdio.h>
#include <string.h>

#include "backends/backends.h"
#include "data/plain_corpus.h"
#include "settings/options.h"

static bool write_results(const Probe *probe, const Model *model, Graph *g, const Corpus *corpus,
                          Error *error)
{
    int count = (int)corpus->utterances.count;
    AUTO_FREE Example *examples = allocate(count, sizeof *examples);
    AUTO(results_free) Results results = {0};
    ExampleRecipe recipe = {.labels = !probe->unlabelled};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        examples[i] = example_load(model, &corpus->utterances.items[i], i + 1, recipe);
        const char *trouble = examples[i].problem ? examples[i].problem : examples[i].misfit;
        ok = !trouble || FAIL(error, "row %d: %s", i, trouble);
        if (ok && probe->add_outputs) {
            probe->add_outputs(&results, model, g, &examples[i], i);
        }
    }
    if (ok && recipe.labels) {
        results_add_pass(&results, model, g, examples, count);
    }
    ok = ok && graph_check(g, error) && results_write(&results, probe->out, error);
    for (int i = 0; i < count; i++) {
        example_free(&examples[i]);
    }
    return ok;
}

static bool set_options(Settings *settings, char **options, Error *error)
{
    for (; options && *options; options++) {
        AUTO_FREE char *name = string_copy(*options);
        char *value = name;
        strsep(&value, "=");
        const Option *option = option_find(COMMAND_TRAIN, name, error);
        if (!option || !option_set(settings, option, value, SOURCE_FLAG, error)) {
            return false;
        }
    }
    return true;
}

static bool run(const Probe *probe, Error *error)
{
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    settings.base = string_copy(probe->model);
    Backend backend;
    if (!set_options(&settings, probe->options, error) ||
        !backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, error)) {
        return false;
    }
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    AUTO(dataset_free) Dataset dataset = {0};
    Model *model = model_open(probe->model, &settings, error);
    bool ok = model && model_load(model, g, 0, error) &&
              (probe->admits
                   ? model_read_dataset(model, &settings, &probe->list, 1, true, &dataset, error)
                   : corpus_read(&dataset.corpus, probe->list, error)) &&
              write_results(probe, model, g, &dataset.corpus, error);
    model_close(model);
    graph_free(g);
    device_free(device);
    return ok;
}

int probe_run(const Probe *probe)
{
    Error error;
    if (!run(probe, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
