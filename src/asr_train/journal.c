#include "asr_train/journal.h"

#include <math.h>

#include "asr_train/chart.h"
#include "asr_train/figures.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/path.h"
#include "report/line.h"

enum { MOST_LOG_BYTES_A_STEP = 16 << 10 };

typedef enum Side { TRAINING, VALIDATION, SIDES } Side;

static const char *const PREFIXES[SIDES] = {"main/", "validation/main/"};

/* The recipes' averaging would take scores under the usual keys for those of snapshot.ep.N. */
#define WITHIN_EPOCH "validation/within_epoch/"

typedef struct Means {
    double sums[FIGURE_COUNT];
    int64_t counts[FIGURE_COUNT];
} Means;

typedef struct Entry {
    Means of[SIDES];
    int64_t step; /* 0 while the entry is empty */
    int64_t epoch;
    double elapsed;
    double eps; /* 0 if the optimiser is not Adadelta */
    bool validated;
    bool ends_epoch;
    bool published; /* TensorBoard has its training figures */
} Entry;

struct Journal {
    json_object *arguments;
    char *folder;
    EventFile *events;
    int64_t interval;

    Buffer closed; /* the text of the entries before the open one, each with its comma */
    Entry open;
    int64_t written_at; /* the step */

    int64_t epochs; /* that are whole */
    Means epoch;    /* of the steps since then */
    Points curves[FIGURE_COUNT][SIDES];
    bool curves_grew;
};

Journal *journal_new(json_object *arguments, const char *folder, EventFile *events)
{
    Journal *journal = allocate(1, sizeof *journal);
    int64_t interval = json_object_get_int64(json_member(arguments, "report_interval_iters"));
    *journal = (Journal){arguments, string_copy(folder), events, MAX(interval, 1)};
    return journal;
}

void journal_free(Journal *journal)
{
    if (!journal) {
        return;
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        points_free(&journal->curves[figure][TRAINING]);
        points_free(&journal->curves[figure][VALIDATION]);
    }
    buffer_free(&journal->closed);
    free(journal->folder);
    free(journal);
}

static void count_line(const Journal *journal, json_object *line, Means *means)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        double value = figure_in(&FIGURES[figure], line, journal->arguments);
        if (isfinite(value)) {
            means->sums[figure] += value;
            means->counts[figure]++;
        }
    }
}

static double mean_of(const Means *means, int figure)
{
    return means->sums[figure] / (double)means->counts[figure];
}

static void set_means(json_object *object, const char *prefix, const Means *means)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        if (means->counts[figure]) {
            AUTO_FREE char *key = string_format("%s%s", prefix, FIGURES[figure].espnets);
            json_set_real(object, key, mean_of(means, figure));
        }
    }
}

static void set_training(json_object *object, const Entry *entry)
{
    set_means(object, PREFIXES[TRAINING], &entry->of[TRAINING]);
    if (entry->eps > 0) {
        json_set_real(object, "eps", entry->eps);
    }
}

static char *entry_text(const Entry *entry)
{
    AUTO_JSON json_object *object = json_object_new_object();
    json_set_int(object, "epoch", entry->epoch);
    json_set_int(object, "iteration", entry->step);
    set_training(object, entry);
    set_means(object, entry->ends_epoch ? PREFIXES[VALIDATION] : WITHIN_EPOCH,
              &entry->of[VALIDATION]);
    json_set_real(object, "elapsed_time", entry->elapsed);
    return json_line(object);
}

/* Gives TensorBoard what it lacks of the open entry. */
static bool publish(Journal *journal, Error *error)
{
    Entry *entry = &journal->open;
    if (!journal->events) {
        return true;
    }
    AUTO_JSON json_object *scalars = json_object_new_object();
    if (!entry->published) {
        set_training(scalars, entry);
    }
    entry->published = true;
    set_means(scalars, PREFIXES[VALIDATION], &entry->of[VALIDATION]);
    struct json_object_iter scalar;
    json_object_object_foreachC (scalars, scalar) {
        if (!event_file_add(journal->events, scalar.key, entry->step, clock_wall_seconds(),
                            json_object_get_double(scalar.val), error)) {
            return false;
        }
    }
    return true;
}

/* An entry stays open until a later step comes, since a validation may yet join it. */
static bool move_to(Journal *journal, int64_t step, Error *error)
{
    Entry *entry = &journal->open;
    bool ended =
        entry->validated || (entry->step - 1) / journal->interval != (step - 1) / journal->interval;
    if (entry->step == 0 || step == entry->step || !ended) {
        return true;
    }
    /* The interval's last step may have been skipped. */
    bool ok = entry->published || publish(journal, error);
    AUTO_FREE char *text = entry_text(entry);
    buffer_printf(&journal->closed, "    %s,\n", text);
    *entry = (Entry){0};
    return ok;
}

static void end_epoch(Journal *journal)
{
    const Means *sides[SIDES] = {&journal->epoch, &journal->open.of[VALIDATION]};
    journal->epochs = journal->open.epoch;
    for (Side side = 0; side < SIDES; side++) {
        for (int figure = 0; figure < FIGURE_COUNT; figure++) {
            if (sides[side]->counts[figure]) {
                array_push(&journal->curves[figure][side],
                           (Point){(double)journal->epochs, mean_of(sides[side], figure)});
            }
        }
    }
    journal->epoch = (Means){0};
    journal->open.ends_epoch = true;
    journal->curves_grew = true;
}

static bool write_log(Journal *journal, Error *error)
{
    AUTO_FREE char *path = path_join(journal->folder, JOURNAL_FILE);
    AUTO(buffer_free) Buffer text = {0};
    buffer_append_string(&text, "[\n");
    if (journal->open.step > 0) {
        AUTO_FREE char *last = entry_text(&journal->open);
        buffer_printf(&text, "%s    %s\n", journal->closed.data ? journal->closed.data : "", last);
    }
    buffer_append_string(&text, "]\n");
    journal->written_at = journal->open.step;
    return file_write(path, text.data, text.length, error);
}

bool journal_add(Journal *journal, json_object *line, bool old, Error *error)
{
    int64_t step = line_step(line);
    Entry *entry = &journal->open;
    Side side = line_is(line, "val") ? VALIDATION : TRAINING;
    /* Of several validation sets, the first counts. */
    if (side == TRAINING ? !line_is(line, "train") : entry->validated && step == entry->step) {
        return true;
    }
    if (!move_to(journal, step, error)) {
        return false;
    }
    entry->step = step;
    entry->epoch = json_object_get_int64(json_member(line, "epoch"));
    entry->elapsed = json_object_get_double(json_member(line, "elapsed"));
    count_line(journal, line, &entry->of[side]);
    if (side == VALIDATION) {
        entry->validated = true;
        if (entry->epoch > journal->epochs) {
            end_epoch(journal);
        }
        return publish(journal, error);
    }
    journal->epochs = entry->epoch; /* for a log that begins in the middle of a run */
    entry->eps = json_object_get_double(json_member(line, "eps"));
    count_line(journal, line, &journal->epoch);
    bool affordable =
        (int64_t)journal->closed.length <= (step - journal->written_at) * MOST_LOG_BYTES_A_STEP;
    return step % journal->interval != 0 ||
           (publish(journal, error) && (old || !affordable || write_log(journal, error)));
}

static bool write_plot(const Journal *journal, const char *name, const char *title, Error *error)
{
    AUTO(strings_free) Strings keys = {0};
    Curve curves[FIGURE_COUNT * SIDES];
    int hue = 0;
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        const Points *points = journal->curves[figure];
        if (!string_equal(FIGURES[figure].plot, name) ||
            points[TRAINING].count + points[VALIDATION].count == 0) {
            continue;
        }
        for (Side side = 0; side < SIDES; side++) {
            char *key = string_format("%s%s", PREFIXES[side], FIGURES[figure].espnets);
            curves[keys.count] = (Curve){key, &points[side], hue, side == TRAINING};
            array_push(&keys, key);
        }
        hue++;
    }
    AUTO(canvas_free)
    Canvas canvas = chart_curves((Captions){title, "epoch", name}, curves, keys.count);
    AUTO(buffer_free) Buffer png = {0};
    AUTO_FREE char *path = string_format("%s/%s.png", journal->folder, name);
    return canvas_save(&canvas, path, &png, error);
}

bool journal_write(Journal *journal, Error *error)
{
    bool grew = journal->curves_grew;
    journal->curves_grew = false;
    return write_log(journal, error) &&
           (!grew || (write_plot(journal, "loss", "Loss", error) &&
                      write_plot(journal, "acc", "Accuracy of the attention decoder", error) &&
                      write_plot(journal, "cer", "Character error rate", error)));
}
