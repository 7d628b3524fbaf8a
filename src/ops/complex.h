/* The ops of beamforming and dereverberation, on complex numbers that lie as pairs of columns. They
 * pass gradients to weights, matrices and filters, but a Spectrum cannot have one. */
#pragma once

#include "tensor/sequences.h"

/* Utterances that have equally many channels. */
typedef struct Spectrum {
    Tensor *frames; /* each is [channels, bins, 2] */
    const Sequences *sequences;
    int channels;
} Spectrum;

/* For each frame, the channels of `taps` frames, of which the latest lies `delay` before it. */
typedef struct Lags {
    int delay;
    int taps;
} Lags;

#define PRESENT ((Lags){0, 1})

/* A matrix for each utterance and bin, in double precision. Only these ops can read it. */
typedef struct BinTensor {
    Tensor *entries;
    int rows;
    int cols;
} BinTensor;

typedef struct Covariance {
    Lags left;
    Lags right;
    int first; /* the frames before this one are left out */
    bool mean; /* divides by the number of all frames */
} Covariance;

/* The sum over the frames of weights(t) left(t) right(t)^H. `weights` is [frames, bins]. */
BinTensor covariance(Graph *g, Spectrum x, Tensor *weights, Covariance form);

/* (a + (loading * trace(a) + least) I)^-1 b, where a is a covariance with equal sides and with no
 * negative weight. No gradient passes through that trace. */
BinTensor solve(Graph *g, BinTensor a, BinTensor b, double loading, double least);

/* filters^H x(t), with a channel for each column of the filters. */
Tensor *filter(Graph *g, BinTensor filters, Spectrum x, Lags lags);

/* x reference / (trace(x) + epsilon). `reference` is [utterances * channels, 1]. */
BinTensor steer(Graph *g, BinTensor x, Tensor *reference, double epsilon);

/* The mean of each row without its element on the diagonal: [utterances * channels, bins * 2]. */
Tensor *cross_means(Graph *g, BinTensor x);

/* |x|^2, in half as many columns. */
Tensor *power(Graph *g, Tensor *x);
