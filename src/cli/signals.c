#include "cli/signals.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t stop_signal;
static bool announces;
static SignalRelay *relay;

static void on_signal(int number)
{
    static const char message[] = "\nsaving, then stopping; Ctrl-C once more stops at once\n";
    /* Launchers often send SIGTERM twice, so only a second Ctrl-C gives up the save. */
    bool at_once = stop_signal == SIGINT && number == SIGINT;
    if (relay) {
        relay(at_once);
    }
    if (at_once) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    if (!stop_signal && announces) {
        ssize_t ignored = write(STDERR_FILENO, message, sizeof message - 1);
        (void)ignored;
    }
    stop_signal = number;
}

bool signals_ask_to_stop(void)
{
    return stop_signal != 0;
}

void signals_catch(bool announce, SignalRelay *to)
{
    announces = announce;
    relay = to;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    struct sigaction hangup; /* which nohup has us ignore */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
        sigaction(SIGHUP, &action, NULL);
    }
    /* Ctrl-C also ends a `| tee`, and the next notice must not cost the save. */
    signal(SIGPIPE, SIG_IGN);
}
