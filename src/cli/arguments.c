#include "cli/arguments.h"

#include <string.h>

#include "settings/flags.h"

bool arguments_ask_for_help(int count, char **arguments)
{
    for (int i = 0; i < count && !string_equal(arguments[i], "--"); i++) {
        if (string_equal(arguments[i], "--help") || string_equal(arguments[i], "-h")) {
            return true;
        }
    }
    return false;
}

/* Reads "--name", "--name=value" or "--name value" at `*next`, and moves that on. */
static bool read_flag(Command command, int count, char **arguments, int *next, Flag *flag,
                      Error *error)
{
    const char *argument = arguments[(*next)++];
    const char *start = argument + strspn(argument, "-");
    size_t length = strcspn(start, "=");
    AUTO_FREE char *name = string_slice(start, length);
    *flag = (Flag){.value = start[length] ? start + length + 1 : NULL};
    if (!flag_find(command, name, flag, error)) {
        return false;
    }
    if (start != argument + 2) {
        return FAIL_USAGE(error, "unknown option %s; did you mean --%s?", argument, name);
    }
    if (!flag->value && flag->option && flag->option->type == OPTION_FLAG) {
        flag->value = "on";
    } else if (!flag->value && *next < count && !string_starts_with(arguments[*next], "--")) {
        flag->value = arguments[(*next)++];
    }
    return flag->value || FAIL_USAGE(error, "--%s needs a value: %s", name,
                                     flag->option ? flag->option->value : "FILE");
}

static bool check_operands(const CommandEntry *entry, const Strings *operands, Error *error)
{
    size_t allowed = entry->operand ? 1 : 0;
    if (operands->count > allowed && !entry->many_operands) {
        return FAIL_USAGE(error, "unexpected argument \"%s\"", operands->items[allowed]);
    }
    return operands->count >= allowed ||
           FAIL_USAGE(error, "%s needs %s", entry->name, entry->operand);
}

bool arguments_parse(const CommandEntry *entry, int count, char **arguments, Settings *settings,
                     Strings *operands, Error *error)
{
    AUTO_FREE Flag *flags = allocate(count, sizeof *flags);
    int flag_count = 0;
    bool only_operands = false;
    for (int next = 0; next < count;) {
        const char *argument = arguments[next];
        if (only_operands || argument[0] != '-' || !argument[1]) {
            strings_add(operands, arguments[next++]);
        } else if (string_equal(argument, "--")) {
            only_operands = true;
            next++;
        } else if (!read_flag(entry->command, count, arguments, &next, &flags[flag_count++],
                              error)) {
            return false;
        }
    }
    return flags_apply(settings, flags, flag_count, error) &&
           check_operands(entry, operands, error) && options_complete(settings, error);
}
