/* A bank of filters over a spectrum. One serves many threads at once. */
#pragma once

typedef enum MelNorm {
    MEL_EQUAL_PEAKS,
    MEL_EQUAL_AREAS,
    MEL_EQUAL_AREAS_AS_LIBROSA, /* which rounds a triangle before it scales it */
} MelNorm;

typedef struct MelLayout {
    int rate;
    int fft_size;
    int bins;
    double lowest; /* Hz */
    double highest;
    MelNorm norm;
} MelLayout;

/* Triangles on Slaney's scale, as [bins, fft_size / 2 + 1]. The caller frees them. */
float *mel_triangles(const MelLayout *layout);
/* The same on Kaldi's scale, where their sides are straight in mels and their peaks are equal. */
float *mel_triangles_as_kaldi(const MelLayout *layout);

typedef struct MelFilters MelFilters;

/* Keeps what is not zero of `weights`, [bins, frequencies]. */
MelFilters *mel_filters_new(const float *weights, int bins, int frequencies);
void mel_filters_free(MelFilters *filters);

/* `spectrum` has a value for each frequency, and `energies` one for each filter. */
void mel_filters_apply(const MelFilters *filters, const float *spectrum, float *energies);
