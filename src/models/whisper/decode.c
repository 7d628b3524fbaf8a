#include "models/whisper/decode.h"

#include <math.h>

#include "ops/decoding.h"
#include "ops/movement.h"

enum { NO_MASK = -1, MASK_ALWAYS, MASK_FIRST_TOKEN, MASK_LANGUAGES, MASK_COUNT };

static void bar(float *mask, const Tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++) {
        mask[tokens->items[i]] = -INFINITY;
    }
}

static Tensor *make_masks(const Whisper *whisper, Graph *g)
{
    const Prompt *prompt = &whisper->prompt;
    size_t width = whisper->config.vocabulary;
    AUTO_FREE float *values = allocate(MASK_COUNT * width, sizeof *values);
    bar(values + MASK_ALWAYS * width, &prompt->suppressed);
    bar(values + MASK_FIRST_TOKEN * width, &prompt->suppressed);
    bar(values + MASK_FIRST_TOKEN * width, &prompt->suppressed_first);
    float *languages = values + MASK_LANGUAGES * width;
    for (size_t i = 0; i < width; i++) {
        languages[i] = -INFINITY;
    }
    for (size_t i = 0; i < prompt->languages.count; i++) {
        languages[prompt->languages.items[i].token] = 0;
    }
    Tensor *masks = tensor_new(g, MASK_COUNT, whisper->config.vocabulary);
    tensor_write(g, masks, 0, MASK_COUNT, values);
    return masks;
}

Decoder decoder_start(const Whisper *whisper, Graph *g, const Frames *encoded)
{
    int windows = encoded->sequences->count;
    int positions = whisper->config.decoder.positions;
    Decoder decoder = {whisper, g, *encoded};
    decoder.cache =
        transformer_cache(g, &whisper->network.decoder, encoded->x, windows * positions);
    decoder.starts = arena_allocate(&g->arena, windows, sizeof *decoder.starts);
    decoder.kept = arena_allocate(&g->arena, windows, sizeof *decoder.kept);
    decoder.last_tokens = arena_allocate(&g->arena, windows, sizeof *decoder.last_tokens);
    for (int w = 0; w < windows; w++) {
        decoder.starts[w] = w * positions;
    }
    decoder.masks = make_masks(whisper, g);
    return decoder;
}

/* Consecutive tokens of one window. */
typedef struct Run {
    int window;
    int position;
    int length;
} Run;

/* The state after each token. The runs' tokens lie end to end. */
static Tensor *read_runs(const Decoder *decoder, const Run *runs, int count, const int32_t *tokens)
{
    Graph *g = decoder->g;
    AUTO_FREE int *windows = allocate(count, sizeof *windows);
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE int32_t *starts = allocate(count, sizeof *starts);
    AUTO_FREE int32_t *totals = allocate(count, sizeof *totals);
    for (int i = 0; i < count; i++) {
        windows[i] = runs[i].window;
        lengths[i] = runs[i].length;
        starts[i] = decoder->starts[windows[i]];
        totals[i] = runs[i].position + runs[i].length;
    }
    TransformerInputs inputs = {.causal = true, .cache = decoder->cache};
    inputs.sequences = sequences_new(g, count, lengths, NULL);
    inputs.whole = sequences_at(g, count, starts, totals);
    inputs.memory_sequences = encoded_subset(g, &decoder->encoded, windows, count);
    return whisper_decode(g, &decoder->whisper->network, tokens, &inputs);
}

static Tensor *logits_of(const Decoder *decoder, Tensor *states)
{
    return linear(decoder->g, &(Linear){decoder->whisper->network.projection}, states);
}

void decoder_detect_languages(Decoder *decoder, int32_t *languages)
{
    const Whisper *whisper = decoder->whisper;
    int all = decoder->encoded.sequences->count;
    AUTO_FREE Run *runs = allocate(all, sizeof *runs);
    AUTO_FREE int32_t *tokens = allocate(all, sizeof *tokens);
    AUTO_FREE TokenRange *ranges = allocate(all, sizeof *ranges);
    AUTO_FREE Candidate *best = allocate(all, sizeof *best);
    int count = 0;
    for (int w = 0; w < all && whisper->prompt.languages.count > 0; w++) {
        if (languages[w] == NO_LANGUAGE) {
            ranges[count] = (TokenRange){count, 0, whisper->config.vocabulary, MASK_LANGUAGES};
            tokens[count] = whisper->prompt.start;
            runs[count++] = (Run){w, 0, 1};
        }
    }
    if (count == 0) {
        return;
    }
    Scope scope = scope_open(decoder->g);
    Tensor *logits = logits_of(decoder, read_runs(decoder, runs, count, tokens));
    top_k(decoder->g, logits, decoder->masks, ranges, count, 1, best);
    scope_close(decoder->g, scope, NULL);
    for (int i = 0; i < count; i++) {
        languages[runs[i].window] = best[i].token;
    }
}

/* `states` are those after each window's start token. */
static void measure_no_speech(const Decoder *decoder, Tensor *states, double *probabilities)
{
    int count = states->rows;
    int32_t token = decoder->whisper->prompt.no_speech;
    AUTO_FREE TokenRange *ranges = allocate(count, 2 * sizeof *ranges);
    AUTO_FREE Candidate *found = allocate(count, 2 * sizeof *found);
    for (int w = 0; w < count; w++) {
        ranges[w] = (TokenRange){w, token, token + 1, NO_MASK};
        ranges[count + w] = (TokenRange){w, 0, decoder->whisper->config.vocabulary, NO_MASK};
    }
    top_k(decoder->g, logits_of(decoder, states), NULL, ranges, 2 * count, 1, found);
    for (int w = 0; w < count; w++) {
        probabilities[w] = expf(found[w].logit - found[count + w].log_sum);
    }
}

void decoder_read_prefixes(Decoder *decoder, const Tokens *prefixes, bool timestamps,
                           double *no_speech)
{
    Graph *g = decoder->g;
    int count = decoder->encoded.sequences->count;
    AUTO_FREE Run *runs = allocate(count, sizeof *runs);
    AUTO_FREE int32_t *start_rows = allocate(count, sizeof *start_rows);
    AUTO(tokens_free) Tokens tokens = {0};
    decoder->timestamps = timestamps;
    int own = prompt_length(&decoder->whisper->prompt, timestamps);
    /* The search reads the last token itself, but the start token's state is needed here. */
    int left = own > 1;
    for (int w = 0; w < count; w++) {
        int length = (int)prefixes[w].count;
        runs[w] = (Run){w, 0, length - left};
        tokens_append(&tokens, prefixes[w].items, length - left);
        start_rows[w] = (int)tokens.count + left - own;
        decoder->kept[w] = length - 1;
        decoder->last_tokens[w] = prefixes[w].items[length - 1];
    }
    Scope scope = scope_open(g);
    Tensor *states = read_runs(decoder, runs, count, tokens.items);
    if (no_speech) {
        measure_no_speech(decoder, gather_rows(g, states, start_rows, count), no_speech);
    }
    scope_close(g, scope, NULL);
}

int decoder_limit(const Decoder *decoder, int window)
{
    const Whisper *whisper = decoder->whisper;
    return MIN(whisper->max_tokens, whisper->config.decoder.positions - decoder->kept[window] - 1);
}

BeamCache decoder_beam_cache(const Decoder *decoder)
{
    CachedPrefixes prefixes = {decoder->cache, decoder->starts, decoder->kept};
    return beam_cache_after(&decoder->whisper->network.decoder, prefixes,
                            decoder->encoded.sequences);
}

/* The state after each row's latest token. */
static Tensor *read_rows(const Decoder *decoder, BeamCache *beams, const BeamRow *rows, int count)
{
    int length = (int)rows[0].tokens->count;
    AUTO_FREE int32_t *tokens = allocate(count, sizeof *tokens);
    AUTO_FREE Run *runs = allocate(count, sizeof *runs);
    AUTO_FREE Lineage *lineages = allocate(count, sizeof *lineages);
    for (int i = 0; i < count; i++) {
        int window = rows[i].utterance;
        tokens[i] = length > 0 ? rows[i].tokens->items[length - 1] : decoder->last_tokens[window];
        runs[i] = (Run){window, decoder->kept[window] + length, 1};
        lineages[i] = (Lineage){window, rows[i].parent};
    }
    if (!beams) {
        return read_runs(decoder, runs, count, tokens);
    }
    TransformerInputs inputs = beam_cache_advance(decoder->g, beams, lineages, count, length);
    return whisper_decode(decoder->g, &decoder->whisper->network, tokens, &inputs);
}

/* Timestamps come in pairs, except the first and one before the end, and never go back. */
static void apply_timestamp_rules(const Whisper *whisper, const Tokens *history, TokenRange *text,
                                  TokenRange *times)
{
    int32_t first = first_timestamp(whisper);
    text->end = whisper->prompt.no_timestamps;
    times->begin = first;
    times->end = whisper->config.vocabulary;
    size_t length = history->count;
    if (length == 0) {
        int latest = whisper->prompt.latest_first_timestamp;
        text->end = 0;
        times->end = latest >= 0 && latest < times->end - first ? first + latest + 1 : times->end;
        return;
    }
    size_t after = length;
    while (after > 0 && history->items[after - 1] < first) {
        after--;
    }
    bool just_timed = after == length;
    bool opens_text = just_timed && (length < 2 || history->items[length - 2] >= first);
    if (opens_text) {
        times->begin = times->end;
    } else if (just_timed) {
        text->begin = MIN(whisper->prompt.end, text->end);
        times->begin = history->items[length - 1];
    } else if (after > 0) {
        times->begin = history->items[after - 1] + 1;
    }
}

static float log_add(float a, float b)
{
    float most = MAX(a, b);
    return most == -INFINITY ? most : most + log1pf(expf(MIN(a, b) - most));
}

/* Merges a row's best text and timestamps. `all`, if given, has the sum over every token. */
static void merge(const Candidate *text, const Candidate *times, const Candidate *all, int width,
                  Offer *offers)
{
    /* A timestamp is due when all of them together are likelier than any one other token. */
    bool due = times->log_sum > text->logit;
    float allowed = due ? times->log_sum : log_add(text->log_sum, times->log_sum);
    float log_sum = all ? all->log_sum : allowed;
    for (int place = 0; place < width; place++) {
        const Candidate *next = due || times->logit > text->logit ? times++ : text++;
        offers[place] = (Offer){next->token, next->token >= 0 ? next->logit - log_sum : -INFINITY};
    }
}

void decoder_offer(const Decoder *decoder, BeamCache *beams, const BeamRow *rows, int count,
                   int width, Offer *offers)
{
    Graph *g = decoder->g;
    int vocabulary = decoder->whisper->config.vocabulary;
    int each = beams ? 3 : 2; /* a row's text, its timestamps, and all of it */
    AUTO_FREE TokenRange *ranges = allocate(count, each * sizeof *ranges);
    AUTO_FREE Candidate *best = allocate((size_t)count * each, width * sizeof *best);
    for (int i = 0; i < count; i++) {
        TokenRange *own = ranges + (size_t)i * each;
        int mask = rows[i].tokens->count == 0 ? MASK_FIRST_TOKEN : MASK_ALWAYS;
        own[0] = (TokenRange){i, 0, vocabulary, mask};
        own[1] = (TokenRange){i, 0, 0, mask};
        if (decoder->timestamps) {
            apply_timestamp_rules(decoder->whisper, rows[i].tokens, &own[0], &own[1]);
        }
        if (beams) {
            own[2] = (TokenRange){i, 0, vocabulary, NO_MASK};
        }
    }
    Scope scope = scope_open(g);
    Tensor *logits = logits_of(decoder, read_rows(decoder, beams, rows, count));
    top_k(g, logits, decoder->masks, ranges, each * count, width, best);
    scope_close(g, scope, NULL);
    for (int i = 0; i < count; i++) {
        const Candidate *text = best + (size_t)i * each * width;
        const Candidate *times = text + width;
        merge(text, times, beams ? times + width : NULL, width, offers + (size_t)i * width);
    }
}
