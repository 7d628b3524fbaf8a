/* probe_optimizer "OPTIONS" WIDTH SIZE...: optimises tensors of those sizes as for a NeMo model.
 * Standard input has their values as floats, and then their gradients for each of --max-steps.
 * Standard output gets each step's rate as a double, and at the end the values. */
#include <stdio.h>

#include "backends/backends.h"
#include "train/optimizer.h"
#include "train/schedule.h"
#include "train/toy.h"

static bool read_tensors(Graph *g, Parameters *set, bool gradients)
{
    for (size_t i = 0; i < set->list.count; i++) {
        Parameter *parameter = set->list.items[i];
        Tensor *tensor = &parameter->tensor;
        AUTO_FREE float *values = allocate(tensor->cols, sizeof *values);
        if (fread(values, sizeof *values, tensor->cols, stdin) != (size_t)tensor->cols) {
            return false;
        }
        tensor->gradient = gradients ? parameter_gradient_memory(g, parameter) : NULL;
        parameter_store(parameter, gradients ? parameter->block->gradients : NULL, values);
    }
    return true;
}

static bool optimise(Graph *g, Model *model, const Settings *settings)
{
    Parameters *set = &model->parameters;
    Optimizer *optimizer = optimizer_new(g, set, settings);
    Schedule schedule = schedule_from(settings, model, settings->sched_steps);
    bool ok = read_tensors(g, set, false);
    for (int64_t step = 0; ok && step < settings->max_steps; step++) {
        double rate = schedule_rate(&schedule, step);
        ok = fwrite(&rate, sizeof rate, 1, stdout) == 1 && read_tensors(g, set, true);
        optimizer_measure(optimizer, g, 0);
        optimizer_update(optimizer, g, step + 1, rate, 1);
    }
    for (size_t i = 0; ok && i < set->list.count; i++) {
        const Tensor *tensor = &set->list.items[i]->tensor;
        AUTO_FREE float *values = allocate(tensor->cols, sizeof *values);
        parameter_download(g->device, tensor->parameter, values, tensor->data, 1);
        ok = fwrite(values, sizeof *values, tensor->cols, stdout) == (size_t)tensor->cols;
    }
    optimizer_free(optimizer);
    return ok;
}

int main(int count, char **arguments)
{
    Backend backend;
    Error error;
    if (count < 4 || !backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, &error)) {
        return 2;
    }
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    set_options(&settings, arguments[1]);
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    Model model = {.width = (int)strtol(arguments[2], NULL, 10), .warms_from_one = true};
    for (int i = 3; i < count; i++) {
        ParameterSpec spec = {.shape = {(int)strtol(arguments[i], NULL, 10)}};
        block_declare(&model.parameters);
        parameter_declare(&model.parameters, spec, "tensor%d", i);
    }
    parameters_allocate(&model.parameters, g);
    bool ok = optimise(g, &model, &settings);
    parameters_free(&model.parameters);
    graph_free(g);
    device_free(device);
    return ok ? 0 : 1;
}
