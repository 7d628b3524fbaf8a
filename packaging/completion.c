/* Names and choices are plain words, and are written as they are. All other text is quoted. */
#include <string.h>

#include "cli/guide.h"
#include "packaging/parts.h"

/* For text within single quotes. zsh's _arguments and _describe then read it once more. */
static Escapes FISH = {['\''] = "\\'", ['\\'] = "\\\\"};
static Escapes ZSH = {['\''] = "'\\''", ['\\'] = "\\\\", ['['] = "\\[", [']'] = "\\]",
                      [':'] = "\\:",    ['$'] = "\\$",   ['`'] = "\\`"};

/* The flag's first sentence, since a shell has one line for it. */
static void append_gist(Buffer *out, const GuideFlag *flag, Escapes escapes)
{
    const char *end = strstr(flag->text, ". ");
    AUTO_FREE char *gist =
        end ? string_slice(flag->text, end - flag->text) : string_copy(flag->text);
    append_escaped(out, gist, escapes);
}

static void append_choices(Buffer *out, const GuideFlag *flag)
{
    for (size_t i = 0; i < flag->choices.count; i++) {
        buffer_printf(out, "%s%s", i ? " " : "", flag->choices.items[i]);
    }
}

static void append_bash_command(Buffer *out, const CommandEntry *entry)
{
    static const char *const PATHS[] = {[ANY_PATH] = "@path", [FOLDER_PATH] = "@folder"};
    AUTO(guide_free) Guide guide = guide_of(entry);
    buffer_printf(out, "    %s)\n        operand=%s\n        flags=(\n", entry->name,
                  entry->operand ? PATHS[ANY_PATH] : "");
    for (size_t i = 0; i < guide.flags.count; i++) {
        const GuideFlag *flag = &guide.flags.items[i];
        buffer_printf(out, "            [--%s]='", flag->name);
        if (flag->path) {
            buffer_append_string(out, PATHS[flag->path]);
        } else if (flag->choices.count > 0) {
            append_choices(out, flag);
        } else if (flag->value) {
            buffer_append_string(out, "@text");
        }
        buffer_append_string(out, "'\n");
    }
    buffer_append_string(out, "        )\n        ;;\n");
}

void bash_tables(Buffer *out)
{
    buffer_append_string(out, "    commands='");
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        buffer_printf(out, "%s%s", i ? " " : "", COMMANDS[i].name);
    }
    buffer_append_string(out, "'\n    case $1 in\n");
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        append_bash_command(out, &COMMANDS[i]);
    }
    buffer_append_string(out, "    esac\n");
}

static void append_fish_flag(Buffer *out, const char *command, const GuideFlag *flag)
{
    buffer_printf(out, "complete -c stapes -n '__stapes_is %s' -l %s", command, flag->name);
    if (flag->path == FOLDER_PATH) {
        buffer_append_string(out, " -x -a '(__stapes_folders)'");
    } else if (flag->path == ANY_PATH) {
        buffer_append_string(out, " -r -F");
    } else if (flag->value) {
        buffer_append_string(out, " -x -a '");
        append_choices(out, flag);
        buffer_append_string(out, "'");
    }
    buffer_append_string(out, " -d '");
    append_gist(out, flag, FISH);
    buffer_append_string(out, "'\n");
}

void fish_tables(Buffer *out)
{
    for (const CommandEntry *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        buffer_printf(out, "\ncomplete -c stapes -n __stapes_wants_command -a %s -d '",
                      entry->name);
        append_escaped(out, entry->summary, FISH);
        buffer_append_string(out, "'\n");
        if (entry->operand) {
            buffer_printf(out, "complete -c stapes -n '__stapes_is %s' -F\n", entry->name);
        }
        AUTO(guide_free) Guide guide = guide_of(entry);
        for (size_t i = 0; i < guide.flags.count; i++) {
            append_fish_flag(out, entry->name, &guide.flags.items[i]);
        }
    }
}

static void append_zsh_flag(Buffer *out, const GuideFlag *flag)
{
    buffer_printf(out, "        '*--%s%s[", flag->name, flag->value ? "=" : "");
    append_gist(out, flag, ZSH);
    buffer_append_string(out, "]");
    if (flag->value) {
        buffer_append_string(out, ":");
        append_escaped(out, flag->value, ZSH);
        buffer_append_string(out, ":");
    }
    if (flag->path) {
        buffer_append_string(out, flag->path == FOLDER_PATH ? "_files -/" : "_files");
    } else if (flag->choices.count > 0) {
        buffer_append_string(out, "(");
        append_choices(out, flag);
        buffer_append_string(out, ")");
    }
    buffer_append_string(out, "'\n");
}

void zsh_tables(Buffer *out)
{
    buffer_append_string(out, "commands=(\n");
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        buffer_printf(out, "    '%s:", COMMANDS[i].name);
        append_escaped(out, COMMANDS[i].summary, ZSH);
        buffer_append_string(out, "'\n");
    }
    buffer_append_string(out, ")\ncase $words[2] in\n");
    for (const CommandEntry *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        AUTO(guide_free) Guide guide = guide_of(entry);
        buffer_printf(out, "%s)\n    arguments=(\n", entry->name);
        for (size_t i = 0; i < guide.flags.count; i++) {
            append_zsh_flag(out, &guide.flags.items[i]);
        }
        if (entry->operand) {
            buffer_printf(out, "        '%s:%s:_files'\n", entry->many_operands ? "*" : "",
                          entry->operand);
        }
        buffer_append_string(out, "    )\n    ;;\n");
    }
    buffer_append_string(out, "esac\n");
}
