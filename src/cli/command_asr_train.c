#include <inttypes.h>
#include <string.h>

#include "asr_train/best.h"
#include "asr_train/mapping.h"
#include "asr_train/output.h"
#include "asr_train/resume.h"
#include "backends/backends.h"
#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/guide_asr_train.h"
#include "cli/team.h"
#include "cli/terminal.h"
#include "cli/training.h"

static void print_figures(const char *label, const Validation *validation)
{
    /* Ours, and what ESPnet's log calls them. All but the first are shares. */
    static const char *const NAMES[][2] = {
        {"loss", "loss"}, {"acc", "acc"}, {"ctc_cer", "cer_ctc"}, {"ler", "cer"}, {"wer", "wer"}};
    AUTO(buffer_free) Buffer line = {0};
    buffer_printf(&line, "  %s: step %" PRId64, label, validation->step);
    if (validation->epochs > 0) {
        buffer_printf(&line, ", epoch %" PRId64, validation->epochs);
    }
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        json_object *figure = json_member(validation->figures, NAMES[i][0]);
        double value = json_object_get_double(figure);
        if (figure && i == 0) {
            buffer_printf(&line, ", %s %.4f", NAMES[i][1], value);
        } else if (figure) {
            buffer_printf(&line, ", %s %.2f%%", NAMES[i][1], 100 * value);
        }
    }
    print_line(stdout, "%s", line.data);
}

static void print_summary(const TrainResult *result, const Settings *settings)
{
    const RunState *state = &result->state;
    const Regimen *regimen = &settings->regimen;
    if (result->ending == ENDED_WITHOUT_GAIN) {
        print_line(stdout,
                   "Stopped early after step %" PRId64
                   ": no gain in %s for %s. --patience 0 runs all the epochs.",
                   state->step,
                   json_object_get_string(json_member(regimen->arguments, "early_stop_criterion")),
                   counted(settings->patience, "epoch").text);
    } else {
        print_line(stdout, "Finished after step %" PRId64 ".", state->step);
    }
    print_mishaps(state);
    const Validation *best = best_holder(result->folder, regimen->criterion, state);
    if (best) {
        const Validation *last = state_latest(state);
        print_figures("best", best);
        if (last != best) {
            print_figures("last", last);
        }
    }
    AUTO_FREE char *name = string_format("model.%s.best", regimen->criterion);
    AUTO_FREE char *model = path_join(result->folder, name);
    print_line(stdout, "The model is %s", model);
}

static void give_notices(const EspnetRequest *request)
{
    for (size_t i = 0; i < request->notices.count; i++) {
        notice("%s", request->notices.items[i]);
    }
}

typedef struct Preparation {
    const EspnetRequest *request;
    Resumption *resumption;
} Preparation;

static bool prepare(void *context, Settings *settings, Ranks *ranks, const char **start,
                    Error *error)
{
    const Preparation *preparation = context;
    give_notices(preparation->request);
    bool ok = resume_prepare(preparation->resumption, settings, ranks, error);
    *start = preparation->resumption->start;
    return ok;
}

ExitStatus command_asr_train(Settings *settings, const Strings *operands, Error *error)
{
    if (operands->count == 1 && string_equal(operands->items[0], "--help-table")) {
        guide_asr_train_tables(stdout);
        return EXIT_DONE;
    }
    AUTO(espnet_request_free) EspnetRequest request = {0};
    if (!espnet_request_parse(&request, operands, error) ||
        !map_request(&request, backend_count_gpus, settings, error)) {
        return team_refuse(error);
    }
    if (request.dry_run) {
        give_notices(&request);
        terminal_print_json(request.arguments);
        return EXIT_DONE;
    }
    AUTO(resumption_free) Resumption resumption = {0};
    Preparation preparation = {&request, &resumption};
    OutputFolder *folder = output_folder_new(settings, &resumption);
    Training training = {prepare, &preparation, output_folder_observer(folder), print_summary};
    ExitStatus status = training_run(settings, &training, error);
    output_folder_free(folder);
    return status;
}
