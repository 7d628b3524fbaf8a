/* From a name to an open model: finding its family, and what is the same for all of them. */
#include <assert.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/mindspeed.h"
#include "models/changes.h"
#include "models/checkpoint_format.h"
#include "models/locate.h"
#include "models/model.h"
#include "models/weights.h"
#include "settings/options.h"

static bool check_weights(const Model *model, const Settings *settings, Error *error)
{
    if (model->weights) {
        return weights_check(model, error) || FAIL_WITHIN(error, "%s", model->path);
    }
    return settings->command == COMMAND_TRAIN || settings->command == COMMAND_INFO ||
           FAIL(error, "%s is an architecture without weights; give a trained model", model->path);
}

bool family_takes(const Family *family, const char *option)
{
    return family->options && word_is_among(option, family->options);
}

/* "a or b". The caller frees it. */
static char *families_that_take(const char *option)
{
    AUTO(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        const char *name = FAMILIES[i]->name;
        if (family_takes(FAMILIES[i], option) && !(names.data && word_is_among(name, names.data))) {
            buffer_printf(&names, "%s%s", names.data ? "|" : "", name);
        }
    }
    assert(names.data);
    return choices_text(names.data);
}

static bool check_options(const Family *family, const Settings *settings, Error *error)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const Option *option = &OPTIONS[i];
        const char *field = (const char *)settings + option->offset;
        bool off = option->type == OPTION_FLAG && !*(const bool *)field;
        if (option->by_family && !family_takes(family, option->name) && !off &&
            settings_given(settings, field)) {
            AUTO_FREE char *families = families_that_take(option->name);
            return FAIL_USAGE(error, "--%s is for %s models, and this is %s %s model", option->name,
                              families, article(family->name), family->name);
        }
    }
    return true;
}

/* Puts the head that --decoder names first. Only validation decodes the others. */
static bool choose_head(Model *model, const Settings *settings, Error *error)
{
    for (int i = 1; i < model->head_count; i++) {
        const char *head = model->heads[i];
        if (string_equal(head, settings->decoder)) {
            model->heads[i] = model->heads[0];
            model->heads[0] = head;
        }
    }
    if (settings->decoder && !string_equal(settings->decoder, model->heads[0])) {
        return FAIL_USAGE(error, "--decoder %s: the model has no such head, only %s%s%s",
                          settings->decoder, model->heads[0], model->head_count > 1 ? " and " : "",
                          model->head_count > 1 ? model->heads[1] : "");
    }
    if (settings->command & (COMMAND_EVAL | COMMAND_TRANSCRIBE)) {
        model->head_count = 1;
    }
    return true;
}

/* For the options that the family has left without a value. */
static void give_defaults(const Model *model, Settings *settings)
{
    settings_fallback(settings, &settings->batch_size, "16");
    if (settings->command != COMMAND_TRAIN) {
        return;
    }
    bool untrained = model_began_untrained(model, settings);
    AUTO_FREE char *window = format_real((double)model->window_samples / model->sample_rate);
    settings_fallback(settings, &settings->maxdur, window);
    settings_fallback(settings, &settings->augment, "on");
    settings_fallback(settings, &settings->lr, untrained ? "1e-3" : "1e-4");
    settings_fallback(settings, &settings->sched, "cosine");
    settings_fallback(settings, &settings->warmup_ratio, "0.1");
    settings_fallback(settings, &settings->epochs, untrained ? "50" : "10");
}

static Model *open_as(const Family *family, const char *path, Settings *settings, Error *error)
{
    if (!check_options(family, settings, error)) {
        return NULL;
    }
    assert(family->size >= sizeof(Model));
    Model *model = allocate(1, family->size);
    *model = family->traits;
    model->family = family;
    model->path = settings->weights ? path_parent(settings->weights) : string_copy(path);
    if (!family->open(model, path, settings, error) || !check_weights(model, settings, error) ||
        !choose_head(model, settings, error)) {
        model_close(model);
        return NULL;
    }
    assert(model->sample_rate > 0 && model->window_samples > 0 && model->width > 0);
    assert(model->loss_count > 0 && model->head_count > 0);
    give_defaults(model, settings);
    model->trim_silence = settings->trim_silence;
    if (model->weights && settings->command == COMMAND_EXPORT) {
        weights_keep_types(model);
    }
    return model;
}

static const Family *family_of(const char *path)
{
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        if (FAMILIES[i]->recognises(path)) {
            return FAMILIES[i];
        }
    }
    return NULL;
}

/* The one that can make a regimen's batches. A regimen describes its model, so no file tells. */
static const Family *family_of_regimens(void)
{
    const Family *const *family = FAMILIES;
    while (!(*family)->batch_item) {
        family++;
    }
    return *family;
}

/* Whether it opens a model with `settings->weights` in place of that model's own. */
static bool takes_bare_weights(const Family *family)
{
    return family && family_takes(family, "architecture");
}

/* The model that a checkpoint of MindSpeed-MM's holds the weights of. The caller frees it. */
static char *find_architecture(const char *checkpoint, const Settings *settings, Error *error)
{
    if (settings->architecture) {
        AUTO_FREE char *path = model_locate(settings->architecture, error);
        if (path && !takes_bare_weights(family_of(path))) {
            error_set(error, "--architecture %s is not a model of FunASR's",
                      settings->architecture);
            return NULL;
        }
        return TAKE(path);
    }
    if (takes_bare_weights(family_of(checkpoint))) {
        return string_copy(checkpoint);
    }
    AUTO_FREE char *above = path_join(checkpoint, "..");
    if (mindspeed_recognises(above) && takes_bare_weights(family_of(above))) {
        return TAKE(above);
    }
    error_set_usage(
        error,
        "%s is a checkpoint of MindSpeed-MM's, which has no configuration or tokenizer; "
        "name the model that it was trained from with --architecture MODEL",
        checkpoint);
    return NULL;
}

static Model *open_mindspeed(const char *checkpoint, Settings *settings, Error *error)
{
    AUTO_FREE char *weights = mindspeed_find_weights(checkpoint, error);
    AUTO_FREE char *path = weights ? find_architecture(checkpoint, settings, error) : NULL;
    if (!path) {
        return NULL;
    }
    settings->weights = weights;
    Model *model = open_as(family_of(path), path, settings, error);
    settings->weights = NULL;
    if (model && !settings->only_checksum) {
        notice("the weights are those of %s", model->path);
    }
    return model;
}

static Model *open_with_changes(const char *checkpoint, Settings *settings, Error *error)
{
    AUTO_FREE char *base = path_join(checkpoint, CHANGES_BASE);
    const Family *family = family_of(base);
    if (!family) {
        error_set(error, "%s is a checkpoint of LoRA's, but %s holds no model", checkpoint, base);
        return NULL;
    }
    Model *model = open_as(family, base, settings, error);
    if (!model || !changes_open(model, checkpoint, error)) {
        model_close(model);
        return NULL;
    }
    free(model->path);
    model->path = string_copy(checkpoint);
    model->changes.resumed = settings->resuming;
    return model;
}

Model *model_open(const char *name, Settings *settings, Error *error)
{
    if (settings->regimen.arguments) {
        return open_as(family_of_regimens(), name, settings, error);
    }
    AUTO_FREE char *path = model_locate(name, error);
    if (!path || !checkpoint_check_folder(path, error)) {
        return NULL;
    }
    if (changes_in_folder(path)) {
        return open_with_changes(path, settings, error);
    }
    const Family *family = family_of(path);
    if (mindspeed_recognises(path) && (!family || takes_bare_weights(family))) {
        return open_mindspeed(path, settings, error);
    }
    if (family && settings->architecture && !settings->resuming) {
        error_set_usage(
            error, "--architecture is for a checkpoint folder of MindSpeed-MM's, and %s is not one",
            name);
        return NULL;
    }
    if (family) {
        return open_as(family, path, settings, error);
    }
    error_set(error, "%s is not a model: %s", name,
              path_is_folder(path) ? "it has no config.json, no .nemo file and no model.json, nor "
                                     "FunASR's config.yaml"
                                   : "give a .nemo file, the folder that holds config.json, or "
                                     "weights that lie beside their model.json or config.yaml");
    return NULL;
}

void model_close(Model *model)
{
    if (!model) {
        return;
    }
    if (model->family->close) {
        model->family->close(model);
    }
    parameters_free(&model->parameters);
    if (model->weights) {
        tensor_file_close(model->weights);
    }
    if (model->changes.tensors) {
        tensor_file_close(model->changes.tensors);
    }
    for (size_t i = 0; i < model->companions.count; i++) {
        free((char *)model->companions.items[i].stored.name);
        free(model->companions.items[i].values);
    }
    free(model->companions.items);
    free(model->path);
    free(model->text_folder);
    free(model);
}

bool model_began_untrained(const Model *model, const Settings *settings)
{
    if (!settings->resuming) {
        return !model->weights;
    }
    const char *base = settings->base;
    return string_ends_with(base, ".yaml") || string_ends_with(base, ".yml") ||
           string_ends_with(base, ".json");
}
