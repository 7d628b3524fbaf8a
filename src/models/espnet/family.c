/* Opening and saving a model.json with its weights, and the family's defaults. */
#include <string.h>

#include "base/path.h"
#include "models/espnet/dictionary.h"
#include "models/espnet/method.h"
#include "models/export.h"
#include "models/weights.h"
#include "settings/espnet_flags.h"

#define DESCRIPTION "model.json"

enum { MOST_DESCRIPTION_BYTES = 64 << 20, MOST_INPUTS = 1 << 16, MOST_CLASSES = 1 << 20 };

static char *folder_of(const char *path)
{
    return path_is_folder(path) ? string_copy(path) : path_parent(path);
}

/* Its weights may have any name, but another family's file may lie among them. */
static bool recognises(const char *path)
{
    static const char *const OTHERS[] = {".nemo", ".ckpt", ".yaml", ".yml", "config.json"};
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++) {
        if (string_ends_with(path, OTHERS[i]) && !path_is_folder(path)) {
            return false;
        }
    }
    AUTO_FREE char *folder = folder_of(path);
    return folder_has(folder, DESCRIPTION);
}

static bool read_size(json_object *value, const char *what, int most, int *size, Error *error)
{
    *size = json_object_get_int(value);
    return (json_object_is_type(value, json_type_int) && *size >= 1 && *size <= most) ||
           FAIL(error, "its %s is not a whole number from 1 to %d", what, most);
}

/* A model of several encoders has a list. */
static bool read_input_sizes(Espnet *espnet, json_object *value, Error *error)
{
    bool listed = json_object_is_type(value, json_type_array);
    size_t count = listed ? json_object_array_length(value) : 1;
    if (count < 1 || count > MAX_INPUTS) {
        return FAIL(error, "its idim lists %zu inputs, and not from 1 to %d", count, MAX_INPUTS);
    }
    espnet->input_count = (int)count;
    for (size_t i = 0; i < count; i++) {
        if (!read_size(listed ? json_object_array_get_idx(value, i) : value, "idim", MOST_INPUTS,
                       &espnet->input_sizes[i], error)) {
            return false;
        }
    }
    return true;
}

static json_object *list_input_sizes(const Espnet *espnet)
{
    if (espnet->input_count == 1) {
        return json_object_new_int(espnet->input_sizes[0]);
    }
    json_object *sizes = json_object_new_array();
    for (int i = 0; i < espnet->input_count; i++) {
        json_object_array_add(sizes, json_object_new_int(espnet->input_sizes[i]));
    }
    return sizes;
}

json_object *espnet_read_description(const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, DESCRIPTION);
    AUTO(buffer_free) Buffer text = {0};
    if (!file_read(path, MOST_DESCRIPTION_BYTES, &text, error)) {
        return NULL;
    }
    AUTO_JSON json_object *items = json_parse(text.data, text.length, error);
    if (!items) {
        error_prefix(error, "%s", path);
        return NULL;
    }
    if (json_length(items) != 3 ||
        !json_object_is_type(json_object_array_get_idx(items, 2), json_type_object)) {
        error_set(error, "%s is not an ESPnet recogniser's, which holds [idim, odim, arguments]",
                  path);
        return NULL;
    }
    return TAKE(items);
}

static bool read_description(Espnet *espnet, const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, DESCRIPTION);
    AUTO_JSON json_object *items = espnet_read_description(folder, error);
    if (!items) {
        return false;
    }
    espnet->arguments = json_object_get(json_object_array_get_idx(items, 2));
    return (read_input_sizes(espnet, json_object_array_get_idx(items, 0), error) &&
            read_size(json_object_array_get_idx(items, 1), "odim", MOST_CLASSES, &espnet->classes,
                      error)) ||
           FAIL_WITHIN(error, "%s", path);
}

/* The flags of the command at hand count, but a run keeps what it derived from its files. */
static void take_arguments(Espnet *espnet, json_object *given)
{
    bool resuming = espnet->arguments != NULL;
    espnet->arguments = resuming ? espnet->arguments : json_object_new_object();
    json_object_object_foreach(given, key, value)
    {
        if (!resuming || !(string_equal(key, "dict") || string_equal(key, "preprocess_conf") ||
                           string_equal(key, "resume"))) {
            json_object_object_add(espnet->arguments, key, json_object_get(value));
        }
    }
}

/* NULL for an architecture. */
static char *weights_path(const Espnet *espnet, const Settings *settings)
{
    const char *path = espnet->model.path;
    if (settings->regimen.arguments && !settings->resuming) {
        const char *snapshot = json_object_get_string(json_member(espnet->arguments, "resume"));
        return snapshot && snapshot[0] ? string_copy(snapshot) : NULL;
    }
    if (!path_is_folder(path)) {
        return string_equal(path_name(path), DESCRIPTION) ? NULL : string_copy(path);
    }
    static const char *const names[] = {ESPNET_WEIGHTS, "model.acc.best", "model.loss.best"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (folder_has(path, names[i])) {
            return path_join(path, names[i]);
        }
    }
    return NULL;
}

/* Early Transformers had other names, and stored their tables of positions. */
static char *modern_name(const char *name)
{
    static const char *const RENAMED[][2] = {{"encoder.input_layer.", "encoder.embed."},
                                             {"encoder.norm.", "encoder.after_norm."},
                                             {"decoder.output_norm.", "decoder.after_norm."}};
    if (string_ends_with(name, ".pe")) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(RENAMED); i++) {
        if (string_starts_with(name, RENAMED[i][0])) {
            return string_format("%s%s", RENAMED[i][1], name + strlen(RENAMED[i][0]));
        }
    }
    return string_copy(name);
}

TensorFile *espnet_open_weights(const char *path, Error *error)
{
    TensorFile *file = tensor_file_open(path, error);
    if (file && !tensor_file_rename(file, modern_name, error)) {
        tensor_file_close(TAKE(file));
    }
    return file;
}

static bool open_weights(Espnet *espnet, const Settings *settings, Error *error)
{
    AUTO_FREE char *path = weights_path(espnet, settings);
    if (!path) {
        return !path_is_folder(espnet->model.path) ||
               FAIL(error,
                    "%s has no model.acc.best and no model.loss.best; name the file of weights, or "
                    "model.json to train from scratch",
                    espnet->model.path);
    }
    espnet->model.weights = espnet_open_weights(path, error);
    if (settings->regimen.arguments &&
        !settings->resuming) { /* its model.json is yet to be written */
        free(espnet->model.path);
        espnet->model.path = TAKE(path);
    }
    return espnet->model.weights != NULL;
}

static bool choose_method(Espnet *espnet, Error *error)
{
    static const struct {
        const char *module;
        const Method *method;
        Design design;
    } MODULES[] = {
        {"e2e_asr:", &HYBRID_METHOD, DESIGN_RNN},
        {"e2e_asr_transformer:", &HYBRID_METHOD, DESIGN_TRANSFORMER},
        {"e2e_asr_conformer:", &HYBRID_METHOD, DESIGN_CONFORMER},
        {"e2e_asr_mix:", &MIXTURE_METHOD, DESIGN_RNN},
        {"e2e_asr_mix_transformer:", &MIXTURE_METHOD, DESIGN_TRANSFORMER},
        {"e2e_asr_mulenc:", &MULTI_ENCODER_METHOD, DESIGN_RNN},
        {"e2e_asr_maskctc:", &MASK_CTC_METHOD, DESIGN_TRANSFORMER},
        {"e2e_asr_transducer:", &TRANSDUCER_METHOD, DESIGN_RNN},
    };
    ConfigReader reader = {0};
    Section arguments = {&reader, espnet->arguments};
    const char *module = section_text(&arguments, "model_module", MODULES[0].module);
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        if (strstr(module, MODULES[i].module)) {
            espnet->method = MODULES[i].method;
            espnet->design = MODULES[i].design;
        }
    }
    if (!espnet->method) {
        section_refuse(&arguments, "model_module");
    }
    int encoders = section_int(&arguments, "num_encs", 1, 1, MAX_INPUTS);
    if (espnet->input_count > 0 && espnet->input_count != encoders) {
        section_fail(&arguments, "num_encs", "is %d, but idim has %d", encoders,
                     espnet->input_count);
    }
    espnet->input_count = encoders;
    espnet->voices = section_int(&arguments, "num_spkrs", 1, 1, MAX_VOICES);
    espnet->takes_spectra = espnet->design == DESIGN_RNN && espnet->input_count == 1 &&
                            espnet->method != &TRANSDUCER_METHOD &&
                            section_flag(&arguments, "use_frontend", false);
    return config_reader_finish(&reader, error);
}

static bool declare_network(Espnet *espnet, Error *error)
{
    ConfigReader reader = {0};
    Section arguments = {&reader, espnet->arguments};
    Blueprint blueprint = {&espnet->model.parameters, &arguments, .classes = espnet->classes,
                           .ctc = &espnet->ctc.output};
    espnet->terms = (Terms){ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT};
    espnet_declare_inputs(espnet, &blueprint);
    espnet->method->declare(espnet, &blueprint);
    if (espnet->model.width == 0) {
        espnet->model.width =
            espnet->input_count > 1
                ? espnet->encoder->width
                : section_int(&arguments, "adim", espnet->encoder->width, 1, MOST_INPUTS);
    }
    return config_reader_finish(&reader, error);
}

/* The decoder holds the attention as a module of its own, so a state dict lists it twice. */
static void add_twins(Model *model)
{
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        const Parameter *parameter = model->parameters.list.items[i];
        if (string_starts_with(parameter->name, "att.")) {
            AUTO_FREE char *name = string_format("dec.%s", parameter->name);
            weights_add_twin(model, name, parameter);
        }
    }
}

static void set_defaults(Settings *settings)
{
    if (settings->command != COMMAND_TRAIN) {
        return;
    }
    bool untrained = settings->base && string_equal(path_name(settings->base), DESCRIPTION);
    settings_default(settings, &settings->lr, untrained ? "1e-3" : "1e-4");
    settings_default(settings, &settings->clip, "5");
    settings_default(settings, &settings->epochs, untrained ? "30" : "10");
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    Espnet *espnet = (Espnet *)model;
    json_object *given = settings->regimen.arguments;
    AUTO_FREE char *folder = given && !settings->resuming ? NULL : folder_of(path);
    if (folder && !read_description(espnet, folder, error)) {
        return false;
    }
    if (given) {
        take_arguments(espnet, given);
    } else if (settings_given(settings, &settings->dropout)) {
        json_set_real(espnet->arguments, "dropout_rate", settings->dropout);
    }
    bool ok =
        espnet_arguments_complete(espnet->arguments, error) && choose_method(espnet, error) &&
        open_weights(espnet, settings, error) && espnet_open_text(espnet, settings, error) &&
        espnet_open_hearing(espnet, folder, settings, error) && declare_network(espnet, error) &&
        weights_add_counters(model, error) && (folder || espnet_check_lenders(espnet, error)) &&
        (!given || espnet_freeze(espnet, error)) && espnet_open_search(espnet, settings, error);
    if (!ok) {
        return folder && FAIL_WITHIN(error, "%s", model->path);
    }
    add_twins(model);
    set_defaults(settings);
    return true;
}

static void close_model(Model *model)
{
    Espnet *espnet = (Espnet *)model;
    espnet_close_search(espnet);
    espnet_close_hearing(espnet);
    espnet_close_text(espnet);
    espnet_close_inputs(espnet);
    if (espnet->method && espnet->method->close) {
        espnet->method->close(espnet);
    }
    free(espnet->own);
    if (espnet->encoder) {
        espnet->encoder->close(espnet->encoder);
    }
    if (espnet->decoder) {
        espnet->decoder->close(espnet->decoder);
    }
    free(espnet->unigram);
    json_object_put(espnet->arguments);
}

bool espnet_save_description(const Model *model, const char *folder, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    json_object *arguments = NULL;
    json_object_deep_copy(espnet->arguments, &arguments, NULL);
    AUTO_JSON json_object *items = json_object_new_array();
    json_object_array_add(items, list_input_sizes(espnet));
    json_object_array_add(items, json_object_new_int(espnet->classes));
    json_object_array_add(items, arguments);
    AUTO_FREE char *path = path_join(folder, DESCRIPTION);
    return espnet_save_hearing(espnet, folder, arguments, error) &&
           espnet_save_dictionary(espnet, folder, error) && json_write(path, items, error);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, ESPNET_WEIGHTS);
    return espnet_save_description(model, folder, error) &&
           weights_save_for_torch(model, path, error);
}

static bool adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    (void)g;
    Espnet *espnet = (Espnet *)model;
    bool borrows = settings->regimen.arguments && !model->weights;
    return (!borrows || espnet_borrow_weights(espnet, error)) &&
           espnet_review_augmentation(espnet, training, settings, error) &&
           espnet_adapt_hearing(espnet, training, settings, error);
}

static void copy_argument(const Espnet *espnet, const char *key, json_object *to)
{
    json_object *value = json_member(espnet->arguments, key);
    if (value) {
        json_object_object_add(to, key, json_object_get(value));
    }
}

static void describe(const Model *model, json_object *facts)
{
    static const char *const designs[] = {"rnn", "transformer", "conformer"};
    static const char *const keys[] = {"model_module", "etype", "atype", "elayers", "dlayers"};
    const Espnet *espnet = (const Espnet *)model;
    json_set_string(facts, "design", designs[espnet->design]);
    json_object_object_add(facts, "input_size", list_input_sizes(espnet));
    json_set_int(facts, "vocab_size", espnet->classes);
    json_set_int(facts, "width", espnet->encoder->width);
    json_set_int(facts, "subsampling", espnet->encoder->factor);
    json_set_int(facts, "encoders", espnet->input_count);
    json_set_int(facts, "speakers", espnet->voices);
    json_set_bool(facts, "front_end", espnet->takes_spectra);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        copy_argument(espnet, keys[i], facts);
    }
    if (espnet->method != &TRANSDUCER_METHOD) {
        copy_argument(espnet, "mtlalpha", facts);
    }
}

const Strings *espnet_token_names(const Model *model)
{
    return &((const Espnet *)model)->tokens;
}

static const ExportFormat EXPORTS[] = {{"espnet"}, {0}};

const Family ESPNET_FAMILY = {
    .name = "espnet",
    .options = "dropout|beam-size|nbest|decode-ctc-weight|lm|lm-conf|lm-weight|penalty|"
               "max-length-ratio|min-length-ratio|weights-ctc-dec|maskctc-n-iterations|"
               "maskctc-probability-threshold",
    .size = sizeof(Espnet),
    .traits = {.noam_leads = true},
    .recognises = recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .exports = EXPORTS,
    .describe = describe,
    .admit = espnet_admit,
    .admit_set = espnet_admit_set,
    .adapt = adapt,
    .feature_shape = espnet_feature_shape,
    .label = espnet_label,
    .featurize = espnet_featurize,
    .fetch = espnet_fetch,
    .reference = espnet_reference,
    .batch_item = espnet_batch_item,
    .settle_counts = espnet_settle_counts,
    .add_losses = espnet_add_losses,
    .transcribe = espnet_transcribe,
};
