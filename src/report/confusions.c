#include <string.h>

#include "report/differences.h"
#include "report/findings.h"
#include "report/html.h"
#include "report/scoreboard.h"

enum { MOST_OF_A_KIND = 8 };

typedef struct Confusion {
    Pairing pairing;
    size_t rows;
    size_t next_row; /* a row counts once, or one loop would head the list */
} Confusion;

typedef struct Confusions {
    StringMap numbers; /* by the two sides, with a zero between; they point into its keys */
    ARRAY(Confusion) list;
} Confusions;

static void confusions_free(Confusions *confusions)
{
    string_map_free(&confusions->numbers);
    free(confusions->list.items);
}

static void count_column(Confusions *confusions, Pairing column, size_t row)
{
    AUTO(buffer_free) Buffer key = {0};
    buffer_append(&key, column.expected.start, column.expected.length);
    buffer_append(&key, "", 1);
    buffer_append(&key, column.heard.start, column.heard.length);
    int32_t number = string_map_get(&confusions->numbers, key.data, key.length);
    if (confusions->list.count == 0 || number < 0) {
        number = (int32_t)confusions->list.count;
        column.expected.start = string_map_set(&confusions->numbers, key.data, key.length, number);
        column.heard.start = column.expected.start + column.expected.length + 1;
        array_push(&confusions->list, (Confusion){column});
    }
    Confusion *confusion = &confusions->list.items[number];
    confusion->rows += row >= confusion->next_row;
    confusion->next_row = row + 1;
}

static int commonest_first(const void *a, const void *b)
{
    const Confusion *first = a;
    const Confusion *second = b;
    if (first->rows != second->rows) {
        return first->rows < second->rows ? 1 : -1;
    }
    int order = strcmp(first->pairing.expected.start, second->pairing.expected.start);
    return order ? order : strcmp(first->pairing.heard.start, second->pairing.heard.start);
}

static void write_side(Buffer *html, const char *tag, Snippet side)
{
    if (side.length > 0) {
        buffer_printf(html, "<td><%s dir=auto>", tag);
        differences_write_side(html, side);
        buffer_printf(html, "</%s></td>", tag);
    }
}

static void write_kind(Buffer *html, const Confusions *confusions, Unit unit, Edit edit,
                       int64_t total)
{
    static const char *const TITLES[] = {"", "Substituted", "Deleted", "Inserted"};
    buffer_printf(html, "<div class=card><header><h3>%s %ss</h3><span>%zu in all</span></header>",
                  TITLES[edit], UNIT_NAMES[unit].noun, (size_t)total);
    if (total > 0) {
        buffer_printf(html, "<table><tr>%s%s<th class=number>Utterances</th></tr>\n",
                      edit == EDIT_INSERTION ? "" : "<th>Reference</th>",
                      edit == EDIT_DELETION ? "" : "<th>Transcript</th>");
        int shown = 0;
        for (size_t i = 0; i < confusions->list.count && shown < MOST_OF_A_KIND; i++) {
            const Confusion *confusion = &confusions->list.items[i];
            if (confusion->pairing.edit == edit) {
                buffer_append_string(html, "<tr>");
                write_side(html, "del", confusion->pairing.expected);
                write_side(html, "ins", confusion->pairing.heard);
                buffer_printf(html, "<td class=number>%zu</td></tr>\n", confusion->rows);
                shown++;
            }
        }
        buffer_append_string(html, "</table>");
    }
    buffer_append_string(html, "</div>\n");
}

static void count_row(Confusions *confusions, const Comparison *comparison, Unit unit, size_t row,
                      int64_t *totals)
{
    AUTO(matching_free) Matching matching = comparison_match(comparison, &comparison->after, row);
    for (int voice = 0; voice < matching.count; voice++) {
        const char *heard = matching.heard[matching_partner(&matching, unit, voice)];
        AUTO(differences_free)
        Differences differences =
            differences_between(comparison->normalizer, unit, matching.said[voice], heard);
        for (size_t i = 0; i < differences.columns.count; i++) {
            Pairing column = differences.columns.items[i];
            totals[column.edit]++;
            if (column.edit != EDIT_NONE) {
                count_column(confusions, column, row);
            }
        }
    }
}

static void write_unit(Buffer *html, const Comparison *comparison, Unit unit)
{
    AUTO(confusions_free) Confusions confusions = {0};
    int64_t totals[EDIT_INSERTION + 1] = {0};
    for (size_t row = 0; row < comparison->count; row++) {
        count_row(&confusions, comparison, unit, row, totals);
    }
    if (confusions.list.count == 0) {
        return;
    }
    qsort(confusions.list.items, confusions.list.count, sizeof(Confusion), commonest_first);
    buffer_append_string(html, "<div class=\"columns three\">\n");
    for (Edit edit = EDIT_SUBSTITUTION; edit <= EDIT_INSERTION; edit++) {
        write_kind(html, &confusions, unit, edit, totals[edit]);
    }
    buffer_append_string(html, "</div>\n");
}

void findings_write_confusions(Buffer *html, const Findings *findings)
{
    AUTO(buffer_free) Buffer tables = {0};
    write_unit(&tables, findings->comparison, findings->unit);
    if (findings->unit == UNIT_WORDS) {
        write_unit(&tables, findings->comparison, UNIT_CHARACTERS);
    }
    if (tables.length > 0) {
        buffer_printf(html, "<section id=confusions><h2>Commonest errors</h2>\n%s</section>\n",
                      tables.data);
    }
}
