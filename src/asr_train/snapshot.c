#include "asr_train/snapshot.h"

#include <inttypes.h>

#include "asr_train/best.h"
#include "asr_train/gallery.h"
#include "asr_train/journal.h"
#include "asr_train/snapshot_file.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "report/line.h"
#include "train/checkpoint.h"
#include "train/run_folder.h"

/* A run folder on its way back to a snapshot. */
typedef struct Rewind {
    RunFolder folder;
    const RunState *state; /* the snapshot's */
    char *source;          /* the folder that the snapshot lies in */
    Aside aside;
} Rewind;

static void rewind_free(Rewind *way)
{
    run_folder_close(&way->folder);
    free(way->source);
    aside_free(&way->aside);
}

static bool leads_up(const Rewind *way, const char *checkpoint)
{
    AUTO(state_free) RunState state = {0};
    Error ignored;
    return checkpoint_read(checkpoint, &state, &ignored) == CHECKPOINT_SOUND &&
           state_has_passed(way->state, &state);
}

static bool set_checkpoint_aside(Rewind *way, const char *checkpoint, Error *error)
{
    AUTO_FREE char *name = path_join(CHECKPOINTS, path_name(checkpoint));
    return leads_up(way, checkpoint) || aside_move(&way->aside, name, error);
}

bool snapshot_unpack(const char *path, const char *checkpoint, Error *error)
{
    AUTO(state_free) RunState state = {0};
    return tree_remove(checkpoint, error) && snapshot_extract(path, checkpoint, error) &&
           (checkpoint_read(checkpoint, &state, error) == CHECKPOINT_SOUND ||
            FAIL_WITHIN(error, "%s", path));
}

static bool put_in_place(Rewind *way, const char *unpacked, int64_t step, Error *error)
{
    AUTO_FREE char *folder = run_folder_file(&way->folder, CHECKPOINTS);
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&way->folder, step);
    return folder_make(folder, error) && set_checkpoint_aside(way, checkpoint, error) &&
           folder_replace(unpacked, checkpoint, error);
}

static bool rebuild(Rewind *way, const char *snapshot, int64_t step, Error *error)
{
    AUTO_FREE char *partial = run_folder_file(&way->folder, CHECKPOINTS "/" PARTIAL_FOLDER);
    bool ok = snapshot_unpack(snapshot, partial, error) && put_in_place(way, partial, step, error);
    Error ignored;
    tree_remove(partial, &ignored);
    return ok;
}

static bool set_checkpoints_aside(Rewind *way, Error *error)
{
    AUTO_FREE char *folder = run_folder_file(&way->folder, CHECKPOINTS);
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_list(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        ok = !string_starts_with(names.items[i], STEP_PREFIX) ||
             set_checkpoint_aside(way, path, error);
    }
    return ok;
}

/* A recipe would average them with those that the run is about to write. */
static bool set_snapshots_aside(Rewind *way, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_list(way->folder.path, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *path = run_folder_file(&way->folder, names.items[i]);
        ok = !string_starts_with(names.items[i], SNAPSHOT_PREFIX) ||
             snapshot_step_within(path, way->state) >= 0 ||
             aside_move(&way->aside, names.items[i], error);
    }
    return ok;
}

static bool set_pictures_aside(Rewind *way, int64_t after_epoch, Error *error)
{
    bool ok = true;
    for (int kind = 0; ok && kind < GALLERY_FOLDER_COUNT; kind++) {
        AUTO_FREE char *folder = run_folder_file(&way->folder, GALLERY_FOLDERS[kind]);
        AUTO(strings_free) Strings names = {0};
        ok = !path_is_folder(folder) || folder_list(folder, &names, error);
        for (size_t i = 0; ok && i < names.count; i++) {
            AUTO_FREE char *name = path_join(GALLERY_FOLDERS[kind], names.items[i]);
            ok = gallery_epoch_of(names.items[i]) <= after_epoch ||
                 aside_move(&way->aside, name, error);
        }
    }
    return ok;
}

/* Whether the file has the line of the snapshot's own validation. */
static bool metrics_tell_of(const char *path, const RunState *state)
{
    const Validation *validation = state_validation_at(state, state->step);
    FILE *file = validation && path_is_regular_file(path) ? fopen(path, "re") : NULL;
    if (!file) {
        return false;
    }
    AUTO_JSON json_object *line = NULL;
    bool found = false;
    while (!found && line_read(file, &line)) {
        found =
            line_is(line, "val") && line_step(line) == state->step &&
            json_object_equal(json_member(line, "loss"), json_member(validation->figures, "loss"));
    }
    fclose(file);
    return found;
}

/* The trainer will cut the lines to the snapshot's step, and the log follows from them. */
static bool take_history(Rewind *way, Error *error)
{
    AUTO_FREE char *own = run_folder_file(&way->folder, METRICS_FILE);
    AUTO_FREE char *theirs = path_join(way->source, METRICS_FILE);
    if (metrics_tell_of(own, way->state)) {
        return set_pictures_aside(way, way->state->epoch, error) &&
               (!way->aside.folder || (aside_copy(&way->aside, METRICS_FILE, error) &&
                                       aside_copy(&way->aside, JOURNAL_FILE, error)));
    }
    if (!set_pictures_aside(way, 0, error) || !aside_move(&way->aside, METRICS_FILE, error) ||
        !aside_move(&way->aside, JOURNAL_FILE, error)) {
        return false;
    }
    if (metrics_tell_of(theirs, way->state)) {
        return file_copy(theirs, own, error);
    }
    notice("the log and the plots begin after step %" PRId64 ", since the run's " METRICS_FILE
           " is not beside the snapshot",
           way->state->step);
    return true;
}

/* Of the model in best/ or last/; -1 if there is none. */
static int64_t published_step(const Rewind *way, const char *name)
{
    AUTO_FREE char *path = string_format("%s/%s/" MODEL_RECORD, way->folder.path, name);
    Error ignored;
    AUTO_JSON json_object *record = json_read_object(path, &ignored);
    return record ? json_object_get_int64(json_member(record, "step")) : -1;
}

/* Where the user has removed its checkpoint, it may be the only copy. */
static bool set_published_aside(Rewind *way, const char *name, int64_t wanted_step, Error *error)
{
    int64_t step = published_step(way, name);
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&way->folder, step);
    return step == wanted_step || path_exists(checkpoint) || aside_move(&way->aside, name, error);
}

/* best/ follows from the best epoch's checkpoint, which the run may have removed since. A return
 * to the best weights can also use that of any later setback. */
static bool rebuild_best(Rewind *way, const Regimen *regimen, Error *error)
{
    const RunState *state = way->state;
    const Validation *best = state_best(state);
    if (!best) {
        return true;
    }
    const Validation *end =
        regimen->return_to_best ? state->validations.items + state->validations.count : best + 1;
    for (const Validation *next = best; next < end; next++) {
        AUTO_FREE char *checkpoint = run_folder_checkpoint(&way->folder, next->step);
        AUTO_FREE char *snapshot = snapshot_find(way->source, state, next);
        snapshot = snapshot ? snapshot : snapshot_find(way->folder.path, state, next);
        if ((next == best || state_is_setback(state, next->step)) &&
            (snapshot || path_exists(checkpoint))) {
            if (!path_exists(checkpoint) && !rebuild(way, snapshot, next->step, error)) {
                return false;
            }
            break;
        }
    }
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&way->folder, best->step);
    AUTO_FREE char *published = run_folder_file(&way->folder, "best");
    if (path_exists(checkpoint) || published_step(way, "best") == best->step) {
        return true;
    }
    notice("warning: there is no %s until an epoch beats epoch %" PRId64
           ", whose snapshot is not in %s",
           published, best->epochs, way->source);
    return aside_move(&way->aside, "best", error);
}

/* The checkpoint comes before the others go, so that a kill leaves the folder with one. */
static bool go_back(Rewind *way, const char *unpacked, const Regimen *regimen, Error *error)
{
    Aside *aside = &way->aside;
    const RunState *state = way->state;
    const Validation *best = state_best(state);
    return set_published_aside(way, "last", state->step, error) &&
           set_published_aside(way, "best", best ? best->step : state->step, error) &&
           put_in_place(way, unpacked, state->step, error) && set_checkpoints_aside(way, error) &&
           set_snapshots_aside(way, error) && take_history(way, error) &&
           rebuild_best(way, regimen, error) &&
           best_recover(aside, way->source, state, regimen, error) &&
           (!aside->folder || aside_copy(aside, "model.json", error));
}

bool snapshot_examine(const char *path, bool *ours, Error *error)
{
    AUTO(state_free) RunState state = {0};
    if (!snapshot_read_state(path, &state, ours, error)) {
        return false;
    }
    if (*ours) {
        return true;
    }
    TensorFile *weights = tensor_file_open(path, error);
    bool readable = weights != NULL;
    tensor_file_close(weights);
    return readable;
}

bool snapshot_go_back(const char *path, const char *unpacked, const RunState *state,
                      const Settings *settings, Error *error)
{
    AUTO(rewind_free) Rewind way = {.state = state, .source = path_parent(path)};
    run_folder_name(&way.folder, settings);
    way.aside.run = way.folder.path;
    bool ok = go_back(&way, unpacked, &settings->regimen, error);
    if (way.aside.folder) {
        notice("the run goes back to step %" PRId64 " of %s; what did not lead up to it is now in "
               "%s, and --resume takes the snapshots there too",
               state->step, path, way.aside.folder);
    }
    return ok;
}
