#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/counted.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/baseline.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/evaluation_page.h"
#include "report/page.h"
#include "runtime/results.h"

/* All that the command holds. All zeros is closed. */
typedef struct Trial {
    const Settings *settings;
    Runtime runtime;
    Baseline baseline;
    Dataset dataset;
    Normalizer *normalizer;
    Output *hypotheses; /* these two are NULL unless they are asked for, and once they are whole */
    Output *report;

    Score score;
    size_t mixtures;       /* rows with two references */
    LoneScores lone;       /* if there are any, and the model writes one transcript */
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

static void add_counts(json_object *json, const Score *score)
{
    json_set_int(json, "words", score->words.length);
    json_set_int(json, "word_errors", edits_count(&score->words));
    json_set_int(json, "characters", score->characters.length);
    json_set_int(json, "character_errors", edits_count(&score->characters));
}

/* Gives `json` a reference and the transcript that goes with it, which it returns. */
static const Transcript *add_pair(json_object *json, const Matching *matching, bool scored,
                                  int voice, const Transcript *transcript)
{
    int partner = scored ? matching_partner(matching, UNIT_WORDS, voice) : voice;
    json_set_string(json, "text", scored ? matching->said[voice] : NULL);
    json_set_string(json, "pred_text", matching->heard[partner]);
    return partner > 0 && transcript->second ? transcript->second : transcript;
}

static json_object *list_pairs(const Matching *matching, bool scored, const Transcript *transcript)
{
    json_object *list = json_object_new_array();
    for (int voice = 0; voice < matching->count; voice++) {
        json_object *item = json_object_new_object();
        transcript_list_alternatives(add_pair(item, matching, scored, voice, transcript), item);
        json_object_array_add(list, item);
    }
    return list;
}

static void write_hypothesis(const Trial *trial, const Utterance *utterance,
                             const Transcript *transcript)
{
    AUTO(voices_free) Voices said = voices_said(trial->runtime.model, utterance);
    AUTO(voices_free) Voices heard = voices_heard(transcript);
    AUTO(matching_free) Matching matching = matching_of(trial->normalizer, &said, &heard);
    AUTO_JSON json_object *json = json_object_new_object();
    AUTO_FREE char *absolute = path_absolute(utterance->audio.path);
    AudioClip clip = utterance->audio;
    clip.path = absolute;
    AUTO_FREE char *path = audio_name(&clip);
    json_set_string(json, "audio_filepath", path);
    if (utterance->stored) {
        json_set_string(json, "id", utterance->stored->id);
    }
    if (utterance->audio.offset > 0 || utterance->audio.duration > 0) {
        json_set_real(json, "offset", utterance->audio.offset);
        json_set_real(json, "duration", utterance->seconds);
    }
    const Transcript *first = add_pair(json, &matching, said.count > 0, 0, transcript);
    if (said.count > 0) {
        Score score = matching_score(&matching);
        add_counts(json, &score);
    }
    if (transcript->tagged) {
        tags_list(&transcript->tags, "pred_", json);
    }
    transcript_list_alternatives(first, json);
    if (matching.count > 1) {
        json_object_object_add(json, "voices", list_pairs(&matching, said.count > 0, transcript));
    }
    AUTO_FREE char *line = terminal_json(json); /* the file may be /dev/stdout */
    output_write(trial->hypotheses, line, strlen(line));
}

static void take_transcript(void *context, const Utterance *utterance, const Transcript *transcript)
{
    Trial *trial = context;
    if (trial->hypotheses) {
        write_hypothesis(trial, utterance, transcript);
    }
    if (compares(trial->settings)) {
        attempt_add(&trial->comparison.after, transcript);
        strings_add(&trial->baseline.languages, transcript->language ? transcript->language : "");
    }
    if (trial->mixtures > 0 && !transcript->second) {
        AUTO(voices_free) Voices said = voices_said(trial->runtime.model, utterance);
        AUTO_FREE char *text = transcript_text(transcript);
        lone_scores_add(&trial->lone, trial->normalizer, &said, text);
    }
}

static bool cannot_write(void *context)
{
    const Trial *trial = context;
    return trial->hypotheses && output_has_failed(trial->hypotheses);
}

static json_object *baseline_to_json(const Standing *standing)
{
    json_object *json = json_object_new_object();
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        json_object *change = json_object_new_object();
        json_set_real(change, "value", standing->after[unit] - standing->before[unit]);
        json_set_real(change, "low", standing->intervals[unit].low);
        json_set_real(change, "high", standing->intervals[unit].high);
        AUTO_FREE char *key = string_format("%s_change", UNIT_NAMES[unit].key);
        json_set_real(json, UNIT_NAMES[unit].key, standing->before[unit]);
        json_object_object_add(json, key, change);
    }
    return json;
}

static json_object *rates_to_json(const Score *score)
{
    json_object *json = json_object_new_object();
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        json_set_real(json, UNIT_NAMES[unit].key, error_rate(score_edits(score, unit)));
    }
    return json;
}

static json_object *voices_to_json(const Trial *trial)
{
    bool parts = trial->runtime.model->parts_voices;
    json_object *json = json_object_new_object();
    json_set_int(json, "mixtures", (int64_t)trial->mixtures);
    json_set_string(json, "scoring", parts ? "best_permutation" : "each_reference");
    if (!parts) {
        json_object_object_add(json, "closer", rates_to_json(&trial->lone.closer));
        json_object_object_add(json, "other_deleted", rates_to_json(&trial->lone.other_deleted));
    }
    return json;
}

static void print_json(const Trial *trial)
{
    AUTO_JSON json_object *json = score_to_json(&trial->score, trial->settings->normalizer);
    if (trial->mixtures > 0 || trial->runtime.model->parts_voices) {
        json_object_object_add(json, "voices", voices_to_json(trial));
    }
    if (trial->settings->baseline) {
        json_object_object_add(json, "baseline", baseline_to_json(&trial->standing));
    }
    terminal_print_json(json);
}

static void print_rate(const char *name, const Edits *edits, const char *length)
{
    printf("%s %.2f%%  (%" PRId64 " substituted, %" PRId64 " deleted, %" PRId64
           " inserted, of %s)\n",
           name, 100 * error_rate(edits), edits->substitutions, edits->deletions, edits->insertions,
           length);
}

static void print_change(const Standing *standing, Unit unit)
{
    Interval interval = standing->intervals[unit];
    printf("baseline %s %.2f%%, a change of %+.2f points", UNIT_NAMES[unit].sign,
           100 * standing->before[unit], 100 * (standing->after[unit] - standing->before[unit]));
    if (!isnan(interval.low)) {
        printf("  (95%% interval %+.2f to %+.2f)", 100 * interval.low, 100 * interval.high);
    }
    putchar('\n');
}

static void print_other_way(const char *way, const Score *score)
{
    printf("%s: WER %.2f%%, CER %.2f%%", way, 100 * error_rate(&score->words),
           100 * error_rate(&score->characters));
    if (score->han_or_kana > 0) {
        printf(", MER %.2f%%", 100 * error_rate(&score->mixed));
    }
    putchar('\n');
}

static void print_scores(const Trial *trial)
{
    const Score *score = &trial->score;
    print_rate("WER", &score->words, counted(score->words.length, "word").text);
    print_rate("CER", &score->characters, counted(score->characters.length, "character").text);
    if (score->han_or_kana > 0) {
        AUTO_FREE char *length = string_format("%" PRId64 " character%s", score->mixed.length,
                                               score->mixed.length == 1 ? "" : "s and words");
        print_rate("MER", &score->mixed, length);
        notice("Chinese and Japanese have no words for WER to count: go by MER, which takes "
               "each of their characters for one");
    }
    if (trial->lone.closer.utterances > 0) {
        print_other_way("against only the closer reference", &trial->lone.closer);
        print_other_way("with the other voice deleted", &trial->lone.other_deleted);
    }
    for (Unit unit = 0; trial->settings->baseline && unit < UNIT_COUNT; unit++) {
        if (unit != UNIT_MIXED || score->han_or_kana > 0) {
            print_change(&trial->standing, unit);
        }
    }
    printf("%s, normalizer %s\n", counted(score->utterances, "utterance").text,
           trial->settings->normalizer);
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
        trial->mixtures = comparison_mixtures(&trial->comparison);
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
    trial->score = result.scores[0];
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
        print_json(&trial);
    } else if (scored) {
        print_scores(&trial);
    }
    return EXIT_DONE;
}
