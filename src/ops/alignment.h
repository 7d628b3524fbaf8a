/* Losses that sum over all alignments of labels to frames. Like the others, each adds to one of
 * the graph's totals and seeds its operands' gradients at once. */
#pragma once

#include "ops/losses.h"

/* Each utterance's labels, on the host. */
typedef struct Labels {
    const int32_t *tokens;  /* end to end */
    const int32_t *lengths; /* which may be 0 */
    const float *scales;    /* optional: a factor on each utterance's loss */
    int blank;              /* the last class; for CTC, any */
} Labels;

/* The fewest frames that CTC can align these to: one each, and a blank between equal ones. */
int ctc_least_frames(const int32_t *tokens, int count);

/* The sum over utterances of -log p(labels), from logits: [frames, classes]. An utterance with too
 * few frames fails the graph. */
void ctc_loss(Graph *g, Tensor *logits, const Sequences *frames, Labels labels, Loss loss);

/* Fills `losses`, [ways, utterances] on the host, with each utterance's under each of several ways
 * to label them. It has no gradient and adds to no total, and the host waits for it once. */
void ctc_compare(Graph *g, const Tensor *logits, const Sequences *frames, const Labels *ways,
                 int count, float *losses);

/* ctc_loss from output(x), for a large vocabulary. The logits exist for as many utterances at a
 * time as have at most `slice` frames, or for one. */
void ctc_loss_of_outputs(Graph *g, const Linear *output, Tensor *x, int slice,
                         const Sequences *frames, Labels labels, Loss loss);

/* logits(t, u) = output(dropout(activation(encoded[t] + predicted[u]))) */
typedef struct Joint {
    Activation activation;
    float dropout;
    Linear output;   /* the tokens, the blank, and then any durations */
    int slice_cells; /* the most pairs (t, u) to hold at a time; 0 for about 128 MB of them */
} Joint;

typedef struct TransducerRules {
    /* FastEmit (Yu et al., 2021): scales the gradients of label arcs, and the reported loss, by 1
     * more than this. The gradients of the blank and of durations are not scaled. */
    float fast_emit;
    /* The token-and-duration transducer (Xu et al., 2023), if there are any durations. */
    int duration_count;
    int32_t durations[MAX_DURATIONS]; /* in frames, rising */
    float sigma;                      /* is taken off every token's log probability */
    bool ignore_durations; /* the plain loss, on the tokens' logits alone, without sigma */
} TransducerRules;

/* Whether there is any alignment. Without durations, one frame is enough. With them, the frames
 * must be a sum of one duration for each label and of at least one above 0 for blanks: any number
 * from 1 if the durations include 0 and 1, and any above `labels` if they start at 1. */
bool transducer_can_align(const TransducerRules *rules, int frames, int labels);

typedef struct TransducerInputs {
    Tensor *encoded; /* [frames, joint width] */
    const Sequences *frames;
    Tensor *predicted; /* [labels + 1 for each utterance, joint width] */
} TransducerInputs;

/* The sum over utterances of -log p(labels), exactly. The joint's activations and logits exist only
 * a slice of bounded size at a time. An utterance that cannot be aligned fails the graph. */
void transducer_loss(Graph *g, const Joint *joint, const TransducerRules *rules,
                     TransducerInputs inputs, Labels labels, Loss loss);
