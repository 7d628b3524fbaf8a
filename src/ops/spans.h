/* The ops of attention for one step of a recurrent decoder. Each query looks at the frames of its
 * utterance, which it may share with other queries. A pair of a query and one of its frames is a
 * place, and a tensor of places has those of each query end to end. All tensors are f32. */
#pragma once

#include "ops/dense.h"

/* What each query looks at. It lasts as a graph_constant does. */
typedef struct Outlook {
    int count;
    int places;
    int frames;  /* of all utterances */
    bool shared; /* some utterance has several queries; frames can then have no gradient */
    const int32_t *lengths;
    const int32_t *first_places;
    Views views; /* the same on the device */
} Outlook;

/* Query i looks at sequence utterances[i], which is not empty. Those of one are together. */
Outlook outlook_new(Graph *g, const Sequences *frames, const int32_t *utterances, int count);

/* For each place, query . key: [places, 1]. */
Tensor *dot_scores(Graph *g, const Outlook *outlook, Tensor *queries, Tensor *keys);

typedef struct Additive {
    Linear vector;      /* [1, width], with a bias */
    Tensor *cue_weight; /* [width, cues]; NULL without cues */
} Additive;

/* For each place, vector(tanh(query + key + cue_weight cues)). `cues` has a row for each place, or
 * is NULL. The tanh is never in memory. */
Tensor *additive_scores(Graph *g, const Additive *layer, const Outlook *outlook, Tensor *queries,
                        Tensor *keys, Tensor *cues);

/* softmax(scale * scores) over each query's places, for a scale above 0. */
Tensor *span_softmax(Graph *g, const Outlook *outlook, Tensor *scores, float scale);

/* For each query, the sum of its frames' values times its places' weights. */
Tensor *span_sums(Graph *g, const Outlook *outlook, Tensor *weights, Tensor *values);

/* For each query, the largest of each column among its places. */
Tensor *span_maxima(Graph *g, const Outlook *outlook, Tensor *x);

/* For each place and each column of x in turn, the values from `reach` places before it to as many
 * after, with zeros beyond the query's own. A linear layer on these is a convolution. */
Tensor *span_windows(Graph *g, const Outlook *outlook, Tensor *x, int reach);
