#include "report/plot.h"

#include <inttypes.h>
#include <math.h>

#include "report/html.h"
#include "report/ticks.h"

enum { MOST_MEANS = 400, MOST_DOTS = 40, MOST_GAPS = 5, HUES = 5 };

/* From this ratio of the highest value to the lowest, a linear axis would flatten all but the
 * start. */
static const double LOGARITHMIC_RATIO = 30;

static void halve(Series *series)
{
    Mean *means = series->means.items;
    series->means.count /= 2;
    series->halvings++;
    for (size_t i = 0; i < series->means.count; i++) {
        Mean a = means[2 * i];
        Mean b = means[2 * i + 1];
        means[i] = (Mean){a.steps + b.steps, a.values + b.values, a.count + b.count};
    }
}

void series_add(Series *series, int64_t step, double value)
{
    if (!isfinite(value)) {
        return;
    }
    size_t count = series->means.count;
    if (count == 0 || series->means.items[count - 1].count >> series->halvings) {
        if (count == MOST_MEANS) {
            halve(series);
        }
        array_push(&series->means, (Mean){0});
    }
    Mean *last = &series->means.items[series->means.count - 1];
    *last = (Mean){last->steps + (double)step, last->values + value, last->count + 1};
}

Series *plot_series(Plot *plot, const char *name, int hue, bool dashed)
{
    for (size_t i = 0; i < plot->count; i++) {
        if (plot->items[i].hue == hue && string_equal(plot->items[i].name, name)) {
            return &plot->items[i];
        }
    }
    array_push(plot, (Series){string_copy(name), hue, dashed});
    return &plot->items[plot->count - 1];
}

void plot_free(Plot *plot)
{
    for (size_t i = 0; i < plot->count; i++) {
        free(plot->items[i].name);
        free(plot->items[i].means.items);
    }
    free(plot->items);
}

/* The upright axis, in ticks: each is a multiple of `step`, or ten to the power of one. */
typedef struct Scale {
    PlotFrame frame;
    bool logarithmic;
    double step;
    double bottom;
    double top;
} Scale;

static double value_of(Mean mean)
{
    return mean.values / (double)mean.count;
}

static bool fit_scale(const Plot *plot, Scale *scale)
{
    double least = INFINITY;
    double most = -INFINITY;
    for (const Series *series = plot->items; series < plot->items + plot->count; series++) {
        for (size_t i = 0; i < series->means.count; i++) {
            least = fmin(least, value_of(series->means.items[i]));
            most = fmax(most, value_of(series->means.items[i]));
        }
    }
    if (!isfinite(most - least)) {
        return false;
    }
    scale->logarithmic =
        scale->frame.may_be_logarithmic && least > 1e-12 && most > LOGARITHMIC_RATIO * least;
    double low = scale->logarithmic ? log10(least) : fmin(least, 0);
    double high = scale->logarithmic ? log10(most) : most > low + 1e-30 ? most : low + 1;
    scale->step = round_step((high - low) / MOST_GAPS, scale->logarithmic);
    scale->bottom = floor(low / scale->step);
    scale->top = ceil(high / scale->step - 1e-9);
    return true;
}

/* These two are percentages of the plot, from its top left. */
static double across(const Scale *scale, double step)
{
    return 100 * step / (double)MAX(scale->frame.last_step, 1);
}

static double down(const Scale *scale, double value)
{
    double ticks = (scale->logarithmic ? log10(value) : value) / scale->step;
    return 100 * (scale->top - ticks) / (scale->top - scale->bottom);
}

static void write_value(Buffer *html, const Scale *scale, double value)
{
    if (scale->frame.percent) {
        buffer_printf(html, "%.4g%%", 100 * value);
    } else if (value != 0 && (fabs(value) < 0.001 || fabs(value) >= 10000)) {
        int exponent = (int)floor(log10(fabs(value)) + 1e-9);
        buffer_printf(html, "%.3ge%d", value / pow(10, exponent), exponent);
    } else {
        buffer_printf(html, "%.4g", value);
    }
}

static void write_axes(Buffer *html, const Scale *scale)
{
    for (int i = 0; i <= (int)(scale->top - scale->bottom); i++) {
        double tick = (scale->bottom + i) * scale->step;
        double value = scale->logarithmic ? pow(10, tick) : tick;
        double y = down(scale, value);
        buffer_printf(html, "<line class=grid x2=100%% y1=%.1f%% y2=%.1f%% />", y, y);
        buffer_printf(html, "<text class=up x=-8 y=%.1f%%>", y);
        write_value(html, scale, value);
        buffer_append_string(html, "</text>");
    }
    int64_t last = MAX(scale->frame.last_step, 1);
    int64_t gap = (int64_t)round_step((double)last / MOST_GAPS, true);
    int64_t unit = gap >= 10000 ? 1000 : 1;
    for (int64_t step = 0; step <= last; step += gap) {
        buffer_printf(html, "<text class=across x=%.1f%% y=100%% dy=19>%" PRId64 "%s</text>",
                      across(scale, (double)step), step / unit, step > 0 && unit > 1 ? "k" : "");
    }
    if (scale->frame.best_step >= 0) {
        double x = across(scale, (double)scale->frame.best_step);
        buffer_printf(html, "<line class=best x1=%.1f%% x2=%.1f%% y2=100%% />", x, x);
        buffer_printf(html, "<text class=across x=%.1f%% y=-6>best</text>", x);
    }
}

static void open_with_hue(Buffer *html, const char *tag, const Series *series)
{
    buffer_printf(html, "<%s class=\"hue%d%s\">", tag,
                  series->hue == HUE_OF_TRAINING ? 0 : 1 + series->hue % HUES,
                  series->dashed ? " dashed" : "");
}

static void write_curve(Buffer *html, const Scale *scale, const Series *series)
{
    const Mean *means = series->means.items;
    size_t count = series->means.count;
    open_with_hue(html, "g", series);
    buffer_append_string(html, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=none>"
                               "<polyline points=\"");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(html, "%.2f,%.1f ", across(scale, means[i].steps / (double)means[i].count),
                      down(scale, value_of(means[i])));
    }
    buffer_append_string(html, "\"/></svg>");
    bool dotted = count <= (series->hue == HUE_OF_TRAINING ? 1 : MOST_DOTS);
    for (size_t i = 0; dotted && i < count; i++) {
        buffer_printf(html, "<circle r=3 cx=%.2f%% cy=%.1f%%><title>step %.0f: ",
                      across(scale, means[i].steps), down(scale, means[i].values), means[i].steps);
        write_value(html, scale, means[i].values);
        buffer_append_string(html, "</title></circle>");
    }
    buffer_append_string(html, "</g>");
}

void plot_write(Buffer *html, const Plot *plot, PlotFrame frame)
{
    Scale scale = {frame};
    if (plot->count == 0 || !fit_scale(plot, &scale)) {
        return;
    }
    buffer_printf(html, "<figure class=card><figcaption><h3>%s</h3>", frame.title);
    for (const Series *series = plot->items; series < plot->items + plot->count; series++) {
        if (series->name[0] && series->means.count > 0) {
            open_with_hue(html, "span", series);
            html_isolated(html, series->name);
            buffer_append_string(html, "</span>");
        }
    }
    buffer_printf(html, "</figcaption><div class=plot><svg role=img aria-label=\"%s by step\">",
                  frame.title);
    write_axes(html, &scale);
    for (size_t i = 0; i < plot->count; i++) {
        if (plot->items[i].means.count > 0) {
            write_curve(html, &scale, &plot->items[i]);
        }
    }
    buffer_append_string(html, "</svg></div></figure>\n");
}
