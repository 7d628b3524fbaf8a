/* The CTC and attention losses of a batch. */
#pragma once

#include "models/espnet/espnet.h"
#include "text/error_rate.h"

/* Each gives a place among the model's losses; a loss without a share is ABSENT. */
int espnet_add_loss(Model *model, const char *name, double share);
int espnet_add_gauge(Model *model, const char *name);

/* Of the objective. */
typedef struct Shares {
    double ctc;
    double attention;
    double intermediate;
    double unigram;
} Shares;

/* Also sets how a Transformer's attention loss is smoothed and averaged. */
Shares espnet_read_shares(Espnet *espnet, const Section *arguments);
/* Sets `terms`, and what their losses need. */
void espnet_declare_terms(Espnet *espnet, Shares shares);
/* Both of those. */
void espnet_declare_losses(Espnet *espnet, const Section *arguments);
/* Does nothing for a term that is ABSENT. */
void espnet_set_count(Example *example, int term, double count);

/* ESPnet's character error rate passes over spaces. */
Edits espnet_letter_edits(const Espnet *espnet, const Tokens *labels, const Tokens *heard);

/* What labelled_gather gives, with the encoder's taps. */
typedef struct Scored {
    Encoded encoded;
    const Tokens **labels;
    int count;
} Scored;

Scored gather_scored(Graph *g, const Encoded *all, const Example *examples);
/* Labels that cannot be aligned add nothing, as under PyTorch's zero_infinity. `weight` is a factor
 * on the others' losses. */
Labels scored_ctc_labels(Graph *g, const Scored *scored, float weight);

/* What a CTC head adds to. */
typedef struct CtcTerm {
    const CtcHead *head;
    float weight; /* a factor on its sum, where several heads add to one loss */
    Loss loss;
    const Loss *errors;     /* optional: counts the wrong letters of its best path */
    const Loss *unweighted; /* optional: a gauge that gets its sum without `weight` */
} CtcTerm;

/* Both return the wrong letters that they counted. */
int64_t add_ctc_term(const Espnet *espnet, Graph *g, CtcTerm term, const Scored *scored);
/* The host waits for the best path, so this comes last. */
int64_t count_ctc_errors(const Espnet *espnet, Graph *g, const Scored *scored, const Tensor *logits,
                         Loss errors);
/* The model's own head, on the frames and on any taps, with its errors. */
void add_ctc_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses);

/* Of the decoder's output layer, for rows that should each give their token. */
void add_token_losses(const Espnet *espnet, Graph *g, Tensor *states, const int32_t *tokens,
                      const Loss *losses);
/* Here and in draw_attention, `scored` has one for each of the model's inputs. The decoder is given
 * their frames as an array of as many. */
void add_attention_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses);

void draw_attention(const Espnet *espnet, Graph *g, const Scored *scored, Pictures *pictures);
void draw_ctc(Graph *g, const CtcHead *head, const Encoded *encoded, Pictures *pictures);
