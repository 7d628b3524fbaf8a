#include "report/timeline.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/html.h"
#include "report/line.h"
#include "report/scoreboard.h"

enum { MOST_DIAGNOSES = 20 };

static const char *text_in(json_object *line, const char *key)
{
    const char *text = line_text(line, key);
    return text ? text : "";
}

static void take_validation(Timeline *timeline, json_object *line, int64_t step)
{
    const Model *model = timeline->model;
    const char *set = text_in(line, "set");
    int hue = 0;
    while ((size_t)hue < timeline->sets->count && !string_equal(timeline->sets->items[hue], set)) {
        hue++;
    }
    series_add(plot_series(&timeline->loss, set, hue, false), step, line_figure(line, "loss"));
    bool several = model->head_count > 1;
    for (int head = 0; head < model->head_count; head++) {
        const char *own = several ? model->heads[head] : "";
        AUTO_FREE char *name = string_format("%s%s%s", set, several ? ", " : "", own);
        for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
            AUTO_FREE char *key =
                string_format("%s%s%s", own, several ? "_" : "", UNIT_NAMES[unit].key);
            series_add(plot_series(&timeline->errors[unit], name, hue, head > 0), step,
                       line_figure(line, key));
        }
    }
}

static void take_diagnosis(Timeline *timeline, json_object *line, int64_t step)
{
    Strings *list = &timeline->diagnoses;
    if (list->count == MOST_DIAGNOSES) {
        free(list->items[0]);
        memmove(list->items, list->items + 1, --list->count * sizeof *list->items);
        timeline->earlier_diagnoses++;
    }
    Buffer item = {0};
    buffer_printf(&item, "<li><span>Step %" PRId64 "</span><p>", step);
    html_text(&item, text_in(line, "message"));
    buffer_append_string(&item, "</p></li>\n");
    array_push(list, buffer_take(&item));
}

static void take_line(Timeline *timeline, json_object *line)
{
    int64_t step = line_step(line);
    timeline->elapsed = fmax(timeline->elapsed, line_figure(line, "elapsed"));
    if (line_is(line, "train")) {
        series_add(&timeline->loss.items[0], step, line_figure(line, "loss"));
        series_add(&timeline->learning_rate.items[0], step, line_figure(line, "lr"));
    } else if (line_is(line, "val")) {
        take_validation(timeline, line, step);
    } else if (line_is(line, "diagnosis")) {
        take_diagnosis(timeline, line, step);
    }
}

bool timeline_read(Timeline *timeline, const char *path, Error *error)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return FAIL_ERRNO(error, "%s", path);
    }
    plot_series(&timeline->loss, "training", HUE_OF_TRAINING, false);
    plot_series(&timeline->learning_rate, "", HUE_OF_TRAINING, false);
    AUTO_JSON json_object *line = NULL;
    bool ok = fseeko(file, timeline->bytes_read, SEEK_SET) == 0;
    while (ok && line_read(file, &line)) {
        take_line(timeline, line);
        timeline->bytes_read = ftello(file);
    }
    ok = (ok && !ferror(file)) || FAIL_ERRNO(error, "%s", path);
    fclose(file);
    return ok;
}

void timeline_free(Timeline *timeline)
{
    plot_free(&timeline->loss);
    plot_free(&timeline->learning_rate);
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        plot_free(&timeline->errors[unit]);
    }
    strings_free(&timeline->diagnoses);
}

void timeline_write_diagnoses(Buffer *html, const Timeline *timeline)
{
    if (timeline->diagnoses.count == 0) {
        return;
    }
    buffer_append_string(html, "<section id=diagnoses><h2>Diagnoses</h2>");
    if (timeline->earlier_diagnoses > 0) {
        buffer_printf(html, "<p class=note>metrics.jsonl has %zu more, from before these.</p>",
                      timeline->earlier_diagnoses);
    }
    buffer_append_string(html, "<ul class=card>\n");
    for (size_t i = 0; i < timeline->diagnoses.count; i++) {
        buffer_append_string(html, timeline->diagnoses.items[i]);
    }
    buffer_append_string(html, "</ul></section>\n");
}

void timeline_write_curves(Buffer *html, const Timeline *timeline, Unit unit, PlotFrame frame)
{
    AUTO(buffer_free) Buffer figures = {0};
    Unit shown[MOST_UNITS_SHOWN];
    for (int i = 0, count = units_to_show(unit, shown); i < count; i++) {
        PlotFrame errors = frame;
        errors.title = UNIT_NAMES[shown[i]].rate;
        errors.percent = true;
        plot_write(&figures, &timeline->errors[shown[i]], errors);
    }
    plot_write(&figures, &timeline->loss,
               (PlotFrame){"Loss", frame.last_step, frame.best_step, .may_be_logarithmic = true});
    plot_write(&figures, &timeline->learning_rate,
               (PlotFrame){"Learning rate", frame.last_step, -1});
    if (figures.length > 0) {
        buffer_printf(html,
                      "<section id=curves><h2>Step by step</h2><div class=columns>\n%s</div>"
                      "</section>\n",
                      figures.data);
    }
}
