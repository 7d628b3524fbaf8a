/* Attention for one step of a recurrent decoder, in which each query looks at a span of frames. A
 * pair of a query and one of its frames is a place. */
#pragma once

#include "device/kernels/operands.h"

/* Query i has lengths[i] frames from first_frames[i], and as many places from first_places[i]. No
 * span is empty. Queries may share frames, unless the kernel writes to those. */
typedef struct Views {
    int count;
    int longest;
    const int32_t *lengths;
    const int32_t *first_frames;
    const int32_t *first_places;
} Views;

/* One of those, for a kernel. */
typedef struct View {
    int query;
    int length;
    int frame; /* the first */
    int place;
} View;

HOST_DEVICE static inline View view_of(const Views *views, int query)
{
    View view = {query, views->lengths[query], views->first_frames[query],
                 views->first_places[query]};
    return view;
}

/* Three kernels, each of which computes one matrix from the other two. They are one another's
 * gradients.
 *
 *   span_dots     by_place = by_query . by_frame
 *   span_sums     by_query = the sum over its span of by_place * by_frame
 *   span_spread   by_frame = by_place * by_query, in the frames that have a query */
typedef struct SpanProductArgs {
    Views views;
    Matrix by_query;
    Matrix by_frame; /* as wide */
    Matrix by_place; /* one column */
    bool add;        /* to what the result holds */
} SpanProductArgs;

/* y = softmax(scale * x) over each query's places. Both have one column. */
typedef struct SpanSoftmaxArgs {
    Views views;
    Matrix x;
    Matrix y;
    float scale;
} SpanSoftmaxArgs;

/* dy becomes dx. `forward.x` is unused. */
typedef struct SpanSoftmaxBackwardArgs {
    SpanSoftmaxArgs forward;
    Matrix dy;
} SpanSoftmaxBackwardArgs;

/* A query's row of y has the largest of each column of x among its places. */
typedef struct SpanMaximaArgs {
    Views views;
    Matrix x;
    Matrix y;
} SpanMaximaArgs;

/* The gradient goes to the first of the largest, or to the first NaN. `forward.y` is unused. */
typedef struct SpanMaximaBackwardArgs {
    SpanMaximaArgs forward;
    Matrix dy;
    Gradient dx;
} SpanMaximaBackwardArgs;

/* With taps = 2 * reach + 1, span_unfold sets
 *
 *   windows[place, col * taps + tap] = x[place + tap - reach, col]
 *
 * or 0 where that is not a place of the same query. span_fold is its gradient: each element of x
 * becomes the sum of its copies. */
typedef struct SpanWindowsArgs {
    Views views;
    int reach;
    Matrix x;
    Matrix windows;
    bool add; /* span_fold adds to x */
} SpanWindowsArgs;

enum { ADDITIVE_MOST_CUES = 512 };

/* scores[place] = vector . tanh(keys[frame] + queries[query] + cue_weight cues[place]) + bias */
typedef struct AdditiveScoresArgs {
    Views views;
    Matrix queries;
    Matrix keys;       /* as wide, and not empty */
    Matrix cues;       /* optional: [places, at most ADDITIVE_MOST_CUES] */
    Matrix cue_weight; /* with those: [width, cues] */
    const float *vector;
    const float *bias; /* one number */
    Matrix scores;
} AdditiveScoresArgs;

/* Computes the tanh again. `forward.scores` and `forward.bias` are unused. */
typedef struct AdditiveScoresBackwardArgs {
    AdditiveScoresArgs forward;
    Matrix dscores;
    Matrix dkeys; /* optional; it is added to */
    Matrix dqueries;
    Matrix dcues; /* this and dcue_weights go with the cues */
    /* Each query's term of a gradient, as one row. */
    Matrix dvectors;
    Matrix dcue_weights;
} AdditiveScoresBackwardArgs;
