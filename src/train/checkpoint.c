#include "train/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/checksum.h"
#include "models/changes.h"
#include "models/checkpoint_format.h"
#include "models/lora.h"
#include "tensor/exchange.h"
#include "train/moments.h"

#define MOMENTS "optimizer"
#define MOMENTS_ENDING ".safetensors"

static bool write_json(const char *folder, const char *name, json_object *owned, Error *error)
{
    AUTO_JSON json_object *json = owned;
    AUTO_FREE char *path = path_join(folder, name);
    return json_write(path, json, error);
}

static json_object *read_json(const char *folder, const char *name, Error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    return json_read_object(path, error);
}

/* What a saved model says about itself. Its scores are those of the newest validation. */
static json_object *model_record(const RunState *state, const Settings *settings)
{
    json_object *record = json_object_new_object();
    json_set_int(record, "step", state->step);
    if (settings->lora) {
        json_set_int(record, "lora_rank", settings->lora);
        json_set_real(record, "lora_alpha", settings->lora_alpha);
    }
    const Validation *newest = state_latest(state);
    if (newest) {
        AUTO_JSON json_object *validation = validation_to_json(state, newest);
        json_set_int(record, "scored_at_step", newest->step);
        json_object_object_add(record, "scores",
                               json_object_get(json_member(validation, "scores")));
    }
    return record;
}

/* Of all the files in and below `folder`, by their paths from there after the prefix. */
static bool add_checksums(const char *folder, const char *prefix, json_object *checksums,
                          Error *error)
{
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_list(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        bool nested = path_is_folder(path);
        AUTO_FREE char *key = string_format("%s%s%s", prefix, names.items[i], nested ? "/" : "");
        if (nested) {
            ok = add_checksums(path, key, checksums, error);
            continue;
        }
        uint32_t checksum = 0;
        ok = checksum_file(path, &checksum, error);
        json_set_int(checksums, key, checksum);
    }
    return ok;
}

/* A manifest's name for a file, kept from leading out of the folder. */
static const char *inner_name(const char *key)
{
    bool leaves = key[0] == '/' || string_starts_with(key, "../") || strstr(key, "/../");
    return leaves ? path_name(key) : key;
}

static bool write_manifest(const char *folder, json_object *checksums, Error *error)
{
    json_object *manifest = json_object_new_object();
    json_set_int(manifest, "format", changes_in_folder(folder) ? FORMAT_LORA : FORMAT_PLAIN);
    json_object_object_add(manifest, "crc32", json_object_get(checksums));
    return write_json(folder, CHECKPOINT_MANIFEST, manifest, error);
}

/* Where a folder is put together before it takes its name. The caller frees the path. */
static char *partial_beside(const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);
    return path_join(parent, PARTIAL_FOLDER);
}

static bool begin_folder(const char *partial, Error *error)
{
    return tree_remove(partial, error) && folder_make(partial, error);
}

static bool end_folder(const char *partial, bool whole, const char *folder, Error *error)
{
    if (whole && folder_replace(partial, folder, error)) {
        return true;
    }
    Error ignored;
    tree_remove(partial, &ignored);
    return false;
}

static bool has_moments(const RunState *state)
{
    return state->updates > state->moments_from;
}

/* Where a rank writes its moments. It is beside the partial folder, since a machine that has cached
 * that name over NFS would take it for the checkpoint before. The caller frees the path. */
static char *share_path(const char *partial, const RunState *state, int rank)
{
    return string_format("%s-%" PRId64 "-%d-" MOMENTS MOMENTS_ENDING, partial, state->step, rank);
}

static bool write_share(const char *partial, const Optimizer *optimizer, const RunState *state,
                        uint32_t *checksum, Error *error)
{
    AUTO_FREE char *parent = path_parent(partial);
    AUTO_FREE char *path = share_path(partial, state, ranks_own(optimizer->parameters->ranks));
    return folder_make(parent, error) && moments_save(optimizer, path, error) &&
           checksum_file(path, checksum, error);
}

static bool take_shares(const char *partial, const RunState *state, int ranks,
                        const uint32_t *share_checksums, json_object *checksums, Error *error)
{
    for (int rank = 0; rank < ranks; rank++) {
        AUTO_FREE char *name =
            ranks == 1 ? string_copy(MOMENTS MOMENTS_ENDING)
                       : string_format(MOMENTS "-%05d-of-%05d" MOMENTS_ENDING, rank + 1, ranks);
        AUTO_FREE char *from = share_path(partial, state, rank);
        AUTO_FREE char *to = path_join(partial, name);
        if (rename(from, to) != 0) {
            return FAIL_ERRNO(error, "cannot move %s to %s", from, to);
        }
        json_set_int(checksums, name, share_checksums[rank]);
    }
    return true;
}

/* `sound` is false if rank 0 is not to write, but it must still dismiss the others. */
static bool write_model(const char *partial, bool sound, const Model *model, const RunState *state,
                        const Settings *settings, Error *error)
{
    if (!ranks_leads(model->parameters.ranks)) {
        exchange_serve(model->parameters.exchange);
        return sound;
    }
    sound = sound && begin_folder(partial, error) &&
            (model->saves_apart ? lora_save(model, settings, partial, error)
                                : model->family->save(model, partial, error)) &&
            write_json(partial, MODEL_RECORD, model_record(state, settings), error) &&
            write_json(partial, CHECKPOINT_STATE, state_to_json(state), error);
    exchange_dismiss(model->parameters.exchange);
    return sound;
}

static bool is_frozen(const char *name)
{
    return string_starts_with(name, CHANGES_BASE "/");
}

/* Where that fails, as on a file system without links, the file just stays a copy. */
static bool link_to_twin(const char *path, uint32_t checksum, const char *twin)
{
    Error ignored;
    uint32_t other = 0;
    if (!checksum_file(twin, &other, &ignored) || other != checksum) {
        return false;
    }
    AUTO_FREE char *beside = string_format("%s.link", path);
    if (link(twin, beside) == 0 && rename(beside, path) != 0) {
        unlink(beside);
    }
    return true;
}

/* The twins are read again, so that damage to one does not pass into later checkpoints. */
static void share_frozen_files(const char *partial, json_object *checksums)
{
    AUTO_FREE char *parent = path_parent(partial);
    AUTO(strings_free) Strings others = {0};
    Error ignored;
    if (!changes_in_folder(partial) || !folder_list(parent, &others, &ignored)) {
        return;
    }
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        AUTO_FREE char *path = path_join(partial, file.key);
        bool done = !is_frozen(file.key);
        for (size_t i = 0; !done && i < others.count; i++) {
            AUTO_FREE char *twin = string_format("%s/%s/%s", parent, others.items[i], file.key);
            done = !string_starts_with(others.items[i], PARTIAL_FOLDER) &&
                   link_to_twin(path, (uint32_t)json_object_get_int64(file.val), twin);
        }
    }
}

static bool complete(const char *partial, Ranks *ranks, const RunState *state, uint32_t checksum,
                     Error *error)
{
    AUTO_FREE uint32_t *shares = allocate(ranks_count(ranks), sizeof *shares);
    ranks_gather(ranks, &checksum, sizeof checksum, shares);
    AUTO_JSON json_object *checksums = json_object_new_object();
    if (!ranks_leads(ranks)) {
        return true;
    }
    if (!add_checksums(partial, "", checksums, error)) {
        return false;
    }
    share_frozen_files(partial, checksums);
    return (!has_moments(state) ||
            take_shares(partial, state, ranks_count(ranks), shares, checksums, error)) &&
           write_manifest(partial, checksums, error);
}

bool checkpoint_save(const char *folder, Graph *g, const Model *model, const Optimizer *optimizer,
                     const RunState *state, Error *error)
{
    Ranks *ranks = g->ranks;
    AUTO_FREE char *partial = partial_beside(folder);
    uint32_t checksum = 0;
    bool whole = !has_moments(state) || write_share(partial, optimizer, state, &checksum, error);
    whole = write_model(partial, whole, model, state, optimizer->settings, error);
    bool written = graph_check(g, error) && ranks_agree(ranks, whole, error);
    whole = written && complete(partial, ranks, state, checksum, error);
    whole = ranks_leads(ranks) ? end_folder(partial, whole, folder, error) : whole;
    whole = written && ranks_agree(ranks, whole, error);
    if (!whole) {
        AUTO_FREE char *share = share_path(partial, state, ranks_own(ranks));
        Error ignored;
        tree_remove(share, &ignored);
    }
    return whole;
}

static bool holds_moments(const char *name)
{
    return string_starts_with(name, MOMENTS) && string_ends_with(name, MOMENTS_ENDING);
}

static bool belongs_to_model(const char *name)
{
    return !string_equal(name, CHECKPOINT_STATE) && !holds_moments(name);
}

/* Compares a folder's files with a manifest's checksums. */
static bool verify(const char *folder, json_object *checksums, bool only_model, Error *cause)
{
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        if (only_model && !belongs_to_model(file.key)) {
            continue;
        }
        AUTO_FREE char *path = path_join(folder, inner_name(file.key));
        uint32_t checksum = 0;
        if (!checksum_file(path, &checksum, cause)) {
            return false;
        }
        if (checksum != json_object_get_int64(file.val)) {
            return FAIL(cause, "%s does not match its checksum", path);
        }
    }
    return true;
}

static json_object *checksums_in(json_object *manifest, const char *folder, Error *error)
{
    json_object *checksums = json_member(manifest, "crc32");
    if (manifest && !json_member(checksums, CHECKPOINT_STATE)) {
        error_set(error, "%s/%s lists no checksums", folder, CHECKPOINT_MANIFEST);
        return NULL;
    }
    return checksums;
}

Soundness checkpoint_read(const char *folder, RunState *state, Error *cause)
{
    AUTO_JSON json_object *manifest = read_json(folder, CHECKPOINT_MANIFEST, cause);
    int format = 0;
    if (!manifest || !json_get_int(manifest, "format", &format, cause)) {
        return CHECKPOINT_DAMAGED;
    }
    if (!checkpoint_check_format(manifest, folder, cause)) {
        return CHECKPOINT_TOO_NEW;
    }
    json_object *checksums = checksums_in(manifest, folder, cause);
    if (!checksums || !verify(folder, checksums, false, cause)) {
        return CHECKPOINT_DAMAGED;
    }
    AUTO_JSON json_object *json = read_json(folder, CHECKPOINT_STATE, cause);
    return json && state_from_json(state, json, cause) ? CHECKPOINT_SOUND : CHECKPOINT_DAMAGED;
}

bool checkpoint_list(const char *folder, Strings *names, Error *error)
{
    AUTO_JSON json_object *manifest = read_json(folder, CHECKPOINT_MANIFEST, error);
    json_object *checksums = checksums_in(manifest, folder, error);
    if (!checksums) {
        return false;
    }
    strings_add(names, CHECKPOINT_MANIFEST);
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        strings_add(names, inner_name(file.key));
    }
    return true;
}

bool checkpoint_load_moments(const char *folder, const RunState *state, Optimizer *optimizer,
                             Error *error)
{
    if (!has_moments(state)) {
        return true;
    }
    AUTO_JSON json_object *manifest = read_json(folder, CHECKPOINT_MANIFEST, error);
    json_object *checksums = checksums_in(manifest, folder, error);
    if (!checksums) {
        return false;
    }
    AUTO(strings_free) Strings paths = {0};
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        if (holds_moments(file.key)) {
            array_push(&paths, path_join(folder, inner_name(file.key)));
        }
    }
    return moments_load(optimizer, &paths, error) || FAIL_WITHIN(error, "%s", folder);
}

static bool copy_model(const char *folder, json_object *checksums, const char *to, Error *error)
{
    bool ok = true;
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        AUTO_FREE char *source = path_join(folder, inner_name(file.key));
        AUTO_FREE char *target = path_join(to, inner_name(file.key));
        AUTO_FREE char *parent = path_parent(target);
        ok = ok && (!belongs_to_model(file.key) ||
                    (folder_make(parent, error) && file_copy(source, target, error)));
    }
    return ok;
}

static bool merge_model(const char *folder, const char *to, Error *error)
{
    AUTO_FREE char *source = path_join(folder, MODEL_RECORD);
    AUTO_FREE char *target = path_join(to, MODEL_RECORD);
    return lora_merge(folder, to, error) && file_copy(source, target, error);
}

/* A merged model has no checksums of its own. It has the checkpoint's record, and a file for each
 * of the frozen model's. */
static bool holds_merged(const char *to, json_object *checksums)
{
    AUTO_FREE char *record = path_join(to, MODEL_RECORD);
    uint32_t checksum = 0;
    Error ignored;
    bool same = checksum_file(record, &checksum, &ignored) &&
                checksum == json_object_get_int64(json_member(checksums, MODEL_RECORD));
    struct json_object_iter file;
    json_object_object_foreachC (checksums, file) {
        same &= !is_frozen(file.key) || folder_has(to, file.key + strlen(CHANGES_BASE "/"));
    }
    return same;
}

bool checkpoint_publish(const char *folder, const char *to, Error *error)
{
    Error cause;
    AUTO_JSON json_object *manifest = read_json(folder, CHECKPOINT_MANIFEST, &cause);
    json_object *checksums = checksums_in(manifest, folder, &cause);
    bool merges = json_member(checksums, CHANGES_TENSORS) != NULL;
    if (checksums && (merges ? holds_merged(to, checksums) : verify(to, checksums, true, &cause))) {
        return true;
    }
    if (!checksums || !verify(folder, checksums, true, &cause)) {
        notice("warning: %s stays as it is, because its checkpoint is damaged: %s", to,
               cause.message);
        return true;
    }
    AUTO_FREE char *partial = partial_beside(to);
    bool whole =
        begin_folder(partial, error) && (merges ? merge_model(folder, partial, error)
                                                : copy_model(folder, checksums, partial, error));
    /* What the user has put beside a model, such as a model card, stays beside it. It is linked and
     * not moved, because a kill dooms whatever the partial folder holds. */
    whole = whole && (!path_is_folder(to) || folder_link(to, partial, error));
    return end_folder(partial, whole, to, error);
}
