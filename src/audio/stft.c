#include "audio/stft.h"

#include <string.h>

#include "audio/real_fft.h"
#include "base/memory.h"

struct Stft {
    const float *window;
    int size;
    kiss_fftr_cfg plan; /* holds scratch space, so threads cannot share it */
    float *windowed;
    kiss_fft_cpx *spectrum;
    float *power;
};

/* The mirror images repeat, which only a signal shorter than a frame shows. */
static ptrdiff_t mirror(ptrdiff_t at, ptrdiff_t length)
{
    ptrdiff_t period = MAX(2 * (length - 1), 1);
    at = labs(at);
    at = at < period ? at : at % period;
    return at < length ? at : period - at;
}

void signal_frame(const Signal *signal, size_t centre, int size, float *frame)
{
    ptrdiff_t first = (ptrdiff_t)centre - size / 2;
    if (first >= 0 && (size_t)first + size <= signal->count) {
        memcpy(frame, signal->samples + first, size * sizeof *frame);
        return;
    }
    for (int i = 0; i < size; i++) {
        ptrdiff_t at = signal->length ? mirror(first + i, (ptrdiff_t)signal->length) : first + i;
        frame[i] = at >= 0 && (size_t)at < signal->count ? signal->samples[at] : 0;
    }
}

Stft *stft_new(const float *window, int size)
{
    Stft *stft = allocate(1, sizeof *stft);
    *stft = (Stft){.window = window,
                   .size = size,
                   .plan = real_fft_plan(size, false),
                   .windowed = allocate(size, sizeof *stft->windowed),
                   .spectrum = allocate(size / 2 + 1, sizeof *stft->spectrum),
                   .power = allocate(size / 2 + 1, sizeof *stft->power)};
    return stft;
}

void stft_free(Stft *stft)
{
    free(stft->plan);
    free(stft->windowed);
    free(stft->spectrum);
    free(stft->power);
    free(stft);
}

const float *stft_spectrum(Stft *stft, const float *frame)
{
    for (int i = 0; i < stft->size; i++) {
        stft->windowed[i] = frame[i] * stft->window[i];
    }
    kiss_fftr(stft->plan, stft->windowed, stft->spectrum);
    return (const float *)stft->spectrum;
}

float *stft_power(Stft *stft, const float *frame)
{
    stft_spectrum(stft, frame);
    for (int i = 0; i <= stft->size / 2; i++) {
        kiss_fft_cpx value = stft->spectrum[i];
        stft->power[i] = value.r * value.r + value.i * value.i;
    }
    return stft->power;
}
