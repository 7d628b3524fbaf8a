#include "cli/help.h"

#include <string.h>

enum { HELP_COLUMN = 30, LINE_WIDTH = 100 };

void help_overview(FILE *out)
{
    fputs("Stapes trains and fine-tunes speech recognisers.\n\nUsage: stapes COMMAND [OPTIONS]\n\n",
          out);
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        fprintf(out, "  %-12s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
    }
    fputs("\nFor example:\n"
          "  stapes check train.csv dev.csv\n"
          "  stapes train --base openai/whisper-tiny --train train.csv --val dev.csv --exp run\n"
          "  stapes transcribe --model run interview.mp3\n"
          "\nMODEL is a Hugging Face name or folder, a .nemo file, a checkpoint, or a run folder.\n"
          "DATA is a corpus as it is: a CSV or TSV file, a manifest, or a folder.\n"
          "stapes COMMAND --help lists a command's options; stapes --version gives the version.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 75 saved and stopped early.\n",
          out);
}

void help_entry(FILE *out, const char *name, const char *value, const char *text)
{
    int column = fprintf(out, "  --%s%s%s", name, value ? " " : "", value ? value : "");
    for (bool first = true; *text; first = false) {
        int word = (int)strcspn(text, " ");
        if (first ? column >= HELP_COLUMN : column + 1 + word > LINE_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", MAX(HELP_COLUMN - column, 1), "", word, text);
        text += word + strspn(text + word, " ");
    }
    fputc('\n', out);
}

void help_option(FILE *out, const Option *option)
{
    const char *fallback =
        option->initial && option->type != OPTION_FLAG ? option->initial : option->otherwise;
    AUTO_FREE char *text = fallback ? string_format("%s (default: %s)", option->help, fallback)
                                    : string_copy(option->help);
    help_entry(out, option->name, option->value, text);
}

static void print_usage(FILE *out, const CommandEntry *entry)
{
    fprintf(out, "Usage: stapes %s", entry->name);
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->required & option->commands & entry->command) {
            fprintf(out, " --%s %s", option->name, option->value);
        }
    }
    fprintf(out, " [OPTIONS]%s%s%s\n\n%s.\n", entry->operand ? " " : "",
            entry->operand ? entry->operand : "", entry->many_operands ? "..." : "",
            entry->summary);
}

void help_command(FILE *out, const CommandEntry *entry)
{
    if (entry->help) {
        entry->help(out);
        return;
    }
    print_usage(out, entry);
    const char *group = NULL;
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        group = option->group ? option->group : group;
        if (!(option->commands & entry->command)) {
            continue;
        }
        if (group) {
            fprintf(out, "\n%s:\n", TAKE(group));
        }
        help_option(out, option);
    }
    if (entry->command == COMMAND_TRAIN) {
        fputs("\nSettings from files:\n", out);
        help_entry(out, "config", "FILE",
                   "A YAML file with these options as its keys, and paths relative to it. It may "
                   "repeat: later files win, and flags win over files");
    }
}
