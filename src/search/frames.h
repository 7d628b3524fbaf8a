/* Greedy search for models that walk through the frames: CTC and transducers. A walk can stop at
 * any frame and go on when more have arrived. */
#pragma once

#include <stdbool.h>

#include "base/tokens.h"

/* A token's frames: CTC's run of it, or the one where a transducer emits it, with any duration. */
typedef struct FrameSpan {
    int64_t first;
    int64_t end;
} FrameSpan;

/* All zeros is a walk that has not begun. It can go on after its two lists have been emptied. */
typedef struct Walk {
    Tokens tokens;
    ARRAY(FrameSpan) spans; /* one for each token */
    int64_t frame;          /* the next to look at */
    int repeats; /* CTC: 1 if the frame before had the latest token. Otherwise, tokens at `frame` */
    int32_t latest;
} Walk;

void walk_free(Walk *walk);

/* From the frame at which the first token was emitted through that of the last; empty without any.
 */
FrameSpan walk_extent(const Walk *walk);

/* Takes the best token of each of the next `count` frames. */
void ctc_walk(Walk *walk, const int32_t *best, int count, int32_t blank);

typedef struct Choice {
    int32_t token;
    int duration; /* the frames that it covers; 0 for a plain transducer */
} Choice;

typedef struct TransducerScorer {
    void *context;
    /* Sets choices[i] to the best of walks[live[i]] at its frame. Returns false to end the search.
     */
    bool (*choose)(void *context, const Walk *walks, const int32_t *live, int count,
                   Choice *choices);
    /* Tells the predictor of walk who[i] about tokens[i]. */
    void (*emitted)(void *context, const int32_t *who, const int32_t *tokens, int count);
    int32_t blank;
    int most_tokens; /* at one frame */
} TransducerScorer;

/* Takes each walk up to its frame in `ends`, or past it if a duration leads there. */
void transducer_walk(const TransducerScorer *scorer, Walk *walks, const int64_t *ends, int count);
