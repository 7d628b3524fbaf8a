#include "models/llm_results.h"

#include "base/path.h"
#include "models/weights.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "tensor/tape.h"

bool lone_llm_open(LoneLlm *lone, Graph *g, const char *folder, Error *error)
{
    Model *model = &lone->model;
    AUTO_FREE char *path =
        path_join(folder, folder_has(folder, "model.pt") ? "model.pt" : "model.safetensors");
    if (!llm_declare(&lone->llm, folder, &(Module){&model->parameters}, error)) {
        return false;
    }
    model->weights = tensor_file_open(path, error);
    if (!model->weights || !weights_check(model, error)) {
        return false;
    }
    parameters_allocate(&model->parameters, g);
    return graph_check(g, error) && weights_load(model, error);
}

void lone_llm_close(LoneLlm *lone)
{
    tensor_file_close(lone->model.weights);
    parameters_free(&lone->model.parameters);
    llm_free(&lone->llm);
    *lone = (LoneLlm){0};
}

/* Texts end to end. */
typedef struct Batch {
    Tokens tokens;
    Tokens lengths;
} Batch;

static void batch_free(Batch *batch)
{
    tokens_free(&batch->tokens);
    tokens_free(&batch->lengths);
}

/* Each prompt, followed by the first `taken` in its row of `greedy`. */
static Batch batch_of(json_object *prompts, const float *greedy, int steps, int taken)
{
    Batch batch = {0};
    for (size_t p = 0; p < json_object_array_length(prompts); p++) {
        json_object *prompt = json_object_array_get_idx(prompts, p);
        for (size_t i = 0; i < json_object_array_length(prompt); i++) {
            array_push(&batch.tokens, json_object_get_int(json_object_array_get_idx(prompt, i)));
        }
        for (int i = 0; i < taken; i++) {
            array_push(&batch.tokens, (int32_t)greedy[p * steps + i]);
        }
        array_push(&batch.lengths, (int32_t)json_object_array_length(prompt) + taken);
    }
    return batch;
}

static Tensor *states_of(Graph *g, const Llm *llm, const Batch *batch, TransformerInputs *inputs)
{
    inputs->sequences = sequences_new(g, (int)batch->lengths.count, batch->lengths.items, NULL);
    Tensor *x = qwen_embed(g, &llm->network, batch->tokens.items, inputs->sequences->rows);
    return qwen(g, &llm->network, x, inputs);
}

static Tensor *fetch_logits(Graph *g, const Llm *llm, Tensor *states, float *values)
{
    Tensor *logits = linear(g, &llm->network.output, states);
    graph_download(g, values, logits->data, tensor_bytes(logits));
    return logits;
}

static void add_gradients(Results *results, const Parameters *set, Graph *g)
{
    for (size_t i = 0; i < set->list.count && !g->failed; i++) {
        const Parameter *parameter = set->list.items[i];
        const Tensor *tensor = &parameter->tensor;
        if (tensor->gradient) {
            float *values = results_add(results, string_format("gradient.%s", parameter->name),
                                        weights_shape(parameter));
            parameter_download(g->device, parameter, values, tensor->gradient, tensor->rows);
        }
    }
}

void results_add_llm_pass(Results *results, const LoneLlm *lone, Graph *g, json_object *prompts)
{
    const Llm *llm = &lone->llm;
    AUTO(batch_free) Batch batch = batch_of(prompts, NULL, 0, 0);
    TransformerInputs inputs = {0};
    g->training = g->recording = false;
    Shape shape = {2, {(int64_t)batch.tokens.count, llm->vocabulary}};
    fetch_logits(g, llm, states_of(g, llm, &batch, &inputs),
                 results_add(results, string_copy("logits"), shape));

    AUTO(tokens_free) Tokens rows = {0};
    AUTO(tokens_free) Tokens targets = {0};
    for (int s = 0; s < inputs.sequences->count; s++) {
        for (int i = 1; i < inputs.sequences->lengths[s]; i++) {
            array_push(&rows, inputs.sequences->starts[s] + i - 1);
            array_push(&targets, batch.tokens.items[inputs.sequences->starts[s] + i]);
        }
    }
    graph_reset(g);
    g->training = g->recording = true;
    int count = (int)rows.count;
    Scope scope = scope_open(g);
    Tensor *states = gather_rows(g, states_of(g, llm, &batch, &inputs), rows.items, count);
    cross_entropy(g, &llm->network.output, states, (Targets){targets.items},
                  (Loss){0, 1.0f / (float)count});
    scope_close(g, scope, NULL);
    tape_backward(g, 0);
    double sums[GRAPH_TOTALS];
    graph_collect(g, sums);
    *results_add(results, string_copy("loss"), (Shape){0}) = (float)(sums[0] / count);
    add_gradients(results, &lone->model.parameters, g);
    graph_reset(g);
}

/* The logits after each text of the batch. */
static Tensor *next_logits(Graph *g, const Llm *llm, const Batch *batch, TransformerInputs inputs,
                           float *values)
{
    Tensor *states = states_of(g, llm, batch, &inputs);
    AUTO(tokens_free) Tokens last = {0};
    for (int s = 0; s < inputs.sequences->count; s++) {
        array_push(&last, inputs.sequences->starts[s] + inputs.sequences->lengths[s] - 1);
    }
    return fetch_logits(g, llm, gather_rows(g, states, last.items, (int)last.count), values);
}

void results_add_llm_search(Results *results, const Llm *llm, Graph *g, json_object *prompts,
                            int steps)
{
    AUTO(batch_free) Batch fresh = batch_of(prompts, NULL, 0, 0);
    int count = (int)fresh.lengths.count;
    Shape shape = {3, {steps, count, llm->vocabulary}};
    float *greedy = results_add(results, string_copy("greedy"), (Shape){2, {count, steps}});
    float *cached = results_add(results, string_copy("cached"), shape);
    float *uncached = results_add(results, string_copy("uncached"), shape);

    g->training = g->recording = false;
    AUTO_FREE int32_t *starts = allocate((size_t)count + 1, sizeof *starts);
    for (int s = 0; s < count; s++) {
        starts[s + 1] = starts[s] + fresh.lengths.items[s] + steps;
    }
    const LayerCache *cache = transformer_cache(g, &llm->network.stack, NULL, starts[count]);
    for (int step = 0; step < steps; step++) {
        Scope scope = scope_open(g);
        size_t offset = (size_t)step * count * llm->vocabulary;
        AUTO(batch_free) Batch whole = batch_of(prompts, greedy, steps, step);
        next_logits(g, llm, &whole, (TransformerInputs){0}, uncached + offset);
        TransformerInputs inputs = {.cache = cache,
                                    .whole = sequences_at(g, count, starts, whole.lengths.items)};
        best_classes(g, next_logits(g, llm, &fresh, inputs, cached + offset), fresh.tokens.items);
        for (int s = 0; s < count; s++) {
            greedy[s * steps + step] = (float)fresh.tokens.items[s];
            fresh.lengths.items[s] = 1;
        }
        scope_close(g, scope, NULL);
    }
    graph_reset(g);
}
