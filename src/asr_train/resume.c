#include "asr_train/resume.h"

#include <unistd.h>

#include "asr_train/snapshot.h"
#include "asr_train/snapshot_file.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/checksum.h"
#include "models/espnet/family.h"
#include "settings/espnet_flags_table.h"
#include "train/checkpoint.h"
#include "train/run_folder.h"

/* Names the last --resume FILE. Without that, a job that is started again and again would go back
 * to the same snapshot each time. */
#define ORIGIN "origin.json"

/* The checkpoints keep what was made of these files, and would pass over a change in them. So
 * the arguments in model.json also hold their checksums, which ESPnet passes over. */
static const struct {
    const char *flag;
    const char *key;
    const char *checksum_key;
    const char *user; /* the key of a flag without which it is not read, or NULL */
} FILES[] = {{"--dict", "dict", "dict_checksum"},
             {"--preprocess-conf", "preprocess_conf", "preprocess_conf_checksum"},
             {"--stats-file", "stats_file", "stats_file_checksum", "use_frontend"}};

/* What --outdir holds, and what --resume names. */
typedef struct Found {
    RunFolder folder;
    bool run;         /* with a checkpoint */
    const char *file; /* NULL unless it is still to be taken up */
    bool whole;       /* it is one of our snapshots */
    Strings changes;
} Found;

static void found_free(Found *found)
{
    run_folder_close(&found->folder);
    strings_free(&found->changes);
}

static bool note_checksums(json_object *arguments, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        if (FILES[i].user && !json_object_get_boolean(json_member(arguments, FILES[i].user))) {
            continue;
        }
        const char *path = json_object_get_string(json_member(arguments, FILES[i].key));
        uint32_t checksum = 0;
        /* A pipe can be read only once. */
        if (path && (!path_exists(path) || path_is_regular_file(path)) &&
            !checksum_file(path, &checksum, error)) {
            return FAIL_WITHIN(error, "%s", FILES[i].flag);
        }
        json_set_int(arguments, FILES[i].checksum_key, checksum);
    }
    return true;
}

static bool compare_checksums(json_object *arguments, json_object *saved, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        json_object *before = json_member(saved, FILES[i].checksum_key);
        if (before && !json_object_equal(before, json_member(arguments, FILES[i].checksum_key))) {
            return FAIL(error, "it had %s %s", json_object_get_int64(before) ? "another" : "no",
                        FILES[i].flag);
        }
    }
    return true;
}

/* `holder` is the folder or the snapshot that the checkpoint is of. */
static bool compare(const Settings *settings, const char *checkpoint, const char *holder,
                    Strings *changes, Error *error)
{
    json_object *arguments = settings->regimen.arguments;
    if (!folder_has(checkpoint, "model.json")) {
        return FAIL(error, "%s holds a run of another kind of model; give another --outdir",
                    holder);
    }
    AUTO_JSON json_object *description = espnet_read_description(checkpoint, error);
    if (!description) {
        return false;
    }
    json_object *saved = json_object_array_get_idx(description, 2);
    strings_free(changes);
    Error cause;
    return (espnet_arguments_compare(arguments, saved, changes, &cause) &&
            compare_checksums(arguments, saved, &cause)) ||
           FAIL(error,
                "%s holds a run that this command cannot resume: %s. Repeat its flags, or give "
                "another --outdir for a new run, which --enc-init and --dec-init can start from "
                "these weights",
                holder, cause.message);
}

static bool inspect_folder(const Settings *settings, Found *found, Error *error)
{
    AUTO(state_free) RunState state = {0};
    if (!run_folder_open(&found->folder, settings, error) ||
        !run_folder_find_newest(&found->folder, &state, &found->run, error)) {
        return false;
    }
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&found->folder, state.step);
    return !found->run || compare(settings, checkpoint, settings->exp, &found->changes, error);
}

static bool inspect_file(const char *path, json_object *origin, Found *found, Error *error)
{
    AUTO_FREE char *absolute = path_absolute(path);
    if (string_equal(json_object_get_string(json_member(origin, "resume")), absolute)) {
        notice("the run has already taken up %s, and goes on from its own checkpoints; without "
               "%s/" ORIGIN " it would go back to that file",
               path, found->folder.path);
        return true;
    }
    json_object_object_add(origin, "resume", json_object_new_string(absolute));
    found->file = path;
    if (!snapshot_examine(path, &found->whole, error)) {
        return FAIL_WITHIN(error, "--resume");
    }
    return found->whole || !found->run ||
           FAIL(error,
                "%s holds a run already, and the weights of %s would start a new one; give "
                "another --outdir, or a bare --resume to go on",
                found->folder.path, path);
}

static bool is_own_snapshot(const RunFolder *folder, const char *name)
{
    AUTO_FREE char *path = run_folder_file(folder, name);
    bool ours = false;
    Error ignored;
    return string_starts_with(name, SNAPSHOT_PREFIX) && snapshot_examine(path, &ours, &ignored) &&
           ours;
}

/* Of a folder without a checkpoint. Going back to a snapshot sets a run of ours aside, and a run
 * that died before its first checkpoint has left no snapshot. */
static bool check_nothing_is_lost(const Found *found, Error *error)
{
    const RunFolder *folder = &found->folder;
    bool marked = folder->lock >= 0;
    if (found->whole && marked && folder_has(folder->path, "model.json")) {
        return true;
    }
    AUTO(strings_free) Strings names = {0};
    if (path_is_folder(folder->path) && !folder_list(folder->path, &names, error)) {
        return false;
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool own = is_own_snapshot(folder, name);
        if (own && !found->whole) {
            return FAIL(error,
                        "%s holds snapshots but no checkpoint, and a new run would overwrite them; "
                        "--resume FILE goes on from one of them, or give another --outdir",
                        folder->path);
        }
        if (!own &&
            (string_starts_with(name, SNAPSHOT_PREFIX) ||
             (!marked && word_is_among(name, "model.json|model.loss.best|model.acc.best|log")))) {
            return FAIL(error,
                        "%s holds %s of another run, which this one would overwrite; give another "
                        "--outdir, and --resume with a snapshot to go on from it",
                        folder->path, name);
        }
    }
    return run_folder_check_vacant(folder, error);
}

/* The trainer checks the data and all else against it, before anything is set aside. */
static bool unpack(Resumption *resumption, const Settings *settings, Found *found, Error *error)
{
    resumption->made_folder = !path_exists(settings->exp);
    resumption->snapshot = string_copy(found->file);
    resumption->start = path_join(settings->exp, PARTIAL_FOLDER);
    if (!snapshot_unpack(found->file, resumption->start, error)) {
        return FAIL_WITHIN(error, "--resume");
    }
    return compare(settings, resumption->start, found->file, &found->changes, error);
}

static bool prepare_folder(Resumption *resumption, const Settings *settings, bool *weights_only,
                           Error *error)
{
    const char *path = json_object_get_string(json_member(settings->regimen.arguments, "resume"));
    AUTO_FREE char *record = path_join(settings->exp, ORIGIN);
    AUTO(found_free) Found found = {0};
    if (!note_checksums(settings->regimen.arguments, error) ||
        !inspect_folder(settings, &found, error)) {
        return false;
    }
    resumption->origin = found.run && path_exists(record) ? json_read_object(record, error)
                                                          : json_object_new_object();
    if (!resumption->origin ||
        (path[0] && !inspect_file(path, resumption->origin, &found, error)) ||
        (!found.run && !check_nothing_is_lost(&found, error)) ||
        (found.whole && !unpack(resumption, settings, &found, error))) {
        return false;
    }
    *weights_only = found.file && !found.whole;
    if (*weights_only) {
        notice("only the weights are taken from %s: the epochs, the optimiser and its schedule "
               "start afresh",
               path);
    }
    for (size_t i = 0; i < found.changes.count; i++) {
        notice("%s", found.changes.items[i]);
    }
    return true;
}

bool resume_prepare(Resumption *resumption, Settings *settings, Ranks *ranks, Error *error)
{
    bool weights_only = false;
    bool ok = !ranks_leads(ranks) || prepare_folder(resumption, settings, &weights_only, error);
    if (!ranks_any(ranks, weights_only)) {
        json_set_string(settings->regimen.arguments, "resume", "");
    }
    if (ranks_any(ranks, resumption->start != NULL) && !resumption->start) {
        resumption->start = path_join(settings->exp, PARTIAL_FOLDER);
    }
    return ranks_agree(ranks, ok, error);
}

bool resume_commit(Resumption *resumption, const Settings *settings, const RunState *state,
                   Error *error)
{
    AUTO_FREE char *snapshot = TAKE(resumption->snapshot);
    AUTO_FREE char *record = path_join(settings->exp, ORIGIN);
    if (snapshot && !snapshot_go_back(snapshot, resumption->start, state, settings, error)) {
        return FAIL_WITHIN(error, "--resume");
    }
    return json_write(record, resumption->origin, error);
}

void resumption_free(Resumption *resumption)
{
    Error ignored;
    if (resumption->snapshot && tree_remove(resumption->start, &ignored) &&
        resumption->made_folder) {
        AUTO_FREE char *folder = path_parent(resumption->start);
        rmdir(folder);
    }
    free(resumption->start);
    free(resumption->snapshot);
    json_object_put(resumption->origin);
}
