#include "train/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "report/line.h"
#include "settings/wording.h"
#include "train/checkpoint.h"

/* Also marks the folder as a run's before its first checkpoint. */
#define LOCK ".stapes-lock"

typedef ARRAY(int64_t) Steps;

static void steps_free(Steps *steps)
{
    free(steps->items);
}

char *run_folder_file(const RunFolder *folder, const char *name)
{
    return path_join(folder->path, name);
}

char *run_folder_checkpoint(const RunFolder *folder, int64_t step)
{
    AUTO_FREE char *name = string_format(CHECKPOINTS "/" STEP_PREFIX "%" PRId64, step);
    return run_folder_file(folder, name);
}

static int newest_first(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

static bool list_steps(const RunFolder *folder, Steps *steps, Error *error)
{
    AUTO_FREE char *path = run_folder_file(folder, CHECKPOINTS);
    AUTO(strings_free) Strings names = {0};
    if (path_is_folder(path) && !folder_list(path, &names, error)) {
        return false;
    }
    for (size_t i = 0; i < names.count; i++) {
        int64_t step;
        if (string_starts_with(names.items[i], STEP_PREFIX) &&
            parse_integer(names.items[i] + strlen(STEP_PREFIX), &step)) {
            array_push(steps, step);
        }
    }
    if (steps->count) {
        qsort(steps->items, steps->count, sizeof *steps->items, newest_first);
    }
    return true;
}

static bool take_lock(RunFolder *folder, int open_flags, Error *error)
{
    AUTO_FREE char *path = run_folder_file(folder, LOCK);
    folder->lock = open(path, O_RDWR | O_CLOEXEC | open_flags, 0666);
    if (folder->lock < 0 && errno != EEXIST) {
        return FAIL_ERRNO(error, "cannot write in %s", folder->path);
    }
    if (folder->lock >= 0 && flock(folder->lock, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (folder->lock < 0 || errno == EWOULDBLOCK) {
        return FAIL(error, "another run is using %s; wait for it, or give another %s", folder->path,
                    folder->flag);
    }
    /* Some cluster file systems have no locks at all. */
    error_set_errno(error, "cannot lock %s", folder->path);
    notice("warning: %s; nothing keeps a second run out of it", error->message);
    return true;
}

bool run_folder_claim(RunFolder *folder, Error *error)
{
    /* A lock that has appeared since run_folder_open is another run's, even if that has ended. */
    return folder->lock >= 0 ||
           (folder_make(folder->path, error) && take_lock(folder, O_CREAT | O_EXCL, error));
}

/* Finds out, without making it, whether the folder could be made and written in. */
static bool check_writable(const char *path, Error *error)
{
    AUTO_FREE char *nearest = string_copy(path);
    while (!path_exists(nearest) && !string_equal(nearest, ".")) {
        AUTO_FREE char *missing = nearest;
        nearest = path_parent(missing);
    }
    if (!path_is_folder(nearest)) {
        return FAIL(error, "%s is not a folder", nearest);
    }
    return access(nearest, W_OK | X_OK) == 0 || FAIL_ERRNO(error, "cannot write in %s", nearest);
}

static bool mend(const RunFolder *folder, Error *error)
{
    AUTO_FREE char *checkpoints = run_folder_file(folder, CHECKPOINTS);
    return folder_mend(folder->path, error) && folder_mend(checkpoints, error);
}

RunFolder run_folder_at(const char *path)
{
    return (RunFolder){string_copy(path), .lock = -1};
}

void run_folder_name(RunFolder *folder, const Settings *settings)
{
    folder->path =
        settings->name ? path_join(settings->exp, settings->name) : string_copy(settings->exp);
    folder->lock = -1;
    folder->flag = wording_for(settings).folder;
}

bool run_folder_open(RunFolder *folder, const Settings *settings, Error *error)
{
    run_folder_name(folder, settings);
    return check_writable(folder->path, error) &&
           (!folder_has(folder->path, LOCK) ||
            (take_lock(folder, 0, error) && mend(folder, error)));
}

bool run_folder_check_vacant(const RunFolder *folder, Error *error)
{
    static const char *const outputs[] = {"best", "last", "config.yaml", METRICS_FILE,
                                          "dropped.jsonl"};
    bool marked = folder->lock >= 0;
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        /* A run that died before its first checkpoint has left no model. */
        bool expendable = marked && strchr(outputs[i], '.');
        if (!expendable && folder_has(folder->path, outputs[i])) {
            return FAIL(error, "%s holds %s but no checkpoint to resume from; give another %s",
                        folder->path, outputs[i], folder->flag);
        }
    }
    return true;
}

void run_folder_close(RunFolder *folder)
{
    if (folder->path && folder->lock >= 0) {
        /* Closing alone would leave it to any child that the process has forked meanwhile. */
        flock(folder->lock, LOCK_UN);
        close(folder->lock);
    }
    free(TAKE(folder->path));
}

bool run_folder_find_newest(const RunFolder *folder, RunState *state, bool *found, Error *error)
{
    AUTO(steps_free) Steps steps = {0};
    *found = false;
    if (!list_steps(folder, &steps, error)) {
        return false;
    }
    for (size_t i = 0; i < steps.count; i++) {
        AUTO_FREE char *path = run_folder_checkpoint(folder, steps.items[i]);
        Soundness soundness = checkpoint_read(path, state, error);
        if (soundness == CHECKPOINT_SOUND) {
            *found = true;
            return true;
        }
        state_free(state);
        if (soundness == CHECKPOINT_TOO_NEW) {
            return false;
        }
        if (i + 1 == steps.count) {
            return FAIL_WITHIN(error, "%s has no sound checkpoint to resume from", folder->path);
        }
        notice("warning: passing over a damaged checkpoint: %s", error->message);
    }
    return true;
}

static bool publish(const RunFolder *folder, int64_t step, const char *name, Error *error)
{
    AUTO_FREE char *checkpoint = run_folder_checkpoint(folder, step);
    AUTO_FREE char *target = run_folder_file(folder, name);
    /* The user may have removed an old checkpoint to save space; its model is published already. */
    return !path_exists(checkpoint) || checkpoint_publish(checkpoint, target, error);
}

/* Any checkpoint past the state is one that run_folder_find_newest passed over. */
static bool set_damaged_aside(const RunFolder *folder, const RunState *state, Error *error)
{
    AUTO(steps_free) Steps steps = {0};
    bool ok = list_steps(folder, &steps, error);
    for (size_t i = 0; ok && i < steps.count && steps.items[i] > state->step; i++) {
        AUTO_FREE char *path = run_folder_checkpoint(folder, steps.items[i]);
        AUTO_FREE char *aside = string_format("%s.damaged", path);
        notice("%s is now %s, and the run takes those steps again", path, path_name(aside));
        ok = folder_replace(path, aside, error);
    }
    return ok;
}

/* A checkpoint loses its name before its files, so that a kill leaves no half of one. */
static bool remove_checkpoint(const RunFolder *folder, int64_t step, Error *error)
{
    AUTO_FREE char *path = run_folder_checkpoint(folder, step);
    AUTO_FREE char *doomed = run_folder_file(folder, CHECKPOINTS "/" PARTIAL_FOLDER);
    bool renamed = folder_replace(path, doomed, error);
    Error ignored;
    return tree_remove(doomed, renamed ? error : &ignored) && renamed;
}

/* A kill may have left a model's worth of files on their way in or out. */
static bool remove_leftovers(const RunFolder *folder, Error *error)
{
    AUTO_FREE char *model = run_folder_file(folder, PARTIAL_FOLDER);
    AUTO_FREE char *checkpoints = run_folder_file(folder, CHECKPOINTS);
    AUTO(strings_free) Strings names = {0};
    bool ok = tree_remove(model, error) && folder_list(checkpoints, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *path = path_join(checkpoints, names.items[i]);
        ok = !strstr(names.items[i], PARTIAL_FOLDER) || tree_remove(path, error);
    }
    return ok;
}

bool run_folder_settle(const RunFolder *folder, const RunState *state, const Settings *settings,
                       Error *error)
{
    const Validation *best = state_best(state);
    AUTO(steps_free) Steps steps = {0};
    bool ok = remove_leftovers(folder, error) && set_damaged_aside(folder, state, error) &&
              publish(folder, state->step, "last", error) &&
              publish(folder, best ? best->step : state->step, "best", error) &&
              list_steps(folder, &steps, error);
    for (size_t i = settings->keep_last; ok && i < steps.count; i++) {
        const Validation *validation = state_validation_at(state, steps.items[i]);
        if (!validation || state_rank(state, validation) >= (size_t)settings->keep_best) {
            ok = remove_checkpoint(folder, steps.items[i], error);
        }
    }
    return ok;
}
