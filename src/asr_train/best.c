#include "asr_train/best.h"

#include <inttypes.h>

#include "asr_train/snapshot_file.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "models/espnet/family.h"
#include "models/weights.h"

#define BEST_RECORD "best_scores.json"

typedef struct Prize {
    const char *figure;
    const char *file;
} Prize;

static const Prize PRIZES[] = {{"loss", "model.loss.best"}, {"acc", "model.acc.best"}};

static double cost_of(const Prize *prize, const Validation *validation)
{
    return validation_cost(validation, prize->figure);
}

/* Empty if there is none. */
static json_object *read_record(const char *folder)
{
    AUTO_FREE char *path = path_join(folder, BEST_RECORD);
    Error ignored;
    json_object *record = json_read_object(path, &ignored);
    return record ? record : json_object_new_object();
}

/* The validation that scored the folder's file. NULL if the state has no such one. */
static const Validation *holder_in(const char *folder, const Prize *prize, const RunState *state)
{
    AUTO_JSON json_object *record = read_record(folder);
    json_object *entry = json_member(record, prize->file);
    const Validation *validation =
        state_validation_at(state, json_object_get_int64(json_member(entry, "iteration")));
    json_object *scored = validation ? json_member(validation->figures, prize->figure) : NULL;
    bool holds = scored && json_object_get_double(scored) ==
                               json_object_get_double(json_member(entry, prize->figure));
    return holds && folder_has(folder, prize->file) ? validation : NULL;
}

const Validation *best_holder(const char *folder, const char *figure, const RunState *state)
{
    for (const Prize *prize = PRIZES; prize < PRIZES + COUNT_OF(PRIZES); prize++) {
        if (string_equal(prize->figure, figure)) {
            return holder_in(folder, prize, state);
        }
    }
    return NULL;
}

/* With NULL, the record disowns the file while that is being replaced. */
static bool note_holder(const char *folder, const Prize *prize, const Validation *validation,
                        Error *error)
{
    AUTO_JSON json_object *record = read_record(folder);
    json_object *entry = validation ? json_object_new_object() : NULL;
    if (entry) {
        json_set_int(entry, "iteration", validation->step);
        json_set_real(entry, prize->figure,
                      json_object_get_double(json_member(validation->figures, prize->figure)));
    }
    json_object_object_add(record, prize->file, entry);
    AUTO_FREE char *path = path_join(folder, BEST_RECORD);
    return json_write(path, record, error);
}

bool best_consider(const RunView *run, Error *error)
{
    const RunState *state = run->state;
    const Validation *newest = state_validation_at(state, state->step);
    bool ok = true;
    for (const Prize *prize = PRIZES; ok && prize < PRIZES + COUNT_OF(PRIZES); prize++) {
        AUTO_FREE char *path = path_join(run->folder, prize->file);
        if (cost_of(prize, newest) < cost_of(prize, holder_in(run->folder, prize, state))) {
            ok = note_holder(run->folder, prize, NULL, error) &&
                 weights_save_for_torch(run->model, path, error) &&
                 note_holder(run->folder, prize, newest, error);
        }
    }
    return ok;
}

/* Where the weights that a validation scored lie. */
typedef struct Finding {
    const Validation *validation;
    char *path;
    bool in_snapshot;
} Finding;

/* Keeps the finding unless the folder has better weights, or equal ones that came earlier. */
static void search_folder(const char *folder, const Prize *prize, const RunState *state,
                          const Regimen *regimen, Finding *found)
{
    const Validation *holder = holder_in(folder, prize, state);
    for (size_t i = 0; i < state->validations.count; i++) {
        const Validation *next = &state->validations.items[i];
        double gain = cost_of(prize, found->validation) - cost_of(prize, next);
        if (!(gain > 0 || (gain == 0 && next < found->validation))) {
            continue;
        }
        char *path = next == holder ? path_join(folder, prize->file)
                     : snapshot_has_scored(state, regimen, next->step)
                         ? snapshot_find(folder, state, next)
                         : NULL;
        if (path) {
            free(found->path);
            *found = (Finding){next, path, next != holder};
        }
    }
}

static bool recover(Aside *aside, const char *source, const Prize *prize, const RunState *state,
                    const Regimen *regimen, Error *error)
{
    Finding found = {holder_in(aside->run, prize, state)};
    if (!found.validation && folder_has(aside->run, prize->file)) {
        AUTO_FREE char *kept = aside->folder ? path_join(aside->folder, BEST_RECORD) : NULL;
        if (!((kept && path_exists(kept)) || aside_copy(aside, BEST_RECORD, error)) ||
            !aside_move(aside, prize->file, error)) {
            return false;
        }
    }
    search_folder(aside->run, prize, state, regimen, &found);
    search_folder(source, prize, state, regimen, &found);
    AUTO_FREE char *from = found.path;
    AUTO_FREE char *to = path_join(aside->run, prize->file);
    return !from || (note_holder(aside->run, prize, NULL, error) &&
                     (found.in_snapshot ? snapshot_extract_weights(from, to, error)
                                        : file_copy(from, to, error)) &&
                     note_holder(aside->run, prize, found.validation, error));
}

bool best_recover(Aside *aside, const char *source, const RunState *state, const Regimen *regimen,
                  Error *error)
{
    bool ok = true;
    for (const Prize *prize = PRIZES; ok && prize < PRIZES + COUNT_OF(PRIZES); prize++) {
        ok = recover(aside, source, prize, state, regimen, error);
    }
    return ok;
}

void best_report_losses(const char *folder, const RunState *state)
{
    for (const Prize *prize = PRIZES; prize < PRIZES + COUNT_OF(PRIZES); prize++) {
        const Validation *holder = holder_in(folder, prize, state);
        const Validation *best = holder;
        for (size_t i = 0; i < state->validations.count; i++) {
            const Validation *next = &state->validations.items[i];
            best = cost_of(prize, next) < cost_of(prize, best) ? next : best;
        }
        if (best && best != holder) {
            notice("warning: step %" PRId64 " had the best %s, but its weights are not at hand; %s "
                   "will be the best of the others",
                   best->step, prize->figure, prize->file);
        }
    }
}
