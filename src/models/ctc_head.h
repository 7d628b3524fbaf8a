/* The CTC head of every family that has one. words.h makes a transcript of its walks. */
#pragma once

#include "models/labels.h"
#include "search/frames.h"

typedef struct CtcHead {
    Linear output; /* no weight in a model without the head */
    int32_t blank;
    float dropout; /* on its input */
    bool sliced;   /* for a large vocabulary: the loss holds few utterances' logits at a time */
} CtcHead;

/* Of a layer that has just been declared, and that from now on grows with the vocabulary. */
CtcHead ctc_head_new(Linear output, int32_t blank, float dropout);

/* Whether so many of the head's frames can spell the labels. */
bool ctc_can_align(const Tokens *labels, int frames);
/* The same for judging a row, which needs a frame even if its text is empty. */
bool ctc_labels_fit(const Tokens *labels, int frames, Error *cause);

Tensor *ctc_head_logits(Graph *g, const CtcHead *head, Frames frames);
/* Adds the sum over the sequences. Returns the logits, which are the innermost scope's; NULL if the
 * head is sliced or there is no sequence. */
Tensor *ctc_head_loss(Graph *g, const CtcHead *head, Frames frames, Labels labels, Loss loss);

/* Takes each sequence's walk on along the best path through its frames. */
void ctc_head_walk(Graph *g, const CtcHead *head, Frames frames, Walk *walks);
