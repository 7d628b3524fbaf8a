#include <ctype.h>

#include "cli/guide.h"
#include "packaging/parts.h"

/* Left alone, these would be set as hyphens, quotes and accents, which a shell does not take. */
static Escapes ROFF = {
    ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
    ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",  ['\n'] = " ",
};

/* `before` is roff. It must not be empty, or a full stop would begin a request. */
static void append_line(Buffer *out, const char *before, const char *text)
{
    buffer_append_string(out, before);
    append_escaped(out, text, ROFF);
    buffer_append_string(out, "\n");
}

void man_title(Buffer *out)
{
    buffer_append_string(out,
                         ".TH STAPES 1 \"\" \"Stapes " STAPES_VERSION "\" \"User Commands\"\n");
}

void man_synopsis(Buffer *out)
{
    for (const CommandEntry *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        AUTO(guide_free) Guide guide = guide_of(entry);
        append_line(out, ".HP\n.B stapes ", entry->name);
        append_line(out, "\\&", guide.usage);
    }
}

void man_commands(Buffer *out)
{
    for (const CommandEntry *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        append_line(out, ".TP 12\n.B ", entry->name);
        append_line(out, "\\&", entry->summary);
    }
}

static void append_flag(Buffer *out, const GuideFlag *flag)
{
    if (flag->group) {
        append_line(out, ".SS ", flag->group);
    }
    buffer_append_string(out, ".TP\n\\fB\\-\\-");
    append_escaped(out, flag->name, ROFF);
    buffer_append_string(out, "\\fR");
    if (flag->value) {
        buffer_append_string(out, " \\fI");
        append_escaped(out, flag->value, ROFF);
        buffer_append_string(out, "\\fR");
    }
    append_line(out, "\n\\&", flag->text);
}

void man_options(Buffer *out)
{
    for (const CommandEntry *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        AUTO(guide_free) Guide guide = guide_of(entry);
        AUTO_FREE char *heading = string_copy(entry->name);
        for (char *letter = heading; *letter; letter++) {
            *letter = (char)toupper((unsigned char)*letter);
        }
        append_line(out, ".SH STAPES ", heading);
        append_line(out, "\\&", guide.description);
        for (size_t i = 0; i < guide.flags.count; i++) {
            append_flag(out, &guide.flags.items[i]);
        }
    }
}
