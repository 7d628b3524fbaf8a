/* Greedy decoding with either head. */
#include <math.h>

#include "models/nemo/nemo.h"
#include "ops/decoding.h"

/* The CTC head's logits exist for this many frames at a time. */
enum { FRAMES_PER_SLICE = 2048 };

Search search_start(const Nemo *nemo, Graph *g, const char *head, int count)
{
    Search search = {nemo,
                     g,
                     string_equal(head, "ctc"),
                     count,
                     allocate(count, sizeof(Walk)),
                     allocate(count, sizeof(int64_t))};
    if (!search.ctc) {
        search.predictions = predictions_new(g, &nemo->transducer, count);
    }
    return search;
}

void search_free(Search *search)
{
    for (int i = 0; i < search->count; i++) {
        tokens_free(&search->walks[i].tokens);
    }
    free(search->walks);
    free(search->ends);
    predictions_free(search->g, &search->predictions);
}

/* Sets best[row * parts + part] to each row's best column among the tokens and, if there are two
 * parts, among the durations after them. */
static void find_best(Graph *g, const Tensor *logits, int classes, int parts, int32_t *best)
{
    int count = logits->rows * parts;
    AUTO_FREE TokenRange *ranges = allocate(count, sizeof *ranges);
    AUTO_FREE Candidate *candidates = allocate(count, sizeof *candidates);
    for (int i = 0; i < count; i++) {
        bool tokens = i % parts == 0;
        ranges[i] =
            (TokenRange){i / parts, tokens ? 0 : classes, tokens ? classes : logits->cols, -1};
    }
    top_k(g, logits, NULL, ranges, count, 1, candidates);
    for (int i = 0; i < count; i++) {
        best[i] = MAX(candidates[i].token - ranges[i].begin, 0);
    }
}

/* Called after each step of a walk, which finds one token at most. */
static void hand_on(const Search *search, Walk *walk)
{
    if (search->sink.take && walk->tokens.count > 0) {
        search->sink.take(search->sink.context, walk->latest, walk->last_emission);
        walk->tokens.count = 0;
    }
}

static void feed_ctc(Search *search, Frames frames)
{
    const Nemo *nemo = search->nemo;
    const Sequences *sequences = frames.sequences;
    AUTO_FREE int32_t *best = allocate(frames.x->rows, sizeof *best);
    best_outputs(search->g, &nemo->ctc_output, frames.x, FRAMES_PER_SLICE, best);
    for (int i = 0; i < search->count; i++) {
        for (int frame = 0; frame < sequences->lengths[i]; frame++) {
            ctc_walk(&search->walks[i], best + sequences->starts[i] + frame, 1, nemo->blank);
            hand_on(search, &search->walks[i]);
        }
    }
}

typedef struct Feeding {
    Search *search;
    Frames frames; /* at the joint's width */
} Feeding;

static bool choose(void *context, const Walk *walks, const int32_t *live, int count,
                   Choice *choices)
{
    const Feeding *feeding = context;
    const Search *search = feeding->search;
    const Nemo *nemo = search->nemo;
    const Sequences *sequences = feeding->frames.sequences;
    AUTO_FREE int32_t *rows = allocate(count, sizeof *rows);
    for (int i = 0; i < count; i++) {
        int w = live[i];
        int left = (int)(search->ends[w] - walks[w].frame);
        rows[i] = sequences->starts[w] + sequences->lengths[w] - left;
    }
    int parts = nemo->rules.duration_count ? 2 : 1;
    AUTO_FREE int32_t *best = allocate((size_t)count * parts, sizeof *best);
    Graph *g = search->g;
    Scope scope = scope_open(g);
    Tensor *logits = transducer_logits(g, &nemo->transducer, feeding->frames.x, rows,
                                       search->predictions.predicted, live, count);
    find_best(g, logits, nemo->blank + 1, parts, best);
    scope_close(g, scope, NULL);
    for (ptrdiff_t i = 0; i < count; i++) {
        choices[i] =
            (Choice){best[i * parts], parts == 2 ? nemo->rules.durations[best[2 * i + 1]] : 0};
    }
    return !g->failed;
}

static void emitted(void *context, const int32_t *who, const int32_t *tokens, int count)
{
    Search *search = ((const Feeding *)context)->search;
    predictions_advance(search->g, &search->nemo->transducer, &search->predictions, who, tokens,
                        count);
    for (int i = 0; i < count; i++) {
        hand_on(search, &search->walks[who[i]]);
    }
}

void search_feed(Search *search, Frames frames)
{
    const Nemo *nemo = search->nemo;
    for (int i = 0; i < search->count; i++) {
        search->ends[i] += frames.sequences->lengths[i];
    }
    if (search->ctc) {
        feed_ctc(search, frames);
        return;
    }
    Scope scope = scope_open(search->g);
    frames.x = linear(search->g, &nemo->transducer.from_encoder, frames.x);
    TransducerScorer scorer = {&(Feeding){search, frames}, choose, emitted, nemo->blank,
                               nemo->most_tokens};
    transducer_walk(&scorer, search->walks, search->ends, search->count);
    scope_close(search->g, scope, NULL);
}

static void write_transcript(const Nemo *nemo, const Walk *walk, double seconds,
                             Transcript *transcript)
{
    AUTO_FREE char *text = nemo_text(nemo, walk->tokens.items, walk->tokens.count);
    transcript_add(transcript, fmin(nemo_seconds(nemo, walk->first_emission), seconds),
                   fmin(nemo_seconds(nemo, walk->last_emission + 1), seconds), text);
}

/* Those examples that have frames, each in one piece. */
static void transcribe_clips(const Nemo *nemo, Graph *g, const Example *examples, int count,
                             const Loss *losses, Transcript *transcripts)
{
    const Model *model = &nemo->model;
    AUTO_FREE const Example **heard = allocate(count, sizeof(const Example *));
    int heard_count = 0;
    for (int i = 0; i < count; i++) {
        if (examples[i].frames > 0) {
            heard[heard_count++] = &examples[i];
        }
    }
    if (heard_count == 0) {
        return;
    }
    Frames frames = nemo_encode(nemo, g, heard, heard_count);
    if (losses) {
        nemo_score(nemo, g, frames, heard, losses);
    }
    for (int head = 0; head < model->head_count; head++) {
        AUTO(search_free) Search search = search_start(nemo, g, model->heads[head], heard_count);
        search_feed(&search, frames);
        for (int i = 0; i < heard_count; i++) {
            Transcript *own = &transcripts[(heard[i] - examples) * model->head_count + head];
            write_transcript(nemo, &search.walks[i], heard[i]->seconds, own);
        }
    }
    graph_reset(g);
}

bool nemo_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error)
{
    const Nemo *nemo = (const Nemo *)model;
    transcribe_clips(nemo, g, examples, count, losses, transcripts);
    bool ok = graph_check(g, error);
    for (ptrdiff_t i = 0; ok && i < count; i++) {
        ok =
            examples[i].features ||
            nemo_transcribe_long(nemo, g, &examples[i], &transcripts[i * model->head_count], error);
    }
    return ok;
}
