/* Augmentation. Each function is a pure function of its input and its random key. */
#pragma once

#include <stdint.h>

#include "audio/audio.h"

#define SLOWEST_SPEED 0.9

/* That, 1 or 1.1, equally often. */
double speed_draw(uint64_t key);

/* Plays the samples `factor` times as fast, so that the pitch moves too. The new count is
 * the old one over `factor`, rounded up. */
bool speed_change(Samples *samples, double factor, Error *error);

typedef struct SpecAugment {
    int frequency_masks;
    int frequency_width; /* each covers 0 to this many bins */
    int time_masks;
    double time_share; /* each covers 0 to this share of the frames */
    int time_width;    /* or, if this is set, 0 to this many frames */
    float fill;
    int rectangles; /* of zeros, each up to so many frames by so many bins */
    int rectangle_frames;
    int rectangle_bins;
    /* Draw as NeMo does: a width is a real number below its limit, rounded down, and a mask that is
     * narrower than its axis never covers the last place. */
    bool below_limits;
} SpecAugment;

/* Sets bands of `features`, [frames, bins], to `fill`. Pass only the clip's own frames. */
void spec_augment(const SpecAugment *settings, uint64_t key, float *features, int frames, int bins);
