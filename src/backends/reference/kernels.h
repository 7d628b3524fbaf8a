/* What the files of the reference share. */
#pragma once

#include <math.h>

#include "device/kernels.h"

static inline float *element(Matrix matrix, int row, int col)
{
    return (float *)matrix.data + (ptrdiff_t)row * matrix.stride + col;
}

static inline double get(Matrix matrix, int row, int col)
{
    return *element(matrix, row, col);
}

static inline void set(Matrix matrix, int row, int col, double value)
{
    *element(matrix, row, col) = (float)value;
}

/* Does nothing to a gradient that is absent. */
static inline void put(Gradient gradient, int row, int col, double value)
{
    if (gradient.matrix.data) {
        set(gradient.matrix, row, col, (gradient.add ? get(gradient.matrix, row, col) : 0) + value);
    }
}

static inline double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

double reference_activation(Activation activation, double x);
double reference_slope(Activation activation, double x);

/* 0 or 1 / (1 - rate), for an element of a sequence. */
double reference_dropout(Dropout dropout, const Spans *spans, int sequence, int head, int row,
                         int col);

/* Each fills in the kernels of its file. */
void reference_install_dense(Kernels *kernels);
void reference_install_rows(Kernels *kernels);
void reference_install_attention(Kernels *kernels);
void reference_install_spans(Kernels *kernels);
void reference_install_logits(Kernels *kernels);
void reference_install_update(Kernels *kernels);
void reference_install_convolution(Kernels *kernels);
void reference_install_dynamic_filter(Kernels *kernels);
void reference_install_channels(Kernels *kernels);
void reference_install_alignment(Kernels *kernels);
void reference_install_transducer(Kernels *kernels);
void reference_install_complex(Kernels *kernels);
void reference_install_recurrent(Kernels *kernels);
