/* Transcribing a batch, greedily by CTC or with a beam search. */
#include <string.h>

#include "audio/quiet.h"
#include "base/log.h"
#include "data/stored.h"
#include "models/espnet/search.h"
#include "models/words.h"
#include "ops/decoding.h"
#include "ops/slices.h"
#include "search/ctc_align.h"

enum {
    LOGITS_PER_SLICE = 1 << 19, /* of the CTC head, which exist at a time */
    PREFIX_TABLES = 2, /* the search's own copy of CTC's scores may grow to so many times theirs */
};

enum { PIECE_SECONDS = 20 };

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
    int32_t *best = allocate(batch->encoded.frames->rows, sizeof *best);
    best_outputs(batch->g, &batch->espnet->ctc, batch->encoded.frames, slice_length(batch, 0),
                 best);
    return best;
}

static double frame_seconds(const Batch *batch, int i)
{
    return batch->examples[i].seconds / batch->encoded.sequences->lengths[i];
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
    const Sequences *sequences = batch->encoded.sequences;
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

static bool find_hypotheses(const Batch *batch, const float *ctc, NBest *lists, Error *error)
{
    const Espnet *espnet = batch->espnet;
    const Sequences *sequences = batch->encoded.sequences;
    Graph *g = batch->g;
    const BeamRules *rules = &espnet->search->rules;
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

static void align_words(const Batch *batch, int i, const float *ctc, const Tokens *tokens)
{
    const Sequences *sequences = batch->encoded.sequences;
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

static bool gives_frames(const Espnet *espnet, const Example *example)
{
    return example->frames > 0 && espnet->encoder->length(espnet->encoder, example->frames) > 0;
}

/* Adds what is said in the samples from `begin` to `end`. */
static bool transcribe_piece(const Espnet *espnet, Graph *g, const Utterance *utterance,
                             const Features *sound, size_t begin, size_t end, Transcript *whole,
                             Error *error)
{
    double rate = sound->shape.rate;
    SignalShape shape = sound->shape;
    shape.rows = end - begin;
    AUTO(features_free) Features input = features_new(shape);
    memcpy(input.values, sound->values + begin, shape.rows * sizeof *input.values);
    AUTO(example_free) Example piece = {utterance, .seconds = (double)shape.rows / rate};
    AUTO(transcript_free) Transcript part = {0};
    Batch batch = {espnet, g, &piece, &(Transcript *){&part}, 1};
    if (!espnet_process(espnet, &input, false, &piece, error) ||
        (gives_frames(espnet, &piece) && !transcribe_batch(&batch, NULL, error))) {
        return false;
    }
    double start = (double)begin / rate;
    for (size_t i = 0; i < part.segments.count; i++) {
        const Segment *segment = &part.segments.items[i];
        AUTO_FREE char *text =
            string_format("%s%s", espnet_writes_spaces(espnet) ? " " : "", segment->text);
        transcript_add(whole, start + segment->start, start + segment->end, text);
    }
    transcript_join_words(whole, &part, start, espnet_writes_spaces(espnet));
    whole->cut |= part.cut;
    return true;
}

/* An attention decoder's tokens have no times by which to join pieces that overlap, so none do. */
static bool transcribe_long(const Espnet *espnet, Graph *g, const Example *example,
                            Transcript *transcript, Error *error)
{
    const Model *model = &espnet->model;
    const Utterance *utterance = example->utterance;
    double window = (double)model->window_samples / model->sample_rate;
    if (row_has_features(utterance) || transcript->ranked) {
        return FAIL(error, "%s lasts %.1f s, and %s at most %.0f s; cut it into utterances",
                    utterance->audio.path, example->seconds,
                    transcript->ranked ? "--nbest takes" : "stored features may last", window);
    }
    AUTO(features_free) Features sound = {0};
    if (!espnet_read_input(espnet, utterance, &sound, error)) {
        return false;
    }
    notice("%s lasts %.0f s, so it is decoded in pieces of up to %d s, cut where it is quiet",
           utterance->audio.path, example->seconds, PIECE_SECONDS);
    for (size_t begin = 0, end; begin < sound.shape.rows; begin = end) {
        end = begin + quiet_piece_length(sound.values + begin, sound.shape.rows - begin,
                                         PIECE_SECONDS * (size_t)sound.shape.rate,
                                         (int)sound.shape.rate);
        if (!transcribe_piece(espnet, g, utterance, &sound, begin, end, transcript, error)) {
            return false;
        }
    }
    return true;
}

bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO_FREE Example *heard = allocate(count, sizeof *heard);
    AUTO_FREE Transcript **results = allocate(count, sizeof(Transcript *));
    Batch batch = {espnet, g, heard, results};
    for (int i = 0; i < count; i++) {
        const Utterance *utterance = examples[i].utterance;
        transcripts[i].ranked = espnet->search->rules.nbest > 1;
        bool timed = espnet->search->walks || espnet->search->aligns;
        transcripts[i].timing = timed ? TIMING_WORDS : TIMING_SEGMENTS;
        if (!examples[i].features && !g->device->rehearsing) {
            if (!transcribe_long(espnet, g, &examples[i], &transcripts[i], error)) {
                return utterance->list &&
                       FAIL_WITHIN(error, "%s:%d", utterance->list, utterance->line);
            }
        } else if (gives_frames(espnet, &examples[i])) {
            heard[batch.count] = examples[i];
            results[batch.count++] = &transcripts[i];
        }
    }
    return batch.count == 0 || transcribe_batch(&batch, losses, error);
}
