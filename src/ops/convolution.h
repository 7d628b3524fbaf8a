/* Convolutions over time, or over time and frequency. A row is a frame. In two dimensions it holds
 * its bands one after another, each with all its channels: [frames, bands * channels]. Each
 * sequence is padded with zeros of its own. */
#pragma once

#include "ops/dense.h"

/* The length of the result; 0 if the filter does not fit, or the input is empty. */
int axis_length(Axis axis, int length);

typedef struct Conv {
    /* Its weight is [outputs, time taps * band taps * inputs]; for a depthwise convolution,
     * [channels, time taps * band taps]. */
    Linear linear;
    Axis time;
    Axis band; /* all zeros in one dimension */
    bool depthwise;
} Conv;

/* Replaces `*sequences` by those of the result. A depthwise filter keeps to the limits in
 * device/kernels/convolution.h, which also defines an Axis. */
Tensor *conv(Graph *g, const Conv *layer, Tensor *x, const Sequences **sequences,
             Activation activation);

/* The largest value of each channel in every square of `side` frames and bands. The squares at the
 * ends may be cut short. Replaces `*sequences` likewise. */
Tensor *max_pool(Graph *g, Tensor *x, int channels, int side, const Sequences **sequences);
