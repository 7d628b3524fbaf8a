/* Greedy decoding with either head. */
#include "models/nemo/nemo.h"
#include "models/transcriber.h"
#include "models/transducer_greedy.h"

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

void search_feed(Search *search, Frames frames)
{
    const Nemo *nemo = search->nemo;
    for (int i = 0; i < search->count; i++) {
        search->ends[i] += frames.sequences->lengths[i];
    }
    if (search->ctc) {
        ctc_head_walk(search->g, &nemo->ctc_head, frames, search->walks);
        return;
    }
    GreedyTransducer greedy = {&nemo->transducer, &nemo->rules, nemo->blank, nemo->most_tokens,
                               &search->predictions};
    transducer_feed(search->g, &greedy, frames.x, frames.sequences, search->walks, search->ends);
}

static bool decode(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error)
{
    const Nemo *nemo = (const Nemo *)model;
    Frames frames = nemo_encode(nemo, g, clips->examples, clips->count);
    if (losses) {
        nemo_score(nemo, g, frames, clips->examples, losses);
    }
    for (int head = 0; head < model->head_count; head++) {
        AUTO(search_free) Search search = search_start(nemo, g, model->heads[head], clips->count);
        search_feed(&search, frames);
        for (int i = 0; i < clips->count; i++) {
            transcript_from_walk(&clips->transcripts[i][head], &search.walks[i],
                                 nemo_word_source(nemo), clips->examples[i].seconds);
        }
    }
    return graph_check(g, error);
}

bool nemo_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error)
{
    Transcriber transcriber = {TIMING_WORDS, decode, .decode_long = nemo_transcribe_long};
    return transcribe_batch(&transcriber, model, g, examples, count, losses, transcripts, error);
}
