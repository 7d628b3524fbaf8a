#include "report/html.h"

#include <string.h>

#include "base/utf8.h"
#include "text/unicode.h"

enum { MOST_CHARACTERS = 800 };

Snippet snippet_of(const char *text)
{
    return (Snippet){text, strlen(text)};
}

static bool is_command(int32_t point)
{
    switch (utf8proc_get_property(point)->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
    case UTF8PROC_BIDI_CLASS_B: /* the end of a paragraph, which also ends an isolate */
        return point != '\n';
    default:
        return utf8proc_category(point) == UTF8PROC_CATEGORY_CC && point != '\t';
    }
}

void html_snippet(Buffer *html, Snippet text)
{
    AUTO_FREE char *valid = utf8_repair(text.start, text.length);
    const char *next = valid;
    for (int count = 0; *next && count < MOST_CHARACTERS; count++) {
        int32_t point = unicode_next(&next);
        if (point < 0x80 && strchr("&<>\"'", point)) {
            buffer_printf(html, "&#%d;", point);
        } else if (is_command(point)) {
            buffer_printf(html, "[U+%04X]", (unsigned)point);
        } else {
            unicode_append(html, point);
        }
    }
    buffer_append_string(html, *next ? "…" : "");
}

void html_text(Buffer *html, const char *text)
{
    html_snippet(html, snippet_of(text));
}

void html_isolated(Buffer *html, const char *text)
{
    buffer_append_string(html, "<bdi>");
    html_text(html, text);
    buffer_append_string(html, "</bdi>");
}

Direction direction_of(Snippet text)
{
    size_t left = 0;
    size_t right = 0;
    for (const char *next = text.start; next < text.start + text.length;) {
        int kind = utf8proc_get_property(unicode_next(&next))->bidi_class;
        left += kind == UTF8PROC_BIDI_CLASS_L;
        right += kind == UTF8PROC_BIDI_CLASS_R || kind == UTF8PROC_BIDI_CLASS_AL;
    }
    return left + right == 0 ? NO_DIRECTION : right >= left ? RIGHT_TO_LEFT : LEFT_TO_RIGHT;
}

const char *direction_name(Direction direction)
{
    return direction == RIGHT_TO_LEFT ? "rtl" : "ltr";
}
