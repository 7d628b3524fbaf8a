#include <math.h>
#include <string.h>

#include "report/findings.h"
#include "report/html.h"
#include "report/scoreboard.h"

enum { MOST_SPEAKERS = 10 };

typedef struct Group {
    const char *name;
    size_t rows;
    Edits before;
    Edits after;
} Group;

static void add_row(Group *group, const Findings *findings, size_t row)
{
    const Comparison *comparison = findings->comparison;
    group->rows++;
    edits_join(&group->after, score_edits(&comparison->after.scores[row], findings->measure));
    if (comparison->before.scores) {
        edits_join(&group->before, score_edits(&comparison->before.scores[row], findings->measure));
    }
}

static void write_group(Buffer *html, const Group *group, bool compared, double highest)
{
    double before = error_rate(&group->before);
    double after = error_rate(&group->after);
    buffer_append_string(html, "<tr><td class=name>");
    html_isolated(html, group->name);
    buffer_printf(html, "</td><td class=number>%zu</td>", group->rows);
    if (compared) {
        buffer_printf(html, "<td class=\"number before\">%.1f%%</td>", 100 * before);
    }
    buffer_printf(html, "<td class=number>%.1f%%</td><td class=bars><svg aria-hidden=true>",
                  100 * after);
    if (compared) {
        buffer_printf(html, "<rect class=before width=%.1f%% height=3 />", 100 * before / highest);
    }
    buffer_printf(html, "<rect y=5 width=%.1f%% height=7 rx=1 /></svg></td></tr>\n",
                  100 * after / highest);
}

static void write_table(Buffer *html, const Findings *findings, const char *by, const Group *groups,
                        size_t count)
{
    bool compared = findings->comparison->before.scores != NULL;
    double highest = 1e-9;
    for (size_t i = 0; i < count; i++) {
        highest = fmax(highest, fmax(error_rate(&groups[i].before), error_rate(&groups[i].after)));
    }
    buffer_printf(html,
                  "<div class=card id=by-%s><h3>%s by %s</h3><table><tr><td></td>"
                  "<th class=number>Utterances</th>",
                  by, UNIT_NAMES[findings->measure].sign, by);
    if (compared) {
        buffer_printf(html, "<th class=number>%s</th>", findings->before);
    }
    buffer_printf(html, "<th class=number>%s</th><td class=bars></td></tr>\n", findings->after);
    for (size_t i = 0; i < count; i++) {
        if (groups[i].rows > 0) {
            write_group(html, &groups[i], compared, highest);
        }
    }
    buffer_append_string(html, "</table></div>\n");
}

static int most_errors_first(const void *a, const void *b)
{
    const Group *first = a;
    const Group *second = b;
    int64_t more = edits_count(&second->after) - edits_count(&first->after);
    return more != 0 ? (more > 0) - (more < 0) : strcmp(first->name, second->name);
}

static int highest_rate_first(const void *a, const void *b)
{
    double more = error_rate(&((const Group *)b)->after) - error_rate(&((const Group *)a)->after);
    return more != 0 ? (more > 0) - (more < 0) : most_errors_first(a, b);
}

/* Of many speakers, those with the most errors are named, and the others are pooled. */
static void write_speakers(Buffer *html, const Findings *findings)
{
    const Comparison *comparison = findings->comparison;
    AUTO(string_map_free) StringMap numbers = {0};
    AUTO_FREE Group *groups = allocate(comparison->count, sizeof *groups);
    bool any = false;
    for (size_t row = 0; row < comparison->count; row++) {
        const char *speaker = comparison->rows[row].speaker;
        any |= speaker != NULL;
        speaker = speaker ? speaker : "(not named)";
        Group *group = &groups[string_map_number(&numbers, speaker, strlen(speaker))];
        group->name = speaker;
        add_row(group, findings, row);
    }
    if (!any) {
        return;
    }
    size_t named = numbers.count > MOST_SPEAKERS + 1 ? MOST_SPEAKERS : numbers.count;
    qsort(groups, numbers.count, sizeof(Group), most_errors_first);
    qsort(groups, named, sizeof(Group), highest_rate_first);
    AUTO_FREE char *others = string_format("%zu others", numbers.count - named);
    for (size_t i = named + 1; i < numbers.count; i++) {
        Group *pool = &groups[named];
        pool->name = others;
        pool->rows += groups[i].rows;
        edits_join(&pool->before, &groups[i].before);
        edits_join(&pool->after, &groups[i].after);
    }
    write_table(html, findings, "speaker", groups, MIN(numbers.count, named + 1));
}

static void write_durations(Buffer *html, const Findings *findings)
{
    static const struct {
        double below;
        const char *name;
    } SPANS[] = {{1, "under 1 s"},
                 {2, "1 to 2 s"},
                 {3, "2 to 3 s"},
                 {4, "3 to 4 s"},
                 {6, "4 to 6 s"},
                 {10, "6 to 10 s"},
                 {15, "10 to 15 s"},
                 {20, "15 to 20 s"},
                 {30, "20 to 30 s"},
                 {300, "30 s to 5 min"},
                 {INFINITY, "5 min or more"}};
    Group groups[COUNT_OF(SPANS)] = {0};
    for (size_t row = 0; row < findings->comparison->count; row++) {
        size_t span = 0;
        while (findings->comparison->rows[row].seconds >= SPANS[span].below) {
            span++;
        }
        groups[span].name = SPANS[span].name;
        add_row(&groups[span], findings, row);
    }
    write_table(html, findings, "duration", groups, COUNT_OF(groups));
}

void findings_write_breakdown(Buffer *html, const Findings *findings)
{
    buffer_append_string(html, "<section id=breakdown><h2>Where the errors are</h2>"
                               "<div class=columns>\n");
    write_speakers(html, findings);
    write_durations(html, findings);
    buffer_append_string(html, "</div></section>\n");
}
