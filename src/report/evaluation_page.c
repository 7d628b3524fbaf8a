#include "report/evaluation_page.h"

#include "base/counted.h"
#include "base/path.h"
#include "report/html.h"
#include "report/page.h"

/* The caller frees it. */
static char *name_of(const Strings *lists)
{
    AUTO_FREE char *first = path_absolute(lists->items[0]);
    return lists->count > 1 ? string_format("%s and %zu more", path_name(first), lists->count - 1)
                            : string_copy(path_name(first));
}

static void write_rule(Buffer *html, const char *name, const Comparison *comparison,
                       const Attempt *attempt)
{
    const char *rule = comparison_rule(comparison, attempt->texts.count > comparison->count);
    if (attempt->scores && rule) {
        buffer_printf(html, "<p class=note>The %s %s.</p>", name, rule);
    }
}

void evaluation_page(Buffer *html, const Settings *settings, const Comparison *comparison,
                     const Standing *standing, size_t other_language)
{
    AUTO_FREE char *name = name_of(&settings->data);
    double seconds = 0;
    for (size_t row = 0; row < comparison->count; row++) {
        seconds += comparison->rows[row].seconds;
    }
    page_begin(html, "Evaluation report", name);
    page_add_fact(html, "Model", "%s", settings->model);
    if (settings->baseline) {
        page_add_fact(html, "Baseline", "%s", settings->baseline);
    }
    page_add_corpus(html, "Data", comparison->count, seconds);
    page_add_fact(html, "Normalizer", "%s", settings->normalizer);
    page_begin_sections(html);

    buffer_printf(html, "<section id=scores><h2>%s</h2>",
                  settings->baseline ? "Baseline and model" : "Error rates");
    if (other_language > 0) {
        buffer_append_string(html, "<p class=note>The two took ");
        buffer_append_string(html, counted(other_language, "utterance").text);
        buffer_append_string(html, " for different languages. --language gives both the same.</p>");
    }
    write_rule(html, "baseline", comparison, &comparison->before);
    write_rule(html, "model", comparison, &comparison->after);
    Unit unit = comparison_unit(comparison);
    scoreboard_write(html, name, unit, standing);
    buffer_append_string(html, "</section>\n");

    AUTO(players_free) Players players = {0};
    page_add_findings(html, &(Findings){comparison, unit, unit, "Baseline", "Model"}, &players);
    page_end(html);
}
