#include "train/ranking.h"

#include <inttypes.h>

#include "base/path.h"
#include "train/checkpoint.h"
#include "train/run_folder.h"

/* Random weights have no place in it, whatever they scored. */
static const Validation *validation_of_rank(const RunState *state, size_t rank)
{
    for (size_t i = 0; i < state->validations.count; i++) {
        const Validation *validation = &state->validations.items[i];
        if (state_rank(state, validation) == rank) {
            return state->starts_untrained && validation->step == 0 ? NULL : validation;
        }
    }
    return NULL;
}

static bool add_next(Ranking *ranking, const RunFolder *run, const RunState *state, Error *error)
{
    size_t rank = ranking->checkpoints.count;
    const Validation *validation = validation_of_rank(state, rank);
    if (!validation) {
        return FAIL(error, "%s has scores for %zu of its steps%s", run->path, rank,
                    rank ? "" : "; it needs --val");
    }
    Ranked ranked = {run_folder_checkpoint(run, validation->step), validation->step,
                     validation->sets[0].of[state->monitor]};
    array_push(&ranking->checkpoints, ranked);
    if (!path_exists(ranked.folder)) {
        return FAIL(error,
                    "%s has kept only its %zu best, and not step %" PRId64 "; train's --keep-best "
                    "keeps more",
                    run->path, rank, ranked.step);
    }
    AUTO(state_free) RunState own = {0};
    return ranked.step == state->step || /* the newest has been checked */
           checkpoint_read(ranked.folder, &own, error) == CHECKPOINT_SOUND;
}

bool ranking_read(Ranking *ranking, const char *run, size_t count, Error *error)
{
    AUTO(run_folder_close) RunFolder folder = {.path = string_copy(run), .lock = -1};
    AUTO(state_free) RunState state = {0};
    bool found;
    if (!run_folder_find_newest(&folder, &state, &found, error)) {
        return false;
    }
    if (!found) {
        return FAIL_USAGE(error, "%s is not a run folder with checkpoints", run);
    }
    /* Its criterion is not saved, and its snapshots are the ones that a recipe averages. */
    if (state.epoch_sums || (state.validations.count > 0 && state.validations.items[0].figures)) {
        return FAIL_USAGE(error,
                          "%s is a run of asr_train's; give its snapshots to the recipe's "
                          "average_checkpoints.py",
                          run);
    }
    ranking->monitor = state.monitor;
    while (ranking->checkpoints.count < count) {
        if (!add_next(ranking, &folder, &state, error)) {
            return false;
        }
    }
    return true;
}

void ranking_free(Ranking *ranking)
{
    for (size_t i = 0; i < ranking->checkpoints.count; i++) {
        free(ranking->checkpoints.items[i].folder);
    }
    free(ranking->checkpoints.items);
}
