/* Convolutions in which each row has filters of its own (Wu et al., 2019). */
#pragma once

#include "device/kernels/operands.h"

enum { FILTER_MOST_TAPS = 256, FILTER_MOST_COLS = 1 << 16 };

/* A row of weights holds `heads` filters side by side, each of `taps`. Tap k reads the place
 * k - before from its own. One that is more than `after` ahead is not used, and nor is one that
 * would read outside a sequence's rows or, `across`, a row's columns. */
typedef struct FilterForm {
    int heads; /* each serves an equal run of the columns */
    int taps;
    int before;
    int after;
    bool across; /* it moves along a row, and not along time; there is then one head */
} FilterForm;

/* The weights' sequences cover all their rows, in order. Each stands at the last positions of the
 * same sequence of x, which may lie anywhere, as in a cache. Neither is read by a filter across. */
typedef struct FilterRows {
    Spans weights;
    Spans x;
} FilterRows;

/* The taps that one place uses, and the place that the first of them reads. */
typedef struct UsedTaps {
    int first;
    int count;
    int source;
} UsedTaps;

/* For a place among `length` from `start`. */
HOST_DEVICE static inline UsedTaps used_taps(const FilterForm *form, int start, int position,
                                             int length)
{
    int behind = position < form->before ? position : form->before;
    int left = length - 1 - position;
    UsedTaps used = {form->before - behind, behind + 1 + (left < form->after ? left : form->after),
                     start + position - behind};
    return used;
}

/* For a row of the weights, which lies in `sequence`. */
HOST_DEVICE static inline UsedTaps taps_in_time(const FilterForm *form, const FilterRows *rows,
                                                int sequence, int row)
{
    int left = rows->weights.starts[sequence] + rows->weights.lengths[sequence] - row;
    int length = rows->x.lengths[sequence];
    return used_taps(form, rows->x.starts[sequence], length - left, length);
}

/* Each filter of the weights = the softmax of its logits over the taps in use, and 0 at the others.
 * The filters move along time. softmax_backward is the backward pass. */
typedef struct FilterSoftmaxArgs {
    FilterForm form;
    FilterRows rows;
    Matrix logits;
    Matrix weights;
} FilterSoftmaxArgs;

/* y = bias + the sum over the taps in use of a weight times what it reads of x. */
typedef struct DynamicFilterArgs {
    FilterForm form;
    FilterRows rows;
    Matrix x;
    Matrix weights;    /* finite; with a stride of 0, all rows have the same */
    const float *bias; /* optional, one for each column */
    Matrix y;
} DynamicFilterArgs;

/* x has the sequences of the weights. Each gradient is optional, and that of a tap not in use is 0.
 * `forward.y` and `forward.bias` are unused. */
typedef struct DynamicFilterBackwardArgs {
    DynamicFilterArgs forward;
    Matrix dy;
    Gradient dx;
    Gradient dweights; /* a row for each of dy */
} DynamicFilterBackwardArgs;

/* The same filter seen from x: whom a place is read by. The first of those has the last tap. */
HOST_DEVICE static inline FilterForm filter_reversed(FilterForm form)
{
    FilterForm reversed = {form.heads, form.taps, form.after, form.before, form.across};
    return reversed;
}
