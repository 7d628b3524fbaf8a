#include "cli/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/files.h"
#include "base/path.h"
#include "cli/signals.h"

#define PARENT_VARIABLE "STAPES_PARENT"

enum { NO_LAUNCHER = 127, MOST_COMMAND_BYTES = 1 << 24 };

const MpiLibrary MPICH = {
    "mpich",
    "mpich",
    "libmpich-dev",
    {"mpiexec.mpich", "mpiexec.hydra", "mpiexec"},
    (const char *const[]){"-launcher", "fork", "-hosts", "localhost", NULL},
};

const MpiLibrary OPEN_MPI = {
    "openmpi",
    "openmpi-bin",
    "libopenmpi-dev",
    {"mpiexec.openmpi", "orterun", "mpiexec"},
    (const char *const[]){"--host", "localhost", "--oversubscribe", "--bind-to", "none",
                          "--allow-run-as-root", NULL},
};

static const MpiLibrary *const LIBRARIES[] = {&MPICH, &OPEN_MPI};

static char *plugin_of(const MpiLibrary *library)
{
    AUTO_FREE char *file = string_format("stapes-%s.so", library->name);
    return path_of_plugin(file);
}

static bool is_installed(const MpiLibrary *library)
{
    AUTO_FREE char *folders = string_copy(environment_value("PATH", ""));
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        for (size_t i = 0; *folder && i + 1 < COUNT_OF(library->launchers); i++) {
            if (folder_has(folder, library->launchers[i])) {
                return true;
            }
        }
    }
    return false;
}

/* A package brings the plug-ins of libraries that the machine may lack. */
static const MpiLibrary *choose_library(void)
{
    const MpiLibrary *built = NULL;
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        AUTO_FREE char *plugin = plugin_of(LIBRARIES[i]);
        if (plugin && is_installed(LIBRARIES[i])) {
            return LIBRARIES[i];
        }
        built = plugin && !built ? LIBRARIES[i] : built;
    }
    return built ? built : LIBRARIES[0];
}

static const MpiLibrary *library_named(const char *name, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        if (string_equal(name, LIBRARIES[i]->name)) {
            return LIBRARIES[i];
        }
    }
    error_set_usage(error, MPI_VARIABLE "=%s: choose mpich or openmpi", name);
    return NULL;
}

char *mpi_find_plugin(const MpiLibrary **library, Error *error)
{
    const char *named = environment_value(MPI_VARIABLE, NULL);
    if (named) {
        *library = library_named(named, error);
    } else if (!*library) {
        *library = choose_library();
    }
    char *path = *library ? plugin_of(*library) : NULL;
    if (*library && !path) {
        error_set(error,
                  "several ranks need stapes-%s.so, which this build lacks; install %s and %s, and "
                  "build again",
                  (*library)->name, (*library)->headers, (*library)->package);
    }
    return path;
}

static bool make_command(const MpiLibrary *library, int count, Strings *words, Error *error)
{
    AUTO(buffer_free) Buffer own = {0};
    if (!file_read("/proc/self/cmdline", MOST_COMMAND_BYTES, &own, error)) {
        return false;
    }
    strings_add(words, "");
    for (const char *const *option = library->options; *option; option++) {
        strings_add(words, *option);
    }
    strings_add(words, "-n");
    array_push(words, string_format("%d", count));
    array_push(words, path_of_program());
    /* That path has left any link behind, and with it the name that chose the command. */
    const CommandEntry *implied = command_of_program(own.data);
    if (implied && !command_of_program(words->items[words->count - 1])) {
        strings_add(words, implied->name);
    }
    for (size_t at = strlen(own.data) + 1; at < own.length; at += strlen(own.data + at) + 1) {
        if (string_equal(own.data + at, ":")) {
            return FAIL_USAGE(error, "mpiexec takes a lone ':' for its own; write --option=:");
        }
        strings_add(words, own.data + at);
    }
    array_push(words, NULL);
    return true;
}

static volatile sig_atomic_t launcher;

/* Both launchers pass SIGUSR1 on and wait. On SIGTERM, Open MPI's kills the ranks after 2 s. */
static void pass_on(bool at_once)
{
    if (launcher > 0) {
        kill(launcher, at_once ? SIGKILL : SIGUSR1);
    }
}

/* In a session of its own, where the terminal's signals reach it only through us. */
static void become_launcher(const MpiLibrary *library, char **words, int count)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    AUTO_FREE char *number = string_format("%d", count);
    setenv(RANKS_VARIABLE, number, true);
    AUTO_FREE char *parent = string_format("%d", getppid());
    setenv(PARENT_VARIABLE, parent, true);
    setenv(MPI_VARIABLE, library->name, true);
    const char *terminal = ttyname(STDERR_FILENO);
    setenv(TERMINAL_VARIABLE, terminal ? terminal : "", true);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (size_t i = 0; i < COUNT_OF(library->launchers); i++) {
        words[0] = (char *)library->launchers[i];
        execvp(words[0], words);
    }
    _exit(NO_LAUNCHER);
}

static pid_t parent_process(void)
{
    const char *text = getenv(PARENT_VARIABLE);
    int64_t parent;
    return text && parse_integer(text, &parent) ? (pid_t)parent : 0;
}

bool launch_has_parent(void)
{
    return parent_process() > 0;
}

/* MPICH's launcher may exit with 0 after a signal or a crash, so its status is not trusted. */
void launch_report(ExitStatus status)
{
    if (launch_has_parent()) {
        sigqueue(parent_process(), SIGRTMIN, (union sigval){.sival_int = status});
    }
}

static ExitStatus explain_silence(const MpiLibrary *library, int status, Error *error)
{
    if (WIFSIGNALED(status)) {
        error_set(error, "mpiexec died: %s", strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == NO_LAUNCHER) {
        error_set(error, "--devices needs mpiexec on the PATH; install %s", library->package);
    } else if (signals_ask_to_stop()) {
        error_set(error, "stopped by a signal, without saving");
    } else {
        error_set(error, "a rank died, as mpiexec says above; the same command resumes from the "
                         "last checkpoint");
    }
    return EXIT_FAILED;
}

ExitStatus launch_ranks(int count, Error *error)
{
    const MpiLibrary *library = NULL;
    AUTO_FREE char *plugin = mpi_find_plugin(&library, error);
    AUTO(strings_free) Strings words = {0};
    if (!plugin || !make_command(library, count, &words, error)) {
        return EXIT_FAILED;
    }
    sigset_t reports;
    sigemptyset(&reports);
    sigaddset(&reports, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &reports, NULL);
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_UNBLOCK, &reports, NULL);
        become_launcher(library, words.items, count);
    }
    launcher = child;
    signals_catch(false, pass_on);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        error_set_errno(error, "cannot run mpiexec");
        return EXIT_FAILED;
    }
    siginfo_t report;
    if (sigtimedwait(&reports, &report, &(struct timespec){0}) < 0) {
        return explain_silence(library, status, error);
    }
    *error = (Error){.usage = report.si_value.sival_int == EXIT_USAGE};
    return error->usage ? EXIT_FAILED : (ExitStatus)report.si_value.sival_int;
}
