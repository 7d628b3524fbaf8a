/* Runs of consecutive rows or columns. */
#pragma once

#include "tensor/graph.h"

/* `count` of x's rows, from `first`. */
Tensor *slice_rows(Graph *g, Tensor *x, int first, int count);
Tensor *slice_cols(Graph *g, Tensor *x, int first, int count);

/* The parts one below another, or side by side, in f32. */
Tensor *join_rows(Graph *g, Tensor *const *parts, int count);
Tensor *join_cols(Graph *g, Tensor *const *parts, int count);

/* Copies x into `store`, from its row `first`. It has no gradient. */
void store_slice(Graph *g, Tensor *store, int first, const Tensor *x);

/* The latest rows of a stream, which outlast the graph's resets. All zeros is an empty history. */
typedef struct History {
    Tensor *rows;
} History;

/* The remembered rows followed by those of x. Remembers the last `limit` of them, or all if that is
 * negative. It has no gradient. */
Tensor *history_extend(Graph *g, History *history, const Tensor *x, int limit);
void history_free(Graph *g, History *history);
