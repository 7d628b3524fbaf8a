/* Sinusoids that stand for positions (Vaswani et al., 2017), with sines and cosines in turn. */
#pragma once

#include "tensor/sequences.h"

/* A row for each of `count` positions, `step` apart. The width is even. */
Tensor *sinusoids(Graph *g, int count, int width, int64_t first, int step);

/* scale * x plus the sinusoids of its rows' positions, which start at `first` in each sequence.
 * `weight`, a scalar that multiplies the sinusoids, may be NULL. */
Tensor *add_sinusoids(Graph *g, Tensor *x, float scale, Tensor *weight, const Sequences *sequences,
                      int64_t first);
/* The same with all the sines before all the cosines, whose last frequency is 1 / 10000. */
Tensor *add_halved_sinusoids(Graph *g, Tensor *x, float scale, const Sequences *sequences,
                             int first);
