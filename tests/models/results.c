#include "models/results.h"

#include "formats/safetensors.h"
#include "models/weights.h"
#include "tensor/tape.h"

float *results_add(Results *results, const char *name, Shape shape)
{
    array_push(&results->tensors, (StoredTensor){name, shape, DTYPE_F32});
    array_push(&results->values, allocate(shape_elements(&shape), sizeof(float)));
    return results->values.items[results->values.count - 1];
}

void results_add_pass(Results *results, const Model *model, Graph *g, const Example *examples,
                      int count)
{
    double counts[MAX_LOSSES] = {0};
    Loss losses[MAX_LOSSES];
    for (int kind = 0; kind < model->loss_count; kind++) {
        for (int i = 0; i < count; i++) {
            counts[kind] += examples[i].counts[kind];
        }
    }
    double denominators[MAX_LOSSES];
    model_denominators(model, counts, denominators);
    for (int kind = 0; kind < model->loss_count; kind++) {
        losses[kind] = (Loss){kind, (float)(model->losses[kind].share / denominators[kind])};
    }
    g->training = true;
    g->recording = true;
    model->family->add_losses(model, g, examples, count, losses);
    tape_backward(g, 0);
    double sums[GRAPH_TOTALS];
    graph_collect(g, sums);
    double means[MAX_LOSSES];
    model_means(model, sums, counts, means);
    *results_add(results, string_copy("loss"), (Shape){0}) = (float)model_objective(model, means);
    for (int kind = 0; kind < model->loss_count; kind++) {
        *results_add(results, string_format("loss.%s", model->losses[kind].name), (Shape){0}) =
            (float)means[kind];
    }
    AUTO_FREE StoredTensor *stored = weights_list(model).list;
    for (size_t i = 0; i < model->parameters.list.count && !g->failed; i++) {
        const Parameter *parameter = model->parameters.list.items[i];
        const Tensor *tensor = &parameter->tensor;
        bool statistic = parameter->spec.statistic;
        if (statistic || tensor->gradient) {
            char *name =
                string_format("%s.%s", statistic ? "statistic" : "gradient", parameter->name);
            parameter_download(g->device, parameter, results_add(results, name, stored[i].shape),
                               statistic ? tensor->data : tensor->gradient, tensor->rows);
        }
    }
}

static void write_result(void *context, size_t index, Output *output)
{
    const Results *results = context;
    output_write(output, results->values.items[index],
                 shape_elements(&results->tensors.items[index].shape) * sizeof(float));
}

bool results_write(Results *results, const char *path, Error *error)
{
    return safetensors_write(path, results->tensors.items, results->tensors.count, write_result,
                             results, error);
}

void results_free(Results *results)
{
    for (size_t i = 0; i < results->tensors.count; i++) {
        free((char *)results->tensors.items[i].name);
        free(results->values.items[i]);
    }
    free(results->tensors.items);
    free(results->values.items);
}
