#include "models/export.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/path.h"
#include "models/weights.h"
#include "models/whisper/ggml.h"
#include "models/whisper/hugging_face.h"

#define GGML_FILE "ggml-model.bin"

typedef struct Format {
    const char *name;
    const char *family;
    const char *file;   /* the one file that it writes, where that may be all of the export */
    const char *ending; /* of an --out that asks for that; NULL if any does */
    /* Into an empty folder. NULL for the family's own saving. */
    bool (*write)(const Model *model, const Settings *settings, const char *folder, Error *error);
    /* Optional. Tells what the runtime must be asked for, since it does not read it. */
    void (*advise)(const Model *model);
} Format;

static bool write_hf(const Model *model, const Settings *settings, const char *folder, Error *error)
{
    (void)settings;
    hugging_face_complete((const Whisper *)model);
    return model->family->save(model, folder, error);
}

static bool write_ggml(const Model *model, const Settings *settings, const char *folder,
                       Error *error)
{
    AUTO_FREE char *path = path_join(folder, GGML_FILE);
    DType matrices = string_equal(settings->dtype, "f32") ? DTYPE_F32 : DTYPE_F16;
    return ggml_write((const Whisper *)model, matrices, path, error);
}

static const Format FORMATS[] = {
    {"hf", "whisper", .write = write_hf, .advise = hugging_face_advise},
    {"ggml", "whisper", GGML_FILE, .write = write_ggml, .advise = ggml_advise},
    {"nemo", "nemo", "model.nemo", ".nemo"},
    {"espnet", "espnet"},
    {"funasr", "funasr"},
};

/* The option table admits no other name. */
static const Format *format_of(const Settings *settings)
{
    const Format *format = FORMATS;
    while (!string_equal(format->name, settings->to)) {
        format++;
    }
    return format;
}

static bool check_family(const Format *format, const Model *model, Error *error)
{
    if (string_equal(format->family, model->family->name)) {
        return true;
    }
    AUTO(buffer_free) Buffer suited = {0};
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (string_equal(FORMATS[i].family, model->family->name)) {
            buffer_printf(&suited, "%s%s", suited.length ? " or " : "", FORMATS[i].name);
        }
    }
    return FAIL_USAGE(error, "--to %s is for %s models, and this is a %s model; give --to %s",
                      format->name, format->family, model->family->name, suited.data);
}

static bool is_one_file(const Format *format, const char *out)
{
    return format->file && (!format->ending || string_ends_with(out, format->ending));
}

/* Where a link leads, so that the export takes the place of an empty folder and not of the link.
 * The caller frees it. */
static char *resolve(const char *out)
{
    char *real = realpath(out, NULL);
    return real ? real : path_absolute(out);
}

/* The working folder would vanish under the user's shell, and a mount point cannot be moved. */
static bool can_give_way(const char *folder)
{
    AUTO_FREE char *above = path_parent(folder);
    struct stat own, parent, working;
    return stat(folder, &own) == 0 && stat(above, &parent) == 0 && own.st_dev == parent.st_dev &&
           (stat(".", &working) != 0 || working.st_dev != own.st_dev ||
            working.st_ino != own.st_ino);
}

static bool check_place(const Format *format, const char *out, Error *error)
{
    AUTO_FREE char *place = resolve(out);
    bool one_file = is_one_file(format, out);
    if (one_file && (path_is_folder(place) || string_ends_with(out, "/"))) {
        AUTO_FREE char *within = path_join(out, format->file);
        return FAIL_USAGE(error, "--out %s is a folder; name a file, such as %s", out, within);
    }
    struct stat status;
    if (lstat(place, &status) != 0) {
        return true;
    }
    AUTO(strings_free) Strings names = {0};
    if (S_ISDIR(status.st_mode) && !folder_list(place, &names, error)) {
        return false;
    }
    if (!S_ISDIR(status.st_mode) || names.count > 0) {
        return FAIL_USAGE(
            error, "%s exists, and is not overwritten; remove it or give another --out", out);
    }
    return can_give_way(place) ||
           FAIL_USAGE(error,
                      "--out %s is the working folder or a mount point; name a new one in it", out);
}

bool export_check(const Settings *settings, Error *error)
{
    const Format *format = format_of(settings);
    if (settings->dtype && format->write != write_ggml) {
        return FAIL_USAGE(error, "--dtype is for --to ggml");
    }
    return check_place(format, settings->out, error);
}

/* Supplies the first model's parameters while it is saved. */
typedef struct Mean {
    Model *const *models;
    size_t count;
    Progress progress;
    bool failed;
    Error cause;
} Mean;

static const Parameter *counterpart(const Model *model, const Parameter *parameter, Error *error)
{
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        const Parameter *other = model->parameters.list.items[i];
        if (string_equal(other->name, parameter->name) &&
            memcmp(other->spec.shape, parameter->spec.shape, sizeof other->spec.shape) == 0) {
            return other;
        }
    }
    error_set(error, "it has no tensor %s like the best checkpoint's", parameter->name);
    return NULL;
}

static float *fetch(Mean *mean, size_t index, const Parameter *parameter)
{
    const Model *model = mean->models[index];
    const Parameter *own = counterpart(model, parameter, &mean->cause);
    float *values = own ? weights_fetch(model, own, &mean->cause) : NULL;
    if (!values) {
        mean->failed = true;
        error_prefix(&mean->cause, "%s", model->path);
    }
    return values;
}

/* A running mean, which leaves a frozen tensor as it is to the bit. */
static float *supply_mean(void *supplier, const Parameter *parameter)
{
    Mean *mean = supplier;
    size_t elements = tensor_elements(&parameter->tensor);
    AUTO_FREE float *values = mean->failed ? NULL : fetch(mean, 0, parameter);
    for (size_t m = 1; values && m < mean->count; m++) {
        AUTO_FREE float *next = fetch(mean, m, parameter);
        if (!next) {
            return NULL;
        }
        for (size_t i = 0; i < elements; i++) {
            values[i] = (float)(values[i] + ((double)next[i] - values[i]) / (double)(m + 1));
        }
    }
    mean->progress.done = MIN(mean->progress.done + 1, mean->progress.total);
    progress_update(&mean->progress);
    return TAKE(values);
}

static bool write_mean(Model *const *models, size_t count, const Settings *settings,
                       const char *folder, Error *error)
{
    const Format *format = format_of(settings);
    Model *model = models[0];
    Mean mean = {models, count, {"exporting", .total = (double)model->parameters.list.count}};
    model->parameters.supply = supply_mean;
    model->parameters.supplier = &mean;
    bool ok = format->write ? format->write(model, settings, folder, error)
                            : model->family->save(model, folder, error);
    model->parameters.supply = NULL;
    model->parameters.supplier = NULL;
    progress_end();
    if (mean.failed) {
        *error = mean.cause;
    }
    return ok && !mean.failed;
}

static bool publish(const char *folder, json_object *record, const Settings *settings, Error *error)
{
    const Format *format = format_of(settings);
    AUTO_FREE char *place = resolve(settings->out);
    if (is_one_file(format, settings->out)) {
        AUTO_FREE char *file = path_join(folder, format->file);
        return tree_move_new(file, place, error);
    }
    AUTO_FREE char *record_path = path_join(folder, MODEL_RECORD);
    return (!record || json_write(record_path, record, error)) &&
           tree_move_new(folder, place, error);
}

bool export_models(Model *const *models, size_t count, json_object *record,
                   const Settings *settings, Error *error)
{
    const Format *format = format_of(settings);
    AUTO_FREE char *place = resolve(settings->out);
    AUTO_FREE char *parent = path_parent(place);
    AUTO_FREE char *partial = string_format("%s.partial-XXXXXX", place);
    if (!check_family(format, models[0], error) || !folder_make(parent, error)) {
        return false;
    }
    if (!mkdtemp(partial)) {
        return FAIL_ERRNO(error, "cannot write in %s", parent);
    }
    /* That folder is private, and one within it has the permissions that the user expects. */
    AUTO_FREE char *folder = path_join(partial, "model");
    bool ok = folder_make(folder, error) && write_mean(models, count, settings, folder, error) &&
              publish(folder, record, settings, error);
    Error ignored;
    tree_remove(partial, &ignored);
    if (ok && format->advise) {
        format->advise(models[0]);
    }
    return ok;
}
