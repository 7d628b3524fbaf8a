#include "base/log.h"
#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "models/model.h"
#include "settings/options.h"
#include "text/languages.h"

static bool check_request(const Settings *settings, Error *error)
{
    if (settings->list && settings->json) {
        return FAIL_USAGE(error, "--list and --json both write to standard output; give one");
    }
    for (size_t i = 0; !settings->model && i < OPTION_COUNT; i++) {
        const void *field = (const char *)settings + OPTIONS[i].offset;
        if (OPTIONS[i].by_family && field != &settings->language &&
            settings_given(settings, field)) {
            return FAIL_USAGE(error, "--%s needs --model", OPTIONS[i].name);
        }
    }
    return settings->model || !settings->language || language_code(settings->language) ||
           FAIL_USAGE(error, "--language %s: no such language is known", settings->language);
}

/* As train would open it for the first set, so that its limits and vocabulary are train's. */
static bool open_model(Settings *settings, const Strings *lists, Model **model, Error *error)
{
    if (settings->model) {
        settings->command = COMMAND_TRAIN;
        strings_add(&settings->train, lists->items[0]);
        *model = model_open(settings->model, settings, error);
    }
    return !settings->model || *model;
}

static bool check_limits(const Settings *settings, Error *error)
{
    return settings->maxdur == 0 || settings->mindur <= settings->maxdur ||
           FAIL_USAGE(error, "--mindur %g is above --maxdur %g", settings->mindur,
                      settings->maxdur);
}

/* All of them before any audio, so that a mistyped name does not wait for hours of decoding. */
static bool open_sets(const Settings *settings, const Strings *lists, CheckResult *result,
                      Error *error)
{
    for (size_t i = 0; i < lists->count; i++) {
        array_push(&result->sets, (SetSurvey){.name = lists->items[i]});
        if (!dataset_open(&result->sets.items[i].dataset, &lists->items[i], 1, &settings->reading,
                          error)) {
            return false;
        }
    }
    return true;
}

static void survey_set(SetSurvey *survey, Model *model, const Settings *settings)
{
    survey_run(survey, model_row_rules(model, settings, true), settings->language);
    for (size_t i = 0; i < survey->dataset.dropped.count; i++) {
        const DroppedRow *row = &survey->dataset.dropped.items[i];
        notice("%s:%d: %s", row->list, row->line, row->cause);
    }
    Error refusal;
    if (model && !model_admit_set(model, &refusal)) {
        survey->refusal = string_copy(refusal.message);
        notice("train would refuse %s: %s", survey->name, refusal.message);
    }
}

static void survey_sets(CheckResult *result, Model *model, const Settings *settings)
{
    SetSurvey *sets = result->sets.items;
    for (size_t i = 0; i < result->sets.count; i++) {
        survey_set(&sets[i], model, settings);
    }
    for (size_t i = 0; i < result->sets.count; i++) {
        for (size_t j = i + 1; j < result->sets.count; j++) {
            array_push(&result->overlaps, overlap_find(&sets[i], &sets[j]));
        }
    }
}

static bool print_result(const CheckResult *result, const Settings *settings, Error *error)
{
    if (settings->json) {
        AUTO_JSON json_object *json = check_to_json(result);
        terminal_print_json(json);
    } else {
        check_print_report(settings->list ? stderr : stdout, result);
    }
    for (size_t i = 0; settings->list && i < result->sets.count; i++) {
        const Corpus *corpus = &result->sets.items[i].dataset.corpus;
        for (size_t row = 0; row < corpus->utterances.count; row++) {
            if (!check_print_row(&corpus->utterances.items[row], error)) {
                return false;
            }
        }
    }
    /* Bad rows give the same status, so a list that was cut short must be told here. */
    return terminal_flush(error);
}

static bool all_usable(const CheckResult *result, Error *error)
{
    size_t rows = 0;
    size_t dropped = 0;
    const char *refused = NULL;
    for (size_t i = 0; i < result->sets.count; i++) {
        const SetSurvey *survey = &result->sets.items[i];
        rows += survey->dataset.rows_read;
        dropped += survey->dataset.dropped.count;
        refused = !refused && survey->refusal ? survey->name : refused;
    }
    if (dropped > 0) {
        return FAIL(error, "%zu of %zu rows %s not usable", dropped, rows,
                    dropped == 1 ? "is" : "are");
    }
    return !refused || FAIL(error, "the model cannot be trained on %s as it is", refused);
}

static void result_free(CheckResult *result)
{
    for (size_t i = 0; i < result->overlaps.count; i++) {
        overlap_free(&result->overlaps.items[i]);
    }
    for (size_t i = 0; i < result->sets.count; i++) {
        survey_free(&result->sets.items[i]);
    }
    free(result->overlaps.items);
    free(result->sets.items);
}

ExitStatus command_check(Settings *settings, const Strings *operands, Error *error)
{
    AUTO(result_free) CheckResult result = {0};
    Model *model = NULL;
    bool ready = check_request(settings, error) && open_model(settings, operands, &model, error) &&
                 check_limits(settings, error) && open_sets(settings, operands, &result, error);
    if (ready) {
        survey_sets(&result, model, settings);
    }
    model_close(model);
    return ready && print_result(&result, settings, error) && all_usable(&result, error)
               ? EXIT_DONE
               : EXIT_FAILED;
}
