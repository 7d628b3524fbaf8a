/* One step of a beam search: runs the networks, and brings back the tokens that the search tries.
 */
#include <math.h>

#include "models/espnet/search.h"
#include "ops/decoding.h"
#include "ops/pointwise.h"

static void log_softmax(float *values, int count)
{
    float most = -INFINITY;
    for (int i = 0; i < count; i++) {
        most = MAX(most, values[i]);
    }
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += expf(values[i] - most);
    }
    float log_sum = (float)log(sum);
    for (int i = 0; i < count; i++) {
        values[i] = values[i] - most - log_sum;
    }
}

void download_log_probabilities(Graph *g, const Tensor *logits, float *to)
{
    size_t row_bytes = logits->stride * dtype_size(logits->dtype);
    AUTO_FREE char *bytes = allocate(logits->rows, row_bytes);
    graph_download(g, bytes, logits->data, logits->rows * row_bytes);
    for (int row = 0; row < logits->rows; row++, to += logits->cols) {
        dtype_to_f32(logits->dtype, bytes + row * row_bytes, to, logits->cols);
        log_softmax(to, logits->cols);
    }
}

/* The caller frees them. NULL gives NULL. */
static float *all_scores(Graph *g, const Tensor *logits)
{
    if (!logits) {
        return NULL;
    }
    float *scores = allocate(tensor_elements(logits), sizeof *scores);
    download_log_probabilities(g, logits, scores);
    return scores;
}

static void offer_all(Scorer *scorer, const BeamStep *step, const Tensor *decoder,
                      const Tensor *language)
{
    BeamScorer beam = scorer_for_beam(scorer);
    AUTO_FREE float *decoder_scores = all_scores(scorer->g, decoder);
    AUTO_FREE float *language_scores = all_scores(scorer->g, language);
    for (int row = 0; row < step->count; row++) {
        size_t first = (size_t)row * scorer->classes;
        beam_offer(&beam, step, row, decoder ? decoder_scores + first : NULL,
                   language ? language_scores + first : NULL);
    }
}

/* Logits rank a row's tokens as their log probabilities do. */
static void choose_tokens(const Scorer *scorer, const BeamStep *step, const Tensor *ranking)
{
    AUTO_FREE TokenRange *ranges = allocate(step->count, sizeof *ranges);
    AUTO_FREE Candidate *best = allocate((size_t)step->count * step->width, sizeof *best);
    for (int row = 0; row < step->count; row++) {
        ranges[row] = (TokenRange){row, 0, scorer->classes, -1};
        step->ends[row] = (Offer){scorer->classes - 1};
    }
    top_k(scorer->g, ranking, NULL, ranges, step->count, step->width, best);
    for (int i = 0; i < step->count * step->width; i++) {
        step->offers[i] = (Offer){best[i].token};
    }
}

/* A row's offers, and after them its ending. */
static Offer *offer_at(const BeamStep *step, int row, int place)
{
    return place < step->width ? &step->offers[row * step->width + place] : &step->ends[row];
}

/* A range of one token gives its logit, and a last one of the whole row what to take from that. */
static void score_tokens(const Scorer *scorer, const BeamStep *step, const Tensor *logits,
                         bool of_language)
{
    int each = step->width + 2;
    int count = step->count * each;
    AUTO_FREE TokenRange *ranges = allocate(count, sizeof *ranges);
    AUTO_FREE Candidate *found = allocate(count, sizeof *found);
    for (int row = 0; row < step->count; row++) {
        for (int place = 0; place <= step->width; place++) {
            int32_t token = MAX(offer_at(step, row, place)->token, 0);
            ranges[row * each + place] = (TokenRange){row, token, token + 1, -1};
        }
        ranges[row * each + each - 1] = (TokenRange){row, 0, scorer->classes, -1};
    }
    top_k(scorer->g, logits, NULL, ranges, count, 1, found);
    for (int row = 0; row < step->count; row++) {
        const Candidate *own = found + (size_t)row * each;
        for (int place = 0; place <= step->width; place++) {
            Offer *offer = offer_at(step, row, place);
            float *score = of_language ? &offer->language : &offer->decoder;
            *score = own[place].logit - own[each - 1].log_sum;
        }
    }
}

static void offer_best(const Scorer *scorer, const BeamStep *step, Tensor *decoder,
                       Tensor *language)
{
    float share = (float)step->language_share;
    choose_tokens(scorer, step,
                  share != 0 ? add_scaled(scorer->g, decoder, language, share) : decoder);
    score_tokens(scorer, step, decoder, false);
    if (language) {
        score_tokens(scorer, step, language, true);
    }
}

static Tensor *next_logits(Stepper *stepper, Graph *g, const BeamStep *step)
{
    return stepper ? stepper->step(stepper, g, step->rows, step->count) : NULL;
}

static bool score(void *context, const BeamStep *step, Error *error)
{
    Scorer *scorer = context;
    Graph *g = scorer->g;
    Scope scope = scope_open(g);
    Tensor *decoder = next_logits(scorer->decoder, g, step);
    Tensor *language = next_logits(scorer->language, g, step);
    if (decoder && step->width < scorer->classes) {
        offer_best(scorer, step, decoder, language);
    } else {
        offer_all(scorer, step, decoder, language);
    }
    scope_close(g, scope, NULL);
    return graph_check(g, error);
}

BeamScorer scorer_for_beam(Scorer *scorer)
{
    return (BeamScorer){scorer, score, scorer->classes, scorer->classes - 1, BLANK};
}
