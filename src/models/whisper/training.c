/* From rows to labels and a loss. */
#include <string.h>

#include "base/log.h"
#include "models/labels.h"
#include "models/whisper/decode.h"
#include "ops/movement.h"
#include "tensor/exchange.h"
#include "text/languages.h"

enum { CLIPS_TO_DETECT_FROM = 8 };

int32_t whisper_row_language(const Whisper *whisper, const Utterance *utterance)
{
    int32_t token = whisper->prompt.language;
    if (utterance->language && !whisper->language_given) {
        Error already_checked;
        prompt_find_language(&whisper->prompt, utterance->language, &token, &already_checked);
    }
    return token;
}

/* The labels are the prefix after its start token, the text, and the end token. */
static int label_count(const Whisper *whisper, const Tokens *text)
{
    return prompt_length(&whisper->prompt, false) + (int)text->count;
}

static Verdict judge_tokens(const Whisper *whisper, const Tokens *tokens, Error *cause)
{
    if (label_count(whisper, tokens) > whisper->config.decoder.positions) {
        error_set(cause, "its labels are %d tokens, and the model takes at most %d",
                  label_count(whisper, tokens), whisper->config.decoder.positions);
        return ROW_TOO_MANY_TOKENS;
    }
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->items[i] >= whisper->config.vocabulary) {
            error_set(cause, "its text has token %d, which the tokenizer has and the model lacks",
                      tokens->items[i]);
            return ROW_UNKNOWN_TOKEN;
        }
    }
    return ROW_USABLE;
}

static Verdict encode_text(const Whisper *whisper, const char *text, Tokens *tokens, Error *cause)
{
    tokens->count = 0;
    return bpe_encode(whisper->tokenizer, text, tokens, cause)
               ? judge_tokens(whisper, tokens, cause)
               : ROW_UNKNOWN_TOKEN;
}

static bool encode_word(const void *tokenizer, const char *word, Tokens *tokens, Buffer *unknown)
{
    (void)unknown;
    Error told_later;
    return bpe_encode(tokenizer, word, tokens, &told_later);
}

/* Most texts are plainly short enough, and hold no token that is still to be seen. The others go by
 * their words, and any doubt is left to the tokenizer itself. */
static Verdict admit_text(Whisper *whisper, const char *text, Admission *admission, Error *cause)
{
    BpeWatch *watch = &admission->watch;
    if (!watch->bpe) {
        bpe_watch_start(watch, whisper->tokenizer, &whisper->prompt.suppressed,
                        whisper->config.vocabulary);
    }
    int room = whisper->config.decoder.positions - prompt_length(&whisper->prompt, false);
    if (room >= 0 && bpe_watch_clears(watch, text, (size_t)room)) {
        return ROW_USABLE;
    }
    Tokens *tokens = &admission->tokens;
    WordEncoder encoder = {.encode = encode_word, .tokenizer = whisper->tokenizer};
    bool fits = word_cache_encode(&admission->words, &encoder, text, tokens, &admission->unknown) &&
                judge_tokens(whisper, tokens, cause) == ROW_USABLE;
    Verdict verdict = fits ? ROW_USABLE : encode_text(whisper, text, tokens, cause);
    for (size_t i = 0; verdict == ROW_USABLE && i < tokens->count; i++) {
        bool *seen = &whisper->survey.tokens_seen[tokens->items[i]];
        if (!*seen) {
            bpe_watch_forget(watch, tokens->items[i]);
        }
        *seen = true;
    }
    return verdict;
}

/* `known` keeps the answers, since finding one means trying every language. */
static bool find_language(const Whisper *whisper, const char *name, StringMap *known,
                          int32_t *token, Error *cause)
{
    int32_t kept = string_map_get(known, name, strlen(name));
    if (kept >= 0) {
        *token = kept + NO_LANGUAGE;
        return true;
    }
    if (!prompt_find_language(&whisper->prompt, name, token, cause)) {
        return false;
    }
    string_map_set(known, name, strlen(name), *token - NO_LANGUAGE);
    return true;
}

Verdict whisper_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    Whisper *whisper = (Whisper *)model;
    int32_t language = NO_LANGUAGE;
    if (utterance->language && !whisper->language_given &&
        !find_language(whisper, utterance->language, &admission->languages, &language, cause)) {
        return ROW_UNKNOWN_LANGUAGE;
    }
    if (!admission->training) {
        return ROW_USABLE;
    }
    Verdict verdict = admit_text(whisper, utterance->text, admission, cause);
    if (verdict != ROW_USABLE) {
        return verdict;
    }
    Survey *survey = &whisper->survey;
    if (survey->language == NO_LANGUAGE) {
        survey->language = language;
    }
    survey->several_languages |= language != NO_LANGUAGE && language != survey->language;
    survey->named |= utterance->language != NULL;
    if (!utterance->language && !survey->unnamed) {
        survey->unnamed = string_format("%s:%d", utterance->list, utterance->line);
    }
    return ROW_USABLE;
}

bool whisper_admit_set(Model *model, Error *error)
{
    Whisper *whisper = (Whisper *)model;
    AUTO_FREE char *unnamed = TAKE(whisper->survey.unnamed);
    bool named = whisper->survey.named;
    whisper->survey.named = false;
    return !named || !unnamed || whisper->language_given || whisper->prompt.languages.count == 0 ||
           FAIL(error,
                "%s: the row names no language, while others do; name one in every row, or "
                "give --language",
                unnamed);
}

/* Whisper's list bars brackets, quotes and the like. A model that is taught to write one of them
 * must then be allowed to. */
static void allow_seen_tokens(Whisper *whisper)
{
    Tokens *suppressed = &whisper->prompt.suppressed;
    AUTO(buffer_free) Buffer allowed = {0};
    size_t kept = 0;
    for (size_t i = 0; i < suppressed->count; i++) {
        int32_t token = suppressed->items[i];
        if (whisper->survey.tokens_seen[token]) {
            AUTO_FREE char *text = bpe_decode(whisper->tokenizer, &token, 1);
            buffer_printf(&allowed, " %s", string_trim(text));
        } else {
            suppressed->items[kept++] = token;
        }
    }
    suppressed->count = kept;
    if (allowed.length) {
        notice("the training text uses tokens that the base model suppresses, and this one will "
               "not:%s",
               allowed.data);
    }
}

static int32_t detect_language_of(const Whisper *whisper, Graph *g, const Utterance *utterance)
{
    Example example = example_load(&whisper->model, utterance, 0, (ExampleRecipe){0});
    int32_t language = NO_LANGUAGE;
    if (example.features) {
        Frames encoded = whisper_encode(g, &whisper->network, &example, 1);
        Decoder decoder = decoder_start(whisper, g, &encoded);
        decoder_detect_languages(&decoder, &language);
        graph_reset(g);
    }
    example_free(&example);
    return language;
}

/* By a vote among clips spread over the corpus, taking the longest of each stretch. */
static bool detect_language(Whisper *whisper, Graph *g, const Corpus *corpus, Error *error)
{
    size_t rows = corpus->utterances.count;
    size_t voters = MIN(rows, (size_t)CLIPS_TO_DETECT_FROM);
    int32_t votes[CLIPS_TO_DETECT_FROM];
    size_t most = 0;
    exchange_gather_all(whisper->model.parameters.exchange);
    for (size_t v = 0; v < voters; v++) {
        const Utterance *longest = &corpus->utterances.items[v * rows / voters];
        for (size_t i = v * rows / voters; i < (v + 1) * rows / voters; i++) {
            const Utterance *utterance = &corpus->utterances.items[i];
            longest = utterance->seconds > longest->seconds ? utterance : longest;
        }
        votes[v] = detect_language_of(whisper, g, longest);
        size_t agreeing = 0;
        for (size_t i = 0; i <= v; i++) {
            agreeing += votes[i] == votes[v] && votes[v] != NO_LANGUAGE;
        }
        if (agreeing > most) {
            most = agreeing;
            whisper->prompt.language = votes[v];
        }
    }
    exchange_release_all(whisper->model.parameters.exchange);
    if (!graph_check(g, error)) {
        return FAIL_WITHIN(error, "detecting the language, which --language spares");
    }
    if (most == 0) {
        return FAIL(error,
                    "no training clip could be read to detect its language; give --language");
    }
    const char *code = prompt_language_code(&whisper->prompt, whisper->prompt.language);
    notice("language: %s, detected in %zu of %zu clips; if that is wrong, give --language",
           language_name(code) ? language_name(code) : code, most, voters);
    return true;
}

static void take_rows_languages(Whisper *whisper)
{
    Prompt *prompt = &whisper->prompt;
    prompt->language = whisper->survey.several_languages ? NO_LANGUAGE : whisper->survey.language;
    const char *code = prompt_language_code(prompt, prompt->language);
    notice("language: %s, as the rows have it", code ? code : "several");
}

static bool settle_language(Whisper *whisper, Graph *g, const Corpus *corpus, Settings *settings,
                            Error *error)
{
    Prompt *prompt = &whisper->prompt;
    if (prompt->languages.count == 0 || whisper->language_given) {
        return true;
    }
    if (whisper->survey.language != NO_LANGUAGE) {
        take_rows_languages(whisper);
        return true;
    }
    if (prompt->language != NO_LANGUAGE) {
        notice("language: %s, as the model has it; if that is wrong, give --language",
               prompt_language_code(prompt, prompt->language));
    } else if (!whisper->model.weights) {
        return FAIL_USAGE(error,
                          "a model without weights cannot detect the language; give --language");
    } else if (!detect_language(whisper, g, corpus, error)) {
        return false;
    }
    settings_default(settings, &settings->language, "%s",
                     prompt_language_code(prompt, prompt->language));
    return true;
}

bool whisper_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    Whisper *whisper = (Whisper *)model;
    if (!settle_language(whisper, g, training, settings, error)) {
        return false;
    }
    const char *code = prompt_language_code(&whisper->prompt, whisper->prompt.language);
    if (code && whisper->prompt.task == whisper->prompt.transcribe && !language_has_spaces(code)) {
        settings_default(settings, &settings->monitor, "cer");
    }
    allow_seen_tokens(whisper);
    return true;
}

int whisper_count_tokens(const Whisper *whisper, const char *text, WordCache *cache, Tokens *tokens)
{
    WordEncoder encoder = {.encode = encode_word, .tokenizer = whisper->tokenizer};
    AUTO(buffer_free) Buffer unknown = {0};
    tokens->count = 0;
    return word_cache_encode(cache, &encoder, text, tokens, &unknown)
               ? (int)tokens->count
               : whisper->config.decoder.positions;
}

static bool writes_spaces(const Whisper *whisper, const Utterance *row)
{
    const Prompt *prompt = &whisper->prompt;
    const char *code = prompt_language_code(prompt, whisper_row_language(whisper, row));
    return !code || prompt->task == prompt->translate || language_has_spaces(code);
}

static bool may_open(const Prompt *prompt, int32_t token)
{
    for (size_t i = 0; i < prompt->suppressed_first.count; i++) {
        if (prompt->suppressed_first.items[i] == token) {
            return false;
        }
    }
    return true;
}

/* Clips that are joined need a space between them, and Whisper itself begins each segment with one.
 * Single clips are taught without, as transformers teaches them. */
bool whisper_spell(const Whisper *whisper, const Utterance *row, bool opens, Tokens *tokens)
{
    Error does_not_fit;
    if (whisper->packs && row->text[0] && writes_spaces(whisper, row)) {
        AUTO_FREE char *spaced = string_format(" %s", row->text);
        if (encode_text(whisper, spaced, tokens, &does_not_fit) == ROW_USABLE &&
            (!opens || may_open(&whisper->prompt, tokens->items[0]))) {
            return true;
        }
    }
    return encode_text(whisper, row->text, tokens, &does_not_fit) == ROW_USABLE;
}

void whisper_label(const Model *model, Example *example)
{
    const Whisper *whisper = (const Whisper *)model;
    if (whisper_spell(whisper, example->utterance, true, &example->labels)) {
        example->counts[0] = label_count(whisper, &example->labels);
    }
}

/* The decoder's input for a pass, and what is to be learned from it. */
typedef struct Lesson {
    Tokens inputs;
    Tokens rows;    /* of those, the ones that have a target */
    Tokens targets; /* for each of these */
} Lesson;

static void lesson_free(Lesson *lesson)
{
    tokens_free(&lesson->inputs);
    tokens_free(&lesson->rows);
    tokens_free(&lesson->targets);
}

/* Returns the length of the example's input. */
static int32_t lesson_add(Lesson *lesson, const Prompt *prompt, const Example *example,
                          int32_t language)
{
    Tokens *inputs = &lesson->inputs;
    size_t first = inputs->count;
    if (!example->packed) {
        prompt_append(prompt, language, false, inputs);
    }
    tokens_append(inputs, example->labels.items, example->labels.count);
    for (size_t i = first + example->given; i < inputs->count; i++) {
        array_push(&lesson->rows, (int32_t)i);
        array_push(&lesson->targets, i + 1 < inputs->count ? inputs->items[i + 1] : prompt->end);
    }
    return (int32_t)(inputs->count - first);
}

void whisper_score(const Whisper *whisper, Graph *g, const Frames *encoded, const Example *examples,
                   const int32_t *languages, Loss loss)
{
    int windows = encoded->sequences->count;
    AUTO_FREE int *scored = allocate(windows, sizeof *scored);
    AUTO_FREE int32_t *lengths = allocate(windows, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(windows, sizeof *keys);
    AUTO(lesson_free) Lesson lesson = {0};
    int count = 0;
    for (int w = 0; w < windows; w++) {
        if (example_is_labelled(&examples[w])) {
            scored[count] = w;
            lengths[count] = lesson_add(&lesson, &whisper->prompt, &examples[w], languages[w]);
            keys[count++] = examples[w].key;
        }
    }
    if (count == 0) {
        return;
    }
    Scope scope = scope_open(g);
    TransformerInputs text = {.causal = true, .memory = encoded->x};
    text.sequences = sequences_new(g, count, lengths, keys);
    text.memory_sequences = encoded_subset(g, encoded, scored, count);
    Tensor *states = whisper_decode(g, &whisper->network, lesson.inputs.items, &text);
    if (lesson.rows.count < lesson.inputs.count) {
        states = gather_rows(g, states, lesson.rows.items, (int)lesson.rows.count);
    }
    smoothed_cross_entropy(g, &(Linear){whisper->network.projection}, states,
                           (Targets){lesson.targets.items},
                           g->training ? whisper->label_smoothing : 0, loss);
    scope_close(g, scope, NULL);
}

void whisper_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses)
{
    const Whisper *whisper = (const Whisper *)model;
    AUTO_FREE int32_t *languages = allocate(count, sizeof *languages);
    for (int i = 0; i < count; i++) {
        /* Memory is planned before the language is settled, and any token takes as much. */
        languages[i] = g->device->rehearsing ? whisper->prompt.start
                                             : whisper_row_language(whisper, examples[i].utterance);
    }
    Frames encoded = whisper_encode(g, &whisper->network, examples, count);
    whisper_score(whisper, g, &encoded, examples, languages, losses[0]);
}
