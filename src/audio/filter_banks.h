/* Log filter banks as Kaldi computes them, and the stacking that lowers their frame rate. */
#pragma once

#include <stdint.h>

#include "audio/audio.h"
#include "audio/window.h"

typedef struct FilterBanks {
    int rate;
    double frame_ms; /* a clip shorter than this is one frame, as in FunASR */
    int hop;         /* in samples */
    int bins;
    WindowShape window;
    bool snip_edges; /* every frame lies within the clip; otherwise its ends are mirrored */
    float gain;      /* Kaldi's samples have 32768 as their full scale */
    double dither;   /* the deviation of the noise, after the gain */
} FilterBanks;

/* The samples in so many milliseconds, rounded as torchaudio rounds them. */
int filter_banks_samples(int rate, double ms);

/* May be 0. */
int filter_banks_frames(const FilterBanks *banks, size_t samples);

/* Fills `features`, [frames, bins]. Dither is added only if `dither_key` is not NULL. */
void filter_banks_apply(const FilterBanks *banks, const Samples *samples,
                        const uint64_t *dither_key, float *features);

/* Every `step`th frame with its neighbours, `count` in all, side by side. */
typedef struct Stacking {
    int count;
    int step;
} Stacking;

int stacked_frames(Stacking stacking, int frames);

/* From [frames, bins] to [stacked frames, count * bins]. The first and last frames stand for those
 * beyond the ends. */
void stack_frames(Stacking stacking, const float *features, int frames, int bins, float *stacked);
