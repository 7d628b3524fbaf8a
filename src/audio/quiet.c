#include "audio/quiet.h"

#include <math.h>

#include "base/memory.h"

/* A piece ends in the middle of the quietest stretch of this length. */
#define QUIET_SECONDS 0.5
enum { CUTS_TRIED_A_SECOND = 20 };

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
