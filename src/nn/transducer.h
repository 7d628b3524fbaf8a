/* A transducer's prediction and joint networks (Graves, 2012), for training and for search. */
#pragma once

#include "ops/alignment.h"
#include "ops/recurrent.h"

enum { MAX_PREDICTOR_LAYERS = 8 };

typedef struct Transducer {
    Tensor *embedding; /* before the first token the input is zeros */
    Rnn layers[MAX_PREDICTOR_LAYERS];
    int layer_count;
    float dropout;       /* after each layer */
    Linear from_encoder; /* both to the joint's width */
    Linear from_predictor;
    Joint joint;
} Transducer;

/* The predictor's part in the joint before each label and after the last: [labels + 1 for each of
 * `utterances`, joint width]. */
Tensor *transducer_predict(Graph *g, const Transducer *t, Labels labels,
                           const Sequences *utterances);

/* Where the predictor stands for each utterance of a search. It outlasts the graph's resets. */
typedef struct Predictions {
    RnnState layers[MAX_PREDICTOR_LAYERS];
    Tensor *predicted;
} Predictions;

/* Before the first token. */
Predictions predictions_new(Graph *g, const Transducer *t, int count);
void predictions_free(Graph *g, Predictions *predictions);

/* Feeds tokens[i] to utterance who[i]. */
void predictions_advance(Graph *g, const Transducer *t, Predictions *predictions,
                         const int32_t *who, const int32_t *tokens, int count);

/* The joint's logits for row frames[i] of `encoded` with row rows[i] of `predicted`, both of the
 * joint's width. */
Tensor *transducer_logits(Graph *g, const Transducer *t, Tensor *encoded, const int32_t *frames,
                          Tensor *predicted, const int32_t *rows, int count);
