/* Greedy decoding with either head. */
#include "models/nemo/nemo.h"
#include "models/transducer_greedy.h"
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
        search.predictions = predictions_new(g, &nemo->transducer.predictor, count);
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
    GreedyTransducer greedy = {&nemo->transducer, &nemo->rules, nemo->blank, nemo->most_tokens,
                               &search->predictions};
    transducer_feed(search->g, &greedy, frames.x, frames.sequences, search->walks, search->ends);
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
