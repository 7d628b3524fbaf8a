/* The CTC and attention losses of a batch. */
#pragma once

#include "models/espnet/espnet.h"
#include "ops/alignment.h"
#include "text/error_rate.h"

/* Each gives a place among the model's losses; a loss without a share is ABSENT. */
int espnet_add_loss(Model *model, const char *name, double share);
int espnet_add_gauge(Model *model, const char *name);
/* Sets `terms`, and what their losses need. */
void espnet_declare_losses(Espnet *espnet, const Section *arguments);

bool ctc_can_align(const Tokens *labels, int frames);
/* ESPnet's character error rate passes over spaces. */
Edits espnet_letter_edits(const Espnet *espnet, const Tokens *labels, const Tokens *heard);

/* The examples of a batch that have labels, with their frames. */
typedef struct Scored {
    Encoded encoded;
    const Tokens **labels;
    int count;
} Scored;

Scored gather_scored(Graph *g, const Encoded *all, const Example *examples);
/* Labels that cannot be aligned add nothing, as under PyTorch's zero_infinity. */
Labels scored_ctc_labels(Graph *g, const Scored *scored);

/* The host waits for the best path, so these come last. */
void add_ctc_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses);
void add_attention_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses);

void draw_attention(const Espnet *espnet, Graph *g, const Scored *scored, Pictures *pictures);
void draw_ctc(Graph *g, const Linear *head, const Encoded *encoded, Pictures *pictures);
