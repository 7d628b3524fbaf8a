/* What the arguments of all kernels are made of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/dtype.h"
#include "base/host_device.h"

/* A back end's own state: its threads and scratch memory, or its GPU stream. */
typedef struct Stream Stream;

typedef struct Matrix {
    void *data;
    int rows;
    int cols;
    int stride; /* elements from one row to the next */
    DType dtype;
} Matrix;

/* Where a backward kernel puts a gradient. */
typedef struct Gradient {
    Matrix matrix;
    bool add; /* to what is there; otherwise that is overwritten, and never read */
} Gradient;

/* Which rows belong to which sequence. */
typedef struct Spans {
    int count;
    int longest;
    const int32_t *starts;
    const int32_t *lengths;
    const uint64_t *keys; /* each sequence's random key; read only for dropout */
} Spans;

/* Zeroes a share of the elements and scales the rest by 1 / (1 - rate). No mask is stored: the
 * element at `row` (within its sequence) and `col` is dropped when the (col % 8)th 16-bit piece,
 * lowest first, of philox(sequence's key, {col / 8, row, site, head}) is below rate * 65536,
 * rounded to the nearest. `head` is 0 outside attention. */
typedef struct Dropout {
    float rate;
    uint32_t site;
} Dropout;

typedef enum Activation {
    ACTIVATION_NONE,
    ACTIVATION_GELU, /* the exact form, with erf */
    ACTIVATION_RELU,
    ACTIVATION_SWISH,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_HARDTANH, /* clamps to -1 and 1 */
    ACTIVATION_SELU,
} Activation;

/* SELU is SELU_SCALE * x above 0, and SELU_DEPTH * (exp(x) - 1) below (Klambauer et al., 2017). */
#define SELU_SCALE 1.05070099f
#define SELU_DEPTH 1.75809934f
