#include "audio/window.h"

#include <math.h>

#include "base/memory.h"

static float window_at(WindowShape shape, int at, int period)
{
    float angle = (float)(2 * M_PI / period) * at;
    float ramp = (float)(2.0 / period) * at;
    switch (shape) {
    case WINDOW_HANN:
        return 0.5f - 0.5f * cosf(angle);
    case WINDOW_HAMMING:
        return 0.54f - 0.46f * cosf(angle);
    case WINDOW_BLACKMAN:
        return 0.08f * cosf(2 * angle) - 0.5f * cosf(angle) + 0.42f;
    case WINDOW_POVEY:
        return powf(0.5f - 0.5f * cosf(angle), 0.85f);
    case WINDOW_RECTANGULAR:
        return 1;
    case WINDOW_BARTLETT:
        break;
    }
    return at <= period / 2 ? ramp : 2 - ramp;
}

float *window_new(WindowShape shape, int size, bool periodic)
{
    float *window = allocate(size, sizeof *window);
    for (int i = 0; i < size; i++) {
        window[i] = size == 1 ? 1 : window_at(shape, i, periodic ? size : size - 1);
    }
    return window;
}
