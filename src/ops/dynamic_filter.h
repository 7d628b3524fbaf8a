/* Convolutions in which each row has filters of its own. device/kernels/dynamic_filter.h defines
 * their form. */
#pragma once

#include "tensor/sequences.h"

typedef struct FilterPattern {
    FilterForm form;
    const Sequences *rows; /* of the weights and the result */
    /* Of x. Where they are others, as in a cache, each of `rows` is the end of its own there, and
     * nothing has a gradient. */
    const Sequences *sources;
} FilterPattern;

/* The softmax of each filter in time over its taps that are in use, and 0 at the others. */
Tensor *filter_softmax(Graph *g, Tensor *logits, FilterPattern pattern);

/* `weights` has a row for each of the result, or one for all. `bias` may be NULL. */
Tensor *dynamic_filter(Graph *g, Tensor *x, Tensor *weights, Tensor *bias, FilterPattern pattern);
