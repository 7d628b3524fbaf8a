/* Graves' (2012) beam search for a transducer whose blank is token 0, as ESPnet has it: hypotheses
 * with the same tokens are not merged. At each frame the best open hypothesis is expanded, until a
 * beam's worth have taken the blank and score above all that are still open.
 *
 * A model that hardly ever writes the blank would keep that going for ever, so here the expansions
 * at a frame are limited. */
#pragma once

#include "base/error.h"
#include "search/frames.h"
#include "search/nbest.h"

typedef struct TransducerBeamRules {
    int size; /* no more than the vocabulary counts */
    int nbest;
    double language_weight; /* 0 without a language model */
    bool normalise;         /* the results are ranked by their scores over their tokens plus 1 */
} TransducerBeamRules;

/* The networks keep their states in numbered slots. */
typedef struct TransducerBeamScorer {
    void *context;
    /* Slot `to` becomes slot `from` after the token. At the start those are -1 and the blank. */
    void (*advance)(void *context, int32_t from, int32_t to, int32_t token);
    /* Fills the log probabilities of all tokens; the language model's if it has weight. */
    bool (*score)(void *context, int frame, int32_t slot, float *joint, float *language,
                  Error *error);
    int vocabulary; /* at least 2 */
} TransducerBeamScorer;

int transducer_beam_slots(const TransducerBeamRules *rules, int vocabulary);

/* Fills an empty list, best first, and an empty walk with the first of it. The caller frees both
 * even after a failure. The hypotheses have `ended` unless the limit cut the work on a frame short.
 */
bool transducer_beam_search(const TransducerBeamRules *rules, const TransducerBeamScorer *scorer,
                            int frames, NBest *list, Walk *best, Error *error);
