/* The parts of a short-time Fourier transform that every front end shares. */
#pragma once

#include <stddef.h>

/* `count` samples followed by silence up to `length`, and mirrored about both ends. With a length
 * of 0, there is only silence on both sides. */
typedef struct Signal {
    const float *samples;
    size_t count;
    size_t length;
} Signal;

/* Copies the `size` samples about `centre` to `frame`. */
void signal_frame(const Signal *signal, size_t centre, int size, float *frame);

/* Working space for one thread. The size must be even; the window is borrowed. */
typedef struct Stft Stft;

Stft *stft_new(const float *window, int size);
void stft_free(Stft *stft);

/* The size / 2 + 1 frequencies of a frame under the window, valid until the next call: as pairs of
 * a real and an imaginary part, or as squared magnitudes. */
const float *stft_spectrum(Stft *stft, const float *frame);
float *stft_power(Stft *stft, const float *frame);
