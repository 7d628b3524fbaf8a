#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/baseline.h"
#include "cli/commands.h"
#include "cli/eval_hypotheses.h"
#include "cli/eval_scores.h"
#include "report/evaluation_page.h"
#include "report/page.h"

/* All that the command holds. All zeros is closed. */
typedef struct Trial {
    const Settings *settings;
    Runtime runtime;
    Baseline baseline;
    Dataset dataset;
    Normalizer *normalizer;
    Output *hypotheses; /* these two are NULL unless they are asked for, and once they are whole */
    Output *report;

    Scoresheet sheet;
    Comparison comparison; /* these two only for --report or --baseline */
    Standing standing;
} Trial;

static void trial_close(Trial *trial)
{
    if (trial->hypotheses) {
        output_abandon(trial->hypotheses);
    }
    if (trial->report) {
        output_abandon(trial->report);
    }
    comparison_free(&trial->comparison);
    normalizer_free(trial->normalizer);
    dataset_free(&trial->dataset);
    baseline_close(&trial->baseline);
    runtime_close(&trial->runtime);
}

static bool compares(const Settings *settings)
{
    return settings->report || settings->baseline;
}

static void take_transcript(void *context, const Utterance *utterance, const Transcript *transcript)
{
    Trial *trial = context;
    if (trial->hypotheses) {
        AUTO_FREE char *line =
            hypothesis_line(trial->runtime.model, trial->normalizer, utterance, transcript);
        output_write(trial->hypotheses, line, strlen(line));
    }
    if (compares(trial->settings)) {
        attempt_add(&trial->comparison.after, transcript);
        strings_add(&trial->baseline.languages, transcript->language ? transcript->language : "");
    }
    if (trial->sheet.mixtures > 0 && !transcript->second) {
        AUTO(voices_free) Voices said = voices_said(trial->runtime.model, utterance);
        AUTO_FREE char *text = transcript_text(transcript);
        lone_scores_add(&trial->sheet.lone, trial->normalizer, &said, text);
    }
}

static bool cannot_write(void *context)
{
    const Trial *trial = context;
    return trial->hypotheses && output_has_failed(trial->hypotheses);
}

/* Through any links, even if the file is not there yet. The caller frees it. */
static char *place_of(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = realpath(parent, NULL);
    char *file = realpath(path, NULL);
    return file ? file : path_join(folder ? folder : parent, path_name(path));
}

static bool check_spared(const char *option, const char *path, const char *other_option,
                         const char *other, Error *error)
{
    if (!other) {
        return true;
    }
    AUTO_FREE char *place = place_of(path);
    AUTO_FREE char *other_place = place_of(other);
    return !string_equal(place, other_place) ||
           FAIL_USAGE(error, "--%s would overwrite --%s %s", option, other_option, other);
}

/* It may be a transcript of the corpus, or a file of the model's. */
static bool check_replaceable(const char *report, Error *error)
{
    struct stat status;
    bool filled = stat(report, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
    return !filled || page_is_ours(report) ||
           FAIL(error, "--report would overwrite %s, which is not a report", report);
}

static bool open_output(const Settings *settings, const char *option, const char *path,
                        Output **output, Error *error)
{
    if (!path) {
        return true;
    }
    bool ok = check_spared(option, path, "model", settings->model, error) &&
              check_spared(option, path, "baseline", settings->baseline, error) &&
              (path == settings->hyps || check_spared(option, path, "hyps", settings->hyps, error));
    for (size_t i = 0; ok && i < settings->data.count; i++) {
        ok = check_spared(option, path, "data", settings->data.items[i], error);
    }
    ok = ok && (path != settings->report || check_replaceable(path, error));
    *output = ok ? output_open(path, error) : NULL;
    return *output != NULL;
}

/* A set without references can still be transcribed, if nothing but --hyps is asked for. */
static bool wants_scores(const Model *model, const Settings *settings, const Corpus *corpus)
{
    Error cause;
    if (!settings->hyps || settings->json || compares(settings) ||
        evaluation_check_references(model, corpus->utterances.items, corpus->utterances.count,
                                    &cause)) {
        return true;
    }
    notice("%s, so only --hyps is written", cause.message);
    return false;
}

/* Checks all that it can before any weights are read. */
static bool trial_open(Trial *trial, Settings *settings, Error *error)
{
    if (!baseline_open(&trial->baseline, settings, error) ||
        !runtime_open(&trial->runtime, settings, error) ||
        !model_read_dataset(trial->runtime.model, settings, settings->data.items,
                            settings->data.count, false, &trial->dataset, error) ||
        !baseline_admit(&trial->baseline, &trial->dataset.corpus, error)) {
        return false;
    }
    const Model *model = trial->runtime.model;
    const Corpus *corpus = &trial->dataset.corpus;
    trial->normalizer = normalizer_new(settings->normalizer, model->text_folder, error);
    trial->comparison =
        (Comparison){model, trial->normalizer, corpus->utterances.items, corpus->utterances.count};
    trial->sheet = (Scoresheet){.normalizer = settings->normalizer,
                                .parts_voices = model->parts_voices,
                                .standing = settings->baseline ? &trial->standing : NULL};
    return trial->normalizer &&
           open_output(settings, "report", settings->report, &trial->report, error) &&
           open_output(settings, "hyps", settings->hyps, &trial->hypotheses, error);
}

static void tell_rule(const char *name, const Model *model, const Comparison *comparison)
{
    const char *rule = model ? comparison_rule(comparison, model->parts_voices) : NULL;
    if (rule) {
        notice("the %s %s", name, rule);
    }
}

static bool transcribe_rows(Trial *trial, bool scored, Error *error)
{
    if (scored) {
        trial->sheet.mixtures = comparison_mixtures(&trial->comparison);
        tell_rule("model", trial->runtime.model, &trial->comparison);
        tell_rule("baseline", trial->baseline.model, &trial->comparison);
    }
    EvaluationJob job = {
        .utterances = trial->comparison.rows,
        .count = trial->comparison.count,
        .label = "transcribing",
        .normalizer = scored ? trial->normalizer : NULL,
        .take = take_transcript,
        .should_stop = cannot_write,
        .context = trial,
    };
    Evaluation result = {0};
    bool ok = runtime_evaluate(&trial->runtime, trial->settings, job, &result, error);
    trial->sheet.score = result.scores[0];
    return ok && (!trial->hypotheses || output_commit(TAKE(trial->hypotheses), error));
}

static bool compare(Trial *trial, Error *error)
{
    comparison_score(&trial->comparison, &trial->comparison.after);
    if (trial->baseline.model) {
        parameters_release(&trial->runtime.model->parameters);
        if (!baseline_run(&trial->baseline, trial->runtime.device, &trial->comparison, error)) {
            return false;
        }
    }
    trial->standing = standing_of(&trial->comparison);
    if (!trial->report) {
        return true;
    }
    AUTO(buffer_free) Buffer html = {0};
    evaluation_page(&html, trial->settings, &trial->comparison, &trial->standing,
                    trial->baseline.other_language);
    output_write(trial->report, html.data, html.length);
    return output_commit(TAKE(trial->report), error);
}

ExitStatus command_eval(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    AUTO(trial_close) Trial trial = {settings};
    if (!trial_open(&trial, settings, error)) {
        return EXIT_FAILED;
    }
    bool scored = wants_scores(trial.runtime.model, settings, &trial.dataset.corpus);
    if (!transcribe_rows(&trial, scored, error) ||
        (compares(settings) && !compare(&trial, error))) {
        return EXIT_FAILED;
    }
    if (settings->json) {
        scoresheet_print_json(&trial.sheet);
    } else if (scored) {
        scoresheet_print(&trial.sheet);
    }
    return EXIT_DONE;
}
