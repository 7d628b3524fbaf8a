/* Ops that work element by element. */
#pragma once

#include "tensor/sequences.h"

Tensor *add(Graph *g, Tensor *a, Tensor *b);
/* a + scale * b, where a may be NULL. */
Tensor *add_scaled(Graph *g, Tensor *a, Tensor *b, float scale);

/* x itself unless dropout is live and the rate is above 0. */
Tensor *dropout(Graph *g, Tensor *x, float rate, const Sequences *sequences);

/* dropout(activation(x)). With a rate of 0, `sequences` may be NULL. */
Tensor *activate(Graph *g, Tensor *x, Activation activation, float dropout_rate,
                 const Sequences *sequences);

/* A logarithm, a root, a reciprocal or a square, as CurveKind has them. */
Tensor *curve(Graph *g, Tensor *x, CurveKind kind, float least);

/* For ops with dropout inside: the next site, with a rate of 0 unless dropout is live. */
Dropout next_dropout(Graph *g, float rate);
