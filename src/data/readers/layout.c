#include "data/readers/layout.h"

#include <string.h>

#include "data/readers/audio_names.h"

enum { SAMPLE_LINES = 1000, SAMPLE_BYTES = 2 << 20, HEADER_SCORE = SAMPLE_LINES + 1 };

/* In order of preference: a text is likelier to hold the later ones. */
static const char DELIMITERS[] = "\t|;,";

/* The start of a table, read with one delimiter. */
typedef struct Sample {
    const Choice *choices;
    Strings header;
    size_t header_ahead;
    size_t lines_before;
    int header_fields;   /* how many of audio and text the header names */
    ARRAY(Strings) rows; /* those that name an audio file */
    size_t first_row_ahead;
    bool stray_quotes;
} Sample;

static void sample_free(Sample *sample)
{
    for (size_t i = 0; i < sample->rows.count; i++) {
        strings_free(&sample->rows.items[i]);
    }
    free(sample->rows.items);
    strings_free(&sample->header);
}

static void consider_header(Sample *sample, Record *record, size_t ahead)
{
    Column columns[FIELD_COUNT];
    Error ambiguity; /* reported once the header is settled */
    /* Any row has a cell of a given number, so only names tell a header. */
    Choice named[FIELD_COUNT] = {0};
    for (Field field = 0; field < FIELD_COUNT; field++) {
        named[field] = sample->choices[field].number ? (Choice){0} : sample->choices[field];
    }
    columns_choose(&record->cells, named, columns, &ambiguity);
    int fields = columns[FIELD_AUDIO].present + columns[FIELD_TEXT].present;
    if (fields > sample->header_fields) {
        strings_free(&sample->header);
        sample->header = record->cells;
        record->cells = (Strings){0};
        sample->header_fields = fields;
        sample->header_ahead = ahead;
        sample->lines_before = ahead + record->lines;
    }
}

/* One cell, which is not a row that lost its delimiter. */
static bool is_title(const Strings *cells)
{
    AUTO(strings_free) Strings words = {0};
    cells_split(cells->items[0], ' ', &words);
    return cells_filled(cells) <= 1 && !cells_name_audio(&words);
}

/* A header or a title can only stand above the first row that names an audio file. */
static Sample sample_take(Lines *lines, const Choice *choices, char delimiter)
{
    Sample sample = {.choices = choices};
    Dialect dialect = {.delimiter = delimiter};
    AUTO(record_free) Record record = {0};
    for (size_t ahead = 0, bytes = 0; ahead < SAMPLE_LINES && bytes < SAMPLE_BYTES &&
                                      record_peek(lines, ahead, &dialect, &record);
         ahead += record.lines) {
        for (size_t i = 0; i < record.lines; i++) {
            bytes += strlen(lines_peek(lines, ahead + i));
        }
        if (!sample.header.count && ahead == sample.lines_before && is_title(&record.cells)) {
            sample.lines_before += record.lines;
        }
        if (record.cells.count < 2) {
            continue;
        }
        sample.stray_quotes |= record.stray_quotes;
        bool is_row = cells_name_audio(&record.cells);
        if (!is_row && !sample.rows.count && sample.header_fields < 2) {
            consider_header(&sample, &record, ahead);
        }
        /* Where the audio's column is given, its cells may be ids without an extension. */
        const Choice *audio = &choices[FIELD_AUDIO];
        is_row |= audio->number && record.cells.count >= MAX(audio->number, 2);
        if (is_row) {
            sample.first_row_ahead = sample.rows.count ? sample.first_row_ahead : ahead;
            array_push(&sample.rows, record.cells);
            record.cells = (Strings){0};
        }
    }
    return sample;
}

char layout_find_delimiter(Lines *lines, const Choice choices[FIELD_COUNT])
{
    char best = 0;
    size_t best_score = 0;
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        AUTO(sample_free) Sample sample = sample_take(lines, choices, *delimiter);
        size_t score = sample.header_fields * (size_t)HEADER_SCORE + sample.rows.count;
        if (score > best_score) {
            best = *delimiter;
            best_score = score;
        }
    }
    return best;
}

typedef struct Tally {
    size_t audio;
    size_t filled; /* with a cell of its own, not the rest of a sentence */
    size_t numbers;
    size_t fractions;
    size_t phrases; /* of several words, or beyond ASCII */
} Tally;

static bool is_number(const char *cell)
{
    return !cell[strspn(cell, "0123456789.,:+- ")];
}

static bool is_phrase(const char *cell)
{
    for (cell = line_content(cell); *cell; cell++) {
        if ((unsigned char)*cell >= 0x80 || (*cell == ' ' && *line_content(cell))) {
            return true;
        }
    }
    return false;
}

static Tally tally_column(const Sample *sample, size_t column)
{
    Tally tally = {0};
    for (size_t i = 0; i < sample->rows.count; i++) {
        const Strings *row = &sample->rows.items[i];
        if (column >= row->count || !*line_content(row->items[column])) {
            continue;
        }
        const char *cell = row->items[column];
        /* Prose has a space after its comma, where the first delimiter of the row has none. */
        bool continues = column > 1 && cell[0] == ' ' && row->items[1][0] != ' ';
        tally.audio += cell_names_audio(cell);
        tally.filled += !continues;
        tally.phrases += is_phrase(cell);
        tally.numbers += !continues && is_number(cell);
        tally.fractions += !continues && is_number(cell) && strpbrk(cell, ".,:");
    }
    return tally;
}

static size_t widest_row(const Sample *sample)
{
    size_t widest = 0;
    for (size_t i = 0; i < sample->rows.count; i++) {
        widest = MAX(widest, sample->rows.items[i].count);
    }
    return widest;
}

static Column find_audio(const Sample *sample)
{
    Column best = {0};
    size_t most = 0;
    for (size_t column = 0, width = widest_row(sample); column < width; column++) {
        size_t audio = tally_column(sample, column).audio;
        if (audio > most) {
            most = audio;
            best = (Column){.present = true, .index = column};
        }
    }
    return best;
}

/* Most rows fill only one column besides the audio, an index before it, and a duration. That is
 * the text. Where there is none, as when most texts are empty, it is the one beside the audio. */
static bool find_text(const Sample *sample, Layout *layout, Error *error)
{
    size_t audio = layout->columns[FIELD_AUDIO].index;
    size_t width = widest_row(sample);
    size_t last = 0;
    bool has_duration = false;
    Column *text = &layout->columns[FIELD_TEXT];
    bool chosen = text->present;
    for (size_t column = 0; column < width; column++) {
        Tally tally = tally_column(sample, column);
        bool taken = column_is_taken(layout->columns, column);
        if (!taken && 2 * tally.filled <= sample->rows.count) {
            continue;
        }
        last = column;
        if (taken || chosen) {
            continue;
        }
        bool numeric = tally.numbers == tally.filled;
        if (numeric && tally.fractions && !has_duration) {
            has_duration = true;
        } else if (!numeric || tally.fractions || column > audio) {
            if (text->present) {
                return FAIL(error,
                            "with no header, it is unclear what columns %zu and %zu hold; say "
                            "which is the text, as in --columns text=%zu",
                            text->index + 1, column + 1, column + 1);
            }
            *text = (Column){.present = true, .index = column};
        }
    }
    if (!text->present) {
        *text = (Column){.present = true, .index = audio + 1 < width ? audio + 1 : audio - 1};
    }
    layout->text_is_last = text->index >= last;
    layout->dialect.width = MAX(last, text->index) + 1;
    return true;
}

static bool read_without_header(const Sample *sample, Layout *layout, Error *error)
{
    columns_number(sample->choices, layout->columns);
    for (Field field = 0; field < FIELD_COUNT; field++) {
        const Choice *choice = &sample->choices[field];
        if (choice->written && !choice->none &&
            (!choice->number || choice->number > widest_row(sample))) {
            return FAIL(error, "--columns %s=%s: the table has no such column", field_name(field),
                        choice->written);
        }
    }
    return find_text(sample, layout, error);
}

static size_t padding_of(const Strings *cells, size_t width)
{
    return cells->count - MAX(cells_filled(cells), MIN(width, cells->count));
}

/* The one column that no field has, if it holds prose. */
static Column find_prose(const Sample *sample, const Layout *layout)
{
    Column found = {0};
    for (size_t column = 0, width = cells_filled(&layout->header); column < width; column++) {
        if (column_is_taken(layout->columns, column)) {
            continue;
        }
        if (found.present || 2 * tally_column(sample, column).phrases <= sample->rows.count) {
            return (Column){0};
        }
        found = (Column){.present = true, .index = column};
    }
    return found;
}

/* Columns found by content stand where the header has no known name for them. */
static bool read_header(const Sample *sample, Layout *layout, Error *error)
{
    const Strings *header = &layout->header;
    Column *columns = layout->columns;
    Column by_content = columns[FIELD_AUDIO];
    if (!columns_choose(header, sample->choices, columns, error)) {
        return false;
    }
    for (Field field = 0; field < FIELD_COUNT; field++) {
        const Choice *choice = &sample->choices[field];
        if (choice->written && !choice->none && !columns[field].present) {
            return FAIL(error, "--columns %s=%s: the header has no such column", field_name(field),
                        choice->written);
        }
    }
    if (!columns[FIELD_AUDIO].present) {
        columns[FIELD_AUDIO] = by_content;
    }
    if (!columns[FIELD_TEXT].present) {
        columns[FIELD_TEXT] = find_prose(sample, layout);
        layout->text_by_content = true;
    }
    for (Field field = FIELD_AUDIO; field <= FIELD_TEXT; field++) {
        if (!columns[field].present) {
            return FAIL(error,
                        "the header has no column for the %s; name it with --columns %s=NAME",
                        field_name(field), field_name(field));
        }
    }
    layout->dialect.width = MAX(cells_filled(header), columns[FIELD_TEXT].index + 1);
    layout->text_is_last = columns[FIELD_TEXT].index + 1 == layout->dialect.width;
    return true;
}

/* Spreadsheets fill every row out to the widest. One row alone may just end in a comma. */
static size_t find_padding(const Sample *sample, const Layout *layout)
{
    size_t padding = sample->rows.count > 1 ? SIZE_MAX : 0;
    for (size_t i = 0; i < sample->rows.count; i++) {
        padding = MIN(padding, padding_of(&sample->rows.items[i], layout->dialect.width));
    }
    return MAX(padding, padding_of(&layout->header, layout->dialect.width));
}

bool layout_find(Lines *lines, const Choice choices[FIELD_COUNT], Layout *layout, Error *error)
{
    char delimiter = layout_find_delimiter(lines, choices);
    AUTO(sample_free) Sample sample = sample_take(lines, choices, delimiter);
    layout->header = sample.header;
    sample.header = (Strings){0};
    layout->lines_before = sample.lines_before;
    layout->dialect.delimiter = delimiter;
    /* Common Voice, known by its client_id, never quotes a cell, and nor do most who write tabs. */
    layout->dialect.literal_quotes =
        strchr("\t|", delimiter) &&
        (sample.stray_quotes || strings_contain(&layout->header, "client_id"));
    layout->columns[FIELD_AUDIO] = find_audio(&sample);
    bool has_header = layout->header.count > 0;
    if (!(has_header ? read_header(&sample, layout, error)
                     : read_without_header(&sample, layout, error))) {
        size_t ahead = has_header ? sample.header_ahead : sample.first_row_ahead;
        return FAIL_WITHIN(error, "%zu", lines_number(lines) + ahead);
    }
    layout->padding = find_padding(&sample, layout);
    return true;
}

void layout_free(Layout *layout)
{
    strings_free(&layout->header);
}
