#include "models/whisper/search.h"

#include <math.h>
#include <zlib.h>

#include "base/random.h"
#include "search/greedy.h"
#include "text/unicode.h"

/* These are OpenAI's. */
static const double TEMPERATURES[] = {0, 0.2, 0.4, 0.6, 0.8, 1};
#define MOST_COMPRESSION 2.4
#define LEAST_SCORE (-1.0)
#define HOTTEST_PROMPT 0.5

enum { DRAWN_FROM = 50 }; /* of the likeliest tokens, as in transformers */

/* A window's one hypothesis in a search that never forks. */
typedef struct Walk {
    int window;
    Random random;
    double sum; /* of its tokens' log probabilities */
    bool cut;
} Walk;

typedef struct Walks {
    const Decoder *decoder;
    double temperature;
    Walk *items;
} Walks;

/* The offers are best first. */
static Offer draw(const Offer *offers, int width, double temperature, Random *random)
{
    double bounds[DRAWN_FROM];
    double total = 0;
    int count = 0;
    for (; count < width && offers[count].token >= 0; count++) {
        total += exp((offers[count].decoder - offers[0].decoder) / temperature);
        bounds[count] = total;
    }
    double point = random_uniform(random) * total;
    int chosen = 0;
    while (chosen < count - 1 && point >= bounds[chosen]) {
        chosen++;
    }
    return offers[chosen];
}

static bool choose_next(void *context, const Hypothesis *hypotheses, const int *live, int count,
                        int32_t *next)
{
    const Walks *walks = context;
    const Decoder *decoder = walks->decoder;
    int width = walks->temperature > 0 ? DRAWN_FROM : 1;
    AUTO_FREE BeamRow *rows = allocate(count, sizeof *rows);
    AUTO_FREE Offer *offers = allocate(count, width * sizeof *offers);
    for (int i = 0; i < count; i++) {
        rows[i] = (BeamRow){walks->items[live[i]].window, .tokens = &hypotheses[live[i]].tokens};
    }
    decoder_offer(decoder, NULL, rows, count, width, offers);
    for (int i = 0; i < count; i++) {
        Walk *walk = &walks->items[live[i]];
        const Offer *own = offers + (size_t)i * width;
        Offer offer = width > 1 ? draw(own, width, walks->temperature, &walk->random) : own[0];
        /* A long prefix leaves a window less room than the search's one limit. */
        walk->cut = (int)rows[i].tokens->count == decoder_limit(decoder, walk->window);
        bool stopped = walk->cut || offer.token < 0;
        next[i] = stopped ? decoder->whisper->prompt.end : offer.token;
        walk->sum += stopped ? 0 : offer.decoder;
    }
    return !decoder->g->failed;
}

/* Gives each of the `count` pending windows a list of one hypothesis. */
static void walk_windows(const Decoder *decoder, const WindowSearch *windows, const int *pending,
                         int count, size_t attempt, NBest *lists)
{
    AUTO_FREE Walk *items = allocate(count, sizeof *items);
    AUTO_FREE Hypothesis *hypotheses = allocate(count, sizeof *hypotheses);
    for (int i = 0; i < count; i++) {
        uint64_t key = random_key(windows[pending[i]].key, RANDOM_SAMPLING, attempt);
        items[i] = (Walk){pending[i], {key}};
    }
    Walks walks = {decoder, TEMPERATURES[attempt], items};
    Scorer scorer = {&walks, choose_next, decoder->whisper->prompt.end};
    greedy_search(&scorer, hypotheses, count, decoder->whisper->max_tokens);
    for (int i = 0; i < count; i++) {
        BeamHypothesis found = {hypotheses[i].tokens, hypotheses[i].ended && !items[i].cut};
        found.score = items[i].sum / (double)MAX(found.tokens.count + found.ended, 1);
        array_push(&lists[i], found);
    }
}

typedef struct Beams {
    const Decoder *decoder;
    BeamCache cache;
} Beams;

static bool score_beams(void *context, const BeamStep *step, Error *error)
{
    Beams *beams = context;
    const Decoder *decoder = beams->decoder;
    decoder_offer(decoder, &beams->cache, step->rows, step->count, step->width, step->offers);
    /* An ending that is not among the offers is used only if nothing at all may follow. */
    for (int row = 0; row < step->count; row++) {
        const Offer *offers = step->offers + (size_t)row * step->width;
        Offer *end = &step->ends[row];
        *end = (Offer){decoder->whisper->prompt.end};
        for (int i = 0; i < step->width; i++) {
            *end = offers[i].token == end->token ? offers[i] : *end;
        }
    }
    return graph_check(decoder->g, error);
}

/* Gives every window a list. */
static void search_beams(const Decoder *decoder, NBest *lists)
{
    const Whisper *whisper = decoder->whisper;
    int count = decoder->encoded.sequences->count;
    AUTO_FREE BeamUtterance *limits = allocate(count, sizeof *limits);
    for (int w = 0; w < count; w++) {
        limits[w].frames = decoder_limit(decoder, w);
    }
    int size = whisper->policy.beam_size;
    BeamRules rules = {BEAM_HUGGING_FACE, .size = size, .nbest = size, .max_length_ratio = 1};
    Beams beams = {decoder, decoder_beam_cache(decoder)};
    BeamScorer scorer = {&beams, score_beams, whisper->config.vocabulary, whisper->prompt.end};
    Error error;
    if (!beam_search(&rules, &scorer, limits, count, lists, &error)) {
        graph_fail(decoder->g, "%s", error.message);
    }
    beam_cache_free(decoder->g, &beams.cache);
}

/* Each character counts as one byte. In UTF-8 the letters of a script share their first bytes, so
 * that ordinary Hindi or Thai would pass for a loop. */
double compression_ratio(const char *text)
{
    AUTO(buffer_free) Buffer bytes = {0};
    while (*text) {
        unsigned char low = (unsigned char)unicode_next(&text);
        buffer_append(&bytes, &low, 1);
    }
    uLongf size = compressBound(bytes.length);
    AUTO_FREE Bytef *packed = allocate(size, 1);
    bool ok = compress(packed, &size, (const Bytef *)bytes.data, bytes.length) == Z_OK;
    return ok ? (double)bytes.length / (double)size : 0;
}

static bool is_repetitive(const Whisper *whisper, const BeamHypothesis *hypothesis)
{
    const Tokens *tokens = &hypothesis->tokens;
    AUTO_FREE char *text = bpe_decode(whisper->tokenizer, tokens->items, tokens->count);
    return compression_ratio(string_trim(text)) > MOST_COMPRESSION;
}

static bool is_better(const Whisper *whisper, const BeamHypothesis *a, const BeamHypothesis *b)
{
    bool repetitive = is_repetitive(whisper, a);
    return repetitive == is_repetitive(whisper, b) ? a->score > b->score : !repetitive;
}

/* Takes an attempt's list if it is the best so far. Returns whether to try again. */
static bool judge(const Whisper *whisper, WindowSearch *window, double no_speech, NBest *list)
{
    const BeamHypothesis *best = &list->items[0];
    bool unlikely = best->score < LEAST_SCORE;
    if (window->guards.skips_silence && unlikely && no_speech > whisper->policy.no_speech) {
        nbest_free(&window->found);
        return false;
    }
    bool again = window->guards.falls_back && (unlikely || is_repetitive(whisper, best));
    if (window->found.count == 0 || is_better(whisper, best, &window->found.items[0])) {
        nbest_free(&window->found);
        window->found = *list;
        *list = (NBest){0};
    }
    return again;
}

/* The previous text may take half of the positions. */
static void append_previous(const Whisper *whisper, const Tokens *previous, Tokens *prefix)
{
    int positions = whisper->config.decoder.positions;
    int room = MIN(positions / 2, positions - prompt_length(&whisper->prompt, false)) - 1;
    int count = MIN((int)previous->count, room);
    if (count > 0) {
        array_push(prefix, whisper->prompt.previous);
        tokens_append(prefix, previous->items + previous->count - count, count);
    }
}

static void read_prefixes(Decoder *decoder, const WindowSearch *windows, bool timestamps,
                          double *no_speech)
{
    const Whisper *whisper = decoder->whisper;
    int count = decoder->encoded.sequences->count;
    AUTO_FREE Tokens *prefixes = allocate(count, sizeof *prefixes);
    bool measures = false;
    for (int w = 0; w < count; w++) {
        if (windows[w].previous) {
            append_previous(whisper, windows[w].previous, &prefixes[w]);
        }
        prompt_append(&whisper->prompt, windows[w].language, timestamps, &prefixes[w]);
        measures |= windows[w].guards.skips_silence && whisper->prompt.no_speech != NO_TOKEN;
    }
    decoder_read_prefixes(decoder, prefixes, timestamps, measures ? no_speech : NULL);
    for (int w = 0; w < count; w++) {
        tokens_free(&prefixes[w]);
    }
}

void search_windows(Decoder *decoder, WindowSearch *windows, bool timestamps)
{
    const Whisper *whisper = decoder->whisper;
    int count = decoder->encoded.sequences->count;
    AUTO_FREE double *no_speech = allocate(count, sizeof *no_speech);
    AUTO_FREE int *pending = allocate(count, sizeof *pending);
    AUTO_FREE NBest *lists = allocate(count, sizeof *lists);
    read_prefixes(decoder, windows, timestamps, no_speech);
    for (int w = 0; w < count; w++) {
        pending[w] = w;
    }
    for (size_t attempt = 0; attempt < COUNT_OF(TEMPERATURES) && count > 0; attempt++) {
        if (attempt == 0 && whisper->policy.beam_size > 1) {
            search_beams(decoder, lists);
        } else {
            walk_windows(decoder, windows, pending, count, attempt, lists);
        }
        int left = 0;
        for (int i = 0; i < count; i++) {
            int w = pending[i];
            windows[w].troubled = TEMPERATURES[attempt] > HOTTEST_PROMPT;
            if (!decoder->g->failed && judge(whisper, &windows[w], no_speech[w], &lists[i])) {
                pending[left++] = w;
            }
            nbest_free(&lists[i]);
        }
        count = left;
    }
}
