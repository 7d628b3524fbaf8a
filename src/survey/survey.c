#include "survey/survey.h"

#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "data/stored.h"
#include "survey/spelling.h"
#include "text/languages.h"
#include "text/normalizer.h"
#include "text/unicode.h"

/* Speech runs at 8 to 20 letters a second. The slack is for a short word, and for the silence
 * around one. */
static const double FASTEST_PACE = 30;
static const double SLOWEST_PACE = 2;
static const double SLACK_LETTERS = 10;
static const double SLACK_SECONDS = 6;

const WarningWords WARNINGS[WARNING_COUNT] = {
    [WARNING_DURATION_GAP] = {"duration_gap", "a wrong duration, which the audio's replaces"},
    [WARNING_SILENT] = {"silent", "silent audio"},
    [WARNING_CANCELLING] = {"cancelling_channels", "channels that cancel; --channel picks one"},
    [WARNING_DUPLICATE] = {"duplicate", "the audio and the text of another"},
    [WARNING_CONFLICT] = {"conflicting_text", "the audio of another, but not its text"},
    [WARNING_EMPTY_TEXT] = {"empty_text", "no text, which teaches a model to write nothing"},
    [WARNING_TOO_MUCH_TEXT] = {"too_much_text", "more text than can be said in the time"},
    [WARNING_TOO_LITTLE_TEXT] = {"too_little_text", "very little text for the time"},
    [WARNING_INVISIBLE] = {"invisible_character", "invisible or control characters"},
    [WARNING_NOT_NFC] = {"not_nfc", "text that is not in Unicode's composed form (NFC)"},
    [WARNING_MOJIBAKE] = {"mojibake", "text that was once decoded wrongly"},
    [WARNING_MIXED_SCRIPTS] = {"mixed_scripts", "look-alike letters of two scripts in one word"},
    [WARNING_LOOK_ALIKE] = {"look_alike", "a character that passes for another"},
    [WARNING_UNKNOWN_CHARACTERS] = {"unknown_character", "characters that the model lacks"},
};

typedef struct Surveyor {
    SetSurvey *survey;
    Normalizer *normalizer;
    Pattern *mojibake;
} Surveyor;

static void warn(SetSurvey *survey, Warning warning, size_t row, const Error *cause)
{
    size_t count = survey->findings[warning].count;
    if (count > 0 && survey->findings[warning].items[count - 1].row == row) {
        return; /* for another of its inputs or outputs */
    }
    const char *kept = arena_text(&survey->causes, cause->message);
    array_push(&survey->findings[warning], (Finding){row, kept});
}

/* Returns the first row of the group. */
static size_t join_group(RowGroups *groups, const void *key, size_t length, size_t row)
{
    int32_t place = string_map_get(&groups->by_key, key, length);
    if (place < 0) {
        place = (int32_t)groups->all.count;
        const char *kept = string_map_set(&groups->by_key, key, length, place);
        array_push(&groups->all, (RowGroup){kept, length, row});
    }
    groups->all.items[place].rows++;
    return groups->all.items[place].first_row;
}

static void join_named_group(RowGroups *groups, const char *name, size_t row)
{
    if (name && name[0]) {
        join_group(groups, name, strlen(name), row);
    }
}

static void count_format(SetSurvey *survey, const AudioFacts *facts)
{
    for (size_t i = 0; i < survey->formats.count; i++) {
        AudioFormat *format = &survey->formats.items[i];
        if (format->rate == facts->rate && format->channels == facts->channels) {
            format->rows++;
            return;
        }
    }
    array_push(&survey->formats, (AudioFormat){facts->rate, facts->channels, 1});
}

/* A row counts once for each format among its inputs. */
static void count_formats(SetSurvey *survey, const Utterance *utterance, const InputFacts *inputs)
{
    for (int i = 0; i < row_input_count(utterance); i++) {
        const AudioFacts *facts = &inputs[i].audio;
        bool fresh = !row_input_has_features(utterance, i);
        for (int before = 0; before < i; before++) {
            fresh &= inputs[before].audio.rate != facts->rate ||
                     inputs[before].audio.channels != facts->channels;
        }
        if (fresh) {
            count_format(survey, facts);
        }
    }
}

static void count_layout(SetSurvey *survey, const Utterance *utterance)
{
    RowLayout own = {row_input_count(utterance), row_output_count(utterance), 1};
    for (size_t i = 0; i < survey->layouts.count; i++) {
        RowLayout *layout = &survey->layouts.items[i];
        if (layout->inputs == own.inputs && layout->outputs == own.outputs) {
            layout->rows++;
            return;
        }
    }
    array_push(&survey->layouts, own);
}

static void look_for_copy(SetSurvey *survey, size_t row, uint64_t fingerprint)
{
    size_t first = join_group(&survey->groups[TRAIT_AUDIO], &fingerprint, sizeof fingerprint, row);
    if (first != row) {
        const SurveyRow *original = &survey->rows.items[first];
        bool same_text = string_equal(original->text, survey->rows.items[row].text);
        Error cause;
        error_set(&cause, "the same audio as %s:%d", original->list, original->line);
        warn(survey, same_text ? WARNING_DUPLICATE : WARNING_CONFLICT, row, &cause);
    }
}

static bool shapes_agree(const StoredInput *input, SignalShape held, Error *cause)
{
    if (held.channels != (size_t)input->channels) {
        return FAIL(cause, "the row declares %s, and %s holds %zu",
                    counted(input->channels, "channel").text, input->feat, held.channels);
    }
    return (held.rows == (size_t)input->frames && held.columns == (size_t)input->bins) ||
           FAIL(cause, "the row declares %s of %s, and %s holds %zu of %zu",
                counted(input->frames, "frame").text, counted(input->bins, "feature").text,
                input->feat, held.rows, held.columns);
}

static bool is_as_declared(const Utterance *utterance, const Judgement *judgement, Error *cause)
{
    for (int i = 0; i < row_input_count(utterance); i++) {
        if (row_input_has_features(utterance, i) &&
            !shapes_agree(&utterance->stored->inputs[i], judgement->inputs[i].shape, cause)) {
            return false;
        }
    }
    return row_has_features(utterance) ||
           durations_agree(judgement->declared, judgement->facts->seconds, cause);
}

static void look_at_levels(SetSurvey *survey, size_t row, const Utterance *utterance,
                           const InputFacts *inputs)
{
    for (int i = 0; i < row_input_count(utterance); i++) {
        bool cancels = inputs[i].audio.cancels;
        if (cancels || inputs[i].audio.silent) {
            Error cause;
            error_set(&cause, cancels ? "the mean of its channels is far weaker than they are"
                                      : "every sample is zero");
            row_blame_input(utterance, i, &cause);
            warn(survey, cancels ? WARNING_CANCELLING : WARNING_SILENT, row, &cause);
        }
    }
}

static void look_at_audio(SetSurvey *survey, size_t row, const Utterance *utterance,
                          const Judgement *judgement)
{
    const AudioFacts *facts = judgement->facts;
    Error cause;
    if (!is_as_declared(utterance, judgement, &cause)) {
        warn(survey, WARNING_DURATION_GAP, row, &cause);
    }
    look_at_levels(survey, row, utterance, judgement->inputs);
    uint64_t fingerprint = facts->fingerprint;
    for (int i = 1; i < row_input_count(utterance); i++) {
        fingerprint = fingerprint * 0x9E3779B97F4A7C15u + judgement->inputs[i].audio.fingerprint;
    }
    if (!facts->silent) {
        look_for_copy(survey, row, fingerprint);
    }
    if (judgement->verdict == ROW_USABLE) {
        count_formats(survey, utterance, judgement->inputs);
        count_layout(survey, utterance);
    }
}

static void look_at_pace(SetSurvey *survey, size_t row, const char *text, double seconds)
{
    double letters = spelling_spoken_length(text);
    bool fast = letters > FASTEST_PACE * seconds + SLACK_LETTERS;
    if (text[0] && (fast || seconds > letters / SLOWEST_PACE + SLACK_SECONDS)) {
        size_t characters = 0;
        for (; *text; unicode_next(&text)) {
            characters++;
        }
        Error cause;
        error_set(&cause, "%s for %.2f s", counted(characters, "character").text, seconds);
        warn(survey, fast ? WARNING_TOO_MUCH_TEXT : WARNING_TOO_LITTLE_TEXT, row, &cause);
    }
}

static void look_at_text(const Surveyor *surveyor, size_t row, const char *text)
{
    SetSurvey *survey = surveyor->survey;
    Error cause;
    if (!text[0]) {
        error_set(&cause, "the text is empty");
        warn(survey, WARNING_EMPTY_TEXT, row, &cause);
    }
    if (spelling_invisible(text, &cause)) {
        warn(survey, WARNING_INVISIBLE, row, &cause);
    }
    if (spelling_uncomposed(text, &cause)) {
        warn(survey, WARNING_NOT_NFC, row, &cause);
    }
    if (spelling_mojibake(surveyor->mojibake, text, &cause)) {
        warn(survey, WARNING_MOJIBAKE, row, &cause);
    }
    if (spelling_mixed_scripts(text, &cause)) {
        warn(survey, WARNING_MIXED_SCRIPTS, row, &cause);
    }
    alphabet_add(&survey->characters, text, row);
}

static void observe(void *context, const Utterance *utterance, const Judgement *judgement)
{
    const Surveyor *surveyor = context;
    SetSurvey *survey = surveyor->survey;
    size_t row = survey->rows.count;
    array_push(&survey->rows,
               (SurveyRow){utterance->list, utterance->line, utterance->text, utterance->language});
    join_named_group(&survey->groups[TRAIT_SPEAKER], utterance->speaker, row);
    join_named_group(&survey->languages, utterance->language, row);
    AUTO_FREE char *sentence = normalize(surveyor->normalizer, utterance->text);
    join_named_group(&survey->groups[TRAIT_SENTENCE], sentence, row);
    for (int voice = 0; voice < MAX(row_output_count(utterance), 1); voice++) {
        const char *text = row_text(utterance, voice) ? row_text(utterance, voice) : "";
        look_at_text(surveyor, row, text);
        if (judgement->facts) {
            look_at_pace(survey, row, text, judgement->facts->seconds);
        }
    }
    if (judgement->facts) {
        look_at_audio(survey, row, utterance, judgement);
    }
    if (judgement->unknown[0]) {
        Error cause;
        error_set(&cause, "the text has %s",
                  character_label(unicode_peek(judgement->unknown)).text);
        warn(survey, WARNING_UNKNOWN_CHARACTERS, row, &cause);
        alphabet_add(&survey->unknown, judgement->unknown, row);
    }
}

/* Only the whole set shows which of two look-alikes is the usual one. */
static void look_for_look_alikes(SetSurvey *survey, const char *language)
{
    for (size_t i = 0; i < survey->rows.count; i++) {
        const SurveyRow *row = &survey->rows.items[i];
        const char *name = language ? language : row->language;
        Error cause;
        if (spelling_look_alike(&survey->characters, name ? language_code(name) : NULL, row->text,
                                &cause)) {
            warn(survey, WARNING_LOOK_ALIKE, i, &cause);
        }
        progress_update(&(Progress){"checking texts", i + 1, survey->rows.count});
    }
    progress_end();
}

static int ascending(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static Durations measure_durations(const Corpus *corpus)
{
    size_t count = corpus->utterances.count;
    if (count == 0) {
        return (Durations){NAN, NAN, NAN, NAN};
    }
    AUTO_FREE double *seconds = allocate(count, sizeof *seconds);
    for (size_t i = 0; i < count; i++) {
        seconds[i] = corpus->utterances.items[i].seconds;
    }
    qsort(seconds, count, sizeof *seconds, ascending);
    return (Durations){seconds[0], (seconds[(count - 1) / 2] + seconds[count / 2]) / 2,
                       seconds[CEIL_DIV(count * 95, 100) - 1], seconds[count - 1]};
}

static int commonest_first(const void *a, const void *b)
{
    const AudioFormat *first = a;
    const AudioFormat *second = b;
    if (first->rows != second->rows) {
        return first->rows > second->rows ? -1 : 1;
    }
    return first->rate != second->rate ? first->rate - second->rate
                                       : first->channels - second->channels;
}

void survey_run(SetSurvey *survey, RowRules rules, const char *language)
{
    Error cannot_fail;
    Surveyor surveyor = {survey, normalizer_new("basic", NULL, &cannot_fail),
                         spelling_mojibake_pattern()};
    rules.decode = true;
    rules.observe = observe;
    rules.observer = &surveyor;
    dataset_judge(&survey->dataset, &rules);
    normalizer_free(surveyor.normalizer);
    pattern_free(surveyor.mojibake);

    look_for_look_alikes(survey, language);
    survey->durations = measure_durations(&survey->dataset.corpus);
    alphabet_sort(&survey->characters);
    alphabet_sort(&survey->unknown);
    if (survey->formats.count > 0) {
        qsort(survey->formats.items, survey->formats.count, sizeof(AudioFormat), commonest_first);
    }
}

static void groups_free(RowGroups *groups)
{
    free(groups->all.items);
    string_map_free(&groups->by_key);
}

void survey_free(SetSurvey *survey)
{
    dataset_free(&survey->dataset);
    free(survey->refusal);
    free(survey->formats.items);
    free(survey->layouts.items);
    free(survey->rows.items);
    for (Warning warning = 0; warning < WARNING_COUNT; warning++) {
        free(survey->findings[warning].items);
    }
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        groups_free(&survey->groups[trait]);
    }
    groups_free(&survey->languages);
    alphabet_free(&survey->characters);
    alphabet_free(&survey->unknown);
    arena_free(&survey->causes);
    *survey = (SetSurvey){0};
}

size_t survey_count_warnings(const SetSurvey *survey)
{
    size_t count = 0;
    for (Warning warning = 0; warning < WARNING_COUNT; warning++) {
        count += survey->findings[warning].count;
    }
    return count;
}

bool survey_passes(const SetSurvey *survey)
{
    return survey->dataset.dropped.count == 0 && !survey->refusal;
}
