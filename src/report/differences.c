#include "report/differences.h"

#include "report/html.h"
#include "text/unicode.h"

enum {
    MOST_COLUMNS = 120,
    COLUMNS_BEFORE_AN_ERROR = 8,
    MOST_INSERTIONS_IN_A_ROW = 8, /* a model that is caught in a loop makes hundreds */
};

static bool starts_with_mark(Snippet text)
{
    return text.length > 0 && unicode_class(unicode_peek(text.start)) == 'M';
}

/* Of neighbours in one text. */
static Snippet joined(Snippet first, Snippet second)
{
    return first.length ? (Snippet){first.start, first.length + second.length} : second;
}

static void join_marks(Pairings *columns)
{
    size_t kept = 0;
    for (size_t i = 0; i < columns->count; i++) {
        Pairing column = columns->items[i];
        if (kept > 0 && (starts_with_mark(column.expected) || starts_with_mark(column.heard))) {
            Pairing last = columns->items[--kept];
            column =
                (Pairing){last.edit == column.edit ? last.edit : EDIT_SUBSTITUTION,
                          joined(last.expected, column.expected), joined(last.heard, column.heard)};
        }
        columns->items[kept++] = column;
    }
    columns->count = kept;
}

Differences differences_between(const Normalizer *normalizer, Unit unit, const char *reference,
                                const char *hypothesis)
{
    Differences differences = {normalize(normalizer, reference), normalize(normalizer, hypothesis)};
    differences.columns = pair_texts(unit, differences.reference, differences.hypothesis);
    if (unit == UNIT_CHARACTERS) {
        join_marks(&differences.columns);
    }
    return differences;
}

void differences_free(Differences *differences)
{
    free(differences->reference);
    free(differences->hypothesis);
    pairings_free(&differences->columns);
}

void differences_write_side(Buffer *html, Snippet side)
{
    html_snippet(html, side.length == 1 && side.start[0] == ' ' ? snippet_of("␣") : side);
}

static void write_column(Buffer *html, const Pairing *column)
{
    static const char *const CLASSES[] = {"same", "substituted", "deleted", "inserted"};
    bool same = column->edit == EDIT_NONE;
    const char *tags[] = {same ? "span" : "del", same ? "span" : "ins"};
    Snippet sides[] = {column->expected, column->heard};
    buffer_printf(html, "<span class=\"column %s\">", CLASSES[column->edit]);
    for (int i = 0; i < 2; i++) {
        buffer_printf(html, "<%s dir=auto>", tags[i]);
        differences_write_side(html, sides[i]);
        buffer_printf(html, "</%s>", tags[i]);
    }
    buffer_append_string(html, "</span>");
}

static void write_gap(Buffer *html, size_t count, const char *what)
{
    if (count > 0) {
        buffer_printf(html, "<span class=gap dir=ltr>%zu %s</span>", count, what);
    }
}

static Direction direction_of_column(const Pairing *column)
{
    return direction_of(column->expected.length ? column->expected : column->heard);
}

/* A browser sees no letters in a column, so a phrase in the other direction needs an element of
 * its own. This is where one that starts at `first` ends; `first` if none does. */
static size_t end_of_foreign_phrase(const Pairings *columns, size_t first, Direction own)
{
    size_t end = first;
    for (size_t i = first; i < columns->count; i++) {
        Direction direction = direction_of_column(&columns->items[i]);
        if (direction == own || (direction == NO_DIRECTION && i == first)) {
            break;
        }
        end = direction == NO_DIRECTION ? end : i + 1;
    }
    return end;
}

/* Writes up to `end`, or as far as `*room` columns reach, and returns where it stopped. */
static size_t write_stretch(Buffer *html, const Pairings *columns, size_t at, size_t end, int *room)
{
    for (; *room > 0 && at < end; --*room) {
        size_t run = 0;
        while (at + run < columns->count && columns->items[at + run].edit == EDIT_INSERTION) {
            run++;
        }
        size_t shown = run > MOST_INSERTIONS_IN_A_ROW + 1 ? MOST_INSERTIONS_IN_A_ROW : 1;
        for (size_t i = 0; i < shown; i++) {
            write_column(html, &columns->items[at + i]);
        }
        write_gap(html, shown > 1 ? run - shown : 0, "more inserted");
        at += shown > 1 ? run : 1;
    }
    return at;
}

static size_t first_to_show(const Pairings *columns)
{
    size_t error = 0;
    while (error < columns->count && columns->items[error].edit == EDIT_NONE) {
        error++;
    }
    return columns->count > MOST_COLUMNS && error > COLUMNS_BEFORE_AN_ERROR
               ? error - COLUMNS_BEFORE_AN_ERROR
               : 0;
}

void differences_write(Buffer *html, const Differences *differences, Unit unit)
{
    const Pairings *columns = &differences->columns;
    Direction own = direction_of(snippet_of(differences->reference));
    own = own != NO_DIRECTION ? own : direction_of(snippet_of(differences->hypothesis));
    own = own != NO_DIRECTION ? own : LEFT_TO_RIGHT;
    buffer_printf(html, "<div class=\"aligned%s\" dir=%s>", unit == UNIT_WORDS ? "" : " close",
                  direction_name(own));
    size_t at = first_to_show(columns);
    write_gap(html, at, "correct");
    for (int room = MOST_COLUMNS; at < columns->count && room > 0;) {
        size_t end = end_of_foreign_phrase(columns, at, own);
        if (end == at) {
            at = write_stretch(html, columns, at, at + 1, &room);
            continue;
        }
        buffer_printf(html, "<span dir=%s>", own == RIGHT_TO_LEFT ? "ltr" : "rtl");
        at = write_stretch(html, columns, at, end, &room);
        buffer_append_string(html, "</span>");
    }
    write_gap(html, columns->count - at, "more");
    buffer_append_string(html, "</div>");
}
