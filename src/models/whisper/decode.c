#include "models/whisper/decode.h"

#include <math.h>

#include "ops/decoding.h"
#include "ops/movement.h"

enum { MASK_ALWAYS, MASK_FIRST_TOKEN, MASK_LANGUAGES, MASK_COUNT };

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

Decoder decoder_start(const Whisper *whisper, Graph *g, const EncodedWindows *encoded)
{
    int windows = encoded->sequences->count;
    Decoder decoder = {whisper, g, *encoded};
    decoder.cache = transformer_cache(g, &whisper->network.decoder, encoded->states,
                                      windows * whisper->config.decoder.positions);
    decoder.cached = arena_allocate(&g->arena, windows, sizeof *decoder.cached);
    decoder.masks = make_masks(whisper, g);
    return decoder;
}

/* Gives `each` more tokens to each of `count` windows. Returns the logits that follow them. */
static Tensor *advance(Decoder *decoder, const int *windows, int count, const int32_t *tokens,
                       int each)
{
    Graph *g = decoder->g;
    AUTO_FREE int32_t *table = allocate((size_t)count * (4 + each), sizeof *table);
    int32_t *lengths = table;
    int32_t *starts = lengths + count;
    int32_t *totals = starts + count;
    int32_t *last_rows = totals + count;
    int32_t *cache_rows = last_rows + count;
    for (int i = 0; i < count; i++) {
        int32_t *cached = &decoder->cached[windows[i]];
        lengths[i] = each;
        starts[i] = windows[i] * decoder->whisper->config.decoder.positions;
        for (int t = 0; t < each; t++) {
            cache_rows[i * each + t] = starts[i] + (*cached)++;
        }
        totals[i] = *cached;
        last_rows[i] = (i + 1) * each - 1;
    }
    TransformerInputs inputs = {.causal = true, .cache = decoder->cache, .cache_rows = cache_rows};
    inputs.sequences = sequences_new(g, count, lengths, NULL);
    inputs.cache_sequences = sequences_at(g, count, starts, totals);
    inputs.memory_sequences = encoded_subset(g, &decoder->encoded, windows, count);
    const WhisperNetwork *network = &decoder->whisper->network;
    Tensor *states = whisper_decode(g, network, tokens, &inputs);
    return linear(g, &(Linear){network->projection}, gather_rows(g, states, last_rows, count));
}

void decoder_detect_languages(Decoder *decoder, int32_t *languages)
{
    const Whisper *whisper = decoder->whisper;
    int all = decoder->encoded.sequences->count;
    AUTO_FREE int *windows = allocate(all, sizeof *windows);
    AUTO_FREE int32_t *tokens = allocate(all, sizeof *tokens);
    AUTO_FREE TokenRange *ranges = allocate(all, sizeof *ranges);
    AUTO_FREE Candidate *best = allocate(all, sizeof *best);
    int count = 0;
    for (int w = 0; w < all && whisper->prompt.languages.count > 0; w++) {
        if (languages[w] == NO_LANGUAGE) {
            ranges[count] = (TokenRange){count, 0, whisper->config.vocabulary, MASK_LANGUAGES};
            tokens[count] = whisper->prompt.start;
            windows[count++] = w;
        }
    }
    if (count == 0) {
        return;
    }
    Scope scope = scope_open(decoder->g);
    top_k(decoder->g, advance(decoder, windows, count, tokens, 1), decoder->masks, ranges, count, 1,
          best);
    scope_close(decoder->g, scope, NULL);
    for (int i = 0; i < count; i++) {
        languages[windows[i]] = best[i].token;
        decoder->cached[windows[i]] = 0;
    }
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

typedef struct Search {
    Decoder *decoder;
    const int32_t *languages;
    bool timestamps;
} Search;

static bool best_next(void *context, const Hypothesis *hypotheses, const int *live, int count,
                      int32_t *next)
{
    const Search *search = context;
    const Whisper *whisper = search->decoder->whisper;
    Graph *g = search->decoder->g;
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO_FREE TokenRange *ranges = allocate(count, 2 * sizeof *ranges);
    AUTO_FREE Candidate *best = allocate(count, 2 * sizeof *best);
    TokenRange *time_ranges = ranges + count;
    for (int i = 0; i < count; i++) {
        const Tokens *history = &hypotheses[live[i]].tokens;
        if (history->count == 0) {
            prompt_append(&whisper->prompt, search->languages[live[i]], search->timestamps,
                          &tokens);
        } else {
            array_push(&tokens, history->items[history->count - 1]);
        }
        int mask = history->count == 0 ? MASK_FIRST_TOKEN : MASK_ALWAYS;
        ranges[i] = (TokenRange){i, 0, whisper->config.vocabulary, mask};
        time_ranges[i] = (TokenRange){i, 0, 0, mask};
        if (search->timestamps) {
            apply_timestamp_rules(whisper, history, &ranges[i], &time_ranges[i]);
        }
    }
    Scope scope = scope_open(g);
    Tensor *logits = advance(search->decoder, live, count, tokens.items, (int)tokens.count / count);
    top_k(g, logits, search->decoder->masks, ranges, 2 * count, 1, best);
    scope_close(g, scope, NULL);

    for (int i = 0; i < count; i++) {
        /* A timestamp is due when all of them together are likelier than any one other token. */
        const Candidate *time = &best[count + i];
        int32_t token = time->log_sum > best[i].logit ? time->token : best[i].token;
        next[i] = token >= 0 ? token : whisper->prompt.end;
    }
    return !g->failed;
}

void decoder_search(Decoder *decoder, const int32_t *languages, bool timestamps,
                    Hypothesis *hypotheses)
{
    Search search = {decoder, languages, timestamps};
    Scorer scorer = {&search, best_next, decoder->whisper->prompt.end};
    greedy_search(&scorer, hypotheses, decoder->encoded.sequences->count,
                  decoder->whisper->max_tokens);
}
