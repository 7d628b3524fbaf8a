/* Kernels over rows of logits. */
#pragma once

#include "device/kernels/operands.h"

/* losses[row] = offset - the sum of wanted * log softmax(logits[row]). What is wanted is the
 * target alone; or `spread`, with `certainty` more on the target, which must sum to 1. With
 * `differentiate`, the logits are then replaced by weight * (softmax - wanted). */
typedef struct CrossEntropyArgs {
    Matrix logits;
    const int32_t *targets;
    float *losses;
    bool differentiate;
    float weight;
    const float *spread; /* optional, one for each column; with it the logits must be finite */
    float certainty;
    float offset;
    float *hits; /* optional output: 1 where no column beats the target, or equals it earlier */
} CrossEntropyArgs;

/* Each row of y = softmax(x). */
typedef struct SoftmaxArgs {
    Matrix x;
    Matrix y;
} SoftmaxArgs;

/* Each row of dx = y * (dy - y . dy). */
typedef struct SoftmaxBackwardArgs {
    Matrix y;
    Matrix dy;
    Gradient dx;
} SoftmaxBackwardArgs;

/* Columns `begin` to `end` - 1 of one row of logits, with a row of masks added. */
typedef struct TokenRange {
    int32_t row;
    int32_t begin;
    int32_t end;
    int32_t mask; /* negative for none */
} TokenRange;

typedef struct Candidate {
    int32_t token; /* -1, with a logit of -infinity, once nothing above -infinity is left */
    float logit;
    float log_sum; /* of exp(logit) over the whole range; logit - log_sum is the log softmax */
} Candidate;

/* The k largest of each range, largest first, and the lowest column first among equals. A NaN is
 * never chosen, and makes log_sum NaN. */
typedef struct TopKArgs {
    Matrix logits;
    Matrix masks; /* optional: 0 or -infinity, as wide as the logits */
    const TokenRange *ranges;
    int count;
    int k;
    Candidate *best; /* [count, k] */
} TopKArgs;
