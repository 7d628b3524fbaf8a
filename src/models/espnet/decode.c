/* Transcribing a batch, greedily by CTC or with a beam search. */
#include "models/espnet/search.h"
#include "ops/decoding.h"
#include "ops/slices.h"
#include "search/frames.h"

enum {
    LOGITS_PER_SLICE = 1 << 19, /* of the CTC head, which exist at a time */
    PREFIX_TABLES = 2, /* the search's own copy of CTC's scores may grow to so many times theirs */
};

/* The examples that give the encoder a frame. */
typedef struct Batch {
    const Espnet *espnet;
    Graph *g;
    const Example *examples;
    Transcript *const *transcripts;
    int count;
    Encoded encoded;
} Batch;

static int slice_length(const Batch *batch, int first)
{
    return MIN(CEIL_DIV(LOGITS_PER_SLICE, batch->espnet->classes),
               batch->encoded.frames->rows - first);
}

static Tensor *ctc_logits(const Batch *batch, int first, int count)
{
    Tensor *x = slice_rows(batch->g, batch->encoded.frames, first, count);
    return linear(batch->g, &batch->espnet->ctc, x);
}

/* For each frame. The caller frees them. */
static int32_t *best_ctc_tokens(const Batch *batch)
{
    Graph *g = batch->g;
    int32_t *best = allocate(batch->encoded.frames->rows, sizeof *best);
    for (int first = 0, count; (count = slice_length(batch, first)) > 0; first += count) {
        AUTO_FREE TokenRange *ranges = allocate(count, sizeof *ranges);
        AUTO_FREE Candidate *candidates = allocate(count, sizeof *candidates);
        for (int i = 0; i < count; i++) {
            ranges[i] = (TokenRange){i, 0, batch->espnet->classes, -1};
        }
        Scope scope = scope_open(g);
        top_k(g, ctc_logits(batch, first, count), NULL, ranges, count, 1, candidates);
        scope_close(g, scope, NULL);
        for (int i = 0; i < count; i++) {
            best[first + i] = MAX(candidates[i].token, BLANK);
        }
    }
    return best;
}

static void walk_ctc(const Batch *batch)
{
    const Sequences *sequences = batch->encoded.sequences;
    AUTO_FREE int32_t *best = best_ctc_tokens(batch);
    for (int i = 0; i < batch->count; i++) {
        Walk walk = {0};
        ctc_walk(&walk, best + sequences->starts[i], sequences->lengths[i], BLANK);
        AUTO_FREE char *text = espnet_text_of(batch->espnet, walk.tokens.items, walk.tokens.count);
        double frame = batch->examples[i].seconds / sequences->lengths[i];
        transcript_add(batch->transcripts[i], frame * (double)walk.first_emission,
                       frame * (double)(walk.last_emission + 1), text);
        tokens_free(&walk.tokens);
    }
}

/* [frames, classes]. They lie in the graph's arena, which the memory plan watches. */
static const float *ctc_scores(const Batch *batch)
{
    Graph *g = batch->g;
    size_t classes = batch->espnet->classes;
    bool rehearsing = g->device->rehearsing;
    size_t rows = (size_t)batch->encoded.frames->rows * (rehearsing ? 1 + PREFIX_TABLES : 1);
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

static bool find_hypotheses(const Batch *batch, NBest *lists, Error *error)
{
    const Espnet *espnet = batch->espnet;
    const Sequences *sequences = batch->encoded.sequences;
    Graph *g = batch->g;
    const BeamRules *rules = &espnet->search->rules;
    const float *ctc = rules->ctc_weight > 0 ? ctc_scores(batch) : NULL;
    AUTO_FREE BeamUtterance *utterances = allocate(batch->count, sizeof *utterances);
    for (int i = 0; i < batch->count; i++) {
        size_t first = (size_t)sequences->starts[i] * espnet->classes;
        utterances[i] = (BeamUtterance){sequences->lengths[i], ctc ? ctc + first : NULL};
    }
    Scorer networks = {g, .classes = espnet->classes};
    if (rules->ctc_weight < 1) {
        networks.decoder = espnet->decoder->begin(espnet->decoder, g, &batch->encoded);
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

static bool search_beams(const Batch *batch, Error *error)
{
    AUTO_FREE NBest *lists = allocate(batch->count, sizeof *lists);
    bool ok = find_hypotheses(batch, lists, error);
    for (int i = 0; i < batch->count; i++) {
        write_transcript(batch->espnet, &lists[i], batch->examples[i].seconds,
                         batch->transcripts[i]);
        nbest_free(&lists[i]);
    }
    return ok;
}

static bool transcribe_batch(Batch *batch, const Loss *losses, Error *error)
{
    const Espnet *espnet = batch->espnet;
    Graph *g = batch->g;
    batch->encoded = espnet_encode(espnet, g, batch->examples, batch->count, NULL);
    if (losses) {
        Scope scope = scope_open(g);
        espnet_losses_from(espnet, g, &batch->encoded, batch->examples, losses);
        scope_close(g, scope, NULL);
    }
    bool ok = true;
    if (espnet->search->walks) {
        walk_ctc(batch);
    } else {
        ok = search_beams(batch, error);
    }
    graph_reset(g);
    return ok && graph_check(g, error);
}

static bool refuse_long(const Model *model, const Example *example, Error *error)
{
    const Utterance *utterance = example->utterance;
    error_set(error,
              "%s lasts %.1f s, and an ESPnet model hears at most %.0f s at once; cut it into "
              "utterances",
              utterance->audio.path, example->seconds,
              (double)model->window_samples / model->sample_rate);
    return utterance->list && FAIL_WITHIN(error, "%s:%d", utterance->list, utterance->line);
}

bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO_FREE Example *heard = allocate(count, sizeof *heard);
    AUTO_FREE Transcript **results = allocate(count, sizeof(Transcript *));
    Batch batch = {espnet, g, heard, results};
    for (int i = 0; i < count; i++) {
        if (!examples[i].features && !g->device->rehearsing) {
            return refuse_long(model, &examples[i], error);
        }
        transcripts[i].ranked = espnet->search->rules.nbest > 1;
        if (examples[i].frames > 0 &&
            espnet->encoder->length(espnet->encoder, examples[i].frames) > 0) {
            heard[batch.count] = examples[i];
            results[batch.count++] = &transcripts[i];
        }
    }
    return batch.count == 0 || transcribe_batch(&batch, losses, error);
}
