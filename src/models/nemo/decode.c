/* Greedy decoding with either head. */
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
        walk_free(&search->walks[i]);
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

static void feed_ctc(Search *search, Frames frames)
{
    const Nemo *nemo = search->nemo;
    const Sequences *sequences = frames.sequences;
    AUTO_FREE int32_t *best = allocate(frames.x->rows, sizeof *best);
    best_outputs(search->g, &nemo->ctc_output, frames.x, FRAMES_PER_SLICE, best);
    for (int i = 0; i < search->count; i++) {
        ctc_walk(&search->walks[i], best + sequences->starts[i], sequences->lengths[i],
                 nemo->blank);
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
            nemo_write_clip(nemo, &search.walks[i], heard[i]->seconds, own);
        }
    }
    graph_reset(g);
}

bool nemo_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error)
{
    const Nemo *nemo = (const Nemo *)model;
    for (int i = 0; i < count * model->head_count; i++) {
        transcripts[i].timing = TIMING_WORDS;
    }
    transcribe_clips(nemo, g, examples, count, losses, transcripts);
    bool ok = graph_check(g, error);
    for (ptrdiff_t i = 0; ok && i < count; i++) {
        ok =
            examples[i].features ||
            nemo_transcribe_long(nemo, g, &examples[i], &transcripts[i * model->head_count], error);
    }
    return ok;
}
