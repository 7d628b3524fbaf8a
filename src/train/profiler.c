#include "train/profiler.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "formats/json.h"

enum { STEPS_TO_SKIP = 2, STEPS_TO_RECORD = 3 };
enum { HOST_TRACK, DEVICE_TRACK };

#define MIB ((double)(1 << 20))

struct Profiler {
    Graph *g;
    char *stem; /* of its files' paths */
    int64_t to_skip;
    int steps;
    bool written;
    double step_began;
    size_t first_work; /* of the step */
    double seconds;    /* of the steps */
    Profile profile;
    ARRAY(TimedWork) notes;
};

Profiler *profiler_new(Graph *g, const char *folder, int64_t steps)
{
    Profiler *profiler = allocate(1, sizeof *profiler);
    profiler->g = g;
    profiler->stem = ranks_leads(g->ranks)
                         ? string_format("%s/profile", folder)
                         : string_format("%s/profile-rank-%d", folder, ranks_own(g->ranks));
    profiler->to_skip = MIN(steps - 1, STEPS_TO_SKIP);
    profiler->profile = (Profile){&g->device->backend, g->device->pool};
    return profiler;
}

void profiler_free(Profiler *profiler)
{
    if (profiler) {
        free(profiler->profile.works.items);
        free(profiler->notes.items);
        free(profiler->stem);
        free(profiler);
    }
}

static bool is_recording(const Profiler *profiler)
{
    return profiler && profiler->g->device->profile;
}

void profiler_begin_step(Profiler *profiler)
{
    if (!profiler || profiler->written || profiler->to_skip-- > 0) {
        return;
    }
    double totals[GRAPH_TOTALS];
    graph_collect(profiler->g, totals); /* so that the device starts idle */
    profiler->profile.taken = pool_bytes_taken(profiler->profile.pool);
    profiler->g->device->profile = &profiler->profile;
    profiler->first_work = profiler->profile.works.count;
    profiler->step_began = clock_seconds();
}

void profiler_note(Profiler *profiler, const char *name, double began)
{
    if (is_recording(profiler)) {
        array_push(&profiler->notes, (TimedWork){name, NULL, began, clock_seconds()});
    }
}

void profiler_end_step(Profiler *profiler)
{
    if (!is_recording(profiler)) {
        return;
    }
    if (!profiler->g->failed) { /* or it might wait for other ranks for ever */
        profile_settle(&profiler->profile);
    }
    TimedWork step = {"step", NULL, profiler->step_began, clock_seconds()};
    for (size_t i = profiler->first_work; i < profiler->profile.works.count; i++) {
        step.parallel_seconds += profiler->profile.works.items[i].parallel_seconds;
        step.flops += profiler->profile.works.items[i].flops;
    }
    array_push(&profiler->notes, step);
    profiler->seconds += step.ended - step.began;
    profiler->steps++;
    profiler->g->device->profile = NULL;
}

/* The caller frees it. */
static char *name_of(const TimedWork *work)
{
    return work->kernel ? string_format("%s: %s", work->op, work->kernel) : string_copy(work->op);
}

static double serial_seconds(const TimedWork *work)
{
    return work->ended - work->began - work->parallel_seconds;
}

static json_object *add_event(json_object *events, const Profiler *profiler, const char *phase,
                              const char *name, int track)
{
    json_object *event = json_object_new_object();
    json_set_string(event, "ph", phase);
    json_set_string(event, "name", name);
    json_set_int(event, "pid", ranks_own(profiler->g->ranks));
    json_set_int(event, "tid", track);
    json_object_object_add(event, "args", json_object_new_object());
    json_object_array_add(events, event);
    return event;
}

static double microseconds(double seconds)
{
    return round(seconds * 1e8) / 100;
}

static void add_work(json_object *events, const Profiler *profiler, const TimedWork *work,
                     int track)
{
    AUTO_FREE char *name = name_of(work);
    double start = microseconds(work->began - profiler->notes.items[0].began);
    json_object *event = add_event(events, profiler, "X", name, track);
    json_set_real(event, "ts", start);
    json_set_real(event, "dur", microseconds(work->ended - work->began));
    json_set_real(json_member(event, "args"), "serial_us", microseconds(serial_seconds(work)));
    json_set_int(json_member(event, "args"), "flops", (int64_t)work->flops);
    if (track == DEVICE_TRACK) {
        event = add_event(events, profiler, "C", "memory", track);
        json_set_real(event, "ts", start);
        json_set_int(json_member(event, "args"), "bytes", (int64_t)work->in_use);
    }
}

static bool write_trace(const Profiler *profiler, Error *error)
{
    AUTO_JSON json_object *trace = json_object_new_object();
    json_object *events = json_object_new_array();
    json_object_object_add(trace, "traceEvents", events);
    const char *tracks[] = {"host", profiler->profile.backend->description};
    for (int track = HOST_TRACK; track <= DEVICE_TRACK; track++) {
        json_object *event = add_event(events, profiler, "M", "thread_name", track);
        json_set_string(json_member(event, "args"), "name", tracks[track]);
    }
    for (size_t i = 0; i < profiler->notes.count; i++) {
        add_work(events, profiler, &profiler->notes.items[i], HOST_TRACK);
    }
    for (size_t i = 0; i < profiler->profile.works.count; i++) {
        add_work(events, profiler, &profiler->profile.works.items[i], DEVICE_TRACK);
    }
    AUTO_FREE char *path = string_format("%s.json", profiler->stem);
    AUTO_FREE char *text = json_line(trace);
    return file_write(path, text, strlen(text), error);
}

typedef struct Row {
    const TimedWork *first;
    size_t calls;
    double seconds;
    double serial_seconds;
    double flops;
    size_t taken;
    size_t in_use;
} Row;

typedef ARRAY(Row) Rows;

static void add_to_row(Rows *rows, const TimedWork *work)
{
    size_t i = 0;
    while (i < rows->count && !(string_equal(rows->items[i].first->op, work->op) &&
                                string_equal(rows->items[i].first->kernel, work->kernel))) {
        i++;
    }
    if (i == rows->count) {
        array_push(rows, (Row){work});
    }
    Row *row = &rows->items[i];
    row->calls++;
    row->seconds += work->ended - work->began;
    row->serial_seconds += serial_seconds(work);
    row->flops += work->flops;
    row->taken += work->taken;
    row->in_use = MAX(row->in_use, work->in_use);
}

static int slowest_first(const void *a, const void *b)
{
    double first = ((const Row *)a)->seconds;
    double second = ((const Row *)b)->seconds;
    return (first < second) - (first > second);
}

static bool write_table(const Profiler *profiler, Error *error)
{
    Rows rows = {0};
    for (size_t i = 0; i < profiler->profile.works.count; i++) {
        add_to_row(&rows, &profiler->profile.works.items[i]);
    }
    for (size_t i = 0; i < profiler->notes.count; i++) {
        add_to_row(&rows, &profiler->notes.items[i]);
    }
    if (rows.count > 0) {
        qsort(rows.items, rows.count, sizeof *rows.items, slowest_first);
    }
    double steps = profiler->steps;
    AUTO(buffer_free) Buffer text = {0};
    buffer_printf(&text, "A step on %s, as the mean of %d\n\n",
                  profiler->profile.backend->description, profiler->steps);
    buffer_printf(&text, "%10s %7s %8s %10s %11s %10s %8s  %s\n", "ms", "share", "calls",
                  "MiB taken", "MiB in use", "serial ms", "GFLOP/s", "op: kernel");
    for (const Row *row = rows.items; row < rows.items + rows.count; row++) {
        AUTO_FREE char *name = name_of(row->first);
        buffer_printf(&text, "%10.3f %6.1f%% %8.0f %10.1f %11.1f %10.3f %8.1f  %s\n",
                      row->seconds * 1e3 / steps, 100 * row->seconds / profiler->seconds,
                      (double)row->calls / steps, (double)row->taken / MIB / steps,
                      (double)row->in_use / MIB, row->serial_seconds * 1e3 / steps,
                      row->flops / 1e9 / fmax(row->seconds, 1e-9), name);
    }
    free(rows.items);
    AUTO_FREE char *path = string_format("%s.txt", profiler->stem);
    return file_write(path, text.data, text.length, error);
}

bool profiler_finish(Profiler *profiler, Error *error)
{
    if (!profiler || profiler->written) {
        return true;
    }
    profiler->written = true;
    if (profiler->steps == 0) {
        notice("--profile had no step to record");
        return true;
    }
    if (!write_trace(profiler, error) || !write_table(profiler, error)) {
        return false;
    }
    notice("the profile is in %s.txt and %s.json", profiler->stem, profiler->stem);
    return true;
}

bool profiler_write_if_full(Profiler *profiler, Error *error)
{
    return !profiler || profiler->steps < STEPS_TO_RECORD || profiler_finish(profiler, error);
}
