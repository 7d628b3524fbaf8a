#include "cli/training.h"

#include <inttypes.h>

#include "cli/launch.h"
#include "cli/signals.h"
#include "cli/team.h"
#include "cli/terminal.h"
#include "runtime/device.h"

/* Until there is something to save, a signal ends the program as usual. */
static void catch_signals(void *ranks)
{
    signals_catch(ranks_leads(ranks), NULL);
}

static bool signalled(void *context)
{
    (void)context;
    return signals_ask_to_stop();
}

static void abandon(void *context, Ranks *ranks, const Error *error)
{
    (void)context;
    team_abandon(ranks, error);
}

void print_mishaps(const RunState *state)
{
    if (state->updates < state->step) {
        print_line(stdout, "Skipped %" PRId64 " of the steps; metrics.jsonl names their rows.",
                   state->step - state->updates);
    }
    if (state->late_drops.count > 0) {
        print_line(stdout, "Left out %zu of the rows on the way; dropped.jsonl names them.",
                   state->late_drops.count);
    }
}

static ExitStatus train_as_rank(Settings *settings, const Training *training, Ranks *ranks,
                                Error *error)
{
    bool leads = ranks_leads(ranks);
    TrainHooks hooks = {catch_signals, signalled,          abandon,
                        ranks,         training->observer, .owns_process = true};
    Device *device = open_device(settings, ranks, error);
    bool ok = ranks_agree(ranks, device != NULL, error) && team_connect(ranks, device, error) &&
              (!training->prepare ||
               training->prepare(training->context, settings, ranks, &hooks.start, error));
    TrainResult result;
    ok = ok && train(settings, device, ranks, hooks, &result, error);
    ranks_disconnect(ranks);
    device_free(device);
    if (!ok) {
        return EXIT_FAILED;
    }
    bool stopped = result.ending == ENDED_ON_REQUEST;
    if (leads && stopped) {
        print_line(stdout,
                   "Saved and stopped after step %" PRId64 ". The same command resumes the run.",
                   result.state.step);
    } else if (leads) {
        training->print_summary(&result, settings);
    }
    train_result_free(&result);
    return stopped ? EXIT_STOPPED : EXIT_DONE;
}

ExitStatus training_run(Settings *settings, const Training *training, Error *error)
{
    Ranks *ranks = NULL;
    if (!team_join(settings, &ranks, error)) {
        return team_leave(ranks, EXIT_FAILED, error);
    }
    if (!ranks && settings->devices > 1) {
        return launch_ranks((int)settings->devices, error);
    }
    return team_leave(ranks, train_as_rank(settings, training, ranks, error), error);
}
