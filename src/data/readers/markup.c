#include "data/readers/markup.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "text/subtitles.h"

/* Bounds the search for an end, so that a line full of openings takes linear time. */
enum { LONGEST_MARKUP = 256 };

/* The length of the markup at `text`, with `closer`; 0 if that does not follow. */
static size_t length_through(const char *text, char closer)
{
    const char *end = memchr(text, closer, strnlen(text, LONGEST_MARKUP));
    return end ? end - text + 1 : 0;
}

static void add_space(Words *words)
{
    if (words->text.length && words->text.data[words->text.length - 1] != ' ') {
        buffer_append_string(&words->text, " ");
    }
}

static void add_bytes(Words *words, const char *bytes, size_t length)
{
    if (length == 1 && isspace((unsigned char)bytes[0])) {
        add_space(words);
    } else if (!words->in_ruby) {
        buffer_append(&words->text, bytes, length);
    }
}

static bool is_known_tag(const char *name)
{
    static const char *const TAGS[] = {"b",  "i",    "u",    "s",  "c",    "v",    "em",
                                       "br", "font", "lang", "rt", "ruby", "span", "strong"};
    for (size_t i = 0; i < COUNT_OF(TAGS); i++) {
        if (strcasecmp(name, TAGS[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* These three return how many bytes they took, or 0 where the text is no such markup. */
static size_t take_tag(Words *words, const char *text)
{
    size_t length = length_through(text, '>');
    if (length < 3) {
        return 0;
    }
    bool closes = text[1] == '/';
    AUTO_FREE char *inside = string_slice(text + 1 + closes, length - 2 - closes);
    if (strchr(inside, ':') && !inside[strspn(inside, "0123456789:.")]) {
        words->timed = true;
        return length;
    }
    AUTO_FREE char *name = string_slice(inside, strcspn(inside, " .\t/"));
    if (!is_known_tag(name)) {
        return 0;
    }
    if (strcasecmp(name, "br") == 0) {
        add_space(words);
    } else if (string_equal(name, "rt") || string_equal(name, "ruby")) {
        words->in_ruby = !closes && string_equal(name, "rt");
    } else if (string_equal(name, "v") && !closes && !words->speaker) {
        words->speaker = string_copy(string_trim(inside + strcspn(inside, " \t")));
    }
    return length;
}

static size_t take_number(Words *words, const char *text, size_t length)
{
    bool hex = text[2] == 'x' || text[2] == 'X';
    const char *digits = text + 2 + hex;
    char *end;
    long code = strtol(digits, &end, hex ? 16 : 10);
    if (!isxdigit((unsigned char)digits[0]) || end != text + length - 1 || code <= 0 ||
        code > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)code)) {
        return 0;
    }
    uint8_t bytes[4];
    add_bytes(words, (const char *)bytes, utf8proc_encode_char((int32_t)code, bytes));
    return length;
}

static size_t take_entity(Words *words, const char *text)
{
    static const char *const ENTITIES[][2] = {{"&amp;", "&"},   {"&lt;", "<"},   {"&gt;", ">"},
                                              {"&quot;", "\""}, {"&apos;", "'"}, {"&nbsp;", " "},
                                              {"&lrm;", ""},    {"&rlm;", ""}};
    size_t length = length_through(text, ';');
    if (length && text[1] == '#') {
        return take_number(words, text, length);
    }
    for (size_t i = 0; i < COUNT_OF(ENTITIES); i++) {
        if (string_starts_with(text, ENTITIES[i][0])) {
            add_bytes(words, ENTITIES[i][1], strlen(ENTITIES[i][1]));
            return length;
        }
    }
    return 0;
}

/* What converters leave of the SubStation format: {\an8}, {i}, \N and \h. */
static size_t take_substation(Words *words, const char *text)
{
    if (text[0] == '\\' && (text[1] == 'N' || text[1] == 'h')) {
        add_space(words);
        return 2;
    }
    size_t length = text[0] == '{' ? length_through(text, '}') : 0;
    bool style = length > 2 && length == 3u + (text[1] == '/') && strchr("biu", text[length - 2]);
    return length && (text[1] == '\\' || style) ? length : 0;
}

void words_add_line(Words *words, const char *line)
{
    add_space(words);
    while (*line) {
        size_t taken = *line == '<'   ? take_tag(words, line)
                       : *line == '&' ? take_entity(words, line)
                                      : take_substation(words, line);
        if (!taken) {
            add_bytes(words, line, 1);
            bool guarded =
                strchr(SUBTITLE_GUARDED, *line) && string_starts_with(line + 1, SUBTITLE_GUARD);
            taken = 1 + (guarded ? strlen(SUBTITLE_GUARD) : 0);
        }
        line += taken;
    }
    if (words->text.length && words->text.data[words->text.length - 1] == ' ') {
        words->text.data[--words->text.length] = '\0';
    }
}

void words_free(Words *words)
{
    buffer_free(&words->text);
    free(words->speaker);
    *words = (Words){0};
}
