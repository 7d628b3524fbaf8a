#include "report/scoreboard.h"

#include <math.h>

#include "base/counted.h"
#include "report/html.h"

/* With fewer, a bootstrap's interval is too narrow to draw a conclusion from. */
enum { FEWEST_ROWS_FOR_A_VERDICT = 20 };

const UnitName UNIT_NAMES[UNIT_COUNT] = {
    [UNIT_WORDS] = {"wer", "WER", "Word error rate", "word"},
    [UNIT_CHARACTERS] = {"cer", "CER", "Character error rate", "character"},
    [UNIT_MIXED] = {"mer", "MER", "Mixed error rate", "token"},
};

int units_to_show(Unit own, Unit shown[MOST_UNITS_SHOWN])
{
    shown[0] = own;
    shown[1] = UNIT_CHARACTERS;
    return own == UNIT_CHARACTERS ? 1 : 2;
}

Standing standing_of(const Comparison *comparison)
{
    Standing standing = {comparison->count};
    const Attempt *before = &comparison->before;
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        standing.before[unit] =
            before->scores ? error_rate(score_edits(&before->total, unit)) : NAN;
        standing.after[unit] = error_rate(score_edits(&comparison->after.total, unit));
    }
    comparison_intervals(comparison, standing.intervals);
    return standing;
}

static void write_points(Buffer *html, double change)
{
    buffer_printf(html, "%s%.2f", change < 0 ? "−" : change > 0 ? "+" : "", 100 * fabs(change));
}

/* The change and its interval, on a line whose middle is no change. */
static void write_whisker(Buffer *html, double change, Interval interval)
{
    double reach = fmax(fmax(fabs(interval.low), fabs(interval.high)), fmax(fabs(change), 1e-9));
    double scale = 48 / reach;
    buffer_printf(html,
                  "<svg class=whisker aria-hidden=true><line class=grid x2=100%% y1=8 y2=8 />"
                  "<line class=zero x1=50%% x2=50%% y2=16 />"
                  "<line class=interval x1=%.1f%% x2=%.1f%% y1=8 y2=8 />"
                  "<circle cx=%.1f%% cy=8 r=4 /><text y=29>better</text>"
                  "<text class=across x=50%% y=29>no change</text>"
                  "<text class=end x=100%% y=29>worse</text></svg>",
                  50 + scale * interval.low, 50 + scale * interval.high, 50 + scale * change);
}

static void write_change(Buffer *html, const Standing *standing, Unit unit)
{
    Interval interval = standing->intervals[unit];
    double change = standing->after[unit] - standing->before[unit];
    bool judged = standing->rows >= FEWEST_ROWS_FOR_A_VERDICT;
    const char *verdict = judged && interval.high < 0  ? "better"
                          : judged && interval.low > 0 ? "worse"
                                                       : "unsure";
    buffer_printf(html, "<div class=\"change %s\"><p><b>", verdict);
    write_points(html, change);
    buffer_append_string(html, " points</b>");
    if (isnan(interval.low)) {
        buffer_append_string(html, "</p></div>");
        return;
    }
    buffer_append_string(html, " <span class=interval>95% interval ");
    write_points(html, interval.low);
    buffer_append_string(html, " to ");
    write_points(html, interval.high);
    buffer_append_string(html, "</span></p>");
    write_whisker(html, change, interval);
    if (!judged) {
        buffer_append_string(html, "<p>So few utterances allow no conclusion.</p>");
    } else if (string_equal(verdict, "unsure") && interval.low < interval.high) {
        buffer_append_string(html, "<p>Chance could explain this.</p>");
    }
    buffer_append_string(html, "</div>");
}

static void write_card(Buffer *html, const char *set, const Standing *standing, Unit unit)
{
    bool compared = !isnan(standing->before[unit]);
    Interval interval = standing->intervals[unit];
    buffer_printf(html, "<div class=\"card score %s\"><header><h3>%s</h3><span>",
                  UNIT_NAMES[unit].key, UNIT_NAMES[unit].rate);
    html_isolated(html, set);
    buffer_append_string(html, ", ");
    buffer_append_string(html, counted(standing->rows, "utterance").text);
    buffer_append_string(html, "</span></header><p class=rates>");
    if (compared) {
        buffer_printf(html, "<span class=before>%.2f%%</span> <i>→</i> ",
                      100 * standing->before[unit]);
    }
    buffer_printf(html, "<span class=after>%.2f%%</span></p>", 100 * standing->after[unit]);
    if (compared) {
        write_change(html, standing, unit);
    } else if (!isnan(interval.low)) {
        buffer_printf(html, "<p class=interval>95%% interval %.2f%% to %.2f%%</p>",
                      100 * interval.low, 100 * interval.high);
    }
    buffer_append_string(html, "</div>\n");
}

void scoreboard_write(Buffer *html, const char *set, Unit unit, const Standing *standing)
{
    Unit shown[MOST_UNITS_SHOWN];
    buffer_append_string(html, "<div class=columns>\n");
    for (int i = 0, count = units_to_show(unit, shown); i < count; i++) {
        if (!isnan(standing->after[shown[i]])) {
            write_card(html, set, standing, shown[i]);
        }
    }
    buffer_append_string(html, "</div>\n");
}
