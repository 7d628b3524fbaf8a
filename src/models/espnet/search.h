/* What the files of ESPnet's decoding share. */
#pragma once

#include "models/espnet/espnet.h"

/* language_model.c: the recurrent models of ESPnet's lm_train.py. */

typedef struct LanguageModel LanguageModel;

/* Reads the weights onto the host. `description` is its model.json, or NULL for the one beside it;
 * `flag` is the option that names that. Its vocabulary must be `tokens`. */
LanguageModel *language_model_open(const char *path, const char *description, const char *flag,
                                   const Strings *tokens, Error *error);
void language_model_close(LanguageModel *model);
/* The weights are on the device while the stepper lives, and only one may live at a time. */
Stepper *language_model_begin(LanguageModel *model, Graph *g);

/* search.c: which search the options ask for. */

typedef struct Search {
    bool walks;  /* it takes CTC's best token at each frame, and has no use for the rest */
    bool aligns; /* CTC places the tokens of the beam's best hypothesis, to time its words */
    BeamRules rules;
    LanguageModel *language; /* or NULL */
} Search;

/* scorer.c: the networks' side of a beam search. */

typedef struct Scorer {
    Graph *g;
    Stepper *decoder; /* either may be NULL */
    Stepper *language;
    int classes;
} Scorer;

/* It borrows `scorer`. */
BeamScorer scorer_for_beam(Scorer *scorer);
/* Fills `to`, [rows, cols] on the host, with the log softmax of each row. */
void download_log_probabilities(Graph *g, const Tensor *logits, float *to);
