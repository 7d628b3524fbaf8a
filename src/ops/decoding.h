/* The ops whose results come back to the host during a search. */
#pragma once

#include "ops/dense.h"

/* Fills `best`, [count, k] on the host, as TopKArgs describes. `masks` may be NULL. Logits that
 * are not numbers fail the graph. */
void top_k(Graph *g, const Tensor *logits, const Tensor *masks, const TokenRange *ranges, int count,
           int k, Candidate *best);

/* The likeliest output of a layer for each row of x, whose logits exist `slice` rows at a time. */
void best_outputs(Graph *g, const Linear *layer, Tensor *x, int slice, int32_t *best);
/* The same with each one's logit and probability. */
void best_candidates(Graph *g, const Linear *layer, Tensor *x, int slice, Candidate *best);

/* Each row's largest, for training: there a row of NaN gives class 0, and only its step is lost. */
void best_classes(Graph *g, const Tensor *logits, int32_t *classes);
