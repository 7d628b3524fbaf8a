#include "cli/help.h"

#include <string.h>

#include "cli/guide.h"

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

static void print_flag(FILE *out, const GuideFlag *flag)
{
    int column = fprintf(out, "  --%s", flag->name);
    if (flag->value) {
        column += fprintf(out, " %s", flag->value);
    }
    const char *text = flag->text;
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

void help_command(FILE *out, const CommandEntry *entry)
{
    AUTO(guide_free) Guide guide = guide_of(entry);
    fprintf(out, "Usage: stapes %s %s\n\n%s\n", entry->name, guide.usage, guide.description);
    for (size_t i = 0; i < guide.flags.count; i++) {
        const GuideFlag *flag = &guide.flags.items[i];
        if (flag->group) {
            fprintf(out, "\n%s:\n", flag->group);
        }
        print_flag(out, flag);
    }
}
