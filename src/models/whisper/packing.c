/* A packed window's labels, in the forms that Whisper was first trained on:
 *
 *     <|startofprev|> earlier text <|startoftranscript|><|fr|><|transcribe|>
 *         <|0.00|> a clip<|3.20|><|3.42|> another<|27.06|><|27.06|><|endoftext|>
 *     <|startoftranscript|><|fr|><|transcribe|><|notimestamps|> a clip another<|endoftext|>
 *     <|startoftranscript|><|nospeech|><|endoftext|>
 *
 * A last time that nothing follows is the start of speech that the window cuts off. */
#include <string.h>

#include "models/whisper/decode.h"

enum { TIMES_OF_A_CLIP = 2 };

/* A tokenizer that was trained anew, or given more words, may have text at the timestamps' ids. */
bool whisper_can_pack(const Whisper *whisper)
{
    int32_t last = first_timestamp(whisper) + whisper->config.encoder.positions;
    AUTO(buffer_free) Buffer text = {0};
    for (int32_t token = first_timestamp(whisper); token <= last; token++) {
        bpe_token_bytes(whisper->tokenizer, token, &text);
    }
    return last < whisper->config.vocabulary && text.length == 0;
}

/* How many more tokens the text takes with a space before it, if any. */
static int weigh_space(Whisper *whisper, const char *text, WordCache *cache, Tokens *tokens)
{
    AUTO_FREE char *word = string_format(" %.*s", (int)strcspn(text, " "), text);
    int bare = whisper_count_tokens(whisper, word + 1, cache, tokens);
    int spaced = whisper_count_tokens(whisper, word, cache, tokens);
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->items[i] < whisper->config.vocabulary) {
            whisper->survey.tokens_seen[tokens->items[i]] = true;
        }
    }
    return MAX(spaced - bare, 0);
}

/* The language may be unknown yet, so a row has room for either spelling. */
static int weigh(Model *model, const Corpus *corpus, Burden *burdens)
{
    Whisper *whisper = (Whisper *)model;
    AUTO(word_cache_free) WordCache cache = {0};
    AUTO(tokens_free) Tokens tokens = {0};
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        const Utterance *row = &corpus->utterances.items[i];
        bool as_before = i > 0 && row->language == row[-1].language;
        burdens[i].group = as_before ? burdens[i - 1].group : whisper_row_language(whisper, row);
        burdens[i].tokens = TIMES_OF_A_CLIP;
        if (row->text[0]) {
            burdens[i].tokens += whisper_count_tokens(whisper, row->text, &cache, &tokens);
            burdens[i].tokens += weigh_space(whisper, row->text, &cache, &tokens);
        }
    }
    /* One more is for the time of a cut, or for the token that turns times off. */
    return whisper->config.decoder.positions - prompt_length(&whisper->prompt, true) - 1;
}

static void append_text(const Whisper *whisper, const Utterance *row, bool opens, Tokens *tokens)
{
    AUTO(tokens_free) Tokens text = {0};
    if (whisper_spell(whisper, row, opens, &text)) {
        tokens_append(tokens, text.items, text.count);
    }
}

/* The nearest, but none before `earliest`. */
static int32_t timestamp_at(const Whisper *whisper, size_t sample, int32_t earliest)
{
    size_t tick = 2 * (size_t)whisper->config.hop;
    int32_t nearest = first_timestamp(whisper) + (int32_t)((sample + tick / 2) / tick);
    return MIN(MAX(nearest, earliest),
               first_timestamp(whisper) + whisper->config.encoder.positions);
}

/* Returns the last of its times. */
static int32_t append_segment(const Whisper *whisper, const Piece *piece, int32_t earliest,
                              Tokens *tokens)
{
    if (!piece->utterance->text[0]) {
        return earliest;
    }
    int32_t start = timestamp_at(whisper, piece->start, earliest);
    int32_t end = timestamp_at(whisper, piece->end, start + 1);
    array_push(tokens, start);
    append_text(whisper, piece->utterance, false, tokens);
    array_push(tokens, end);
    return end;
}

static void append_speech(const Whisper *whisper, const Window *window, Tokens *tokens)
{
    int32_t language = whisper_row_language(whisper, window->pieces.items[0].utterance);
    prompt_append(&whisper->prompt, language, window->timed, tokens);
    size_t prefix = tokens->count;
    int32_t time = 0;
    for (size_t i = 0; i < window->pieces.count; i++) {
        const Piece *piece = &window->pieces.items[i];
        if (window->timed) {
            time = append_segment(whisper, piece, time, tokens);
        } else {
            append_text(whisper, piece->utterance, tokens->count == prefix, tokens);
        }
    }
    if (window->cut > 0) {
        array_push(tokens, timestamp_at(whisper, window->cut, time));
    }
}

static void append_silence(const Prompt *prompt, Tokens *tokens)
{
    array_push(tokens, prompt->start);
    if (prompt->no_speech != NO_TOKEN) {
        array_push(tokens, prompt->no_speech);
    }
}

/* A decoder prompts a timed window with earlier segments and their times, so these get the times
 * that they would have had in windows of their own. */
static void spell_earlier(const Whisper *whisper, const Window *window, Tokens *tokens)
{
    size_t end = 0;
    for (size_t i = window->before_count; i-- > 0;) {
        const Utterance *row = window->before[i];
        size_t length = (size_t)(row->seconds * whisper->model.sample_rate);
        size_t start = end + length <= whisper->model.window_samples ? end : 0;
        end = start + length;
        if (window->timed) {
            append_segment(whisper, &(Piece){row, .start = start, .end = end}, 0, tokens);
        } else {
            append_text(whisper, row, false, tokens);
        }
    }
}

/* The end of the earlier text, in up to half of the positions and no more than are `spare`. */
static void append_earlier(const Whisper *whisper, const Window *window, size_t spare,
                           Tokens *tokens)
{
    AUTO(tokens_free) Tokens text = {0};
    spell_earlier(whisper, window, &text);
    size_t room = MIN(spare, (size_t)whisper->config.decoder.positions / 2);
    if (text.count > 0 && room > 1 && whisper->prompt.previous != NO_TOKEN) {
        array_push(tokens, whisper->prompt.previous);
        size_t count = MIN(text.count, room - 1);
        tokens_append(tokens, text.items + text.count - count, count);
    }
}

static void close_labels(Example *example, size_t given)
{
    example->packed = true;
    example->given = (int)given;
    example->counts[0] = (double)(example->labels.count - given);
}

static void fill(const Model *model, const Window *window, bool augment, Example *example)
{
    const Whisper *whisper = (const Whisper *)model;
    model->family->featurize(model, &window->samples, false, example);
    for (size_t i = 0; augment && i < window->pieces.count; i++) {
        const Piece *piece = &window->pieces.items[i];
        whisper_mask(whisper, piece->key, piece->start, piece->end, example->features);
    }
    AUTO(tokens_free) Tokens own = {0};
    if (window->pieces.count > 0) {
        append_speech(whisper, window, &own);
    } else {
        append_silence(&whisper->prompt, &own);
    }
    append_earlier(whisper, window, whisper->config.decoder.positions - own.count,
                   &example->labels);
    size_t given = example->labels.count;
    tokens_append(&example->labels, own.items, own.count);
    close_labels(example, given);
}

static void label_fully(const Model *model, Example *example)
{
    const Whisper *whisper = (const Whisper *)model;
    for (int i = 0; i < whisper->config.decoder.positions; i++) {
        array_push(&example->labels, whisper->prompt.start);
    }
    close_labels(example, 1);
}

const Packer WHISPER_PACKER = {.weigh = weigh, .fill = fill, .label_fully = label_fully};
