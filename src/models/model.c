#include "models/model.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "data/stored.h"
#include "formats/checksum.h"
#include "formats/mindspeed.h"
#include "models/changes.h"
#include "models/espnet/family.h"
#include "models/funasr/family.h"
#include "models/locate.h"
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

static bool check_options(const Family *family, const Settings *settings, Error *error)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const Option *option = &OPTIONS[i];
        const char *field = (const char *)settings + option->offset;
        bool off = option->type == OPTION_FLAG && !*(const bool *)field;
        if (option->family && !word_is_among(family->name, option->family) && !off &&
            settings_given(settings, field)) {
            AUTO_FREE char *families = choices_text(option->family);
            return FAIL_USAGE(error, "--%s is for %s models, and this is a %s model", option->name,
                              families, family->name);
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

static Model *open_as(const Family *family, const char *path, Settings *settings, Error *error)
{
    Model *model =
        check_options(family, settings, error) ? family->open(path, settings, error) : NULL;
    if (!model || !check_weights(model, settings, error) || !choose_head(model, settings, error)) {
        model_close(model);
        return NULL;
    }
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

static bool is_funasr(const Family *family)
{
    return family && string_equal(family->name, OTHER_FUNASR_FAMILY.name);
}

/* The model that a checkpoint of MindSpeed-MM's holds the weights of. The caller frees it. */
static char *find_architecture(const char *checkpoint, const Settings *settings, Error *error)
{
    if (settings->architecture) {
        AUTO_FREE char *path = model_locate(settings->architecture, error);
        if (path && !is_funasr(family_of(path))) {
            error_set(error, "--architecture %s is not a model of FunASR's",
                      settings->architecture);
            return NULL;
        }
        return TAKE(path);
    }
    if (is_funasr(family_of(checkpoint))) {
        return string_copy(checkpoint);
    }
    AUTO_FREE char *above = path_join(checkpoint, "..");
    if (mindspeed_recognises(above) && is_funasr(family_of(above))) {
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
        return open_as(&ESPNET_FAMILY, name, settings, error);
    }
    AUTO_FREE char *path = model_locate(name, error);
    if (!path) {
        return NULL;
    }
    if (changes_in_folder(path)) {
        return open_with_changes(path, settings, error);
    }
    const Family *family = family_of(path);
    if (mindspeed_recognises(path) && (!family || is_funasr(family))) {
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
    model->family->close(model);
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
    return string_ends_with(settings->base, ".yaml") || string_ends_with(settings->base, ".yml");
}

bool model_check_size(const Model *model, const Device *device, Error *error)
{
    const Parameters *set = &model->parameters;
    double needed = 0;
    for (size_t i = 0; i < set->list.count; i++) {
        needed += (double)tensor_bytes(&set->list.items[i]->tensor) / MAX(set->shards, 1);
    }
    double present = (double)device->backend.memory_bytes;
    return needed <= present ||
           FAIL(error, "%s: its weights alone take %.1f GB, and %s has %.1f GB of memory",
                model->path, needed / 1e9, device->backend.description, present / 1e9);
}

bool model_load(Model *model, Graph *g, uint64_t seed, Error *error)
{
    if (!model_check_size(model, g->device, error)) {
        return false;
    }
    parameters_allocate(&model->parameters, g);
    if (!graph_check(g, error)) {
        return false;
    }
    parameters_initialise(&model->parameters, seed, model->weights != NULL);
    return !model->weights || weights_load(model, error) || FAIL_WITHIN(error, "%s", model->path);
}

bool model_checksum(const Model *model, uint32_t *checksum, Error *error)
{
    *checksum = 0;
    if (!model->weights) {
        return checksum_file(model->path, checksum, error);
    }
    const Strings *paths = tensor_file_paths(model->weights);
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        ok = checksum_file(paths->items[i], checksum, error);
    }
    const TensorFile *changes = model->changes.tensors;
    return ok && (!changes || checksum_file(tensor_file_paths(changes)->items[0], checksum, error));
}

static Verdict admit(void *context, const Utterance *utterance, Admission *admission, Error *cause)
{
    Model *model = context;
    return example_check_kind(model, utterance, admission->training, cause)
               ? model->family->admit(model, utterance, admission, cause)
               : ROW_UNREADABLE_AUDIO;
}

RowRules model_row_rules(Model *model, const Settings *settings, bool training)
{
    return (RowRules){
        .training = training,
        .shortest = settings->mindur,
        .longest = settings->maxdur > 0 ? settings->maxdur : INFINITY,
        .workers = (int)settings->workers,
        .heeds_hints = model && model->heeds_hints,
        .hears_channels = model && model->hears_channels,
        .admit = model ? admit : NULL,
        .model = model,
        .reading = settings->reading,
    };
}

bool model_admit_set(Model *model, Error *error)
{
    return !model->family->admit_set || model->family->admit_set(model, error);
}

bool model_read_dataset(Model *model, const Settings *settings, char *const *lists,
                        size_t list_count, bool training, Dataset *dataset, Error *error)
{
    RowRules rules = model_row_rules(model, settings, training);
    /* A score over some of a set's rows would pass for the score of the set. */
    return dataset_read(dataset, lists, list_count, &rules, error) &&
           dataset_limit_bad_rows(dataset, training ? settings->max_bad_share : 0, error) &&
           (!training || model_admit_set(model, error));
}

char *model_reference(const Model *model, const Utterance *utterance)
{
    char *spelled = model->family->reference ? model->family->reference(model, utterance) : NULL;
    bool lacks_text = !row_text(utterance, 0);
    return spelled || lacks_text ? spelled : string_copy(utterance->text);
}

void model_denominators(const Model *model, const double *counts, double *denominators)
{
    memcpy(denominators, counts, model->loss_count * sizeof *counts);
    if (model->family->settle_counts) {
        model->family->settle_counts(model, denominators);
    }
}

void model_means(const Model *model, const double *sums, const double *counts, double *means)
{
    model_denominators(model, counts, means);
    for (int i = 0; i < model->loss_count; i++) {
        means[i] = means[i] > 0 ? sums[i] / means[i] : NAN;
    }
}

double model_objective(const Model *model, const double *means)
{
    double objective = 0;
    for (int i = 0; i < model->loss_count; i++) {
        objective += model->losses[i].share > 0 ? model->losses[i].share * means[i] : 0;
    }
    return objective;
}
