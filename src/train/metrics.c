#include "train/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "formats/tensorboard.h"
#include "report/line.h"

struct Metrics {
    char *path;
    FILE *file;
    EventFile *events;
    TrainObserver observer;
    double origin; /* clock_seconds when `elapsed` was 0, had the run never paused */
    bool failed;   /* a line is missing, for this cause */
    Error cause;
    Symptoms symptoms;
    Circumstances run; /* without settings, nothing is diagnosed */
};

/* Each real number of a line is a scalar: train/loss, val/dev/wer. */
static bool mirror(Metrics *metrics, json_object *line, bool old, Error *error)
{
    const char *event = line_text(line, "event");
    const char *set = line_text(line, "set");
    int64_t step = line_step(line);
    double elapsed = json_object_get_double(json_member(line, "elapsed"));
    double wall_time = clock_wall_seconds() - (clock_seconds() - metrics->origin) + elapsed;
    struct json_object_iter member;
    json_object_object_foreachC (line, member) {
        if (!json_object_is_type(member.val, json_type_double) ||
            string_equal(member.key, "elapsed")) {
            continue;
        }
        AUTO_FREE char *tag =
            string_format("%s/%s%s%s", event, set ? set : "", set ? "/" : "", member.key);
        if (!event_file_add(metrics->events, tag, step, wall_time,
                            json_object_get_double(member.val), error)) {
            return false;
        }
    }
    const TrainObserver *observer = &metrics->observer;
    return !observer->line || observer->line(observer->context, line, old, error);
}

/* As line_read, but it also ends at a line that is damaged or lies past the state. */
static bool read_kept_line(FILE *file, const RunState *state, json_object **line)
{
    if (!line_read(file, line) || !line_text(*line, "event")) {
        return false;
    }
    int64_t step = line_step(*line);
    return line_is(*line, "val") ? state_validation_at(state, step) != NULL : step <= state->step;
}

static bool cut_to_state(Metrics *metrics, const RunState *state, Error *error)
{
    off_t kept = 0;
    double elapsed = 0;
    AUTO_JSON json_object *line = NULL;
    while (read_kept_line(metrics->file, state, &line)) {
        kept = ftello(metrics->file);
        elapsed = json_object_get_double(json_member(line, "elapsed"));
    }
    if (ferror(metrics->file)) {
        return FAIL_ERRNO(error, "%s", metrics->path);
    }
    metrics->origin -= elapsed;
    bool ok = (fflush(metrics->file) == 0 && ftruncate(fileno(metrics->file), kept) == 0) ||
              FAIL_ERRNO(error, "cannot write %s", metrics->path);
    rewind(metrics->file);
    while (ok && read_kept_line(metrics->file, state, &line)) {
        symptoms_add_line(&metrics->symptoms, line);
        ok = mirror(metrics, line, true, error);
    }
    return ok &&
           (fseeko(metrics->file, 0, SEEK_END) == 0 || FAIL_ERRNO(error, "%s", metrics->path));
}

static bool start_events(Metrics *metrics, const RunFolder *folder, Error *error)
{
    AUTO_FREE char *directory = run_folder_file(folder, "tensorboard");
    metrics->events = event_file_replace(directory, ".stapes", error);
    return metrics->events != NULL;
}

Metrics *metrics_open(const RunFolder *folder, const RunState *state, double started,
                      const TrainObserver *observer, Error *error)
{
    Metrics *metrics = allocate(1, sizeof *metrics);
    metrics->path = run_folder_file(folder, METRICS_FILE);
    metrics->origin = started;
    metrics->observer = *observer;
    metrics->file = fopen(metrics->path, "a+e");
    bool ok = metrics->file || FAIL_ERRNO(error, "cannot write %s", metrics->path);
    if (!ok || !start_events(metrics, folder, error) || !cut_to_state(metrics, state, error)) {
        metrics_close(TAKE(metrics));
    }
    return metrics;
}

void metrics_close(Metrics *metrics)
{
    if (!metrics) {
        return;
    }
    if (metrics->file) {
        fclose(metrics->file);
    }
    if (metrics->events) {
        event_file_close(metrics->events);
    }
    symptoms_free(&metrics->symptoms);
    free(metrics->path);
    free(metrics);
}

json_object *metrics_line(const char *event, int64_t step)
{
    json_object *line = json_object_new_object();
    json_set_string(line, "event", event);
    json_set_int(line, "step", step);
    return line;
}

void metrics_add_part(json_object *line, const char *name, Measure measure, double value)
{
    if (!isnan(value)) {
        AUTO_FREE char *key = string_format("%s_%s", name, MEASURE_NAMES[measure]);
        json_set_real(line, key, value);
    }
}

void metrics_add_losses(json_object *line, const Model *model, const double *means)
{
    for (int kind = 0; model->loss_count > 1 && kind < model->loss_count; kind++) {
        const LossKind *loss = &model->losses[kind];
        if (!loss->gauge) {
            metrics_add_part(line, loss->name, MEASURE_LOSS, means[kind]);
        } else if (!isnan(means[kind])) {
            json_set_real(line, loss->name, means[kind]);
        }
    }
}

/* A line that cannot be written whole is taken back. */
static bool append_line(Metrics *metrics, const char *text, Error *error)
{
    off_t length = ftello(metrics->file);
    if (fprintf(metrics->file, "%s\n", text) >= 0 && fflush(metrics->file) == 0) {
        return true;
    }
    error_set_errno(error, "cannot write %s", metrics->path);
    __fpurge(metrics->file);
    int ignored = ftruncate(fileno(metrics->file), length);
    (void)ignored;
    return false;
}

static bool record(Metrics *metrics, json_object *line, Error *error)
{
    json_set_real(line, "elapsed", round((clock_seconds() - metrics->origin) * 1000) / 1000);
    AUTO_FREE char *text = json_line(line);
    if (!append_line(metrics, text, error)) {
        metrics->failed = true;
        metrics->cause = *error;
        return false;
    }
    return mirror(metrics, line, false, error);
}

void metrics_diagnose(Metrics *metrics, Circumstances run)
{
    if (metrics) {
        metrics->run = run;
    }
}

static bool look_for(Metrics *metrics, Ailment ailment, int64_t step, Error *error)
{
    if (!metrics->run.settings || metrics->symptoms.told[ailment]) {
        return true;
    }
    Diagnosis diagnosis = diagnose(ailment, &metrics->symptoms, &metrics->run, step);
    AUTO_FREE char *message = diagnosis.message;
    if (message) {
        notice("diagnosis at step %" PRId64 ": %s", step, message);
    }
    if (!message || diagnosis.parting) {
        return true;
    }
    AUTO_JSON json_object *line = metrics_line("diagnosis", step);
    json_set_string(line, "kind", AILMENT_NAMES[ailment]);
    json_set_string(line, "message", message);
    symptoms_add_line(&metrics->symptoms, line);
    return record(metrics, line, error);
}

bool metrics_time_step(Metrics *metrics, int64_t step, double seconds, double waited, Error *error)
{
    return !metrics || !symptoms_add_times(&metrics->symptoms, seconds, waited) ||
           look_for(metrics, AILMENT_WAITING, step, error);
}

bool metrics_write(Metrics *metrics, json_object *line, Error *error)
{
    AUTO_JSON json_object *owned = line;
    if (!metrics) {
        return true;
    }
    bool ok = true;
    if (symptoms_add_line(&metrics->symptoms, owned)) {
        int64_t step = line_step(owned);
        for (Ailment ailment = 0; ok && ailment < AILMENT_COUNT; ailment++) {
            ok = ailment == AILMENT_WAITING || look_for(metrics, ailment, step, error);
        }
    }
    return ok && record(metrics, owned, error);
}

bool metrics_sync(Metrics *metrics, Error *error)
{
    if (metrics->failed) {
        *error = metrics->cause;
        return false;
    }
    return fsync(fileno(metrics->file)) == 0 || FAIL_ERRNO(error, "cannot write %s", metrics->path);
}
