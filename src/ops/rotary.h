/* Rotary positions (Su et al., 2021), as transformers lays them out: column i of a head turns
 * together with column i + head size / 2. */
#pragma once

#include "tensor/sequences.h"

typedef struct Frequencies {
    double base;
    int bits; /* unless 0, each is rounded to so many significant bits */
} Frequencies;

/* The angles of one pass, which all its layers and heads share. */
typedef struct Rotations {
    Matrix table; /* as RotateArgs describes it */
} Rotations;

/* For the rows of `sequences`. Each begins at position 0; or, if `whole` is not NULL, is the end of
 * its sequence there, as with a cache. They last as a graph_constant does. */
Rotations rotations(Graph *g, const Sequences *sequences, const Sequences *whole, int head_size,
                    Frequencies frequencies);

/* Turns each head of x, which may have any number of them. */
Tensor *rotary(Graph *g, Tensor *x, Rotations rotations);
