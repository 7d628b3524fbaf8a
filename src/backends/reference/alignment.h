/* What the reference's losses over alignments share. */
#pragma once

#include "backends/reference/kernels.h"

/* log(exp(a) + exp(b)) */
double reference_log_add(double a, double b);

/* The log of the sum of the exponentials of a row's columns `begin` to `end` - 1. */
double reference_log_sum(Matrix logits, int row, int begin, int end);
