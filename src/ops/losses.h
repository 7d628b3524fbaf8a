/* Losses. Each adds a sum, never a mean, to one of the graph's totals. Its weight in the objective
 * is known beforehand, from the counts of the whole global batch, so a loss seeds the gradients of
 * its operands at once and need keep nothing for the backward pass. */
#pragma once

#include "ops/dense.h"

typedef struct Loss {
    int total;    /* the index in the graph's totals */
    float weight; /* the derivative of the objective by that sum */
} Loss;

/* What each row should predict. All of it is on the host. */
typedef struct Targets {
    const int32_t *tokens;
    /* Optional, for label smoothing: a share for each class. The token has `certainty` more. */
    const float *spread;
    float certainty;
    float offset;     /* is added to each row's loss */
    const Loss *hits; /* optional: counts the rows whose best class is the token */
} Targets;

/* Makes the loss the divergence from targets that spare `smoothing`, which is above 0 and below 1,
 * evenly for the other classes. It fills `spread`, which the targets then borrow. */
void smooth_evenly(Targets *targets, double smoothing, float *spread, int classes);

/* The sum over rows of the cross-entropy of softmax(output(x)). The logits exist a few rows at a
 * time. */
void cross_entropy(Graph *g, const Linear *output, Tensor *x, Targets targets, Loss loss);

/* Adds a number that the host has worked out. */
void add_to_total(Graph *g, float value, Loss loss);
/* For the losses themselves: adds up values that are on the device. */
void sum_into_total(Graph *g, const float *values, int count, Loss loss);
