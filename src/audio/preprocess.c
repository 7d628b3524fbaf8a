#include "audio/preprocess.h"

#include <string.h>

#include "audio/steps/step.h"
#include "base/files.h"
#include "formats/yaml.h"

enum { MOST_FILE_BYTES = 1 << 20 };

/* ESPnet's loader hands cmvn each utterance's id, which global statistics then fail to look up.
 * Its class for a whole list of steps, used as one step, keeps the id away. */
#define NESTED_TYPE "espnet.transform.transformation:Transformation"
#define NESTED_KEY "conffile"

static const StepType IDENTITY_STEP = {.name = "identity", .keys = (const StepKey[]){{0}}};

static const StepType *const TYPES[] = {
    &IDENTITY_STEP,       &TIME_WARP_STEP,     &TIME_MASK_STEP,   &FREQUENCY_MASK_STEP,
    &SPEC_AUGMENT_STEP,   &SPEED_STEP,         &VOLUME_STEP,      &BANDPASS_STEP,
    &NOISE_STEP,          &REVERBERATION_STEP, &DELTA_STEP,       &CMVN_STEP,
    &UTTERANCE_CMVN_STEP, &FBANK_STEP,         &SPECTROGRAM_STEP, &STFT_STEP,
    &ISTFT_STEP,          &STFT_TO_FBANK_STEP, &WPE_STEP,         &CHANNEL_SELECTOR_STEP,
};

typedef struct Step {
    const StepType *type;
    void *settings;
} Step;

struct Preprocess {
    char *path;
    json_object *list; /* holds the settings' strings */
    ARRAY(Step) steps;
};

static const StepType *find_type(const char *name, Error *error)
{
    AUTO(buffer_free) Buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (string_equal(name, TYPES[i]->name)) {
            return TYPES[i];
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", TYPES[i]->name);
    }
    if (!name) {
        error_set(error, "a step is a mapping with a \"type\"");
    } else {
        error_set(error, "unknown type \"%s\"; the types are %s", name, known.data);
    }
    return NULL;
}

static bool fail_in_step(const Preprocess *preprocess, size_t index, Error *error)
{
    return FAIL_WITHIN(error, "%s: step %zu (%s)", preprocess->path, index + 1,
                       preprocess->steps.items[index].type->name);
}

static bool add_step(Preprocess *preprocess, json_object *mapping, Error *error)
{
    size_t index = preprocess->steps.count;
    const char *name = NULL;
    const StepType *type =
        json_get_string(mapping, "type", &name, error) ? find_type(name, error) : NULL;
    if (!type) {
        return FAIL_WITHIN(error, "%s: step %zu", preprocess->path, index + 1);
    }
    void *settings = allocate(1, type->size);
    if (type->defaults) {
        memcpy(settings, type->defaults, type->size);
    }
    array_push(&preprocess->steps, (Step){type, settings});
    return (step_read_keys(type, mapping, settings, error) &&
            (!type->prepare || type->prepare(settings, error))) ||
           fail_in_step(preprocess, index, error);
}

static bool check_config(json_object *config, Error *error)
{
    if (!json_object_is_type(json_member(config, "process"), json_type_array)) {
        return FAIL(error, "it needs \"process\", a list of steps");
    }
    json_object_iter entry;
    json_object_object_foreachC (config, entry) {
        if (!string_equal(entry.key, "process") && !string_equal(entry.key, "mode")) {
            return FAIL(error, "unknown key \"%s\"; the keys are mode and process", entry.key);
        }
    }
    const char *mode = "sequential";
    return json_get_string(config, "mode", &mode, error) &&
           (string_equal(mode, "sequential") ||
            FAIL(error, "\"mode\" must be sequential, not %s", mode));
}

static const char *type_of(json_object *step)
{
    return json_object_get_string(json_member(step, "type"));
}

static bool list_steps(json_object *config, json_object *steps, Error *error)
{
    if (!check_config(config, error)) {
        return false;
    }
    json_object *list = json_member(config, "process");
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *step = json_object_array_get_idx(list, i);
        json_object *inner = json_member(json_member(step, NESTED_KEY), "process");
        bool wrapped = string_equal(type_of(step), NESTED_TYPE) && json_length(inner) == 1;
        step = wrapped ? json_object_array_get_idx(inner, 0) : step;
        json_object_array_add(steps, json_object_get(step));
    }
    return true;
}

json_object *preprocess_read_steps(const char *path, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    if (!file_read(path, MOST_FILE_BYTES, &text, error)) {
        return NULL;
    }
    /* These are PyYAML's types too, "yes" and "no" among them, but 1e-10 is a number. */
    AUTO_JSON json_object *config = yaml_parse_omegaconf(path, &text, error);
    AUTO_JSON json_object *steps = json_object_new_array();
    if (config && !list_steps(config, steps, error)) {
        error_prefix(error, "%s", path);
        return NULL;
    }
    return config ? TAKE(steps) : NULL;
}

/* A mapping whose "process" is the list, which it takes over. */
static json_object *config_of(json_object *list)
{
    json_object *config = json_object_new_object();
    json_object_object_add(config, "process", list);
    return config;
}

bool preprocess_write_steps(const char *path, json_object *steps, Error *error)
{
    json_object *list = json_object_new_array();
    AUTO_JSON json_object *config = config_of(list);
    for (size_t i = 0; i < json_object_array_length(steps); i++) {
        json_object *step = json_object_get(json_object_array_get_idx(steps, i));
        if (preprocess_step_is_global_cmvn(step)) {
            json_object *inner = json_object_new_array();
            json_object_array_add(inner, step);
            step = json_object_new_object();
            json_set_string(step, "type", NESTED_TYPE);
            json_object_object_add(step, NESTED_KEY, config_of(inner));
        }
        json_object_array_add(list, step);
    }
    return yaml_write(path, config, error);
}

bool preprocess_step_is_random(json_object *step)
{
    Error unknown; /* reported when the step is prepared */
    const StepType *type = find_type(type_of(step), &unknown);
    return type && type->training_only;
}

bool preprocess_step_is_global_cmvn(json_object *step)
{
    const char *filetype = json_object_get_string(json_member(step, "filetype"));
    return string_equal(type_of(step), CMVN_STEP.name) &&
           (!filetype || string_equal(filetype, "mat") || string_equal(filetype, "npy"));
}

Preprocess *preprocess_new(const char *name, json_object *steps, Error *error)
{
    Preprocess *preprocess = allocate(1, sizeof *preprocess);
    preprocess->path = string_copy(name);
    preprocess->list = json_object_get(steps);
    for (size_t i = 0; i < json_object_array_length(steps); i++) {
        if (!add_step(preprocess, json_object_array_get_idx(steps, i), error)) {
            preprocess_free(preprocess);
            return NULL;
        }
    }
    return preprocess;
}

void preprocess_free(Preprocess *preprocess)
{
    if (!preprocess) {
        return;
    }
    for (size_t i = 0; i < preprocess->steps.count; i++) {
        Step step = preprocess->steps.items[i];
        if (step.type->release) {
            step.type->release(step.settings);
        }
        free(step.settings);
    }
    free(preprocess->steps.items);
    json_object_put(preprocess->list);
    free(preprocess->path);
    free(preprocess);
}

static bool takes_part(Step step, bool training)
{
    return step.type->apply && (training || !step.type->training_only);
}

static bool check_size(const SignalShape *shape, Error *error)
{
    return matrix_check_size(shape->rows, MAX(shape->channels, 1) * shape->columns, error);
}

static bool shape_after(Step step, const StepCall *call, SignalShape *shape, Error *error)
{
    if (shape->channels && step.type->channels == CHANNELS_REFUSED) {
        return FAIL(error, "it takes one channel; put a channel_selector step before it");
    }
    return check_size(shape, error) &&
           (!step.type->shape || step.type->shape(step.settings, call, shape, error)) &&
           check_size(shape, error);
}

static bool apply_step(Step step, StepCall *call, Features *features, Error *error)
{
    size_t channels = features->shape.channels;
    if (!channels || step.type->channels == CHANNELS_TOGETHER) {
        return step.type->apply(step.settings, call, features, error);
    }
    AUTO(features_free) Features all = {0};
    for (size_t channel = 0; channel < channels; channel++) {
        AUTO(features_free) Features one = features_channel(features, channel);
        StepCall own = *call;
        own.result.channels = 0;
        if (!step.type->apply(step.settings, &own, &one, error)) {
            return false;
        }
        if (channel == 0) { /* a speed that is drawn decides the length */
            SignalShape shape = one.shape;
            shape.channels = channels;
            all = features_new(shape);
        }
        features_set_channel(&all, channel, &one);
    }
    features_replace(features, (Features){all.shape, TAKE(all.values)});
    return true;
}

bool preprocess_apply(const Preprocess *preprocess, const char *id, bool training, uint64_t key,
                      Features *features, Error *error)
{
    for (size_t i = 0; i < preprocess->steps.count; i++) {
        Step step = preprocess->steps.items[i];
        StepCall call = {.id = id,
                         .longest = true,
                         .training = training,
                         .random = {.key = random_key(key, RANDOM_PREPROCESS, i)},
                         .result = features->shape};
        if (takes_part(step, training) &&
            !(shape_after(step, &call, &call.result, error) &&
              apply_step(step, &call, features, error) && features_check_finite(features, error))) {
            return fail_in_step(preprocess, i, error);
        }
    }
    return true;
}

bool preprocess_shape(const Preprocess *preprocess, const char *id, PreprocessCase which,
                      SignalShape *shape, Error *error)
{
    StepCall call = {.id = id,
                     .longest = which == PREPROCESS_LONGEST_IN_TRAINING,
                     .training = which != PREPROCESS_EVALUATION};
    for (size_t i = 0; i < preprocess->steps.count; i++) {
        Step step = preprocess->steps.items[i];
        if (takes_part(step, call.training) && !shape_after(step, &call, shape, error)) {
            return fail_in_step(preprocess, i, error);
        }
    }
    return true;
}
