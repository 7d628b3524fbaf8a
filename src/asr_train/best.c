#include "asr_train/best.h"

#include <inttypes.h>
#include <math.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "models/espnet/family.h"

typedef struct Prize {
    const char *figure;
    const char *file;
    double sign; /* that makes the figure a cost */
} Prize;

static const Prize PRIZES[] = {{"loss", "model.loss.best", 1}, {"acc", "model.acc.best", -1}};

static double cost_of(const Prize *prize, const Validation *validation)
{
    json_object *value = validation ? json_member(validation->figures, prize->figure) : NULL;
    return value ? prize->sign * json_object_get_double(value) : INFINITY;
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
    double cost = prize->sign * json_object_get_double(json_member(entry, prize->figure));
    return cost_of(prize, validation) == cost && folder_has(folder, prize->file) ? validation
                                                                                 : NULL;
}

/* With NULL, the record disowns the file while that is being replaced. */
static bool note_holder(const char *folder, const Prize *prize, const Validation *validation,
                        Error *error)
{
    AUTO_JSON json_object *record = read_record(folder);
    json_object *entry = validation ? json_object_new_object() : NULL;
    if (entry) {
        json_set_int(entry, "iteration", validation->step);
        json_set_real(entry, prize->figure, prize->sign * cost_of(prize, validation));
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
                 espnet_save_weights(run->model, path, error) &&
                 note_holder(run->folder, prize, newest, error);
        }
    }
    return ok;
}
