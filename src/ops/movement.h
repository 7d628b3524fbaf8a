/* Moving rows about. The index lists are on the host. */
#pragma once

#include "tensor/graph.h"

/* A dense matrix seen with a row for each of the `bands` equal parts of its rows. */
Matrix by_band(Matrix matrix, int bands);

/* For ops: copies or adds `value` to the target, unless that is absent. */
void put_matrix(Graph *g, Gradient target, Matrix value);

/* Row i is row sources[i] of x, or zeros where that is negative. An embedding is this. */
Tensor *gather_rows(Graph *g, Tensor *x, const int32_t *sources, int count);
/* The same without a gradient. */
Tensor *gather_fixed_rows(Graph *g, Tensor *x, const int32_t *sources, int count);

/* The same with `taps` sources for each row of the result, laid side by side. They number the rows
 * of by_band(x, bands). */
Tensor *gather_patches(Graph *g, Tensor *x, int bands, const int32_t *sources, int count, int taps);

/* Copies row i of x to row targets[i] of `store`, such as a cache. It has no gradient. */
void store_rows(Graph *g, Tensor *store, const int32_t *targets, const Tensor *x);
