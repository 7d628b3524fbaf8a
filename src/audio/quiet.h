/* Cutting a recording where it is quiet. */
#pragma once

#include "audio/audio.h"

/* Of the places `last`, `last - step` and so on that lie after `first`, the one with the least
 * energy within `reach` samples on either side, which must all exist. The latest wins a tie. */
size_t quietest_place(const float *samples, size_t first, size_t last, size_t step, size_t reach);

/* How many of `count` samples to take as the next piece: all, if they are no more than `longest`,
 * and otherwise up to a quiet place in its second half that leaves no mere scrap behind. */
size_t quiet_piece_length(const float *samples, size_t count, size_t longest, int rate);

/* Cuts both ends of a clip where they are 60 dB below its loudest part, as librosa's trim does. */
void trim_silence(Samples *samples);
