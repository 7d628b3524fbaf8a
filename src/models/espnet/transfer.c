/* Transfer learning: the modules that a new model borrows from others, or freezes. */
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "models/espnet/dictionary.h"
#include "models/espnet/method.h"
#include "models/espnet/refit.h"
#include "models/weights.h"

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
    for (size_t m = 0; m < json_length(modules); m++) {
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

static char *plain_name(const Espnet *espnet, const char *name)
{
    return espnet->method->plain_name ? espnet->method->plain_name(espnet, name)
                                      : string_copy(name);
}

/* A module to borrow may go by its name in either model. */
static bool is_asked_for(const Espnet *espnet, const char *name, const char *module)
{
    AUTO_FREE char *plain = plain_name(espnet, name);
    return lies_in(name, module) || (plain && lies_in(plain, module));
}

static const char *argument_text(json_object *arguments, const char *key)
{
    const char *text = json_object_get_string(json_member(arguments, key));
    return text ? text : "";
}

/* Only the Conformer's own module heeds --rel-pos-type. */
static bool has_legacy_positions(json_object *arguments)
{
    return strstr(argument_text(arguments, "model_module"), "e2e_asr_conformer:") &&
           strstr(argument_text(arguments, "transformer_encoder_pos_enc_layer_type"), "rel_pos") &&
           !string_equal(argument_text(arguments, "rel_pos_type"), "latest");
}

/* The two forms have the same tensors. */
static void compare_positions(const Espnet *espnet, const char *lender, const char *folder)
{
    Error ignored;
    AUTO_JSON json_object *items = espnet_read_description(folder, &ignored);
    bool legacy = has_legacy_positions(espnet->arguments);
    if (items && has_legacy_positions(json_object_array_get_idx(items, 2)) != legacy) {
        notice("warning: %s was trained %s legacy relative positions and this model is %s them, so "
               "its attention must learn anew where frames lie",
               lender, legacy ? "without" : "with", legacy ? "with" : "without");
    }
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
        for (size_t m = 0; m < json_length(modules); m++) {
            lent |= is_asked_for(espnet, name, module_at(modules, m));
        }
        vocabulary |= lent && espnet_runs_over_vocabulary(name);
        encoder |= lent && lies_in(name, "enc");
    }
    AUTO_FREE char *lender = string_format("%s %s", flag, path);
    if (vocabulary && !espnet_compare_dictionary(espnet, lender, folder, error)) {
        return false;
    }
    if (encoder) {
        espnet_compare_hearing(espnet, lender, folder);
        compare_positions(espnet, lender, folder);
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
    const Espnet *borrower;
    const TensorFile *file;
    bool language_model;
    StringMap matched;  /* the names in its file that have found their place */
    StringMap served;   /* the borrower's names that have found a tensor */
    StringMap unsuited; /* the streams that it has passed over */
} Lender;

/* A language model's embedding and cells stand for the RNN decoder's, or for a transducer's, whose
 * names end in the number of a layer. The caller frees the name. */
static char *name_in(const Lender *lender, const char *name)
{
    if (lender->language_model && string_starts_with(name, "dec.embed.")) {
        return string_format("predictor.%s", name + strlen("dec."));
    }
    if (lender->language_model && string_starts_with(name, "dec.decoder.")) {
        const char *rest = name + strlen("dec.decoder.");
        size_t length = strlen(rest) - (string_ends_with(rest, "_l0") ? strlen("_l0") : 0);
        return string_format("predictor.rnn.%.*s", (int)length, rest);
    }
    return string_copy(name);
}

/* An entry of the model's state dict. A counter has no parameter. */
typedef struct Entry {
    const char *name;
    const Parameter *parameter;
} Entry;

static size_t entry_count(const Model *model)
{
    return model->parameters.list.count + model->companions.count;
}

static Entry entry_at(const Model *model, size_t index)
{
    size_t own = model->parameters.list.count;
    if (index < own) {
        return (Entry){model->parameters.list.items[index]->name,
                       model->parameters.list.items[index]};
    }
    const Companion *companion = &model->companions.items[index - own];
    return (Entry){companion->stored.name, companion->twin};
}

/* `name` is the entry's own, or its plain one. */
static bool borrow(Lender *lender, Entry entry, const char *name, Error *error)
{
    AUTO_FREE char *theirs = name_in(lender, name);
    const StoredTensor *stored = tensor_file_find(lender->file, theirs);
    if (stored) {
        string_map_number(&lender->matched, stored->name, strlen(stored->name));
        string_map_number(&lender->served, entry.name, strlen(entry.name));
    }
    if (!entry.parameter) {
        return true;
    }
    AUTO_FREE float *values =
        espnet_refit(lender->borrower, lender->file, theirs, entry.parameter, error);
    if (values) {
        parameter_store(entry.parameter, NULL, values);
    }
    return values != NULL;
}

/* Whether the lender has only the plain name of some tensor of the module. */
static bool lends_plainly(const Lender *lender, const char *module)
{
    const Espnet *espnet = lender->borrower;
    for (size_t i = 0; i < entry_count(&espnet->model); i++) {
        const char *name = entry_at(&espnet->model, i).name;
        AUTO_FREE char *plain = plain_name(espnet, name);
        if (plain && is_asked_for(espnet, name, module) && !tensor_file_find(lender->file, name) &&
            tensor_file_find(lender->file, plain)) {
            return true;
        }
    }
    return false;
}

/* Of several encoders, the length of the name's start that tells whose tensor it is, as "enc.1." or
 * "dec.att.1." do; or 0. */
static size_t stream_prefix(const Espnet *espnet, const char *name)
{
    AUTO_FREE char *plain = plain_name(espnet, name);
    bool of_stream =
        espnet->input_count > 1 && plain && (!lies_in(name, "dec.") || lies_in(name, "dec.att."));
    return of_stream ? strcspn(name, "0123456789") + strlen("0.") : 0;
}

/* Whether a plain lender has every tensor under the prefix, in the same shape. */
static bool suits_stream(const Lender *lender, const char *prefix)
{
    const Model *model = &lender->borrower->model;
    for (size_t i = 0; i < entry_count(model); i++) {
        Entry entry = entry_at(model, i);
        Error unused;
        AUTO_FREE char *plain =
            lies_in(entry.name, prefix) ? plain_name(lender->borrower, entry.name) : NULL;
        if (plain && !weights_check_shape(tensor_file_find(lender->file, plain), plain,
                                          weights_shape(entry.parameter), &unused)) {
            return false;
        }
    }
    return true;
}

/* A stream of another shape than a plain lender's is passed over, unless the module names it. */
static bool passes_over(Lender *lender, const char *name, const char *module)
{
    int length = (int)stream_prefix(lender->borrower, name);
    AUTO_FREE char *prefix = string_format("%.*s", length, name);
    if (length == 0 || lies_in(module, prefix) || suits_stream(lender, prefix)) {
        return false;
    }
    size_t known = lender->unsuited.count;
    string_map_number(&lender->unsuited, prefix, length);
    if (lender->unsuited.count > known && !lies_in(name, "dec.")) {
        notice("warning: %.*s has another shape than the lender's, and starts afresh", length - 1,
               name);
    }
    return true;
}

static bool has_module(const Model *model, const char *module)
{
    bool found = false;
    for (size_t i = 0; i < entry_count(model); i++) {
        found |= lies_in(entry_at(model, i).name, module);
    }
    return found;
}

/* The two models must have the same tensors in the module, but for those that no plain model has.
 */
static bool borrow_module(Lender *lender, const char *module, Error *error)
{
    const Espnet *espnet = lender->borrower;
    const Model *model = &espnet->model;
    bool plainly = lends_plainly(lender, module);
    /* Between models of one kind, "att.0." does not also mean the att.1. of another stream. */
    bool literally = !plainly && has_module(model, module);
    bool found = false;
    for (size_t i = 0; i < entry_count(model); i++) {
        Entry entry = entry_at(model, i);
        if (literally ? !lies_in(entry.name, module) : !is_asked_for(espnet, entry.name, module)) {
            continue;
        }
        found = true;
        if (plainly && passes_over(lender, entry.name, module)) {
            continue;
        }
        AUTO_FREE char *name = plainly ? plain_name(espnet, entry.name) : string_copy(entry.name);
        if (name && !borrow(lender, entry, name, error)) {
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
    Lender lender = {espnet, file, tensor_file_find(file, "predictor.embed.weight") != NULL};
    bool ok = true;
    for (size_t i = 0; ok && i < json_length(modules); i++) {
        const char *module = module_at(modules, i);
        ok =
            !module[0] || borrow_module(&lender, module, error) ||
            FAIL_WITHIN(error, "--%s-init %s, with %s in --%s-init-mods", part, path, module, part);
    }
    if (ok) {
        notice("--%s-init: %s %s from %s", part, counted(lender.served.count, "tensor").text,
               lender.served.count == 1 ? "comes" : "come", path);
    }
    string_map_free(&lender.matched);
    string_map_free(&lender.served);
    string_map_free(&lender.unsuited);
    tensor_file_close(file);
    return ok;
}

bool espnet_borrow_weights(Espnet *espnet, Error *error)
{
    return borrow_part(espnet, "enc", error) && borrow_part(espnet, "dec", error);
}
