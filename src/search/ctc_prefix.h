/* How likely CTC's output is to begin with a prefix, or to be just that prefix (Watanabe et al.,
 * "Hybrid CTC/attention architecture for end-to-end speech recognition", 2017). All scores are
 * logarithms, and -infinity for what the frames cannot hold. */
#pragma once

#include "base/tokens.h"

/* Set the first four members, and leave the rest zero. */
typedef struct CtcScorer {
    const float *log_probabilities; /* [frames, vocabulary], borrowed */
    int frames;
    int vocabulary;
    int32_t blank;
    double **columns; /* each token's probabilities by frame, once it has been scored */
} CtcScorer;

void ctc_scorer_free(CtcScorer *scorer);

typedef struct CtcPrefix CtcPrefix;

/* The caller gives both to free(). `token` is not the blank. */
CtcPrefix *ctc_prefix_empty(const CtcScorer *scorer);
CtcPrefix *ctc_prefix_extend(const CtcScorer *scorer, const CtcPrefix *prefix, int32_t token);

/* That the output begins with the prefix and then `token`. It never holds the blank. */
double ctc_prefix_score(CtcScorer *scorer, const CtcPrefix *prefix, int32_t token);

/* That the output is the prefix and no more. */
double ctc_prefix_whole(const CtcScorer *scorer, const CtcPrefix *prefix);

/* That the output is these tokens, none of which is the blank. */
double ctc_text_score(const CtcScorer *scorer, const Tokens *tokens);
