/* Layers over the channels of a microphone array. They have parameters only to choose a reference;
 * any masks are the caller's. */
#pragma once

#include "ops/complex.h"
#include "ops/dense.h"

/* One channel of each frame: [frames, bins * 2]. */
Tensor *channel_of(Graph *g, Spectrum x, int channel);
/* The power of all frames in one channel, and then in the next: [channels * frames, bins]. */
Tensor *channel_powers(Graph *g, Spectrum x);

/* One iteration of weighted prediction error (Nakatani et al., 2010): x without what its own past
 * predicts. `variances` is the expected power of the result: [frames, bins]. */
Tensor *dereverberate(Graph *g, Spectrum x, Tensor *variances, Lags past);

/* The channel whose view of a voice a beamformer keeps. */
typedef struct Reference {
    int channel; /* if it is negative, attention weighs them all (Ochiai et al., 2017) */
    Linear hidden;
    Linear score;
} Reference;

/* Minimum variance distortionless response, as Souden et al. (2010) have it: [frames, bins * 2].
 * Each of the `count` masks, [frames, bins], says where a source is heard. Source number `voice` is
 * kept, and the others are suppressed. */
Tensor *beamform(Graph *g, const Reference *reference, Spectrum x, Tensor *const *masks, int count,
                 int voice);
