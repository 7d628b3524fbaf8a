/* Choosing a row's best tokens on the host. */
#include "search/beam.h"

static double rank_of(const BeamStep *step, Offer offer)
{
    return offer.decoder + (step->language_share ? step->language_share * offer.language : 0);
}

void beam_offer(const BeamScorer *scorer, const BeamStep *step, int row, const float *decoder,
                const float *language)
{
    Offer *best = step->offers + (size_t)row * step->width;
    bool sorted = step->width < scorer->vocabulary;
    for (int32_t token = 0; token < scorer->vocabulary; token++) {
        Offer offer = {token, step->needs_decoder ? decoder[token] : 0,
                       step->needs_language ? language[token] : 0};
        if (token == scorer->end_token) {
            step->ends[row] = offer;
        }
        int place = MIN(token, step->width);
        for (; sorted && place > 0 && rank_of(step, offer) > rank_of(step, best[place - 1]);
             place--) {
            if (place < step->width) {
                best[place] = best[place - 1];
            }
        }
        if (place < step->width) {
            best[place] = offer;
        }
    }
}
