#include "audio/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

enum { READ_END, WRITE_END };

static void close_if_open(int *descriptor)
{
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    *descriptor = -1;
}

static ssize_t read_some(int descriptor, void *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(read(descriptor, bytes, size));
}

static void end_line(Child *child)
{
    if (child->line_length > 0) {
        child->line[child->line_length] = '\0';
        child->hear(child->context, child->line);
    }
    child->line_length = 0;
}

static void read_messages(Child *child)
{
    char bytes[4096];
    ssize_t count = read_some(child->message_pipe, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n') {
            end_line(child);
        } else if (child->line_length + 1 < sizeof child->line) {
            child->line[child->line_length++] = bytes[i];
        }
    }
    if (count <= 0) {
        end_line(child);
        close_if_open(&child->message_pipe);
    }
}

/* Both pipes are served, or a child with much to say would wait for us while we wait for it. */
static ssize_t read_output(void *cookie, char *bytes, size_t size)
{
    Child *child = cookie;
    for (;;) {
        struct pollfd pipes[] = {{child->output_pipe, POLLIN}, {child->message_pipe, POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(pipes, COUNT_OF(pipes), -1)) < 0) {
            return -1;
        }
        if (pipes[1].revents) {
            read_messages(child);
        }
        if (pipes[0].revents) {
            return read_some(child->output_pipe, bytes, size);
        }
    }
}

/* Returns an errno, or 0. */
static int spawn(pid_t *id, char *const *arguments, int input, int output, int messages)
{
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions = {0};
    posix_spawn_file_actions_init(&actions);
    if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO)) {
        return ENOMEM;
    }
    /* Training finishes its step on these signals, so the child must finish its clip. A group of
     * its own hides it from the terminal, and the mask from a scheduler that signals a whole job.
     * It cannot outlive us by much: its next write would fail. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes = {0};
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    return posix_spawnp(id, arguments[0], &actions, &attributes, arguments, environ);
}

static void close_pipes(Child *child)
{
    if (child->output) {
        fclose(child->output);
    }
    close_if_open(&child->output_pipe);
    close_if_open(&child->message_pipe);
    *child = (Child){0};
}

bool child_start(Child *child, char *const *arguments, int input, ChildLine *hear, void *context)
{
    int output[] = {-1, -1};
    int messages[] = {-1, -1};
    *child = (Child){.hear = hear, .context = context};
    child->output = fopencookie(child, "r", (cookie_io_functions_t){.read = read_output});
    /* Close-on-exec from the start, or another thread's child could hold these pipes open. */
    bool ready = child->output && pipe2(output, O_CLOEXEC) == 0 && pipe2(messages, O_CLOEXEC) == 0;
    int failure =
        ready ? spawn(&child->id, arguments, input, output[WRITE_END], messages[WRITE_END]) : errno;
    close_if_open(&output[WRITE_END]);
    close_if_open(&messages[WRITE_END]);
    child->output_pipe = output[READ_END];
    child->message_pipe = messages[READ_END];
    if (failure) {
        close_pipes(child);
        errno = failure;
    }
    return !failure;
}

bool child_wait(Child *child, int *status)
{
    close_if_open(&child->output_pipe);
    while (child->message_pipe >= 0) {
        read_messages(child);
    }
    pid_t id = child->id;
    close_pipes(child);
    return TEMP_FAILURE_RETRY(waitpid(id, status, 0)) == id;
}

void child_stop(Child *child)
{
    pid_t id = child->id;
    if (id <= 0) {
        return;
    }
    /* A program that embeds us may have reaped the child, whose id may then be another's. */
    if (waitpid(id, NULL, WNOHANG) == 0) {
        kill(id, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(id, NULL, 0));
    }
    close_pipes(child);
}
