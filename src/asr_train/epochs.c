#include "asr_train/epochs.h"

#include <inttypes.h>

#include "asr_train/mapping.h"
#include "asr_train/snapshot_file.h"
#include "models/espnet/family.h"
#include "train/run_folder.h"

/* The criterion follows from the flags, which each checkpoint has in its model.json. */
static bool recall_criterion(const char *run, int64_t step, Regimen *regimen, Error *error)
{
    AUTO(run_folder_close) RunFolder folder = run_folder_at(run);
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&folder, step);
    AUTO_JSON json_object *description = espnet_read_description(checkpoint, error);
    if (!description) {
        return false;
    }
    AUTO(espnet_request_free) EspnetRequest request = {0};
    request.arguments = json_object_get(json_object_array_get_idx(description, 2));
    const char *module = json_object_get_string(json_member(request.arguments, "model_module"));
    if (!espnet_module_find(module, request.arguments, &request.module, error)) {
        return false;
    }
    map_criterion(&request, regimen);
    return true;
}

bool ranking_of_epochs(Ranking *ranking, const char *run, const RunState *state, size_t count,
                       Error *error)
{
    AUTO(regimen_free) Regimen regimen = {0};
    if (!recall_criterion(run, state->step, &regimen, error)) {
        return false;
    }
    RunState judged = *state;
    judged.criterion = regimen.criterion;
    ranking->score_name = string_copy(regimen.criterion);
    AUTO_FREE Validation *order = state_best_first(&judged);
    for (size_t i = 0; i < state->validations.count && ranking->models.count < count; i++) {
        const Validation *epoch = &order[i];
        if (!epoch->epochs || !snapshot_has_scored(&judged, &regimen, epoch->step)) {
            continue;
        }
        char *path = snapshot_find(run, state, epoch);
        if (!path) {
            return FAIL(error, "%s has lost the snapshot of its epoch %" PRId64, run,
                        epoch->epochs);
        }
        double score = json_object_get_double(json_member(epoch->figures, regimen.criterion));
        array_push(&ranking->models, (Ranked){path, epoch->step, score});
    }
    return ranking->models.count == count ||
           FAIL(error, "%s has the weights of only %zu of its epochs%s", run, ranking->models.count,
                regimen.return_to_best ? "; one that is worse than the best gives up its own" : "");
}
