#include <inttypes.h>
#include <stdarg.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/device.h"
#include "cli/launch.h"
#include "cli/signals.h"
#include "cli/team.h"
#include "cli/terminal.h"
#include "train/train.h"

static bool leads;

/* Until there is something to save, a signal ends the program as usual. */
static void catch_signals(void)
{
    signals_catch(leads, NULL);
}

PRINTF_LIKE(1) static void print_line(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    terminal_write(stdout, line);
    putchar('\n');
}

static void print_row(const char *label, const Validation *validation, size_t set)
{
    const double *scores = validation->sets[set].of;
    print_line("  %-8s%8" PRId64 "%10.4f%9.2f%%%9.2f%%", label, validation->step,
               scores[MEASURE_LOSS], 100 * scores[MEASURE_WER], 100 * scores[MEASURE_CER]);
}

static void print_scores(const RunState *state)
{
    const Validation *before = &state->validations.items[0];
    const Validation *last = &state->validations.items[state->validations.count - 1];
    const Validation *best = state_best(state);
    for (size_t set = 0; set < state->sets.count; set++) {
        print_line("%-10s%8s%10s%10s%10s", state->sets.items[set], "step", "loss", "WER", "CER");
        print_row("before", before, set);
        print_row("best", best, set);
        if (last != best) {
            print_row("last", last, set);
        }
    }
    if (best == before && last != before) {
        print_line("Nothing beat the base model's %s, so best/ holds the base model. Check the "
                   "transcripts and their language, or try a lower --lr.",
                   MEASURE_NAMES[state->monitor]);
    }
}

static void print_summary(const TrainResult *result, const Settings *settings)
{
    const RunState *state = &result->state;
    if (result->ending == ENDED_ON_REQUEST) {
        print_line("Saved and stopped after step %" PRId64 ". The same command resumes the run.",
                   state->step);
        return;
    }
    if (result->ending == ENDED_WITHOUT_GAIN) {
        print_line("Stopped early after step %" PRId64 ": no gain in %s for %" PRId64
                   " validations.",
                   state->step, MEASURE_NAMES[state->monitor], settings->patience);
    } else {
        print_line("Finished after step %" PRId64 ".", state->step);
    }
    if (state->updates < state->step) {
        print_line("Skipped %" PRId64 " of the steps; metrics.jsonl names their rows.",
                   state->step - state->updates);
    }
    if (state->late_drops.count > 0) {
        print_line("Left out %zu of the rows on the way; dropped.jsonl names them.",
                   state->late_drops.count);
    }
    if (state->validations.count > 0) {
        print_scores(state);
    }
    AUTO_FREE char *best = path_join(result->folder, "best");
    print_line("The model is in %s", best);
}

static ExitStatus train_as_rank(Settings *settings, Ranks *ranks, Error *error)
{
    leads = ranks_leads(ranks);
    Device *device = open_device(settings, ranks, error);
    bool ok = ranks_agree(ranks, device != NULL, error) && team_connect(ranks, device, error);
    TrainHooks hooks = {catch_signals, signals_ask_to_stop, team_abandon};
    TrainResult result;
    ok = ok && train(settings, device, ranks, hooks, &result, error);
    ranks_disconnect(ranks);
    device_free(device);
    if (!ok) {
        return EXIT_FAILED;
    }
    if (leads) {
        print_summary(&result, settings);
    }
    ExitStatus status = result.ending == ENDED_ON_REQUEST ? EXIT_STOPPED : EXIT_DONE;
    train_result_free(&result);
    return status;
}

ExitStatus command_train(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    Ranks *ranks = NULL;
    if (!team_join(settings, &ranks, error)) {
        return team_leave(ranks, EXIT_FAILED, error);
    }
    if (!ranks && settings->devices > 1) {
        return launch_ranks((int)settings->devices, error);
    }
    return team_leave(ranks, train_as_rank(settings, ranks, error), error);
}
