#pragma once

#include <math.h>
#include <stdbool.h>

/* The distance between an axis' ticks: 1, 2 or 5 times a power of ten, and at least `least`. */
static inline double round_step(double least, bool whole)
{
    double power = pow(10, floor(log10(least)));
    double step = power * (least <= power       ? 1
                           : least <= 2 * power ? 2
                           : least <= 5 * power ? 5
                                                : 10);
    return whole ? fmax(step, 1) : step;
}
