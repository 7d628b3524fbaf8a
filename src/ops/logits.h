/* For the losses that apply an output layer themselves, to a slice of the rows at a time. */
#pragma once

#include "ops/dense.h"

/* How many logits exist at a time. Each slice streams the weights three times, so slices should be
 * as large as memory allows. */
int logits_per_slice(const Graph *g);
/* Room for a slice, in the innermost scope. */
Matrix logits_new(Graph *g, int rows, int classes);

/* dx = dlogits weight, without losing the many unlikely classes. */
void project_back(Graph *g, Matrix dlogits, Matrix weight, Gradient dx);
/* The same unless dx is absent, and the gradients of the layer's own parameters. */
void differentiate_output(Graph *g, const Linear *output, Matrix inputs, Matrix dlogits,
                          Gradient dx);
