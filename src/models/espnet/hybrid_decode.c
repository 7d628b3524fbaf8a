/* Decoding with CTC and an attention decoder: greedily by CTC, or with a beam search. */
#include "models/espnet/hybrid.h"
#include "models/espnet/search.h"
#include "models/words.h"
#include "ops/decoding.h"
#include "ops/slices.h"
#include "search/ctc_align.h"

enum {
    LOGITS_PER_SLICE = 1 << 19, /* of the CTC head, which exist at a time */
    PREFIX_TABLES = 2, /* the search's own copy of CTC's scores may grow to so many times theirs */
};

static int slice_length(const Batch *batch, int first)
{
    return MIN(CEIL_DIV(LOGITS_PER_SLICE, batch->espnet->classes),
               batch->encoded.items[0].frames->rows - first);
}

static Tensor *ctc_logits(const Batch *batch, int first, int count)
{
    Tensor *x = slice_rows(batch->g, batch->encoded.items[0].frames, first, count);
    return linear(batch->g, &batch->espnet->ctc, x);
}

/* For each frame. The caller frees them. */
static int32_t *best_ctc_tokens(const Batch *batch)
{
    int32_t *best = allocate(batch->encoded.items[0].frames->rows, sizeof *best);
    best_outputs(batch->g, &batch->espnet->ctc, batch->encoded.items[0].frames,
                 slice_length(batch, 0), best);
    return best;
}

static double frame_seconds(const Batch *batch, int i)
{
    return batch->examples[i].seconds / batch->encoded.items[0].sequences->lengths[i];
}

static char *spell(const void *espnet, const int32_t *tokens, size_t count)
{
    return espnet_text_of(espnet, tokens, count);
}

static void add_words(const Batch *batch, int i, const Walk *walk)
{
    words_from_walk(batch->transcripts[i], walk,
                    (WordSource){batch->espnet, spell, frame_seconds(batch, i)});
}

static void walk_ctc(const Batch *batch)
{
    const Sequences *sequences = batch->encoded.items[0].sequences;
    AUTO_FREE int32_t *best = best_ctc_tokens(batch);
    for (int i = 0; i < batch->count; i++) {
        AUTO(walk_free) Walk walk = {0};
        ctc_walk(&walk, best + sequences->starts[i], sequences->lengths[i], BLANK);
        AUTO_FREE char *text = espnet_text_of(batch->espnet, walk.tokens.items, walk.tokens.count);
        double frame = frame_seconds(batch, i);
        FrameSpan extent = walk_extent(&walk);
        transcript_add(batch->transcripts[i], frame * (double)extent.first,
                       frame * (double)extent.end, text);
        add_words(batch, i, &walk);
    }
}

/* [frames, classes]. They lie in the graph's arena, which the memory plan watches. */
static const float *ctc_scores(const Batch *batch)
{
    Graph *g = batch->g;
    size_t classes = batch->espnet->classes;
    bool rehearsing = g->device->rehearsing;
    size_t rows =
        (size_t)batch->encoded.items[0].frames->rows * (rehearsing ? 1 + PREFIX_TABLES : 1);
    float *scores = arena_allocate(&g->arena, rows * classes, sizeof *scores);
    for (int first = 0, count; (count = slice_length(batch, first)) > 0; first += count) {
        Scope scope = scope_open(g);
        Tensor *logits = ctc_logits(batch, first, count);
        if (!rehearsing) {
            download_log_probabilities(g, logits, scores + first * classes);
        }
        scope_close(g, scope, NULL);
    }
    return scores;
}

static void close_stepper(Stepper *stepper, Graph *g)
{
    if (stepper) {
        stepper->close(stepper, g);
    }
}

static bool find_hypotheses(const Batch *batch, const float *ctc, NBest *lists, Error *error)
{
    const Espnet *espnet = batch->espnet;
    const Sequences *sequences = batch->encoded.items[0].sequences;
    Graph *g = batch->g;
    const BeamRules *rules = &espnet->search->rules;
    AUTO_FREE BeamUtterance *utterances = allocate(batch->count, sizeof *utterances);
    for (int i = 0; i < batch->count; i++) {
        size_t first = (size_t)sequences->starts[i] * espnet->classes;
        utterances[i] = (BeamUtterance){sequences->lengths[i], ctc ? ctc + first : NULL};
    }
    Scorer networks = {g, .classes = espnet->classes};
    if (rules->ctc_weight < 1) {
        networks.decoder = espnet->decoder->begin(espnet->decoder, g, &batch->encoded.items[0]);
    }
    if (rules->language_weight != 0) {
        networks.language = language_model_begin(espnet->search->language, g);
    }
    BeamScorer scorer = scorer_for_beam(&networks);
    bool ok = graph_check(g, error);
    if (ok && g->device->rehearsing) {
        ok = beam_rehearse(rules, &scorer, utterances, batch->count, error);
    } else if (ok) {
        ok = beam_search(rules, &scorer, utterances, batch->count, lists, error);
    }
    close_stepper(networks.language, g);
    close_stepper(networks.decoder, g);
    return ok;
}

static void write_transcript(const Espnet *espnet, NBest *list, double seconds,
                             Transcript *transcript)
{
    for (size_t i = 0; i < list->count; i++) {
        BeamHypothesis *hypothesis = &list->items[i];
        const Tokens *tokens = &hypothesis->tokens;
        AUTO_FREE char *text = espnet_text_of(espnet, tokens->items, tokens->count);
        if (i == 0) {
            transcript_add(transcript, 0, seconds, text);
            transcript->cut = !hypothesis->ended;
        }
        if (transcript->ranked) {
            transcript_add_alternative(transcript, text, tokens, hypothesis->score);
        }
    }
}

static void align_words(const Batch *batch, int i, const float *ctc, const Tokens *tokens)
{
    const Sequences *sequences = batch->encoded.items[0].sequences;
    int classes = batch->espnet->classes;
    CtcScorer scorer = {ctc + (size_t)sequences->starts[i] * classes, sequences->lengths[i],
                        classes, BLANK};
    AUTO(walk_free) Walk walk = {0};
    if (ctc_align(&scorer, tokens, &walk)) {
        add_words(batch, i, &walk);
    } else {
        batch->transcripts[i]->timing = TIMING_FAILED;
    }
}

static bool search_beams(const Batch *batch, Error *error)
{
    AUTO_FREE NBest *lists = allocate(batch->count, sizeof *lists);
    const Search *search = batch->espnet->search;
    const float *ctc = search->rules.ctc_weight > 0 ? ctc_scores(batch) : NULL;
    bool ok = find_hypotheses(batch, ctc, lists, error);
    for (int i = 0; i < batch->count; i++) {
        write_transcript(batch->espnet, &lists[i], batch->examples[i].seconds,
                         batch->transcripts[i]);
        if (ok && search->aligns && lists[i].count > 0) {
            align_words(batch, i, ctc, &lists[i].items[0].tokens);
        }
        nbest_free(&lists[i]);
    }
    return ok;
}

bool hybrid_decode(const Batch *batch, Error *error)
{
    if (!batch->espnet->search->walks) {
        return search_beams(batch, error);
    }
    walk_ctc(batch);
    return true;
}
