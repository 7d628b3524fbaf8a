/* The one op whose result comes back to the host during a search. */
#pragma once

#include "tensor/graph.h"

/* Fills `best`, [count, k] on the host, as TopKArgs describes. `masks` may be NULL. Logits that
 * are not numbers fail the graph. */
void top_k(Graph *g, const Tensor *logits, const Tensor *masks, const TokenRange *ranges, int count,
           int k, Candidate *best);

/* Each row's largest, for training: there a row of NaN gives class 0, and only its step is lost. */
void best_classes(Graph *g, const Tensor *logits, int32_t *classes);
