#include "asr_train/resume.h"

#include "asr_train/snapshot.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/checksum.h"
#include "settings/espnet_flags_table.h"
#include "train/run_folder.h"

/* What the run has started from: the checksums of two files, and the last --resume FILE. Without
 * that, a job that is started again and again would go back to the same snapshot each time. */
#define ORIGIN "origin.json"

enum { MOST_BYTES = 64 << 20 };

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

static bool refuse(const Settings *settings, Error *error)
{
    Error cause = *error;
    return FAIL(error,
                "%s holds a run that this command cannot resume: %s. Repeat its flags, or give "
                "another --outdir for a new run, which --enc-init and --dec-init can start from "
                "these weights",
                settings->exp, cause.message);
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
    if (!file_read(path, MOST_BYTES, &text, error)) {
        return false;
    }
    AUTO_JSON json_object *description = json_parse(text.data, text.length, error);
    json_object *saved = json_object_is_type(description, json_type_array)
                             ? json_object_array_get_idx(description, 2)
                             : NULL;
    if (!json_object_is_type(saved, json_type_object)) {
        return FAIL(error, "%s does not hold a model's arguments", path);
    }
    return espnet_arguments_compare(arguments, saved, changes, error) || refuse(settings, error);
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

/* The checkpoints keep what was made of these two files, and would pass over a change in them. */
static bool check_files(const Settings *settings, bool resuming, json_object *origin, Error *error)
{
    static const char *const FILES[][2] = {{"dict", "--dict"},
                                           {"preprocess_conf", "--preprocess-conf"}};
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        const char *key = FILES[i][0];
        const char *path = json_object_get_string(json_member(settings->regimen.arguments, key));
        uint32_t checksum = 0;
        /* A pipe can be read only once. */
        if (path && (!path_exists(path) || path_is_regular_file(path)) &&
            !checksum_file(path, &checksum, error)) {
            return FAIL_WITHIN(error, "%s", FILES[i][1]);
        }
        json_object *before = json_member(origin, key);
        if (resuming && before && json_object_get_int64(before) != checksum) {
            error_set(error, "it had %s %s", json_object_get_int64(before) ? "another" : "no",
                      FILES[i][1]);
            return refuse(settings, error);
        }
        json_set_int(origin, key, checksum);
    }
    return true;
}

static bool take_snapshot(const Settings *settings, const char *path, json_object *origin,
                          Found *found, bool *weights_only, Error *error)
{
    AUTO_FREE char *absolute = path_absolute(path);
    if (found->run &&
        string_equal(json_object_get_string(json_member(origin, "resume")), absolute)) {
        notice("the run has already taken up %s, and goes on from its own checkpoints; without "
               "%s/" ORIGIN " it would go back to that file",
               path, settings->exp);
        return true;
    }
    json_object_object_add(origin, "resume", json_object_new_string(absolute));
    if (!snapshot_resume(path, settings, weights_only, error)) {
        return false;
    }
    if (!*weights_only) {
        return inspect(settings, found, error);
    }
    return !found->run ||
           FAIL(error,
                "%s holds a run already, and the weights of %s would start a new one; give "
                "another --outdir, or a bare --resume to go on",
                settings->exp, path);
}

static bool prepare_folder(const Settings *settings, bool *weights_only, Error *error)
{
    const char *path = json_object_get_string(json_member(settings->regimen.arguments, "resume"));
    AUTO_FREE char *record = path_join(settings->exp, ORIGIN);
    AUTO(found_free) Found found = {0};
    if (!inspect(settings, &found, error)) {
        return false;
    }
    AUTO_JSON json_object *origin = found.run && path_exists(record)
                                        ? json_read_object(record, error)
                                        : json_object_new_object();
    if (!origin || !check_files(settings, found.run, origin, error) ||
        (path[0] && !take_snapshot(settings, path, origin, &found, weights_only, error)) ||
        (!found.run && !found.marked && !check_nothing_is_lost(settings->exp, error))) {
        return false;
    }
    if (*weights_only) {
        notice("only the weights are taken from %s: the epochs, the optimiser and its schedule "
               "start afresh",
               path);
    }
    for (size_t i = 0; i < found.changes.count; i++) {
        notice("%s", found.changes.items[i]);
    }
    return folder_make(settings->exp, error) && json_write(record, origin, error);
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
