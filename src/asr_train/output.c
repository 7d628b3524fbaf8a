#include "asr_train/output.h"

#include <inttypes.h>
#include <string.h>

#include "asr_train/best.h"
#include "asr_train/gallery.h"
#include "asr_train/journal.h"
#include "asr_train/snapshot_file.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/checksum.h"
#include "models/espnet/family.h"

struct OutputFolder {
    const Settings *settings;
    json_object *arguments;
    Resumption *resumption;
    EventFile *events; /* NULL without --tensorboard-dir */
    Journal *journal;
};

OutputFolder *output_folder_new(const Settings *settings, Resumption *resumption)
{
    OutputFolder *folder = allocate(1, sizeof *folder);
    *folder = (OutputFolder){settings, settings->regimen.arguments, resumption};
    return folder;
}

void output_folder_free(OutputFolder *folder)
{
    if (folder) {
        journal_free(folder->journal);
        event_file_close(folder->events);
        free(folder);
    }
}

static bool open_events(OutputFolder *folder, const RunView *run, Error *error)
{
    const char *place = json_object_get_string(json_member(folder->arguments, "tensorboard_dir"));
    if (!place || !*place) {
        return true;
    }
    /* Runs may share the place, and each replaces only its own events. */
    AUTO_FREE char *own = path_absolute(run->folder);
    AUTO_FREE char *suffix =
        string_format(".asr_train-%08" PRIx32, checksum_bytes(0, own, strlen(own)));
    folder->events = event_file_replace(place, suffix, error);
    return (folder->events && gallery_replay(run, folder->events, error)) ||
           FAIL_WITHIN(error, "--tensorboard-dir");
}

/* A kill may have come between a validation and its checkpoint. */
static bool check_best(const OutputFolder *folder, const RunView *run, Error *error)
{
    AUTO(aside_free) Aside aside = {run->folder};
    if (!best_recover(&aside, run->folder, run->state, &folder->settings->regimen, error)) {
        return false;
    }
    if (aside.folder) {
        notice("best weights that step %" PRId64 " does not know of are now in %s",
               run->state->step, aside.folder);
    }
    best_report_losses(run->folder, run->state);
    return true;
}

static bool opened(void *context, const RunView *run, Error *error)
{
    OutputFolder *folder = context;
    if (!resume_commit(folder->resumption, folder->settings, run->state, error) ||
        !espnet_save_description(run->model, run->folder, error) ||
        !check_best(folder, run, error) || !open_events(folder, run, error)) {
        return false;
    }
    folder->journal = journal_new(folder->arguments, run->folder, folder->events);
    return true;
}

static bool take_line(void *context, json_object *line, bool old, Error *error)
{
    const OutputFolder *folder = context;
    return journal_add(folder->journal, line, old, error);
}

static bool validated(void *context, const RunView *run, Error *error)
{
    const OutputFolder *folder = context;
    return best_consider(run, error) &&
           (run->state->position != 0 ||
            gallery_draw(run, folder->arguments, folder->events, error));
}

/* A run that resumes has its snapshot already, unless it was killed just before. */
static bool keep_snapshot(const char *checkpoint, const char *path, const RunState *state,
                          Error *error)
{
    return snapshot_step_within(path, state) == state->step ||
           snapshot_write(checkpoint, path, error);
}

static bool saved(void *context, const RunView *run, const char *checkpoint, Error *error)
{
    const OutputFolder *folder = context;
    const RunState *state = run->state;
    int64_t interval = json_object_get_int64(json_member(folder->arguments, "save_interval_iters"));
    AUTO_FREE char *by_step = snapshot_step_path(run->folder, state->step);
    AUTO_FREE char *by_epoch = snapshot_epoch_path(run->folder, state->epoch);
    /* A run that is stopped before a validation comes back to this step. */
    bool scored = state_validation_at(state, state->step) != NULL;
    bool step_due = scored && interval > 0 && state->step % interval == 0;
    bool epoch_due = scored && state->position == 0;
    return (!step_due || keep_snapshot(checkpoint, by_step, state, error)) &&
           (!epoch_due || keep_snapshot(checkpoint, by_epoch, state, error)) &&
           journal_write(folder->journal, error);
}

TrainObserver output_folder_observer(OutputFolder *folder)
{
    return (TrainObserver){opened, take_line, validated, saved, folder};
}
