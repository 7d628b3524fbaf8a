/* Completing a batch of chats, greedily and with a cache. */
#include <string.h>

#include "models/funasr/nano.h"
#include "models/transcriber.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "search/greedy.h"
#include "text/unicode.h"

/* The longest piece of a long recording, as in FunASR's examples. */
#define PIECE_SECONDS 30.0

enum { ANY_END = -1 };

typedef struct Search {
    const Nano *nano;
    Graph *g;
    Tensor *speech;
    Tokens prompts; /* end to end */
    const LayerCache *cache;
    int32_t *starts; /* of each chat in the cache */
    int32_t *prompt_lengths;
} Search;

static bool ends_answer(const Nano *nano, int32_t token)
{
    bool ends = token == nano->turn_end;
    for (size_t i = 0; i < nano->llm.ends.count; i++) {
        ends |= token == nano->llm.ends.items[i];
    }
    return ends;
}

/* The first step takes the whole prompts, and each later one the last token of each answer. */
static Tensor *next_logits(const Search *search, const Hypothesis *hypotheses, const int *live,
                           int count)
{
    Graph *g = search->g;
    const Qwen *network = &search->nano->llm.network;
    size_t answered = hypotheses[live[0]].tokens.count;
    AUTO_FREE int32_t *lengths = allocate(count, 5 * sizeof *lengths);
    int32_t *starts = lengths + count;
    int32_t *totals = starts + count;
    int32_t *last_rows = totals + count;
    int32_t *last_tokens = last_rows + count;
    for (int i = 0, rows = 0; i < count; i++) {
        lengths[i] = answered > 0 ? 1 : search->prompt_lengths[live[i]];
        starts[i] = search->starts[live[i]];
        totals[i] = search->prompt_lengths[live[i]] + (int32_t)answered;
        rows += lengths[i];
        last_rows[i] = rows - 1;
        last_tokens[i] = answered > 0 ? hypotheses[live[i]].tokens.items[answered - 1] : 0;
    }
    Tensor *x = answered > 0 ? qwen_embed(g, network, last_tokens, count)
                             : chat_embed(search->nano, g, &search->prompts, search->speech);
    TransformerInputs inputs = {sequences_new(g, count, lengths, NULL), .cache = search->cache};
    inputs.whole = sequences_at(g, count, starts, totals);
    x = qwen(g, network, x, &inputs);
    return linear(g, &network->output, gather_rows(g, x, last_rows, count));
}

static bool best_next(void *context, const Hypothesis *hypotheses, const int *live, int count,
                      int32_t *next)
{
    const Search *search = context;
    const Nano *nano = search->nano;
    Graph *g = search->g;
    AUTO_FREE TokenRange *ranges = allocate(count, sizeof *ranges);
    AUTO_FREE Candidate *best = allocate(count, sizeof *best);
    for (int i = 0; i < count; i++) {
        ranges[i] = (TokenRange){i, 0, nano->llm.vocabulary, -1};
    }
    Scope scope = scope_open(g);
    top_k(g, next_logits(search, hypotheses, live, count), NULL, ranges, count, 1, best);
    scope_close(g, scope, NULL);
    /* A rehearsal chooses token 0, and must reach the limit even if that is an end. */
    for (int i = 0; i < count; i++) {
        bool ends = !g->device->rehearsing && ends_answer(nano, best[i].token);
        next[i] = ends ? ANY_END : best[i].token;
    }
    return !g->failed;
}

static bool answer(const Nano *nano, Graph *g, const Example *clips, int count, Tensor *speech,
                   Hypothesis *hypotheses, Error *error)
{
    AUTO_FREE int32_t *table = allocate(count, 2 * sizeof *table);
    Search search = {nano, g, speech, .starts = table, .prompt_lengths = table + count};
    int64_t rows = 0;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        size_t before = search.prompts.count;
        ok = chat_prompt(nano, clips[i].utterance->hints, clips[i].frames, &search.prompts, error);
        search.starts[i] = (int32_t)rows;
        search.prompt_lengths[i] = (int32_t)(search.prompts.count - before);
        rows += search.prompt_lengths[i] + nano->max_tokens;
        if (ok && search.prompt_lengths[i] >= nano->llm.positions) {
            ok = FAIL(
                error, "the prompt for %s is %d tokens, and the language model has %d positions",
                clips[i].utterance->audio.path, search.prompt_lengths[i], nano->llm.positions);
        }
        ok = ok && (rows <= INT32_MAX || FAIL(error, "--max-tokens is too large for this batch"));
    }
    if (ok) {
        search.cache = transformer_cache(g, &nano->llm.network.stack, NULL, (int)rows);
        greedy_search(&(Scorer){&search, best_next, ANY_END}, hypotheses, count, nano->max_tokens);
    }
    tokens_free(&search.prompts);
    return ok;
}

/* The model writes "/sil" for silence. That, and any run of white space, becomes one space. */
static char *text_of(const Nano *nano, const Tokens *tokens)
{
    static const char SILENCE[] = "/sil";
    AUTO_FREE char *written =
        bpe_decode_markup(nano->tokenizer, tokens->items, tokens->count, true);
    Buffer text = {0};
    bool gap = false;
    for (const char *at = written; *at;) {
        bool silent = string_starts_with(at, SILENCE);
        int32_t point = silent ? ' ' : unicode_next(&at);
        at += silent ? strlen(SILENCE) : 0;
        bool space = unicode_is_separator(point);
        if (!space || !gap) {
            unicode_append(&text, space ? ' ' : point);
        }
        gap = space;
    }
    return buffer_take(&text);
}

static bool decode(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error)
{
    const Nano *nano = (const Nano *)model;
    AUTO_FREE Hypothesis *hypotheses = allocate(clips->count, sizeof *hypotheses);
    Tensor *speech = nano_hear(nano, g, clips->examples, clips->count);
    if (losses) {
        nano_score(nano, g, clips->examples, clips->count, speech, losses);
    }
    bool ok = answer(nano, g, clips->examples, clips->count, speech, hypotheses, error);
    for (int i = 0; i < clips->count; i++) {
        AUTO_FREE char *text = text_of(nano, &hypotheses[i].tokens);
        transcript_add(clips->transcripts[i], 0, clips->examples[i].seconds, text);
        clips->transcripts[i]->cut = !hypotheses[i].ended;
        tokens_free(&hypotheses[i].tokens);
    }
    return ok;
}

bool nano_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error)
{
    Transcriber transcriber = {TIMING_SEGMENTS, decode, .piece_seconds = PIECE_SECONDS};
    return transcribe_batch(&transcriber, model, g, examples, count, losses, transcripts, error);
}
