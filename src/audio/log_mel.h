/* Log-mel features as Whisper computes them. */
#pragma once

#include <stddef.h>

/* Holds the window and the filters. One serves many threads at once. */
typedef struct LogMel LogMel;

/* A periodic Hann window of `fft_size` samples, an even number, and Slaney's filters up to half the
 * rate. */
LogMel *log_mel_new(int rate, int fft_size, int hop, int bins);
void log_mel_free(LogMel *mel);

/* Whisper's features for one window. The samples, at most frames * hop of them, are padded with
 * silence to that length. `features` is [frames, bins]. */
void log_mel_whisper(const LogMel *mel, const float *samples, size_t count, int frames,
                     float *features);
