/* Linear layers. Their weights may be narrowed, and may have adapters. */
#pragma once

#include "tensor/sequences.h"

typedef struct Linear {
    Tensor *weight; /* [outputs, inputs] */
    Tensor *bias;   /* may be NULL */
} Linear;

/* What happens to a product while it is still in registers, in this order. */
typedef struct Epilogue {
    Activation activation;
    Tensor *residual;   /* may be NULL */
    bool begins_branch; /* the result has the branch type, whatever the input has */
} Epilogue;

/* x weight^T + bias */
Tensor *linear(Graph *g, const Linear *layer, Tensor *x);
Tensor *linear_fused(Graph *g, const Linear *layer, Tensor *x, Epilogue epilogue);

/* The same on each of the `bands` equal parts of a row: [rows, bands * outputs]. */
Tensor *linear_on_bands(Graph *g, const Linear *layer, Tensor *x, int bands, Epilogue epilogue);

/* Several layers whose weights lie one below another, as for queries, keys and values. Fills
 * `parts` with their results, which are equally wide. All of them must reach the loss. */
void linear_split(Graph *g, const Linear *layer, Tensor *x, Tensor **parts, int count);

/* For ops that read a layer's weight themselves: the layer with its adapter, if it has one, added
 * into a new weight, which passes its gradient on. */
Linear linear_merged(Graph *g, const Linear *layer);
