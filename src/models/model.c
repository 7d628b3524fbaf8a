/* What the commands do with a model that is open. open.c opens and closes it. */
#include "models/model.h"

#include <math.h>
#include <string.h>

#include "data/stored.h"
#include "formats/checksum.h"
#include "models/weights.h"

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

bool model_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    return !model->family->adapt || model->family->adapt(model, g, training, settings, error);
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
