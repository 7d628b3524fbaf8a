#include "text/subtitles.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "text/unicode.h"

enum { LINE_COLUMNS = 42, MOST_LINES = 2 };

/* The end of the line that begins at `text`, and its width. Only a lone word passes `columns`. */
static const char *line_end(const char *text, int columns, int *width)
{
    const char *end = NULL;
    int used = 0;
    for (const char *at = text;; used += utf8proc_charwidth(unicode_next(&at))) {
        if (end && used > columns) {
            return end;
        }
        if (!*at || (*at == ' ' && at > text && at[-1] != ' ')) {
            end = at;
            *width = used;
        }
        if (!*at) {
            return end;
        }
    }
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

static int count_lines(const char *text, int columns, int *widest)
{
    int lines = 0;
    *widest = 0;
    for (int width = 0; *(text = skip_spaces(text)); lines++) {
        text = line_end(text, columns, &width);
        *widest = MAX(*widest, width);
    }
    return lines;
}

bool subtitle_fits(const char *text)
{
    int widest;
    return count_lines(text, LINE_COLUMNS, &widest) <= MOST_LINES && widest <= LINE_COLUMNS;
}

/* The narrowest that takes no more lines, which makes them even. */
static int even_columns(const char *text)
{
    int widest;
    int lines = count_lines(text, LINE_COLUMNS, &widest);
    int columns = LINE_COLUMNS;
    while (lines > 1 && columns > 1 && count_lines(text, columns - 1, &widest) == lines) {
        columns--;
    }
    return columns;
}

static bool is_entity(const char *name)
{
    const char *end = name + (*name == '#');
    while (isalnum((unsigned char)*end)) {
        end++;
    }
    return end > name && *end == ';';
}

static bool needs_guard(SubtitleFormat format, const char *line, const char *at)
{
    bool srt = format == SUBTITLES_SRT;
    if (string_starts_with(at + 1,
                           SUBTITLE_GUARD)) { /* the text's own, which a reader would drop */
        return strchr(srt ? SUBTITLE_GUARDED : "{\\-:", *at);
    }
    switch (*at) {
    case '{':
        return true;
    case '\\':
        return at[1] && strchr("Nnh", at[1]);
    case '<':
        return srt;
    case '&':
        return srt && is_entity(at + 1);
    case '-':
        return srt && at > line && at[-1] == '-' && at[1] == '>';
    case ':':
        return srt && at == line + strspn(line, "0123456789.,") && strchr(at, '>');
    default:
        return false;
    }
}

static void write_line(SubtitleFormat format, const char *line, Buffer *out)
{
    for (const char *at = line; *at; at++) {
        if (format == SUBTITLES_VTT && strchr("&<>", *at)) {
            buffer_append_string(out, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
        } else {
            buffer_append(out, at, 1);
        }
        if (needs_guard(format, line, at)) {
            buffer_append_string(out, SUBTITLE_GUARD);
        }
    }
    buffer_append_string(out, "\n");
}

static void write_time(SubtitleFormat format, int64_t time, const char *after, Buffer *out)
{
    buffer_printf(out, "%02" PRId64 ":%02d:%02d%c%03d%s", time / 3600000, (int)(time / 60000 % 60),
                  (int)(time / 1000 % 60), format == SUBTITLES_SRT ? ',' : '.', (int)(time % 1000),
                  after);
}

char *subtitles_write(SubtitleFormat format, const Cue *cues, size_t count)
{
    Buffer out = {0};
    buffer_append_string(&out, format == SUBTITLES_VTT ? "WEBVTT\n\n" : "");
    for (size_t i = 0; i < count; i++) {
        if (format == SUBTITLES_SRT) {
            buffer_printf(&out, "%zu\n", i + 1);
        }
        write_time(format, cues[i].start, " --> ", &out);
        write_time(format, cues[i].end, "\n", &out);
        if (cues[i].speaker > 0) {
            buffer_printf(&out, format == SUBTITLES_VTT ? "<v Speaker %d>" : "[Speaker %d] ",
                          cues[i].speaker);
        }
        int columns = even_columns(cues[i].text);
        for (const char *text = cues[i].text; *(text = skip_spaces(text));) {
            int width;
            AUTO_FREE char *line = string_slice(text, line_end(text, columns, &width) - text);
            write_line(format, line, &out);
            text += strlen(line);
        }
        buffer_append_string(&out, "\n");
    }
    return buffer_take(&out);
}
