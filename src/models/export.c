#include "models/export.h"

#include <string.h>
#include <sys/stat.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "models/weights.h"

static const ExportFormat *format_of(const Family *family, const char *name)
{
    for (const ExportFormat *format = family->exports; format && format->name; format++) {
        if (string_equal(format->name, name)) {
            return format;
        }
    }
    return NULL;
}

/* The first that has the format. */
static const Family *family_for(const char *name, Error *error)
{
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        if (format_of(FAMILIES[i], name)) {
            return FAMILIES[i];
        }
    }
    error_set_usage(error, "--to %s is the format of no family", name);
    return NULL;
}

static bool refuse_family(const Family *family, const char *name, Error *error)
{
    AUTO(buffer_free) Buffer suited = {0};
    for (const ExportFormat *format = family->exports; format && format->name; format++) {
        buffer_printf(&suited, "%s%s", suited.length ? " or " : "give --to ", format->name);
    }
    const Family *owner = family_for(name, error);
    return owner &&
           FAIL_USAGE(error, "--to %s is for %s models, and this is %s %s model; %s", name,
                      owner->name, article(family->name), family->name,
                      suited.data ? suited.data : "it has no format but that of a run's best/");
}

static bool is_one_file(const ExportFormat *format, const char *out)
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

static bool check_place(const ExportFormat *format, const char *out, Error *error)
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
    const Family *family = family_for(settings->to, error);
    if (!family) {
        return false;
    }
    const ExportFormat *format = format_of(family, settings->to);
    if (settings->dtype && !format->takes_dtype) {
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

static bool write_mean(const ExportFormat *format, Model *const *models, size_t count,
                       const Settings *settings, const char *folder, Error *error)
{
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

static bool publish(const ExportFormat *format, const char *folder, json_object *record,
                    const Settings *settings, Error *error)
{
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
    const ExportFormat *format = format_of(models[0]->family, settings->to);
    if (!format) {
        return refuse_family(models[0]->family, settings->to, error);
    }
    AUTO_FREE char *place = resolve(settings->out);
    AUTO_FREE char *parent = path_parent(place);
    AUTO_FREE char *partial = string_format("%s.partial-XXXXXX", place);
    if (!folder_make(parent, error)) {
        return false;
    }
    if (!mkdtemp(partial)) {
        return FAIL_ERRNO(error, "cannot write in %s", parent);
    }
    /* That folder is private, and one within it has the permissions that the user expects. */
    AUTO_FREE char *folder = path_join(partial, "model");
    bool ok = folder_make(folder, error) &&
              write_mean(format, models, count, settings, folder, error) &&
              publish(format, folder, record, settings, error);
    Error ignored;
    tree_remove(partial, &ignored);
    if (ok && format->advise) {
        format->advise(models[0]);
    }
    return ok;
}
