#include "models/espnet/steps.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "formats/cmvn_file.h"

/* What lies beside model.json. A user's own statistics are numbered. */
#define SAVED_STEPS "model.preprocess.yaml"
#define SAVED_STATISTICS "model.cmvn"
#define MADE_STATISTICS SAVED_STATISTICS ".ark"

/* Keeps a band that is empty in the training audio from being blown up in other audio. */
static const double LEAST_DEVIATION = 0.01;

void steps_free(Steps *steps)
{
    json_object_put(steps->list);
    free(steps->name);
    *steps = (Steps){0};
}

static size_t step_count(const Steps *steps)
{
    return steps->list ? json_object_array_length(steps->list) : 0;
}

static json_object *step_at(const Steps *steps, size_t index)
{
    return json_object_array_get_idx(steps->list, index);
}

static const char *text_in(json_object *step, const char *key)
{
    json_object *value = json_member(step, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static bool is_a(json_object *step, const char *type)
{
    return string_equal(text_in(step, "type"), type);
}

static json_object *new_step(const char *type)
{
    json_object *step = json_object_new_object();
    json_set_string(step, "type", type);
    return step;
}

/* ESPnet looks in the working directory, which was the recipe's: that lies above the model, also in
 * a packed one. The caller frees the path. */
static char *locate(const char *named, const char *folder)
{
    if (!folder || path_exists(named)) {
        return string_copy(named);
    }
    AUTO_FREE char *above = path_absolute(folder);
    for (char *end = above + strlen(above); end; end = strrchr(above, '/')) {
        *end = '\0';
        AUTO_FREE char *path = string_format("%s/%s", above, named);
        if (path_exists(path)) {
            return TAKE(path);
        }
    }
    return folder_has(folder, path_name(named)) ? path_join(folder, path_name(named))
                                                : string_copy(named);
}

static bool take_in_statistics(json_object *step, const char *path, Error *error)
{
    FeatureFiles *files = feature_files_new();
    AUTO(matrix_free) StoredMatrix sums = {0};
    bool ok = feature_files_read(files, path, text_in(step, "filetype"), &sums, error) &&
              (matrix_check_plain(&sums, error) || FAIL_WITHIN(error, "%s", path));
    feature_files_free(files);
    if (ok) {
        json_object_object_add(step, "stats", cmvn_sums_to_json(&sums));
        json_object_object_del(step, "filetype");
    }
    return ok;
}

static bool take_in_all(Steps *steps, const char *folder, bool saved, Error *error)
{
    for (size_t i = 0; i < step_count(steps); i++) {
        json_object *step = step_at(steps, i);
        const char *named = text_in(step, "stats");
        if (!named || !preprocess_step_is_global_cmvn(step)) {
            continue;
        }
        if (saved && i > 0 && string_equal(path_name(named), MADE_STATISTICS)) {
            steps->filters = step_at(steps, i - 1);
            steps->normaliser = step;
        }
        AUTO_FREE char *path = saved ? path_join(folder, path_name(named)) : locate(named, folder);
        if (!take_in_statistics(step, path, error)) {
            return FAIL_WITHIN(error, "%s: step %zu (cmvn)", steps->name, i + 1);
        }
    }
    return true;
}

static bool analyses_sound(json_object *step)
{
    return is_a(step, "fbank") || is_a(step, "spectrogram") || is_a(step, "stft");
}

static bool flag_in(json_object *step, const char *key, bool fallback)
{
    json_object *value = json_member(step, key);
    return value ? json_object_get_boolean(value) : fallback;
}

/* ESPnet's sound is of 16-bit integers until a step computes with it, and outside training the
 * random ones do not. Of the others, only utterance_cmvn keeps that type for its arithmetic. */
static void warn_of_overflow(const Steps *steps)
{
    size_t squaring = 0; /* counted from 1 */
    bool whole = true;
    for (size_t i = 0; i < step_count(steps); i++) {
        json_object *step = step_at(steps, i);
        if (analyses_sound(step)) {
            if (squaring) {
                notice("warning: %s: step %zu (utterance_cmvn): ESPnet squares the samples as "
                       "16-bit integers, which overflow, so the model hears other features there "
                       "than here. For a new model, put a step {type: utterance_cmvn} before it",
                       steps->name, squaring);
            }
            return;
        }
        if (whole && (is_a(step, "cmvn") || is_a(step, "utterance_cmvn"))) {
            bool scales = flag_in(step, "norm_vars", false);
            squaring = scales && is_a(step, "utterance_cmvn") ? i + 1 : 0;
            whole = !scales && !flag_in(step, "norm_means", true);
        }
    }
}

bool steps_read(Steps *steps, const char *named, const char *folder, bool needed, Error *error)
{
    if (!named) {
        return true;
    }
    bool saved = string_equal(path_name(named), SAVED_STEPS);
    AUTO_FREE char *home = saved && !folder ? path_parent(named) : NULL;
    folder = home ? home : folder;
    steps->name = saved ? path_join(folder, SAVED_STEPS) : locate(named, folder);
    if (!saved && !needed && !path_exists(steps->name)) {
        notice("warning: the model was trained with --preprocess-conf %s, which is neither there "
               "nor beside model.json, so the features are taken as they are. That is right only "
               "if it had nothing but augmentation, such as SpecAugment",
               named);
        return true;
    }
    steps->list = preprocess_read_steps(steps->name, error);
    warn_of_overflow(steps);
    return steps->list && take_in_all(steps, folder, saved, error);
}

int steps_sound_rate(const Steps *steps, int fallback)
{
    bool from_sound = false;
    for (size_t i = 0; i < step_count(steps); i++) {
        json_object *step = step_at(steps, i);
        from_sound |= analyses_sound(step);
        int rate = json_object_get_int(json_member(step, "fs"));
        if (from_sound && rate > 0) {
            return rate;
        }
    }
    return from_sound ? fallback : 0;
}

bool steps_select_channel(const Steps *steps)
{
    bool selects = false;
    for (size_t i = 0; i < step_count(steps); i++) {
        selects |= is_a(step_at(steps, i), "channel_selector");
    }
    return selects;
}

static bool takes_sound(json_object *step)
{
    return is_a(step, "speed_perturbation") || is_a(step, "volume_perturbation") ||
           is_a(step, "noise_injection") || is_a(step, "rir_convolve") ||
           is_a(step, "channel_selector");
}

/* Frames of 25 ms, every 10 ms. */
static json_object *framing_step(const char *type, int rate)
{
    int window = rate / 40;
    int fft_size = 4;
    while (fft_size < window) {
        fft_size *= 2;
    }
    json_object *step = new_step(type);
    if (is_a(step, "fbank")) {
        json_set_int(step, "fs", rate);
        json_set_int(step, "n_mels", MADE_BINS);
    }
    json_set_int(step, "n_fft", fft_size);
    json_set_int(step, "n_shift", rate / 100);
    json_set_int(step, "win_length", window);
    return step;
}

/* Takes them over. `names` is for errors. */
static void insert_after_sound(Steps *steps, json_object *const *made, size_t count,
                               const char *names)
{
    json_object *list = json_object_new_array();
    size_t next = 0;
    for (; next < step_count(steps) && takes_sound(step_at(steps, next)); next++) {
        json_object_array_add(list, json_object_get(step_at(steps, next)));
    }
    for (size_t i = 0; i < count; i++) {
        json_object_array_add(list, made[i]);
    }
    for (; next < step_count(steps); next++) {
        json_object_array_add(list, json_object_get(step_at(steps, next)));
    }
    json_object_put(steps->list);
    steps->list = list;
    AUTO_FREE char *own = steps->name;
    steps->name =
        own ? string_format("%s, with %s added", own, names) : string_copy("the model's features");
}

void steps_make_spectra(Steps *steps, int rate)
{
    insert_after_sound(steps, (json_object *[]){framing_step("stft", rate)}, 1, "stft");
}

void steps_make_features(Steps *steps, int rate)
{
    steps->filters = framing_step("fbank", rate);
    steps->normaliser = new_step("cmvn");
    AUTO(matrix_free) StoredMatrix neutral = matrix_new(2, MADE_BINS + 1);
    for (size_t i = MADE_BINS; i < 2 * MADE_BINS + 1; i++) {
        neutral.values[i] = 1; /* the count, and the squares */
    }
    steps_set_statistics(steps, &neutral);
    json_set_bool(steps->normaliser, "norm_vars", true);
    json_set_real(steps->normaliser, "std_floor", LEAST_DEVIATION);
    insert_after_sound(steps, (json_object *[]){steps->filters, steps->normaliser}, 2,
                       "fbank and cmvn");
}

void steps_set_statistics(Steps *steps, const StoredMatrix *sums)
{
    json_object_object_add(steps->normaliser, "stats", cmvn_sums_to_json(sums));
}

char *steps_made_in(const char *folder)
{
    return folder_has(folder, MADE_STATISTICS) ? path_join(folder, SAVED_STEPS) : NULL;
}

void steps_name_random(const Steps *steps, Buffer *names)
{
    for (size_t i = 0; i < step_count(steps); i++) {
        json_object *step = step_at(steps, i);
        bool draws_channel =
            is_a(step, "channel_selector") &&
            !json_object_is_type(json_member(step, "train_channel"), json_type_int);
        if (draws_channel || preprocess_step_is_random(step)) {
            buffer_printf(names, "%s%s", names->length ? ", " : "", text_in(step, "type"));
        }
    }
}

/* `end` is the first step to leave out, or NULL. */
static Preprocess *prepare_until(const Steps *steps, json_object *end, bool training, Error *error)
{
    AUTO_JSON json_object *list = json_object_new_array();
    for (size_t i = 0; i < step_count(steps) && (!end || step_at(steps, i) != end); i++) {
        json_object *step = step_at(steps, i);
        bool idle = !training && preprocess_step_is_random(step);
        json_object_array_add(list, idle ? new_step("identity") : json_object_get(step));
    }
    return preprocess_new(steps->name ? steps->name : "", list, error);
}

Preprocess *steps_prepare(const Steps *steps, bool training, Error *error)
{
    return prepare_until(steps, NULL, training, error);
}

Preprocess *steps_prepare_filters(const Steps *steps, Error *error)
{
    return prepare_until(steps, steps->normaliser, false, error);
}

/* ESPnet opens these files from its working directory. The output folder is named from there, and
 * stays where it is; any other is a checkpoint, which is moved. The caller frees the name. */
static char *name_for_espnet(const char *file, const char *folder, json_object *arguments)
{
    const char *output = text_in(arguments, "outdir");
    AUTO_FREE char *here = path_absolute(folder);
    AUTO_FREE char *there = output ? path_absolute(output) : NULL;
    return string_equal(here, there) ? path_join(output, file) : string_copy(file);
}

static bool save_statistics(json_object *step, const char *file, const char *folder,
                            json_object *arguments, Error *error)
{
    AUTO(matrix_free) StoredMatrix sums = {0};
    AUTO_FREE char *path = path_join(folder, file);
    AUTO_FREE char *name = name_for_espnet(file, folder, arguments);
    if (!cmvn_sums_from_json(json_member(step, "stats"), &sums, error)) {
        return false;
    }
    json_set_string(step, "stats", name);
    return cmvn_sums_write(path, &sums, error);
}

bool steps_save(const Steps *steps, const char *folder, json_object *arguments, Error *error)
{
    bool needed = false;
    for (size_t i = 0; i < step_count(steps); i++) {
        needed |= !preprocess_step_is_random(step_at(steps, i));
    }
    if (!needed) {
        return true;
    }
    AUTO_JSON json_object *list = NULL;
    json_object_deep_copy(steps->list, &list, NULL);
    for (size_t i = 0; i < step_count(steps); i++) {
        json_object *step = json_object_array_get_idx(list, i);
        AUTO_FREE char *file = step_at(steps, i) == steps->normaliser
                                   ? string_copy(MADE_STATISTICS)
                                   : string_format(SAVED_STATISTICS ".%zu.ark", i + 1);
        if (preprocess_step_is_global_cmvn(step) &&
            !save_statistics(step, file, folder, arguments, error)) {
            return false;
        }
    }
    AUTO_FREE char *path = path_join(folder, SAVED_STEPS);
    AUTO_FREE char *name = name_for_espnet(SAVED_STEPS, folder, arguments);
    json_set_string(arguments, "preprocess_conf", name);
    return preprocess_write_steps(path, list, error);
}
