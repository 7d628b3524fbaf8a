#include <inttypes.h>

#include "base/path.h"
#include "cli/training.h"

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
    if (result->ending == ENDED_WITHOUT_GAIN) {
        print_line("Stopped early after step %" PRId64 ": no gain in %s for %" PRId64
                   " validations.",
                   state->step, MEASURE_NAMES[state->monitor], settings->patience);
    } else {
        print_line("Finished after step %" PRId64 ".", state->step);
    }
    print_mishaps(state);
    if (state->validations.count > 0) {
        print_scores(state);
    }
    AUTO_FREE char *best = path_join(result->folder, "best");
    print_line("The model is in %s", best);
}

ExitStatus command_train(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    return training_run(settings, &(Training){.print_summary = print_summary}, error);
}
