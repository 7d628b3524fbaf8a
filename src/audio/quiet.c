#include "audio/quiet.h"

#include <math.h>

#include "base/memory.h"

/* A piece ends in the middle of the quietest stretch of this length. */
#define QUIET_SECONDS 0.5
enum { CUTS_TRIED_A_SECOND = 20 };

enum { TRIM_HOP = 512, TRIM_FRAME = 2048 };

/* As mean squares: 60 dB, and the level below which all is equally quiet. */
static const double TRIM_RANGE = 1e-6;
static const double TRIM_FLOOR = 1e-10;

size_t quietest_place(const float *samples, size_t first, size_t last, size_t step, size_t reach)
{
    size_t quietest = last;
    double least = INFINITY;
    for (size_t back = 0; first + back < last; back += step) {
        size_t place = last - back;
        double energy = 0;
        for (size_t i = place - reach; i < place + reach; i++) {
            energy += (double)samples[i] * samples[i];
        }
        if (energy < least) {
            least = energy;
            quietest = place;
        }
    }
    return quietest;
}

size_t quiet_piece_length(const float *samples, size_t count, size_t longest, int rate)
{
    if (count <= longest) {
        return count;
    }
    size_t reach = MIN((size_t)(QUIET_SECONDS / 2 * rate), longest / 4);
    return quietest_place(samples, longest / 2, MIN(longest, count - longest / 4),
                          CEIL_DIV(rate, CUTS_TRIED_A_SECOND), reach);
}

/* The mean square of the frame about each hop's start, with silence past the ends. */
static double *frame_powers(const Samples *samples, size_t frames)
{
    enum { REACH = TRIM_FRAME / TRIM_HOP / 2 };
    double *powers = allocate(frames, sizeof *powers);
    for (size_t hop = 0; hop < frames; hop++) {
        double sum = 0;
        for (size_t i = hop * TRIM_HOP; i < MIN((hop + 1) * TRIM_HOP, samples->count); i++) {
            sum += (double)samples->items[i] * samples->items[i];
        }
        for (size_t i = hop - MIN(hop, REACH - 1); i <= hop + REACH && i < frames; i++) {
            powers[i] += sum / TRIM_FRAME;
        }
    }
    return powers;
}

void trim_silence(Samples *samples)
{
    size_t end = samples->count / TRIM_HOP + 1;
    AUTO_FREE double *powers = frame_powers(samples, end);
    double loudest = 0;
    for (size_t i = 0; i < end; i++) {
        loudest = MAX(loudest, powers[i]);
    }
    double silence = loudest * TRIM_RANGE;
    if (silence < TRIM_FLOOR) {
        return;
    }
    size_t first = 0;
    while (first + 1 < end && powers[first] <= silence) {
        first++;
    }
    while (first + 1 < end && powers[end - 1] <= silence) {
        end--;
    }
    samples->count = MIN(end * TRIM_HOP, samples->count);
    samples_drop(samples, first * TRIM_HOP);
}
