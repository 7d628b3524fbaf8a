#include "audio/quiet.h"

#include <math.h>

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
