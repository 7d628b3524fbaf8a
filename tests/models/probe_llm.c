/* Writes what a language model computes, for comparison with transformers:
 *
 *   probe_llm FOLDER JOB_JSON OUT.safetensors
 *
 * The job has `prompts` and `steps`; llm_results.h describes them and the results. With `save`, the
 * weights are also written there as FunASR's are. */
#include <stdio.h>

#include "backends/backends.h"
#include "models/llm_results.h"
#include "models/weights.h"

static bool probe(Graph *g, char **arguments, Error *error)
{
    AUTO(lone_llm_close) LoneLlm lone = {0};
    AUTO(results_free) Results results = {0};
    AUTO_JSON json_object *job = json_read_object(arguments[2], error);
    int steps = 1;
    const char *save = NULL;
    if (!job || !json_get_int(job, "steps", &steps, error) ||
        !json_get_string(job, "save", &save, error) ||
        !lone_llm_open(&lone, g, arguments[1], error) ||
        (save && !weights_save_for_torch(&lone.model, save, error))) {
        return false;
    }
    results_add_llm_search(&results, &lone.llm, g, json_member(job, "prompts"), steps);
    results_add_llm_pass(&results, &lone, g, json_member(job, "prompts"));
    return graph_check(g, error) && results_write(&results, arguments[3], error);
}

static bool run(char **arguments, Error *error)
{
    Backend backend;
    if (!backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, error)) {
        return false;
    }
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    bool ok = probe(g, arguments, error);
    graph_free(g);
    device_free(device);
    return ok;
}

int main(int count, char **arguments)
{
    Error error = {.message = "usage: probe_llm FOLDER JOB_JSON OUT.safetensors"};
    if (count != 4 || !run(arguments, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
