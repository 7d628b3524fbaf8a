#include <inttypes.h>
#include <math.h>

#include "base/counted.h"
#include "base/path.h"
#include "cli/terminal.h"
#include "cli/training.h"
#include "report/page.h"

/* Without Chinese or Japanese it only repeats WER. An older checkpoint has none. */
static bool shows_mer(const RunState *state, size_t set)
{
    bool differs = false;
    for (size_t i = 0; i < state->validations.count; i++) {
        const double *scores = state->validations.items[i].sets[set].of;
        if (isnan(scores[MEASURE_MER])) {
            return false;
        }
        differs |= scores[MEASURE_MER] != scores[MEASURE_WER];
    }
    return differs || state->monitor == MEASURE_MER;
}

static void print_row(const char *label, const Validation *validation, size_t set, bool with_mer)
{
    const double *scores = validation->sets[set].of;
    AUTO_FREE char *mer = string_format("%9.2f%%", 100 * scores[MEASURE_MER]);
    print_line(stdout, "  %-8s%8" PRId64 "%10.4f%9.2f%%%9.2f%%%s", label, validation->step,
               scores[MEASURE_LOSS], 100 * scores[MEASURE_WER], 100 * scores[MEASURE_CER],
               with_mer ? mer : "");
}

static void print_scores(const RunState *state)
{
    const Validation *before = &state->validations.items[0];
    const Validation *last = state_latest(state);
    const Validation *best = state_best(state);
    for (size_t set = 0; set < state->sets.count; set++) {
        bool with_mer = shows_mer(state, set);
        print_line(stdout, "%-10s%8s%10s%10s%10s%s", state->sets.items[set], "step", "loss", "WER",
                   "CER", with_mer ? "       MER" : "");
        print_row("before", before, set, with_mer);
        print_row("best", best, set, with_mer);
        if (last != best) {
            print_row("last", last, set, with_mer);
        }
    }
    if (best == before && last != before) {
        print_line(stdout,
                   "Nothing beat the base model's %s, so best/ holds the base model. Check the "
                   "transcripts and their language, or try a lower --lr.",
                   MEASURE_NAMES[state->monitor]);
    }
}

static void print_summary(const TrainResult *result, const Settings *settings)
{
    const RunState *state = &result->state;
    if (result->ending == ENDED_WITHOUT_GAIN) {
        print_line(stdout, "Stopped early after step %" PRId64 ": no gain in %s for %s.",
                   state->step, MEASURE_NAMES[state->monitor],
                   counted(settings->patience, "validation").text);
    } else {
        print_line(stdout, "Finished after step %" PRId64 ".", state->step);
    }
    print_mishaps(state);
    if (state->validations.count > 0) {
        print_scores(state);
    }
    AUTO_FREE char *report = path_join(result->folder, "report.html");
    if (page_is_ours(report)) {
        print_line(stdout, "The report is %s", report);
    }
    AUTO_FREE char *best = path_join(result->folder, "best");
    print_line(stdout, "The model is in %s", best);
}

ExitStatus command_train(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    return training_run(settings, &(Training){.print_summary = print_summary}, error);
}
