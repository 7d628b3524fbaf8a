#include "models/espnet/language_model.h"

#include "base/path.h"
#include "models/weights.h"
#include "nn/declare.h"
#include "ops/movement.h"
#include "ops/slices.h"

enum { MAX_WIDTH = 1 << 16 };

#define MODULES "espnet.nets.pytorch_backend.lm."

struct LanguageModel {
    Model model;    /* only its parameters and its file */
    float **values; /* of each parameter, on the host */
    Predictor network;
};

/* The two modules compute the same, and differ in their tensors' names. */
static bool is_sequential(const Section *description)
{
    const char *module = section_text(description, "model_module", "default");
    bool sequential =
        string_equal(module, "seq_rnn") || string_equal(module, MODULES "seq_rnn:SequentialRNNLM");
    if (!sequential && !string_equal(module, "default") &&
        !string_equal(module, MODULES "default:DefaultRNNLM")) {
        section_fail(description, "model_module",
                     "is %.200s; Stapes has the recurrent language models, default and seq_rnn, "
                     "and no Transformer one",
                     module);
    }
    return sequential;
}

/* A tied output layer is stored under both names, so tie_weights needs no reading. */
static void declare_network(LanguageModel *model, const Section *description, int classes)
{
    Predictor *network = &model->network;
    section_only(description, "backend", "pytorch");
    bool sequential = is_sequential(description);
    CellKind kind = section_choice(description, "type", 0, "lstm|gru") ? CELL_GRU : CELL_LSTM;
    int width = section_int(description, "unit", REQUIRED, 1, MAX_WIDTH);
    int inputs = sequential ? width : section_int(description, "embed_unit", width, 1, MAX_WIDTH);
    network->layer_count = section_int(description, "layer", REQUIRED, 1, MAX_PREDICTOR_LAYERS);

    Module root = {&model->model.parameters};
    block_declare(root.set);
    network->embedding = parameter_declare(root.set, (ParameterSpec){{classes, inputs}},
                                           "%s.weight", sequential ? "encoder" : "predictor.embed");
    for (int i = 0; i < network->layer_count; i++) {
        AUTO_FREE char *name = string_format("predictor.rnn.%d", i);
        AUTO_FREE char *suffix = string_format("_l%d", i);
        network->layers[i] = declare_rnn(&root, sequential ? "rnn" : name, sequential ? suffix : "",
                                         kind, i == 0 ? inputs : width, width, true);
    }
    network->output =
        declare_linear(&root, sequential ? "decoder" : "predictor.lo", width, classes, true);
}

/* ESPnet compares only the sizes. Nothing but its vocabulary marks a model of words. */
static void check_vocabulary(const Section *description, const Strings *tokens)
{
    static const char ADVICE[] = "It must be trained with the recogniser's dictionary; a "
                                 "word-level language model (--word-rnnlm) is not supported";
    int size = section_int(description, "n_vocab", (int)tokens->count, 1, INT_MAX);
    if ((size_t)size != tokens->count) {
        section_fail(description, "n_vocab", "is %d, but the recogniser has %zu tokens. %s", size,
                     tokens->count, ADVICE);
    }
    json_object *numbers = section_within(description, "char_list_dict").json;
    for (size_t i = 0; numbers && i < tokens->count; i++) {
        json_object *number = json_member(numbers, tokens->items[i]);
        uint64_t place = number ? json_object_get_uint64(number) : UINT64_MAX;
        if (place >= tokens->count || !string_equal(tokens->items[place], tokens->items[i])) {
            section_fail(description, "char_list_dict",
                         "does not have %.100s as token %zu, as the recogniser has. %s",
                         tokens->items[i], i, ADVICE);
        }
    }
}

static bool read_description(LanguageModel *model, const char *path, const Strings *tokens,
                             Error *error)
{
    AUTO_JSON json_object *json = json_read_object(path, error);
    if (!json) {
        return false;
    }
    ConfigReader reader = {0};
    Section description = {&reader, json};
    declare_network(model, &description, (int)tokens->count);
    check_vocabulary(&description, tokens);
    return config_reader_finish(&reader, error) || FAIL_WITHIN(error, "%s", path);
}

static bool read_values(LanguageModel *model, Error *error)
{
    const Parameters *set = &model->model.parameters;
    const TensorFile *file = model->model.weights;
    model->values = allocate(set->list.count, sizeof *model->values);
    bool ok = weights_check(&model->model, error);
    for (size_t i = 0; ok && i < set->list.count; i++) {
        Parameter *parameter = set->list.items[i];
        parameter->tensor.trains = false;
        model->values[i] = weights_read(file, tensor_file_find(file, parameter->name), error);
        ok = model->values[i] != NULL;
    }
    return ok;
}

static bool read_weights(LanguageModel *model, const char *path, Error *error)
{
    model->model.weights = tensor_file_open(path, error);
    if (!model->model.weights) {
        return false;
    }
    bool ok = read_values(model, error) || FAIL_WITHIN(error, "%s", path);
    tensor_file_close(TAKE(model->model.weights));
    return ok;
}

LanguageModel *language_model_open(const char *path, const char *description, const char *flag,
                                   const Strings *tokens, Error *error)
{
    if (!path_is_regular_file(path)) {
        error_set(error, "%s is no file; give a language model's weights, such as rnnlm.model.best",
                  path);
        return NULL;
    }
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *beside = path_join(folder, "model.json");
    if (!description && !path_exists(beside)) {
        error_set(error, "%s has no model.json beside it; name its own with %s", path, flag);
        return NULL;
    }
    LanguageModel *model = allocate(1, sizeof *model);
    if (!read_description(model, description ? description : beside, tokens, error) ||
        !read_weights(model, path, error)) {
        language_model_close(model);
        return NULL;
    }
    return model;
}

void language_model_close(LanguageModel *model)
{
    if (!model) {
        return;
    }
    for (size_t i = 0; model->values && i < model->model.parameters.list.count; i++) {
        free(model->values[i]);
    }
    free(model->values);
    parameters_free(&model->model.parameters);
    free(model);
}

/* Loading for each search costs little beside the search, and leaves the room to training. */
const Predictor *language_model_load(LanguageModel *model, Graph *g)
{
    Parameters *set = &model->model.parameters;
    Ranks *ranks = TAKE(g->ranks); /* each searches alone, with all of the weights */
    parameters_allocate(set, g);
    g->ranks = ranks;
    for (size_t i = 0; i < set->list.count && !g->failed; i++) {
        parameter_store(set->list.items[i], NULL, model->values[i]);
    }
    return &model->network;
}

void language_model_unload(LanguageModel *model)
{
    parameters_release(&model->model.parameters);
}

typedef struct Reading {
    Stepper stepper;
    LanguageModel *model;
    RnnState states[MAX_PREDICTOR_LAYERS]; /* held, with a row for each of the step before */
} Reading;

/* The rows' parents' part of a held state, which it lets go of. NULL stands for zeros. */
static Tensor *inherit(Graph *g, Tensor *held, const int32_t *parents, int count)
{
    Tensor *own = held && parents[0] >= 0 ? gather_rows(g, held, parents, count) : NULL;
    tensor_release(g, held);
    return own;
}

static Tensor *hold(Graph *g, const Tensor *x)
{
    Tensor *held = x ? tensor_hold(g, x->rows, x->cols) : NULL;
    if (held) {
        store_slice(g, held, 0, x);
    }
    return held;
}

static Tensor *step(Stepper *stepper, Graph *g, const BeamRow *rows, int count)
{
    Reading *reading = (Reading *)stepper;
    const Predictor *network = &reading->model->network;
    AUTO_FREE int32_t *parents = allocate(count, sizeof *parents);
    AUTO_FREE int32_t *latest = allocate(count, sizeof *latest);
    for (int i = 0; i < count; i++) {
        const Tokens *tokens = rows[i].tokens;
        parents[i] = rows[i].parent;
        latest[i] = tokens->count ? tokens->items[tokens->count - 1] : network->embedding->rows - 1;
    }
    Tensor *x = gather_rows(g, network->embedding, latest, count);
    for (int i = 0; i < network->layer_count; i++) {
        RnnState *held = &reading->states[i];
        RnnState before = {inherit(g, held->output, parents, count)};
        before.cell = inherit(g, held->cell, parents, count);
        RnnState after = rnn_step(g, &network->layers[i], x, before);
        held->output = hold(g, after.output);
        held->cell = hold(g, after.cell);
        x = after.output;
    }
    return linear(g, &network->output, x);
}

static void close_reading(Stepper *stepper, Graph *g)
{
    Reading *reading = (Reading *)stepper;
    for (int i = 0; i < reading->model->network.layer_count; i++) {
        tensor_release(g, reading->states[i].output);
        tensor_release(g, reading->states[i].cell);
    }
    language_model_unload(reading->model);
    free(reading);
}

Stepper *language_model_begin(LanguageModel *model, Graph *g)
{
    language_model_load(model, g);
    Reading *reading = allocate(1, sizeof *reading);
    *reading = (Reading){{step, close_reading}, model};
    return &reading->stepper;
}
