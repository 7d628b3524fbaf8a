#include "data/readers/records.h"

#include <csv.h>
#include <string.h>

#include "data/readers/audio_names.h"
#include "data/readers/columns.h"

/* A quote that is still open after this many lines was a stray one. */
enum { MOST_LINES = 100 };

void cells_split(const char *line, char delimiter, Strings *cells)
{
    for (;;) {
        const char *end = strchrnul(line, cells->count + 1 < MOST_COLUMNS ? delimiter : '\0');
        array_push(cells, string_slice(line, end - line));
        if (!*end) {
            return;
        }
        line = end + 1;
    }
}

char *cell_trim(char *text)
{
    static const char NO_BREAK[] = "\xC2\xA0";
    for (;;) {
        text = string_trim(text);
        if (string_starts_with(text, NO_BREAK)) {
            text += strlen(NO_BREAK);
        } else if (string_ends_with(text, NO_BREAK)) {
            text[strlen(text) - strlen(NO_BREAK)] = '\0';
        } else {
            return text;
        }
    }
}

size_t cells_filled(const Strings *cells)
{
    size_t width = cells->count;
    while (width > 0 && !*line_content(cells->items[width - 1])) {
        width--;
    }
    return width;
}

typedef struct Parse {
    Strings *cells;
    bool ended;
} Parse;

static void take_cell(void *text, size_t length, void *parse)
{
    Strings *cells = ((Parse *)parse)->cells;
    if (cells->count < MOST_COLUMNS) {
        array_push(cells, string_slice(text, length));
    }
}

static void take_end(int terminator, void *parse)
{
    (void)terminator;
    ((Parse *)parse)->ended = true;
}

static bool feed(struct csv_parser *parser, const char *text, Parse *parse)
{
    return csv_parse(parser, text, strlen(text), take_cell, take_end, parse) == strlen(text);
}

/* Whether the lines of a record were really rows of their own, with a stray quote at each end. */
static bool spans_rows(Lines *lines, size_t ahead, const Dialect *dialect, size_t count)
{
    size_t with_audio = 0;
    size_t full = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO(strings_free) Strings cells = {0};
        cells_split(lines_peek(lines, ahead + i), dialect->delimiter, &cells);
        with_audio += cells_name_audio(&cells);
        full += cells.count >= MAX(dialect->width, 2);
    }
    return with_audio > 1 || (with_audio == 0 && full > 1);
}

/* Reads strict CSV, taking further lines while a quote is open. */
static bool parse_quoted(Lines *lines, size_t ahead, const Dialect *dialect, Record *record)
{
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT);
    csv_set_delim(&parser, dialect->delimiter);
    Parse parse = {.cells = &record->cells};
    bool valid = true;
    for (size_t bytes = 0; valid && !parse.ended && record->lines < MOST_LINES;) {
        const char *line = lines_peek(lines, ahead + record->lines++);
        bytes += line ? strlen(line) : 0;
        valid = line && bytes <= LONGEST_LINE && feed(&parser, line, &parse) &&
                feed(&parser, "\n", &parse);
    }
    csv_free(&parser);
    return parse.ended && record->cells.count < MOST_COLUMNS &&
           (record->lines == 1 || !spans_rows(lines, ahead, dialect, record->lines));
}

bool record_peek(Lines *lines, size_t ahead, const Dialect *dialect, Record *record)
{
    record_free(record);
    const char *line = lines_peek(lines, ahead);
    if (!line) {
        return false;
    }
    bool quoted = dialect->literal_quotes ? strstr(line, "\"\"") : strchr(line, '"');
    if (quoted && parse_quoted(lines, ahead, dialect, record)) {
        return true;
    }
    record_free(record);
    *record = (Record){.lines = 1, .stray_quotes = quoted};
    cells_split(line, dialect->delimiter, &record->cells);
    return true;
}

void record_free(Record *record)
{
    strings_free(&record->cells);
    *record = (Record){0};
}
