/* The layers of a recurrent encoder, and the VGG convolutions that may precede them. */
#pragma once

#include "nn/declare.h"

enum { VGG_STAGES = 2, VGG_POOL = 2 };

/* Two convolutions with ReLUs, and then max-pooling. */
typedef struct VggStage {
    const Block *block;
    Conv convs[2];
} VggStage;

/* Replaces `*sequences` by those of the result, as all that follow do. */
Tensor *vgg_stage(Graph *g, const VggStage *stage, Tensor *x, const Sequences **sequences);

/* Its steps are in the order of these fields. */
typedef struct RecurrentLayer {
    const Block *block;
    Rnn directions[2];
    bool bidirectional;
    bool summed;       /* the directions are added, and not laid side by side */
    int stride;        /* it keeps one frame in so many; see strided_length */
    Linear projection; /* optional */
    float dropout;
    Activation activation;
} RecurrentLayer;

/* This is ESPnet's count, which for a stride above 2 may leave out a last frame. */
int strided_length(int length, int stride);

Tensor *recurrent_layer(Graph *g, const RecurrentLayer *layer, Tensor *x,
                        const Sequences **sequences);

/* Frames 0, stride, 2 * stride and so on, to each sequence's end. */
Tensor *thin_frames(Graph *g, Tensor *x, int stride, const Sequences **sequences);
