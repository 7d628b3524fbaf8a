/* fill_template TEMPLATE RESULT, which the build runs: a line that holds a part's mark is replaced
 * by that part. */
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "packaging/parts.h"

enum { LARGEST_TEMPLATE = 1 << 20 };

static const struct {
    const char *mark;
    Part *append;
} PARTS[] = {
    {"@MAN_TITLE@", man_title},       {"@MAN_SYNOPSIS@", man_synopsis},
    {"@MAN_COMMANDS@", man_commands}, {"@MAN_OPTIONS@", man_options},
    {"@BASH_TABLES@", bash_tables},   {"@FISH_TABLES@", fish_tables},
    {"@ZSH_TABLES@", zsh_tables},
};

void append_escaped(Buffer *out, const char *text, Escapes escapes)
{
    for (; *text; text++) {
        const char *escape = escapes[(unsigned char)*text];
        buffer_append(out, escape ? escape : text, escape ? strlen(escape) : 1);
    }
}

static void append_line(Buffer *out, const char *line)
{
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        if (strstr(line, PARTS[i].mark)) {
            PARTS[i].append(out);
            return;
        }
    }
    buffer_printf(out, "%s\n", line);
}

static bool fill(const char *template, const char *result, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    AUTO(buffer_free) Buffer out = {0};
    if (!file_read(template, LARGEST_TEMPLATE, &text, error)) {
        return false;
    }
    for (char *rest = text.data; rest && *rest;) {
        append_line(&out, strsep(&rest, "\n"));
    }
    return file_write(result, out.data, out.length, error);
}

int main(int count, char **arguments)
{
    Error error = {.message = "usage: fill_template TEMPLATE RESULT"};
    if (count != 3 || !fill(arguments[1], arguments[2], &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
