#include <signal.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/team.h"
#include "cli/terminal.h"

static ExitStatus run_command(const CommandEntry *entry, int count, char **arguments, Error *error)
{
    if (arguments_ask_for_help(count, arguments)) {
        help_command(stdout, entry);
        return EXIT_DONE;
    }
    AUTO(settings_free) Settings settings = {0};
    AUTO(strings_free) Strings operands = {0};
    settings_init(&settings, entry->command);
    if (entry->program) {
        for (int i = 0; i < count; i++) {
            strings_add(&operands, arguments[i]);
        }
    } else if (!arguments_parse(entry, count, arguments, &settings, &operands, error)) {
        return entry->command == COMMAND_TRAIN ? team_refuse(error) : EXIT_FAILED;
    }
    return entry->run(&settings, &operands, error);
}

static ExitStatus show_help(const char *command, Error *error)
{
    if (!command) {
        help_overview(stdout);
        return EXIT_DONE;
    }
    const CommandEntry *entry = command_find(command, error);
    if (!entry) {
        return EXIT_FAILED;
    }
    help_command(stdout, entry);
    return EXIT_DONE;
}

static ExitStatus run(int count, char **arguments, Error *error)
{
    if (count == 0) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    if (string_equal(arguments[0], "--version")) {
        puts("stapes " STAPES_VERSION);
        return EXIT_DONE;
    }
    if (arguments_ask_for_help(1, arguments) || string_equal(arguments[0], "help")) {
        return show_help(count > 1 ? arguments[1] : NULL, error);
    }
    const CommandEntry *entry = command_find(arguments[0], error);
    return entry ? run_command(entry, count - 1, arguments + 1, error) : EXIT_FAILED;
}

int main(int count, char **arguments)
{
    terminal_open();
    /* A limit on file sizes is then an error that names the file, like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    /* A launcher may have ignored it, and then nobody could learn how ffmpeg ended. */
    signal(SIGCHLD, SIG_DFL);
    Error error = {0};
    const CommandEntry *implied = command_of_program(arguments[0]);
    ExitStatus status = implied ? run_command(implied, count - 1, arguments + 1, &error)
                                : run(count - 1, arguments + 1, &error);
    if (status == EXIT_DONE && !terminal_flush(&error)) {
        status = EXIT_FAILED;
    }
    if (status == EXIT_FAILED) {
        if (error.message[0]) { /* or the ranks have named the cause */
            notice("stapes: %s", error.message);
        }
        return error.usage ? EXIT_USAGE : EXIT_FAILED;
    }
    return status;
}
