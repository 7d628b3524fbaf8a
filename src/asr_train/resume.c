#include "asr_train/resume.h"

#include <inttypes.h>
#include <string.h>

#include "asr_train/snapshot.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "settings/espnet_flags_table.h"
#include "train/run_folder.h"

/* Holds the path of the last --resume FILE. Without it, a job that is started again and again
 * would go back to that file each time. */
#define ORIGIN "resumed-from"

enum { MOST_DESCRIPTION_BYTES = 1 << 28, MOST_PATH_BYTES = 1 << 16 };

/* What --outdir holds. */
typedef struct Found {
    bool marked; /* as the folder of a run of ours */
    bool run;    /* with a checkpoint */
    Strings changes;
} Found;

static void found_free(Found *found)
{
    strings_free(&found->changes);
    *found = (Found){0};
}

/* It matters only through the batches, where 0 and 1 are alike. */
static bool check_gpus(json_object *arguments, json_object *saved, Error *error)
{
    int64_t before = json_object_get_int64(json_member(saved, "ngpu"));
    int64_t now = json_object_get_int64(json_member(arguments, "ngpu"));
    return MAX(before, 1) == MAX(now, 1) ||
           FAIL(error,
                "--ngpu was %" PRId64 " and is now %" PRId64
                ", which changes the batches (--devices changes only the ranks)",
                before, now);
}

static bool compare(const Settings *settings, const char *checkpoint, Strings *changes,
                    Error *error)
{
    json_object *arguments = settings->regimen.arguments;
    AUTO_FREE char *path = path_join(checkpoint, "model.json");
    AUTO(buffer_free) Buffer text = {0};
    if (!path_exists(path)) {
        return FAIL(error, "%s holds a run of another kind of model; give another --outdir",
                    settings->exp);
    }
    if (!file_read(path, MOST_DESCRIPTION_BYTES, &text, error)) {
        return false;
    }
    AUTO_JSON json_object *description = json_parse(text.data, text.length, error);
    json_object *saved = json_object_is_type(description, json_type_array)
                             ? json_object_array_get_idx(description, 2)
                             : NULL;
    if (!json_object_is_type(saved, json_type_object)) {
        return FAIL(error, "%s does not hold a model's arguments", path);
    }
    if (espnet_arguments_compare(arguments, saved, changes, error) &&
        check_gpus(arguments, saved, error)) {
        return true;
    }
    Error cause = *error;
    return FAIL(error,
                "%s holds a run that this command cannot resume: %s. Repeat its flags, or give "
                "another --outdir for a new run, which --enc-init and --dec-init can start from "
                "these weights",
                settings->exp, cause.message);
}

static bool inspect(const Settings *settings, Found *found, Error *error)
{
    found_free(found);
    AUTO(run_folder_close) RunFolder folder = {0};
    AUTO(state_free) RunState state = {0};
    if (!run_folder_open(&folder, settings, error) ||
        !run_folder_find_newest(&folder, &state, &found->run, error)) {
        return false;
    }
    found->marked = folder.lock >= 0;
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&folder, state.step);
    return !found->run || compare(settings, checkpoint, &found->changes, error);
}

static bool check_nothing_is_lost(const char *folder, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    if (path_is_folder(folder) && !folder_list(folder, &names, error)) {
        return false;
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (string_starts_with(name, "snapshot.") ||
            word_is_among(name, "model.json|model.loss.best|model.acc.best|log")) {
            return FAIL(error,
                        "%s holds %s of another run, which this one would overwrite; give another "
                        "--outdir, and --resume with a snapshot to go on from it",
                        folder, name);
        }
    }
    return true;
}

static bool is_origin(const char *record, const char *absolute)
{
    AUTO(buffer_free) Buffer text = {0};
    Error ignored;
    return file_read(record, MOST_PATH_BYTES, &text, &ignored) && string_equal(text.data, absolute);
}

static bool take_snapshot(const Settings *settings, const char *path, Found *found,
                          bool *weights_only, Error *error)
{
    AUTO_FREE char *record = path_join(settings->exp, ORIGIN);
    AUTO_FREE char *absolute = path_absolute(path);
    if (found->run && is_origin(record, absolute)) {
        notice("the run has already taken up %s, and goes on from its own checkpoints; without %s "
               "it would start from that file again",
               path, record);
        return true;
    }
    if (!snapshot_resume(path, settings, weights_only, error)) {
        return false;
    }
    if (*weights_only && found->run) {
        return FAIL(error,
                    "%s holds a run already, and the weights of %s would start a new one; give "
                    "another --outdir, or a bare --resume to go on",
                    settings->exp, path);
    }
    if (*weights_only ? !found->marked && !check_nothing_is_lost(settings->exp, error)
                      : !inspect(settings, found, error)) {
        return false;
    }
    if (*weights_only) {
        notice("only the weights are taken from %s: the epochs, the optimiser and its schedule "
               "start afresh",
               path);
    }
    return folder_make(settings->exp, error) &&
           file_write(record, absolute, strlen(absolute), error);
}

static bool prepare_folder(const Settings *settings, bool *weights_only, Error *error)
{
    const char *path = json_object_get_string(json_member(settings->regimen.arguments, "resume"));
    AUTO(found_free) Found found = {0};
    if (!inspect(settings, &found, error)) {
        return false;
    }
    if (path[0] ? !take_snapshot(settings, path, &found, weights_only, error)
                : !found.run && !found.marked && !check_nothing_is_lost(settings->exp, error)) {
        return false;
    }
    for (size_t i = 0; i < found.changes.count; i++) {
        notice("%s", found.changes.items[i]);
    }
    return true;
}

bool resume_prepare(Settings *settings, Ranks *ranks, Error *error)
{
    bool weights_only = false;
    bool ok = !ranks_leads(ranks) || prepare_folder(settings, &weights_only, error);
    if (!ranks_any(ranks, weights_only)) {
        json_set_string(settings->regimen.arguments, "resume", "");
    }
    return ranks_agree(ranks, ok, error);
}
