#include "train/reporter.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "report/line.h"
#include "report/page.h"
#include "report/scoreboard.h"
#include "report/timeline.h"
#include "train/transcripts.h"

/* The page is written at most so often, and takes at most about a hundredth of the run's time. */
static const double LEAST_PAUSE_SECONDS = 5;
static const double PAUSE_FOR_A_SECOND_OF_WORK = 100;

enum { NO_STEP = -1 };

struct Reporter {
    const Trainer *trainer;
    char *path;
    Unit *units; /* of each validation set */
    Timeline timeline;
    double due; /* by clock_seconds */
    bool warned;

    /* The validations whose transcripts are kept, besides the base model's. The one before stays,
     * because the newest checkpoint may not know of the other yet. */
    int64_t examined;
    int64_t examined_before;

    /* These two change only with a validation. */
    Buffer scores;
    Buffer findings;
    bool stale;
    Players players;
};

static void warn(Reporter *reporter, const Error *error)
{
    if (!reporter->warned) {
        notice("warning: the report may be out of date: %s", error->message);
    }
    reporter->warned = true;
}

/* The best; but while that is the base model, the latest has more to tell. */
static const Validation *subject_of(const RunState *state)
{
    const Validation *best = state_best(state);
    return best && best->step > 0 ? best : state_latest(state);
}

/* The latest, unless the subject is an earlier one whose transcripts are at hand. */
static int64_t step_to_examine(const Trainer *trainer)
{
    const Validation *subject = subject_of(&trainer->state);
    if (!subject) {
        return NO_STEP;
    }
    return transcripts_exist(&trainer->folder, subject->step) ? subject->step
                                                              : state_latest(&trainer->state)->step;
}

static void prune(const Reporter *reporter)
{
    int64_t steps[] = {0, reporter->examined, reporter->examined_before};
    transcripts_prune(&reporter->trainer->folder, steps, COUNT_OF(steps));
}

static Comparison comparison_for(const Trainer *trainer, size_t set)
{
    const Corpus *corpus = validation_rows(trainer, set);
    return (Comparison){trainer->model, trainer->normalizer, corpus->utterances.items,
                        corpus->utterances.count};
}

/* From the state alone, and so without intervals. */
static Standing recorded_standing(const Validation *base, const Validation *subject, size_t set,
                                  size_t rows)
{
    static const Measure MEASURES[UNIT_COUNT] = {MEASURE_WER, MEASURE_CER, MEASURE_MER};
    Standing standing = {rows};
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        standing.before[unit] = base ? base->sets[set].of[MEASURES[unit]] : NAN;
        standing.after[unit] = subject->sets[set].of[MEASURES[unit]];
        standing.intervals[unit] = (Interval){NAN, NAN};
    }
    return standing;
}

static void write_findings(Reporter *reporter, const Comparison *comparison)
{
    AUTO_FREE char *after = string_format("Step %" PRId64, reporter->examined);
    Unit unit = reporter->units[0];
    Findings findings = {
        .comparison = comparison,
        .unit = unit,
        .measure = reporter->trainer->state.monitor == MEASURE_CER ? UNIT_CHARACTERS : unit,
        .before = "Step 0",
        .after = after,
    };
    page_add_findings(&reporter->findings, &findings, &reporter->players);
}

static void introduce_scores(Buffer *html, const RunState *state, const Validation *base,
                             const Validation *subject)
{
    const char *start = state->starts_untrained ? "untrained" : "base";
    buffer_printf(html, "<section id=scores><h2>%s</h2><p class=note>",
                  base ? "Before and after" : "Error rates");
    if (subject->step == 0) {
        buffer_printf(html, "Of the %s model.", start);
    } else if (!base) {
        buffer_printf(html, "Of the best model, from step %" PRId64 ".", subject->step);
    } else if (subject == state_best(state)) {
        buffer_printf(html, "The %s model, and the best one, from step %" PRId64 ".", start,
                      subject->step);
    } else {
        buffer_printf(html,
                      "The base model, which is still the best, and the latest one, from step "
                      "%" PRId64 ".",
                      subject->step);
    }
    buffer_append_string(html, "</p>\n");
}

static void examine(Reporter *reporter)
{
    const Trainer *trainer = reporter->trainer;
    const RunState *state = &trainer->state;
    const Validation *subject = subject_of(state);
    const Validation *examined = state_validation_at(state, reporter->examined);
    if (!subject || !examined) {
        return;
    }
    const Validation *base = subject->step > 0 ? state_validation_at(state, 0) : NULL;
    buffer_free(&reporter->scores);
    buffer_free(&reporter->findings);
    introduce_scores(&reporter->scores, state, base, subject);
    for (size_t set = 0, first = 0; set < state->sets.count; set++) {
        AUTO(comparison_free) Comparison both = comparison_for(trainer, set);
        both.after = transcripts_recall(&trainer->folder, examined->step, &both, first,
                                        &examined->sets[set]);
        if (base) {
            both.before = transcripts_recall(&trainer->folder, 0, &both, first, &base->sets[set]);
        }
        first += both.count;
        bool whole = examined == subject && both.after.scores && (!base || both.before.scores);
        Standing standing =
            whole ? standing_of(&both) : recorded_standing(base, subject, set, both.count);
        scoreboard_write(&reporter->scores, state->sets.items[set], reporter->units[set],
                         &standing);
        if (set == 0 && both.after.scores) {
            write_findings(reporter, &both);
        }
    }
    buffer_append_string(&reporter->scores, "</section>\n");
}

static void write_head(Buffer *html, const Reporter *reporter, const char *status)
{
    const Trainer *trainer = reporter->trainer;
    AUTO_FREE char *folder = path_absolute(trainer->folder.path);
    page_begin(html, "Training report", path_name(folder));
    page_add_fact(html, status, "step %" PRId64 " of %" PRId64, trainer->state.step,
                  trainer->last_step);
    double seconds = round(reporter->timeline.elapsed);
    if (seconds < 3600) {
        page_add_fact(html, "Time", "%.0f min %.0f s", floor(seconds / 60), fmod(seconds, 60));
    } else {
        page_add_fact(html, "Time", "%.0f h %.0f min", floor(seconds / 3600),
                      floor(fmod(seconds, 3600) / 60));
    }
    if (trainer->settings->base) {
        page_add_fact(html, "Base model", "%s", trainer->settings->base);
    }
    page_add_corpus(html, "Training data", trainer->splits.rows, trainer->training.seconds);
    page_add_fact(html, "Normalizer", "%s", trainer->settings->normalizer);
    page_begin_sections(html);
}

static bool write_page(Reporter *reporter, const char *status, Error *error)
{
    const Trainer *trainer = reporter->trainer;
    AUTO_FREE char *metrics = run_folder_file(&trainer->folder, METRICS_FILE);
    if (path_exists(reporter->path) && !page_is_ours(reporter->path)) {
        return FAIL(error, "%s was not written by Stapes, so it stays as it is", reporter->path);
    }
    if (!timeline_read(&reporter->timeline, metrics, error)) {
        return false;
    }
    const Validation *best = state_best(&trainer->state);
    PlotFrame frame = {.last_step = MAX(trainer->last_step, trainer->state.step),
                       .best_step = trainer->state.validations.count > 1 ? best->step : NO_STEP};
    AUTO(buffer_free) Buffer html = {0};
    write_head(&html, reporter, status);
    buffer_append(&html, reporter->scores.data, reporter->scores.length);
    timeline_write_diagnoses(&html, &reporter->timeline);
    timeline_write_curves(&html, &reporter->timeline, best ? reporter->units[0] : UNIT_WORDS,
                          frame);
    buffer_append(&html, reporter->findings.data, reporter->findings.length);
    page_end(&html);
    return file_write(reporter->path, html.data, html.length, error);
}

static void publish(Reporter *reporter, const char *status)
{
    if (reporter->stale) {
        examine(reporter);
        reporter->stale = false;
    }
    double began = clock_seconds();
    Error error;
    if (!write_page(reporter, status, &error)) {
        warn(reporter, &error);
    }
    double now = clock_seconds();
    reporter->due = now + fmax(LEAST_PAUSE_SECONDS, PAUSE_FOR_A_SECOND_OF_WORK * (now - began));
}

Reporter *reporter_open(const Trainer *trainer)
{
    if (!ranks_leads(trainer->ranks)) {
        return NULL;
    }
    Reporter *reporter = allocate(1, sizeof *reporter);
    *reporter = (Reporter){
        .trainer = trainer,
        .path = run_folder_file(&trainer->folder, "report.html"),
        .units = allocate(trainer->state.sets.count, sizeof(Unit)),
        .timeline = {trainer->model, &trainer->state.sets},
        .examined = step_to_examine(trainer),
        .examined_before = NO_STEP,
        .stale = true,
    };
    for (size_t set = 0; set < trainer->state.sets.count; set++) {
        Comparison rows = comparison_for(trainer, set);
        reporter->units[set] = comparison_unit(&rows);
    }
    prune(reporter);
    publish(reporter, "Running");
    /* Reading a long run's metrics is slow only this once. */
    reporter->due = clock_seconds() + LEAST_PAUSE_SECONDS;
    return reporter;
}

void reporter_note_validation(Reporter *reporter, const Buffer *texts)
{
    if (!reporter) {
        return;
    }
    const Trainer *trainer = reporter->trainer;
    int64_t step = step_to_examine(trainer);
    if (step != trainer->state.step) {
        return;
    }
    Error error;
    if (!transcripts_keep(&trainer->folder, step, texts, &error)) {
        warn(reporter, &error);
    }
    reporter->examined_before = reporter->examined;
    reporter->examined = step;
    reporter->stale = true;
    prune(reporter);
}

void reporter_refresh(Reporter *reporter)
{
    if (reporter && clock_seconds() >= reporter->due) {
        publish(reporter, "Running");
    }
}

void reporter_close(Reporter *reporter, const Ending *ending)
{
    static const char *const STATUSES[] = {[ENDED_AS_PLANNED] = "Finished",
                                           [ENDED_WITHOUT_GAIN] = "Stopped early, without gain",
                                           [ENDED_ON_REQUEST] = "Stopped, to be resumed"};
    if (!reporter) {
        return;
    }
    if (ending) {
        reporter->examined_before = NO_STEP;
        prune(reporter);
    }
    publish(reporter, ending ? STATUSES[*ending] : "Failed");
    timeline_free(&reporter->timeline);
    buffer_free(&reporter->scores);
    buffer_free(&reporter->findings);
    players_free(&reporter->players);
    free(reporter->units);
    free(reporter->path);
    free(reporter);
}
