/* Tables: CSV, TSV and their kin. */
#include <string.h>

#include "base/counted.h"
#include "data/readers/audio_names.h"
#include "data/readers/layout.h"
#include "data/readers/row.h"

static bool recognise(const List *list)
{
    return layout_find_delimiter(list->lines, list->reading->choices) != 0;
}

/* As where two lists were joined with cat. */
static bool repeats_header(const Layout *layout, const Strings *cells)
{
    bool same = cells->count == layout->header.count;
    for (size_t i = 0; same && i < cells->count; i++) {
        same = string_equal(cells->items[i], layout->header.items[i]);
    }
    return same;
}

/* Blank rows, comments and Excel's note of the delimiter. */
static bool is_filler(const Layout *layout, const Strings *cells)
{
    const char *first = cells->items[0];
    bool remark = first[0] == '#' || string_starts_with(first, "sep=");
    return cells_filled(cells) == 0 || repeats_header(layout, cells) ||
           (remark && !cells_name_audio(cells));
}

/* Takes off a pair of quotes around a whole cell, in place. */
static bool unwrap(char *cell)
{
    const char *text = string_trim(cell);
    size_t length = strlen(text);
    if (length < 2 || text[0] != '"' || text[length - 1] != '"') {
        return false;
    }
    memmove(cell, text + 1, length - 2);
    cell[length - 2] = '\0';
    return true;
}

/* Cuts the line again, so that the text runs to its end with its delimiters, spaces and quotes. */
static void join_text(const Layout *layout, const char *line, Strings *cells)
{
    strings_free(cells);
    cells_split(line, layout->dialect.delimiter, cells);
    size_t text = layout->columns[FIELD_TEXT].index;
    size_t end = MAX(cells_filled(cells), cells->count - MIN(layout->padding, cells->count));
    Buffer joined = {0};
    buffer_append_string(&joined, cells->items[text]);
    for (size_t i = text + 1; i < end; i++) {
        buffer_printf(&joined, "%c%s", layout->dialect.delimiter, cells->items[i]);
    }
    free(cells->items[text]);
    cells->items[text] = buffer_take(&joined);
}

/* Whether the cells beyond the table's columns can only be the rest of the text. */
static bool text_runs_on(const Layout *layout, const Record *record)
{
    const Strings *cells = &record->cells;
    size_t text = layout->columns[FIELD_TEXT].index;
    if (!layout->text_is_last || layout->dialect.delimiter == '\t' || record->lines > 1) {
        return false;
    }
    /* A plain cut would mistake a quoted delimiter before the text. */
    for (size_t i = 0; i < text; i++) {
        if (strchr(cells->items[i], layout->dialect.delimiter)) {
            return false;
        }
    }
    /* Under a column without a name stands either a note or prose that a spreadsheet cut up. */
    return cells->count > layout->header.count || cells->items[text + 1][0] == ' ';
}

/* Deals with a record that has more cells than the table has columns. */
static bool fit_surplus(const Layout *layout, const char *line, Record *record, Error *error)
{
    Strings *cells = &record->cells;
    size_t width = layout->dialect.width;
    bool filled = cells_filled(cells) > width;
    /* Even a blank cell too many may come from a comma in a text, unless that text was quoted. */
    bool quoted = strchr(line, '"') && !record->stray_quotes;
    if (!filled && (quoted || cells->count <= width + layout->padding)) {
        return true;
    }
    if (text_runs_on(layout, record)) {
        join_text(layout, line, cells);
        return true;
    }
    if (filled || cells->items[layout->columns[FIELD_TEXT].index + 1][0] == ' ') {
        return FAIL(error,
                    "the row has %s for %s; name every column, and put a text that "
                    "holds the delimiter in double quotes",
                    counted(cells->count, "cell").text, counted(width, "column").text);
    }
    return true;
}

static void add_record(List *list, const Layout *layout, Record *record)
{
    Row row = {.line = lines_number(list->lines),
               .columns = layout->columns,
               .decimal_comma = layout->dialect.delimiter == ';'};
    Error error;
    if (record->cells.count > layout->dialect.width &&
        !fit_surplus(layout, lines_peek(list->lines, 0), record, &error)) {
        list_add_bad_row(list, row.line, error.message);
        return;
    }
    for (Field field = 0; field < FIELD_COUNT; field++) {
        Column column = layout->columns[field];
        if (column.present && column.index < record->cells.count) {
            row.values[field] = record->cells.items[column.index];
        }
    }
    /* A path that is still in quotes comes from a writer that wraps every cell and escapes none. */
    if (row.values[FIELD_AUDIO] && unwrap(row.values[FIELD_AUDIO])) {
        for (Field field = FIELD_TEXT; field < FIELD_COUNT; field++) {
            if (row.values[field]) {
                unwrap(row.values[field]);
            }
        }
    }
    list_add_row(list, &row);
}

static bool read_table(List *list, Error *error)
{
    AUTO(layout_free) Layout layout = {0};
    Error cause;
    if (!layout_find(list->lines, list->reading->choices, &layout, &cause)) {
        return FAIL(error, "%s:%s", list->path, cause.message);
    }
    if (layout.text_by_content) {
        reading_notice(list->reading, "%s: the column \"%s\" is read as the text", list->path,
                       layout.header.items[layout.columns[FIELD_TEXT].index]);
    }
    list_expect_bare_names(list);
    lines_skip(list->lines, layout.lines_before);
    AUTO(record_free) Record record = {0};
    while (record_peek(list->lines, 0, &layout.dialect, &record)) {
        if (!is_filler(&layout, &record.cells) && reading_takes_row(list->reading)) {
            add_record(list, &layout, &record);
        }
        lines_skip(list->lines, record.lines);
    }
    return true;
}

const ListFormat DELIMITED_FORMAT = {recognise, read_table};
