/* The tapers that a frame is seen through. */
#pragma once

#include <stdbool.h>

typedef enum WindowShape {
    WINDOW_HANN,
    WINDOW_HAMMING,
    WINDOW_BLACKMAN,
    WINDOW_BARTLETT,
    WINDOW_POVEY, /* Kaldi's: Hann's to the power of 0.85 */
    WINDOW_RECTANGULAR,
} WindowShape;

/* Rounded as torch rounds it. A periodic window is a symmetric one of size + 1 without its last
 * value. The caller frees it. */
float *window_new(WindowShape shape, int size, bool periodic);
