/* Ops in which one value scales another. */
#pragma once

#include "ops/dense.h"

/* The left half of the columns times the sigmoid of the right half. */
Tensor *glu(Graph *g, Tensor *x);
/* swish(gate) * up (Shazeer, 2020) */
Tensor *swiglu(Graph *g, Tensor *gate, Tensor *up);

/* The mean of each sequence's rows: [sequences, channels]. */
Tensor *sequence_means(Graph *g, Tensor *x, const Sequences *sequences);

/* dropout(activation(x * sigmoid(gates) + residual)), where `gates` has one row for each sequence.
 * `residual` may be NULL. */
Tensor *excite(Graph *g, Tensor *x, Tensor *gates, Epilogue epilogue, float dropout_rate,
               const Sequences *sequences);
