/* The hypotheses that a beam search has finished. */
#pragma once

#include <stdbool.h>

#include "base/tokens.h"

typedef struct BeamHypothesis {
    Tokens tokens; /* without the end token */
    bool ended;    /* by itself, rather than at the limit, where no end token is scored */
    double score;
    double decoder; /* the log probabilities in the score, before their weights */
    double ctc;
    double language;
} BeamHypothesis;

typedef ARRAY(BeamHypothesis) NBest;

void nbest_free(NBest *list);

/* Keeps the `most` best, best first. Among equals the earlier stays ahead. */
void nbest_keep(NBest *list, size_t most);

/* Replaces `whole` by the `most` best ways to follow one of its hypotheses with one of `part`,
 * their scores added. Both are best first. An empty `whole` counts as one hypothesis of nothing. */
void nbest_extend(NBest *whole, const NBest *part, size_t most);

/* End detection: whether each of the three lengths up to `length` has hypotheses, and all of those
 * score far below the best. */
bool nbest_is_hopeless(const NBest *list, int length);
