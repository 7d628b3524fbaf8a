/* A recurrent network that reads tokens: a transducer's prediction network, or a language model. */
#pragma once

#include "ops/alignment.h"
#include "ops/recurrent.h"

enum { MAX_PREDICTOR_LAYERS = 64 };

typedef struct Predictor {
    Tensor *embedding;
    /* Before the first token the input is the embedding's row 0, which does not learn from that.
     * Otherwise it is zeros. */
    bool starts_from_row_0;
    float embedding_dropout;
    Rnn layers[MAX_PREDICTOR_LAYERS];
    int layer_count;
    float dropout; /* after each layer */
    Linear output;
} Predictor;

/* What `output` takes before each label and after the last: labels + 1 rows for each utterance. */
Tensor *predictor_read(Graph *g, const Predictor *p, Labels labels, const Sequences *utterances);

/* Where the predictor stands, in a row for each hypothesis of a search. It outlasts the graph's
 * resets. */
typedef struct Predictions {
    RnnState layers[MAX_PREDICTOR_LAYERS];
    Tensor *predicted; /* the outputs */
} Predictions;

/* Rows that are yet to be filled. */
Predictions predictions_hold(Graph *g, const Predictor *p, int count);
/* Rows that stand before the first token. */
Predictions predictions_new(Graph *g, const Predictor *p, int count);
void predictions_free(Graph *g, Predictions *predictions);

/* Row to[i] becomes row from[i] after tokens[i]. A negative `from` has read nothing. */
void predictions_advance(Graph *g, const Predictor *p, Predictions *predictions,
                         const int32_t *from, const int32_t *to, const int32_t *tokens, int count);
