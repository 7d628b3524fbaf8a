#include "cli/team.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/counted.h"
#include "base/environment.h"
#include "base/log.h"
#include "cli/launch.h"
#include "cli/terminal.h"

enum { SECONDS_TO_LEAVE = 120 };

/* What a launcher leaves in the environment. */
typedef struct Launcher {
    const char *count;
    const char *rank;
    const char *mark; /* optional: without it, the other two are not this launcher's */
    const MpiLibrary *library;
    const char *advice; /* in place of a library */
} Launcher;

/* One that is started within another's job comes before it. */
static const Launcher LAUNCHERS[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", .library = &OPEN_MPI},
    {"PMI_SIZE", "PMI_RANK", .library = &MPICH},
    {"WORLD_SIZE", "RANK", "LOCAL_RANK",
     .advice = "use --devices, mpiexec or srun in place of torchrun"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "PMIX_RANK", &OPEN_MPI},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
     .advice = "give srun --mpi=pmi2 for MPICH, or --mpi=pmix for Open MPI"},
};

static int64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number = 0;
    return text && parse_integer(text, &number) ? number : 0;
}

/* NULL unless one has started several ranks. */
static const Launcher *find_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(LAUNCHERS); i++) {
        const Launcher *launcher = &LAUNCHERS[i];
        if (number_in(launcher->count) > 1 && (!launcher->mark || getenv(launcher->mark))) {
            return launcher;
        }
    }
    return NULL;
}

static bool follows(void)
{
    const Launcher *launcher = find_launcher();
    return launcher && number_in(launcher->rank) > 0;
}

/* The plug-in stays loaded. Open MPI's own plug-ins look for its symbols in the global scope. */
static const Mpi *load_plugin(const MpiLibrary **library, Error *error)
{
    AUTO_FREE char *path = mpi_find_plugin(library, error);
    void *plugin = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    const Mpi *mpi = plugin ? dlsym(plugin, MPI_PLUGIN_ENTRY) : NULL;
    if (path && !mpi) {
        error_set(error, "cannot load the MPI plug-in, which needs the package %s: %s",
                  (*library)->package, dlerror());
    } else if (mpi && !string_equal(mpi->version, STAPES_VERSION)) {
        error_set(error, "%s is from another build of Stapes", path);
        return NULL;
    }
    return mpi;
}

static void take_place(const Ranks *ranks)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a rank that outlived its launcher would wait for ever */
    const char *terminal = environment_value(TERMINAL_VARIABLE, NULL);
    if (!ranks_leads(ranks)) {
        log_set_sink((LogSink){0});
    } else if (terminal) { /* past the launcher's pipe, for the progress bar */
        dup2(open(terminal, O_WRONLY | O_NOCTTY | O_CLOEXEC), STDERR_FILENO);
        terminal_open();
    }
}

/* A launcher drops what it has not passed on when a job aborts. */
static void let_output_pass(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
}

static void abort_quietly(Ranks *ranks, ExitStatus status)
{
    let_output_pass();
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    ranks_abort(ranks, status);
}

/* MPICH takes SIGUSR1 for itself and UCX takes SIGHUP, and a stop would go unheard. */
static Ranks *join_keeping_signals(const Mpi *mpi)
{
    const int numbers[] = {SIGUSR1, SIGHUP};
    struct sigaction before[COUNT_OF(numbers)];
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaddset(&held, numbers[i]);
        sigaction(numbers[i], NULL, &before[i]);
    }
    pthread_sigmask(SIG_BLOCK, &held, NULL);
    Ranks *ranks = ranks_join(mpi);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaction(numbers[i], &before[i], NULL);
    }
    pthread_sigmask(SIG_UNBLOCK, &held, NULL);
    return ranks;
}

/* Without MPI, the way to keep the others from waiting for this rank is PMI's own word. */
static bool fail_to_join(Error *error)
{
    if (getenv("PMI_FD")) {
        notice("stapes: rank %" PRId64 ": %s", number_in("PMI_RANK"), error->message);
        error->message[0] = '\0';
        launch_report(EXIT_FAILED);
        let_output_pass();
        dprintf((int)number_in("PMI_FD"), "cmd=abort exitcode=%d\n", EXIT_FAILED);
    }
    return false;
}

static bool join(Ranks **ranks, Error *error)
{
    const Launcher *launcher = find_launcher();
    int64_t started = launcher ? number_in(launcher->count) : number_in(RANKS_VARIABLE);
    if (started <= 1) {
        return true;
    }
    if (launcher && launcher->advice) {
        error_set_usage(error,
                        "%" PRId64 " processes were started (%s), but they cannot find each "
                        "other; %s",
                        started, launcher->count, launcher->advice);
        if (follows()) {
            error->message[0] = '\0';
        }
        return false;
    }
    const MpiLibrary *library = launcher ? launcher->library : NULL;
    const Mpi *mpi = load_plugin(&library, error);
    if (!mpi) {
        return fail_to_join(error);
    }
    *ranks = join_keeping_signals(mpi);
    take_place(*ranks);
    return ranks_count(*ranks) == started ||
           FAIL_USAGE(error,
                      "%" PRId64 " ranks were started, but %s finds %d: the launcher is another "
                      "MPI's. Use %s's own, or set " MPI_VARIABLE " to the launcher's MPI",
                      started, library->name, ranks_count(*ranks), library->name);
}

bool team_join(const Settings *settings, Ranks **ranks, Error *error)
{
    if (!join(ranks, error)) {
        return false;
    }
    RankPlace place = ranks_place(*ranks);
    bool fits = !*ranks || settings_source(settings, &settings->devices) != SOURCE_FLAG ||
                settings->devices == place.count || settings->devices == place.local_count ||
                FAIL_USAGE(error,
                           "--devices %" PRId64 ", but the launcher has started %s, of which "
                           "%d on this machine",
                           settings->devices, counted(place.count, "rank").text, place.local_count);
    return ranks_agree(*ranks, fits, error);
}

ExitStatus team_refuse(Error *error)
{
    Ranks *ranks = NULL;
    if (join(&ranks, error)) {
        ranks_agree(ranks, false, error);
    }
    return team_leave(ranks, EXIT_FAILED, error);
}

bool team_connect(Ranks *ranks, Device *device, Error *error)
{
    int other = ranks_first_to_differ(ranks, device->backend.host_memory ? "cpu" : "gpu");
    if (other > 0) {
        return FAIL(error, "of ranks 0 and %d, only one has a GPU; give --device cuda to learn why",
                    other);
    }
    if (!ranks_connect(ranks, device, error)) {
        return false;
    }
    if (ranks && !device_check(device, error)) {
        team_abandon(ranks, error); /* the others may be waiting within NCCL */
    }
    return true;
}

void team_abandon(Ranks *ranks, const Error *error)
{
    /* Where all fail alike, rank 0 has then ended the others before they repeat it. */
    nanosleep(&(struct timespec){.tv_sec = !ranks_leads(ranks)}, NULL);
    terminal_open();
    notice("stapes: rank %d: %s", ranks_own(ranks), error->message);
    launch_report(EXIT_FAILED);
    abort_quietly(ranks, EXIT_FAILED);
}

ExitStatus team_leave(Ranks *ranks, ExitStatus status, Error *error)
{
    ExitStatus outcome = status == EXIT_FAILED && error->usage ? EXIT_USAGE : status;
    if (!follows()) {
        launch_report(outcome);
    }
    if (!ranks) {
        return status;
    }
    /* Before any rank ends, since Open MPI then kills the others. */
    if (status == EXIT_FAILED && !follows()) {
        notice("stapes: %s", error->message);
    }
    error->message[0] = '\0';
    fflush(stdout);
    /* Once MPICH's launcher has passed a signal on, it reports only an abort's status. */
    if (status != EXIT_DONE && getenv("HYDI_CONTROL_FD") && !launch_has_parent()) {
        ranks_any(ranks, false);
        abort_quietly(ranks, outcome);
    }
    alarm(SECONDS_TO_LEAVE); /* all is saved, and a job that hung here would hold its machines */
    ranks_leave(ranks);
    /* The parent has the status, and Open MPI would take any other for a crash. */
    return launch_has_parent() ? EXIT_DONE : status;
}
