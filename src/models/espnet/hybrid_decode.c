/* Decoding with CTC and an attention decoder: greedily by CTC, or with a beam search. */
#include <math.h>

#include "models/espnet/hybrid.h"
#include "models/espnet/search.h"
#include "models/words.h"
#include "ops/slices.h"
#include "search/ctc_align.h"

enum {
    LOGITS_PER_SLICE = 1 << 19, /* of the CTC head, which exist at a time */
    PREFIX_TABLES = 2, /* the search's own copy of CTC's scores may grow to so many times theirs */
};

static const Encoded *stream_of(const Batch *batch, int head)
{
    return &batch->encoded.items[batch->espnet->search->heads[head].stream];
}

static int slice_length(const Batch *batch, const Tensor *frames, int first)
{
    return MIN(CEIL_DIV(LOGITS_PER_SLICE, batch->espnet->classes), frames->rows - first);
}

/* [frames, classes]. They lie in the graph's arena, which the memory plan watches. */
static const float *head_scores(const Batch *batch, int head)
{
    Graph *g = batch->g;
    Tensor *frames = stream_of(batch, head)->frames;
    const Search *search = batch->espnet->search;
    size_t classes = batch->espnet->classes;
    bool rehearsing = g->device->rehearsing;
    size_t rows = (size_t)frames->rows * (rehearsing && !search->walks ? 1 + PREFIX_TABLES : 1);
    float *scores = arena_allocate(&g->arena, rows * classes, sizeof *scores);
    for (int first = 0, count; (count = slice_length(batch, frames, first)) > 0; first += count) {
        Scope scope = scope_open(g);
        Tensor *logits =
            linear(g, &search->heads[head].ctc->output, slice_rows(g, frames, first, count));
        if (!rehearsing) {
            download_log_probabilities(g, logits, scores + first * classes);
        }
        scope_close(g, scope, NULL);
    }
    return scores;
}

/* What a search needs of each utterance, with CTC's scores or without. The caller frees the list.
 */
static BeamUtterance *utterances_of(const Batch *batch, bool scored)
{
    const Espnet *espnet = batch->espnet;
    int count = scored ? espnet->search->head_count : 0;
    BeamHead *heads = arena_allocate(&batch->g->arena, (size_t)batch->count * count, sizeof *heads);
    for (int head = 0; head < count; head++) {
        const float *scores = head_scores(batch, head);
        const Sequences *sequences = stream_of(batch, head)->sequences;
        for (int i = 0; i < batch->count; i++) {
            heads[i * count + head] =
                (BeamHead){scores + (size_t)sequences->starts[i] * espnet->classes,
                           sequences->lengths[i], espnet->search->heads[head].weight};
        }
    }
    BeamUtterance *utterances = allocate(batch->count, sizeof *utterances);
    for (int i = 0; i < batch->count; i++) {
        int frames = INT_MAX;
        for (int stream = 0; stream < espnet->input_count; stream++) {
            frames = MIN(frames, batch->encoded.items[stream].sequences->lengths[i]);
        }
        utterances[i] = (BeamUtterance){frames, heads + (size_t)i * count, count};
    }
    return utterances;
}

static CtcScorer scorer_of(const Batch *batch, const BeamHead *head)
{
    return (CtcScorer){head->scores, head->frames, batch->espnet->classes, BLANK};
}

static char *spell(const void *espnet, const int32_t *tokens, size_t count)
{
    return espnet_text_of(espnet, tokens, count);
}

static WordSource word_source(const Batch *batch, int i, int head)
{
    int frames = stream_of(batch, head)->sequences->lengths[i];
    return (WordSource){batch->espnet, spell, batch->examples[i].seconds / frames};
}

static void write_walk(const Batch *batch, int i, int head, const Walk *walk)
{
    transcript_from_walk(batch->transcripts[i], walk, word_source(batch, i, head),
                         batch->examples[i].seconds);
}

void espnet_write_walk(const Batch *batch, int i, const Walk *walk)
{
    write_walk(batch, i, 0, walk);
}

/* The head whose path all heads together find likeliest. Its walks are `stride` apart. */
static int likeliest_head(const Batch *batch, const BeamUtterance *utterance, const Walk *walks,
                          size_t stride)
{
    int best = 0;
    double best_score = -INFINITY;
    for (int head = 0; head < utterance->head_count; head++) {
        double score = 0;
        for (int judge = 0; judge < utterance->head_count; judge++) {
            CtcScorer scorer = scorer_of(batch, &utterance->heads[judge]);
            score += utterance->heads[judge].weight *
                     ctc_text_score(&scorer, &walks[head * stride].tokens);
        }
        if (score > best_score) {
            best = head;
            best_score = score;
        }
    }
    return best;
}

/* The frames of several heads need not line up, so there is no joint best path. */
static void walk_ctc(const Batch *batch)
{
    int heads = batch->espnet->search->head_count;
    size_t count = batch->count;
    AUTO_FREE Walk *walks = allocate(heads * count, sizeof *walks);
    for (int head = 0; head < heads; head++) {
        ctc_head_walk(batch->g, batch->espnet->search->heads[head].ctc,
                      encoded_frames(stream_of(batch, head)), walks + head * count);
    }
    AUTO_FREE BeamUtterance *utterances = utterances_of(batch, heads > 1);
    for (int i = 0; i < batch->count; i++) {
        int head = likeliest_head(batch, &utterances[i], walks + i, count);
        write_walk(batch, i, head, &walks[head * count + i]);
    }
    for (size_t i = 0; i < heads * count; i++) {
        walk_free(&walks[i]);
    }
}

static void close_stepper(Stepper *stepper, Graph *g)
{
    if (stepper) {
        stepper->close(stepper, g);
    }
}

static bool find_hypotheses(const Batch *batch, const BeamUtterance *utterances, NBest *lists,
                            Error *error)
{
    const Espnet *espnet = batch->espnet;
    Graph *g = batch->g;
    const BeamRules *rules = &espnet->search->rules;
    Scorer networks = {g, .classes = espnet->classes};
    if (rules->ctc_weight < 1) {
        networks.decoder = espnet->decoder->begin(espnet->decoder, g, batch->encoded.items);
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

void espnet_write_alternatives(const Batch *batch, int i, const NBest *list)
{
    Transcript *transcript = batch->transcripts[i];
    transcript->cut = !list->items[0].ended;
    for (size_t k = 0; transcript->ranked && k < list->count; k++) {
        const Tokens *tokens = &list->items[k].tokens;
        AUTO_FREE char *text = espnet_text_of(batch->espnet, tokens->items, tokens->count);
        transcript_add_alternative(transcript, text, tokens, list->items[k].score);
    }
}

static void write_hypotheses(const Batch *batch, int i, const NBest *list)
{
    const Tokens *best = &list->items[0].tokens;
    AUTO_FREE char *text = espnet_text_of(batch->espnet, best->items, best->count);
    transcript_add(batch->transcripts[i], 0, batch->examples[i].seconds, text);
    espnet_write_alternatives(batch, i, list);
}

static void align_words(const Batch *batch, int i, const BeamHead *heaviest, const Tokens *tokens)
{
    CtcScorer scorer = scorer_of(batch, heaviest);
    AUTO(walk_free) Walk walk = {0};
    if (ctc_align(&scorer, tokens, &walk)) {
        words_from_walk(batch->transcripts[i], &walk, word_source(batch, i, 0));
    } else {
        batch->transcripts[i]->timing = TIMING_FAILED;
    }
}

static bool search_beams(const Batch *batch, Error *error)
{
    AUTO_FREE NBest *lists = allocate(batch->count, sizeof *lists);
    const Search *search = batch->espnet->search;
    AUTO_FREE BeamUtterance *utterances = utterances_of(batch, search->rules.ctc_weight > 0);
    bool ok = find_hypotheses(batch, utterances, lists, error);
    for (int i = 0; i < batch->count; i++) {
        if (lists[i].count > 0) {
            write_hypotheses(batch, i, &lists[i]);
        }
        if (ok && search->aligns && lists[i].count > 0) {
            align_words(batch, i, utterances[i].heads, &lists[i].items[0].tokens);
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
