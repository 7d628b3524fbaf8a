/* What the files of ESPnet's decoding share. */
#pragma once

#include "models/espnet/method.h"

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

/* A CTC head with a say in decoding. */
typedef struct SearchHead {
    const CtcHead *ctc;
    int stream;    /* whose frames it takes */
    double weight; /* above 0; all add up to 1 */
} SearchHead;

typedef struct Search {
    /* The model's own, unless its method has others. Of several, the heaviest is first. */
    SearchHead heads[MAX_INPUTS];
    int head_count;
    bool walks;  /* it takes CTC's best token at each frame, and has no use for the rest */
    bool aligns; /* CTC places the tokens of the beam's best hypothesis, to time its words */
    BeamRules rules;
    LanguageModel *language; /* or NULL */
} Search;

/* Whether asr_train is to report an error rate, for which it must search as ESPnet does. */
bool reports_error_rates(const Espnet *espnet);
/* Refuses --lm-conf and --lm-weight without --lm. */
bool check_language_options(const Settings *settings, Error *error);
/* Opens what --lm names, if anything. */
bool open_named_language_model(Espnet *espnet, const Settings *settings, Error *error);

/* hybrid_decode.c */

/* Gives the batch's `i`th transcript the text and the timed words of a walk over its frames. */
void espnet_write_walk(const Batch *batch, int i, const Walk *walk);
/* Gives it a beam's n-best list, if it is ranked, and tells whether the best was cut. */
void espnet_write_alternatives(const Batch *batch, int i, const NBest *list);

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
