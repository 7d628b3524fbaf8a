#include "models/lora.h"

#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "base/path.h"
#include "models/changes.h"
#include "models/weights.h"

/* Adapters start at no change and move few numbers, so they take larger steps than whole weights.
 * The ceiling is the rate at which the families train from scratch. */
#define RATE_FACTOR 20
#define HIGHEST_DEFAULT_RATE 1e-3

#define OPENING_BYTES ((size_t)64 << 20) /* of a model's configuration and tokenizer */

static bool is_new(const Model *model, const Parameter *parameter)
{
    return parameter->block->fresh || (parameter->spec.per_token && model->growth.count > 0);
}

static void give_defaults(Settings *settings)
{
    settings_default(settings, &settings->lora_alpha, "%" PRId64, 2 * settings->lora);
    if (settings->lr < HIGHEST_DEFAULT_RATE) {
        settings_default(settings, &settings->lr, "%g",
                         fmin(RATE_FACTOR * settings->lr, HIGHEST_DEFAULT_RATE));
    }
}

static bool check_request(const Model *model, const Settings *settings, Error *error)
{
    const Changes *changes = &model->changes;
    if (settings->resuming && changes->rank != settings->lora) {
        AUTO_FREE char *before = changes->rank ? string_format("with --lora %d", changes->rank)
                                               : string_copy("without --lora");
        return FAIL(error,
                    "%s is of a run %s, which this command cannot resume. Repeat its settings, or "
                    "give another --exp or --name for a new run",
                    model->path, before);
    }
    if (!settings->lora) {
        return !settings_given(settings, &settings->lora_alpha) ||
               FAIL_USAGE(error, "--lora-alpha needs --lora");
    }
    return model->weights ||
           FAIL_USAGE(error, "--lora changes a trained model, and %s has no weights", model->path);
}

/* A resumed model no longer knows what its vocabulary brought, but its checkpoint does. */
static bool trains_in_full(const Model *model, const Parameter *parameter)
{
    return model->changes.resumed ? changes_replace(&model->changes, parameter)
                                  : is_new(model, parameter);
}

/* Likewise, so that another --freeze is refused by name, and not for a missing tensor. */
static bool takes_adapter(const Model *model, const Parameter *parameter)
{
    return model->changes.resumed ? changes_adapt(&model->changes, parameter)
                                  : parameter->tensor.trains && parameter->spec.linear;
}

bool lora_prepare(Model *model, Settings *settings, Error *error)
{
    if (!check_request(model, settings, error)) {
        return false;
    }
    if (!settings->lora) {
        return true;
    }
    give_defaults(settings);
    weights_keep_types(model);
    model->saves_apart = true;
    Parameters *set = &model->parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        Parameter *parameter = set->list.items[i];
        Tensor *tensor = &parameter->tensor;
        if (parameter->in_adapter || (tensor->trains && trains_in_full(model, parameter))) {
            continue;
        }
        if (takes_adapter(model, parameter)) {
            parameter_adapt(parameter, (int)settings->lora,
                            (float)(settings->lora_alpha / (double)settings->lora));
        }
        tensor->trains = false;
        if (is_new(model, parameter)) { /* rounding it in a checkpoint would change a resumed run */
            parameter->saved_as = DTYPE_F32;
        }
        parameter_narrow(parameter, parameter->saved_as);
    }
    return parameters_count(set, true) > 0 ||
           FAIL_USAGE(error, "--lora finds no linear layer that is not frozen");
}

char *lora_describe(const Model *model, const Settings *settings)
{
    const Parameters *set = &model->parameters;
    size_t layers = 0;
    size_t adapting = 0;
    DType narrow = DTYPE_F32;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        layers += parameter->adapter.up != NULL;
        adapting += parameter->in_adapter ? tensor_elements(&parameter->tensor) : 0;
        narrow = parameter->tensor.dtype == DTYPE_F32 ? narrow : parameter->tensor.dtype;
    }
    Buffer text = {0};
    buffer_printf(&text, "LoRA: rank %" PRId64 " and alpha %g on %zu linear layers, %zu parameters",
                  settings->lora, settings->lora_alpha, layers, adapting);
    size_t whole = parameters_count(set, true) - adapting;
    if (whole > 0) {
        buffer_printf(&text, "; the %zu that the vocabulary needs train in full", whole);
    }
    buffer_printf(&text, "; the frozen weights are %s", dtype_name(narrow));
    return buffer_take(&text);
}

bool lora_save(const Model *model, const Settings *settings, const char *folder, Error *error)
{
    AUTO_FREE char *base = path_join(folder, CHANGES_BASE);
    AUTO_FREE char *tensors = path_join(folder, CHANGES_TENSORS);
    AUTO_FREE char *description = path_join(folder, CHANGES_DESCRIPTION);
    AUTO_JSON json_object *json = json_object_new_object();
    json_set_int(json, "rank", settings->lora);
    json_set_real(json, "alpha", settings->lora_alpha);
    return folder_make(base, error) && model->family->save(model, base, error) &&
           weights_save_trained(&model->parameters, tensors, error) &&
           json_write(description, json, error);
}

bool lora_merge(const char *from, const char *to, Error *error)
{
    AUTO(settings_free) Settings plain = {0};
    settings_init(&plain, COMMAND_INFO);
    log_mute(true);
    Model *model = model_open(from, &plain, error);
    if (model) {
        weights_keep_types(model);
    }
    bool ok = model && model->family->save(model, to, error);
    log_mute(false);
    model_close(model);
    return ok;
}

size_t lora_merging_bytes(const Model *model)
{
    size_t most = 0;
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        const Parameter *parameter = model->parameters.list.items[i];
        const Tensor *tensor = &parameter->tensor;
        size_t changed = tensor_elements(tensor) * sizeof(float);
        most = MAX(most, parameter->adapter.up ? changed : tensor_bytes(tensor));
    }
    return OPENING_BYTES + most;
}
