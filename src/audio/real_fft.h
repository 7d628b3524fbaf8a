/* The complex spectrum of real samples, and the way back. Working space for one thread. */
#pragma once

#include <kiss_fftr.h>
#include <stdbool.h>

#include "base/memory.h"

/* For an even size. The inverse is not scaled. The caller frees it. */
static inline kiss_fftr_cfg real_fft_plan(int size, bool inverse)
{
    size_t bytes = 0;
    kiss_fftr_alloc(size, inverse, NULL, &bytes);
    return kiss_fftr_alloc(size, inverse, allocate(1, bytes), &bytes);
}
