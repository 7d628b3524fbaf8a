#include <inttypes.h>

#include "asr_train/epochs.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "models/export.h"

/* The models whose mean is written, and what the export says about itself. */
typedef struct Sources {
    ARRAY(Model *) models;
    json_object *record;
} Sources;

static void sources_close(Sources *sources)
{
    for (size_t i = 0; i < sources->models.count; i++) {
        model_close(sources->models.items[i]);
    }
    free(sources->models.items);
    json_object_put(sources->record);
}

static bool add_model(Sources *sources, const char *name, Settings *settings, Error *error)
{
    Model *model = model_open(name, settings, error);
    if (model) {
        array_push(&sources->models, model);
    }
    return model != NULL;
}

static bool open_one(Sources *sources, Settings *settings, Error *error)
{
    if (!add_model(sources, settings->model, settings, error)) {
        return false;
    }
    AUTO_FREE char *path = path_join(sources->models.items[0]->path, MODEL_RECORD);
    if (!path_exists(path)) {
        return true;
    }
    sources->record = json_read_object(path, error);
    return sources->record != NULL;
}

static void announce(const Ranking *ranking)
{
    AUTO(buffer_free) Buffer steps = {0};
    for (size_t i = 0; i < ranking->models.count; i++) {
        const Ranked *ranked = &ranking->models.items[i];
        buffer_printf(&steps, "%s%" PRId64, i ? ", " : "", ranked->step);
        if (string_equal(ranking->score_name, MEASURE_NAMES[MEASURE_LOSS])) {
            buffer_printf(&steps, " (%.4f)", ranked->score);
        } else {
            buffer_printf(&steps, " (%.2f%%)", 100 * ranked->score);
        }
    }
    notice("averaging the steps with the best %s: %s", ranking->score_name, steps.data);
}

static bool find_best(Ranking *ranking, const char *run, size_t count, Error *error)
{
    AUTO(state_free) RunState state = {0};
    if (!ranking_read_state(run, &state, error)) {
        return false;
    }
    return ranking_needs_regimen(&state)
               ? ranking_of_epochs(ranking, run, &state, count, error)
               : ranking_of_checkpoints(ranking, run, &state, count, error);
}

/* The mean has no scores until it is evaluated, so its record has only the steps. */
static bool open_best(Sources *sources, Settings *settings, Error *error)
{
    AUTO(ranking_free) Ranking ranking = {0};
    if (!find_best(&ranking, settings->model, (size_t)settings->average, error)) {
        return FAIL_WITHIN(error, "--average %" PRId64, settings->average);
    }
    json_object *steps = json_object_new_array();
    sources->record = json_object_new_object();
    json_object_object_add(sources->record, "mean_of_steps", steps);
    for (size_t i = 0; i < ranking.models.count; i++) {
        const Ranked *ranked = &ranking.models.items[i];
        if (!add_model(sources, ranked->path, settings, error)) {
            return false;
        }
        json_object_array_add(steps, json_object_new_int64(ranked->step));
    }
    announce(&ranking);
    return true;
}

ExitStatus command_export(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    AUTO(sources_close) Sources sources = {0};
    if (!export_check(settings, error) ||
        !(settings->average ? open_best : open_one)(&sources, settings, error) ||
        !export_models(sources.models.items, sources.models.count, sources.record, settings,
                       error)) {
        return EXIT_FAILED;
    }
    print_line(stdout, "%s", settings->out);
    return EXIT_DONE;
}
