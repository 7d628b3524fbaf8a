/* The networks' side of a transducer's greedy search, for every family that has one. */
#pragma once

#include "nn/transducer.h"
#include "search/frames.h"

typedef struct GreedyTransducer {
    const Transducer *networks;
    const TransducerRules *rules;
    int32_t blank;
    int most_tokens;          /* at one frame */
    Predictions *predictions; /* a row for each walk */
} GreedyTransducer;

/* Takes each walk through its sequence of the encoder's frames, which ends at its frame in `ends`.
 */
void transducer_feed(Graph *g, const GreedyTransducer *greedy, Tensor *frames,
                     const Sequences *sequences, Walk *walks, const int64_t *ends);
