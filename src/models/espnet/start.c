/* The weights that a new model begins with: drawn, borrowed from other models, or frozen. */
#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "models/espnet/espnet.h"
#include "models/weights.h"

static int rank_of(const Parameter *parameter)
{
    return weights_shape(parameter).rank;
}

static void fill_with(Parameter *parameter, Fill fill, double scale)
{
    parameter->spec.fill = fill;
    parameter->spec.scale = (float)scale;
}

/* Chainer's habits: LeCun's normal, and biases of zero but for the decoder's forget gates. */
static void fill_recurrent(Parameter *parameter)
{
    const char *name = parameter->name;
    if (string_equal(name, "dec.embed.weight")) {
        fill_with(parameter, FILL_NORMAL, 1);
    } else if (rank_of(parameter) > 1) {
        double inputs = (double)tensor_elements(&parameter->tensor) / parameter->spec.shape[0];
        fill_with(parameter, FILL_NORMAL, 1 / sqrt(inputs));
    } else if (string_starts_with(name, "dec.decoder.") && string_ends_with(name, ".bias_ih")) {
        fill_with(parameter, FILL_FORGET_GATE, 1);
    } else {
        fill_with(parameter, FILL_ZEROS, 0);
    }
}

/* Every vector starts at zero but a layer norm's weight; so batch norm's weight does too. */
static void fill_transformer(Parameter *parameter, Initialiser initialiser)
{
    const char *name = parameter->name;
    if (string_equal(name, "decoder.embed.0.weight")) {
        fill_with(parameter, FILL_NORMAL, 1);
    } else if (rank_of(parameter) > 1) {
        choose_fill(&parameter->spec, initialiser);
    } else if (rank_of(parameter) == 1 && !parameter->spec.statistic &&
               (parameter->spec.fill != FILL_ONES || strstr(name, ".conv_module.norm."))) {
        fill_with(parameter, FILL_ZEROS, 0);
    }
}

void espnet_choose_fills(Espnet *espnet, const Section *arguments)
{
    const char *kinds = "pytorch|xavier_uniform|xavier_normal|kaiming_uniform|kaiming_normal";
    bool recurrent = espnet->design == DESIGN_RNN;
    int kind = recurrent ? 0 : section_choice(arguments, "transformer_init", 0, kinds);
    const Parameters *set = &espnet->model.parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        if (recurrent) {
            fill_recurrent(set->list.items[i]);
        } else if (kind > 0) {
            fill_transformer(set->list.items[i], INITIALISE_TORCH + kind);
        }
    }
}

static size_t module_count(json_object *modules)
{
    return json_object_is_type(modules, json_type_array) ? json_object_array_length(modules) : 0;
}

static const char *module_at(json_object *modules, size_t index)
{
    return json_object_get_string(json_object_array_get_idx(modules, index));
}

/* ESPnet matches the start of a name, and not its whole parts. */
static bool lies_in(const char *name, const char *module)
{
    return module && module[0] && string_starts_with(name, module);
}

bool espnet_freeze(Espnet *espnet, Error *error)
{
    Model *model = &espnet->model;
    const Parameters *set = &model->parameters;
    json_object *modules = json_member(espnet->arguments, "freeze_mods");
    for (size_t m = 0; m < module_count(modules); m++) {
        bool found = false;
        for (size_t i = 0; i < set->list.count; i++) {
            if (lies_in(set->list.items[i]->name, module_at(modules, m))) {
                set->list.items[i]->tensor.trains = false;
                found = true;
            }
        }
        if (!found && module_at(modules, m)[0]) {
            return FAIL_USAGE(error, "--freeze-mods %s matches no tensor; their names are like %s",
                              module_at(modules, m), set->list.items[0]->name);
        }
    }
    return parameters_count(set, true) > 0 ||
           FAIL_USAGE(error, "--freeze-mods leaves nothing to train");
}

static bool runs_over_vocabulary(const char *name)
{
    static const char *const MODULES[] = {"ctc.",
                                          "dec.embed.",
                                          "dec.output.",
                                          "decoder.embed.0.",
                                          "decoder.output_layer.",
                                          "encoder.conditioning_layer."};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        found |= lies_in(name, MODULES[i]);
    }
    return found;
}

/* Without `modules_key`, it lends all. */
static bool check_lender(const Espnet *espnet, const char *flag, const char *key,
                         const char *modules_key, Error *error)
{
    const char *path = json_object_get_string(json_member(espnet->arguments, key));
    AUTO_FREE char *folder = path && path_is_regular_file(path) ? path_parent(path) : NULL;
    if (!folder || !folder_has(folder, "model.json")) {
        return true;
    }
    json_object *modules = modules_key ? json_member(espnet->arguments, modules_key) : NULL;
    bool vocabulary = false;
    bool encoder = false;
    for (size_t i = 0; i < espnet->model.parameters.list.count; i++) {
        const char *name = espnet->model.parameters.list.items[i]->name;
        bool lent = !modules_key;
        for (size_t m = 0; m < module_count(modules); m++) {
            lent |= lies_in(name, module_at(modules, m));
        }
        vocabulary |= lent && runs_over_vocabulary(name);
        encoder |= lent && lies_in(name, "enc");
    }
    AUTO_FREE char *lender = string_format("%s %s", flag, path);
    if (vocabulary && !espnet_compare_dictionary(espnet, lender, folder, error)) {
        return false;
    }
    if (encoder) {
        espnet_compare_hearing(espnet, lender, folder);
    }
    return true;
}

bool espnet_check_lenders(const Espnet *espnet, Error *error)
{
    if (espnet->model.weights) {
        return check_lender(espnet, "--resume", "resume", NULL, error);
    }
    return check_lender(espnet, "--enc-init", "enc_init", "enc_init_mods", error) &&
           check_lender(espnet, "--dec-init", "dec_init", "dec_init_mods", error);
}

typedef struct Lender {
    const TensorFile *file;
    bool language_model;
    StringMap matched; /* the names in its file that have found their place */
} Lender;

/* A language model's embedding and cells stand for the RNN decoder's. The caller frees the name. */
static char *name_in(const Lender *lender, const char *name)
{
    if (lender->language_model && string_starts_with(name, "dec.embed.")) {
        return string_format("predictor.%s", name + strlen("dec."));
    }
    if (lender->language_model && string_starts_with(name, "dec.decoder.")) {
        return string_format("predictor.rnn.%s", name + strlen("dec.decoder."));
    }
    return string_copy(name);
}

/* Without a parameter, it is a counter, which is only matched. */
static bool borrow(Lender *lender, const char *name, const Parameter *parameter, Error *error)
{
    AUTO_FREE char *theirs = name_in(lender, name);
    const StoredTensor *stored = tensor_file_find(lender->file, theirs);
    if (stored) {
        string_map_number(&lender->matched, stored->name, strlen(stored->name));
    }
    if (!parameter) {
        return true;
    }
    AUTO_FREE float *values = weights_check_shape(stored, theirs, weights_shape(parameter), error)
                                  ? weights_read(lender->file, stored, error)
                                  : NULL;
    if (values) {
        parameter_store(parameter, NULL, values);
    }
    return values != NULL;
}

/* The two models must have the same tensors in the module. */
static bool borrow_module(const Model *model, Lender *lender, const char *module, Error *error)
{
    bool found = false;
    size_t own = model->parameters.list.count;
    for (size_t i = 0; i < own + model->companions.count; i++) {
        const Companion *companion = i < own ? NULL : &model->companions.items[i - own];
        const Parameter *parameter = companion ? companion->twin : model->parameters.list.items[i];
        const char *name = companion ? companion->stored.name : parameter->name;
        found |= lies_in(name, module);
        if (lies_in(name, module) && !borrow(lender, name, parameter, error)) {
            return false;
        }
    }
    for (size_t i = 0; i < tensor_file_count(lender->file); i++) {
        const char *name = tensor_file_at(lender->file, i)->name;
        if (lies_in(name, module) && string_map_get(&lender->matched, name, strlen(name)) < 0) {
            return FAIL(error, "its tensor %s has no place in the new model", name);
        }
    }
    return found || FAIL(error, "no tensor's name starts so; they are like %s",
                         model->parameters.list.items[0]->name);
}

/* `part` is "enc" or "dec". */
static bool borrow_part(const Espnet *espnet, const char *part, Error *error)
{
    AUTO_FREE char *key = string_format("%s_init", part);
    AUTO_FREE char *modules_key = string_format("%s_init_mods", part);
    const char *path = json_object_get_string(json_member(espnet->arguments, key));
    json_object *modules = json_member(espnet->arguments, modules_key);
    if (!path) {
        return true;
    }
    TensorFile *file = espnet_open_weights(path, error);
    if (!file) {
        return FAIL_WITHIN(error, "--%s-init", part);
    }
    Lender lender = {file, tensor_file_find(file, "predictor.embed.weight") != NULL};
    bool ok = true;
    for (size_t i = 0; ok && i < module_count(modules); i++) {
        const char *module = module_at(modules, i);
        ok =
            !module[0] || borrow_module(&espnet->model, &lender, module, error) ||
            FAIL_WITHIN(error, "--%s-init %s, with %s in --%s-init-mods", part, path, module, part);
    }
    if (ok) {
        notice("--%s-init: %s %s from %s", part, counted(lender.matched.count, "tensor").text,
               lender.matched.count == 1 ? "comes" : "come", path);
    }
    string_map_free(&lender.matched);
    tensor_file_close(file);
    return ok;
}

bool espnet_borrow_weights(Espnet *espnet, Error *error)
{
    return borrow_part(espnet, "enc", error) && borrow_part(espnet, "dec", error);
}
