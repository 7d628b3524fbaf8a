/* A transducer's prediction and joint networks (Graves, 2012), for training and for search. */
#pragma once

#include "nn/predictor.h"

typedef struct Transducer {
    Predictor predictor; /* its output has the joint's width, as from_encoder's has */
    Linear from_encoder;
    Joint joint;
} Transducer;

/* The predictor's part in the joint before each label and after the last: [labels + 1 for each of
 * `utterances`, joint width]. */
Tensor *transducer_predict(Graph *g, const Transducer *t, Labels labels,
                           const Sequences *utterances);

/* The joint's logits for row frames[i] of `encoded` with row rows[i] of `predicted`, both of the
 * joint's width. */
Tensor *transducer_logits(Graph *g, const Transducer *t, Tensor *encoded, const int32_t *frames,
                          Tensor *predicted, const int32_t *rows, int count);
