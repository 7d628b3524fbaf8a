/* LJSpeech's metadata.csv: "id|text|normalised text", with no header and with literal quotes,
 * unless a writer of CSV has doubled them or put them around every cell. */
#include <string.h>
#include <strings.h>

#include "data/readers/audio_names.h"
#include "data/readers/records.h"
#include "data/readers/row.h"

enum { SAMPLE_LINES = 50, RAW = 1, NORMALISED = 2, MOST_CELLS = 3 };

typedef struct Survey {
    size_t lines; /* that are not blank */
    size_t rows;  /* of an id and one or two texts */
    size_t named_in_full;
    size_t repeats; /* both texts are the same */
    size_t pairs;   /* rows with both texts */
    size_t related; /* those of them where the second could be the first, normalised */
    bool has_header;
    size_t quoted_ids;
} Survey;

static bool is_header(const Strings *cells)
{
    Column columns[FIELD_COUNT];
    Error ambiguity; /* a header all the same */
    columns_choose(cells, (Choice[FIELD_COUNT]){0}, columns, &ambiguity);
    return strcasecmp(cells->items[0], "id") == 0 ||
           (columns[FIELD_AUDIO].present && columns[FIELD_TEXT].present);
}

/* Normalising spells numbers out, and leaves most other words. */
static bool could_be_normalised(const char *raw, const char *normalised)
{
    AUTO_FREE char *words = string_copy(raw);
    size_t kept = 0;
    size_t all = 0;
    for (char *rest = words; rest;) {
        const char *word = strsep(&rest, " \"'.,;:!?");
        bool number = strpbrk(word, "0123456789") != NULL;
        all += number ? 0 : strlen(word);
        kept += !number && strcasestr(normalised, word) ? strlen(word) : 0;
    }
    return 2 * kept >= all && 2 * strlen(normalised) >= strlen(raw);
}

static Survey survey_take(Lines *lines)
{
    Survey survey = {0};
    for (size_t i = 0, bytes = 0; i < SAMPLE_LINES && bytes < LONGEST_LINE && lines_peek(lines, i);
         i++) {
        const char *line = lines_peek(lines, i);
        AUTO(strings_free) Strings cells = {0};
        cells_split(line, '|', &cells);
        survey.quoted_ids += line[0] == '"';
        bytes += strlen(line);
        survey.lines += cells_filled(&cells) > 0;
        survey.has_header |= cells.count > 1 && !survey.rows && is_header(&cells);
        const char *id = string_trim(cells.items[0]);
        if (cells.count < 2 || cells_filled(&cells) > MOST_CELLS || !id[0] || strpbrk(id, "\t,;") ||
            cell_names_audio(cells.items[RAW])) {
            continue;
        }
        survey.rows++;
        survey.named_in_full += cell_names_audio(id);
        if (cells_filled(&cells) == MOST_CELLS) {
            survey.rows -= cell_names_audio(cells.items[NORMALISED]);
            survey.repeats += string_equal(cells.items[RAW], cells.items[NORMALISED]);
            survey.pairs++;
            survey.related += could_be_normalised(cells.items[RAW], cells.items[NORMALISED]);
        }
    }
    return survey;
}

/* Rows that name their files in full are an ordinary table, unless they give most texts twice. */
static bool recognise(const List *list)
{
    const Choice *choices = list->reading->choices;
    for (Field field = 0; field < FIELD_COUNT; field++) {
        if (choices[field].written && !choices[field].none &&
            (field != FIELD_TEXT || !choices[field].number)) {
            return false;
        }
    }
    Survey survey = survey_take(list->lines);
    return !survey.has_header && 2 * survey.rows > survey.lines &&
           (2 * survey.named_in_full < survey.rows || 2 * survey.repeats > survey.rows);
}

static void add_line(List *list, const Strings *cells)
{
    static const Column NO_COLUMNS[FIELD_COUNT];
    Row row = {.line = lines_number(list->lines), .columns = NO_COLUMNS};
    size_t filled = cells_filled(cells);
    if (filled > MOST_CELLS) {
        list_add_bad_row(list, row.line, "the row has more cells than an id and two texts");
        return;
    }
    size_t chosen = list->reading->choices[FIELD_TEXT].number;
    size_t text = chosen ? chosen - 1 : filled == MOST_CELLS ? NORMALISED : RAW;
    row.values[FIELD_AUDIO] = cells->items[0];
    row.values[FIELD_TEXT] = text < cells->count ? cells->items[text] : NULL;
    list_add_row(list, &row);
}

static bool read_metadata(List *list, Error *error)
{
    Survey survey = survey_take(list->lines);
    if (!list->reading->choices[FIELD_TEXT].number && 2 * survey.related < survey.pairs) {
        return FAIL(error,
                    "%s:%d: column 3 does not look like the normalised form of column 2; say which "
                    "is the text, as in --columns text=2",
                    list->path, lines_number(list->lines));
    }
    list_expect_bare_names(list);
    Dialect dialect = {.delimiter = '|', .literal_quotes = 2 * survey.quoted_ids <= survey.rows};
    AUTO(record_free) Record record = {0};
    for (; record_peek(list->lines, 0, &dialect, &record); lines_skip(list->lines, record.lines)) {
        const char *first = record.cells.items[0];
        bool remark = (first[0] == '#' && record.cells.count == 1) || string_equal(first, "sep=");
        if (cells_filled(&record.cells) > 0 && !remark && reading_takes_row(list->reading)) {
            add_line(list, &record.cells);
        }
    }
    return true;
}

const ListFormat LJSPEECH_FORMAT = {recognise, read_metadata};
