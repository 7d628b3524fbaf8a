#include "train/ranking.h"

#include <inttypes.h>

#include "base/path.h"
#include "train/checkpoint.h"
#include "train/run_folder.h"

bool ranking_read_state(const char *run, RunState *state, Error *error)
{
    AUTO(run_folder_close) RunFolder folder = run_folder_at(run);
    bool found;
    return run_folder_find_newest(&folder, state, &found, error) &&
           (found || FAIL_USAGE(error, "%s is not a run folder with checkpoints", run));
}

bool ranking_needs_regimen(const RunState *state)
{
    return state->epoch_sums || (state->validations.count > 0 && state_latest(state)->figures);
}

static bool add_checkpoint(Ranking *ranking, const RunFolder *run, const RunState *state,
                           const Validation *validation, Error *error)
{
    size_t rank = ranking->models.count;
    Ranked ranked = {run_folder_checkpoint(run, validation->step), validation->step,
                     validation->sets[0].of[state->monitor]};
    array_push(&ranking->models, ranked);
    if (!path_exists(ranked.path)) {
        return FAIL(error,
                    "%s has kept only its %zu best, and not step %" PRId64 "; train's --keep-best "
                    "keeps more",
                    run->path, rank, ranked.step);
    }
    AUTO(state_free) RunState own = {0};
    return ranked.step == state->step || /* the newest has been checked */
           checkpoint_read(ranked.path, &own, error) == CHECKPOINT_SOUND;
}

bool ranking_of_checkpoints(Ranking *ranking, const char *run, const RunState *state, size_t count,
                            Error *error)
{
    AUTO(run_folder_close) RunFolder folder = run_folder_at(run);
    AUTO_FREE Validation *order = state_best_first(state);
    ranking->score_name = string_copy(MEASURE_NAMES[state->monitor]);
    for (size_t rank = 0; rank < count; rank++) {
        /* Random weights come last, and have no place in it. */
        if (rank == state->validations.count || (state->starts_untrained && !order[rank].step)) {
            return FAIL(error, "%s has scores for %zu of its steps%s", run, rank,
                        rank ? "" : "; it needs --val");
        }
        if (!add_checkpoint(ranking, &folder, state, &order[rank], error)) {
            return false;
        }
    }
    return true;
}

void ranking_free(Ranking *ranking)
{
    for (size_t i = 0; i < ranking->models.count; i++) {
        free(ranking->models.items[i].path);
    }
    free(ranking->models.items);
    free(ranking->score_name);
}
