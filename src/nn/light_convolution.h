/* Light and dynamic convolutions, which take the place of self-attention (Wu et al., 2019), and
 * their forms with a second filter across the channels (Fujita et al., 2020). */
#pragma once

#include "nn/attention.h"

/* A light filter has the first, and a dynamic one the second. One that is absent has neither. */
typedef struct LearnedFilter {
    Tensor *logits; /* [heads, taps] */
    Linear from_row;
} LearnedFilter;

/* The two kinds differ in more than where their weights come from. A light filter's heads take the
 * channels in turn, and it reads zeros outside its sequence. A dynamic filter's heads take runs of
 * channels, and its softmax leaves out what lies outside; across, it has no softmax. */
typedef struct LightConvolution {
    Linear expand; /* without a weight if the layer is absent */
    LearnedFilter time;
    LearnedFilter across; /* with one head; its result lies beside the other's */
    Tensor *bias;         /* of the filter in time; may be NULL */
    Linear output;
    int heads;
    int taps;
    bool causal;   /* the taps ahead in time are left out */
    float dropout; /* on the filters */
} LightConvolution;

/* The sublayer. A scene's cache holds what has been gated, as its keys. There is no streaming, and
 * only dynamic filters give pictures. */
Tensor *light_convolution(Graph *g, const LightConvolution *c, const LayerNorm *norm, Tensor *x,
                          const Scene *scene, Junction junction);
