/* Frozen weights that stay in memory as f16 or bf16, and are widened as they are used. */
#pragma once

#include "tensor/graph.h"

/* Whether kernels cannot read the type as it is. */
static inline bool needs_widening(const Graph *g, DType dtype)
{
    return dtype != DTYPE_F32 && dtype != branch_type(g);
}

/* Launches a product whose b may be such weights. The result's bytes are those of widened ones. */
#define MULTIPLY(g, args) \
    (needs_widening(g, (args)->b.dtype) ? multiply_widening(g, args) : LAUNCH(g, gemm, args))
void multiply_widening(Graph *g, const GemmArgs *args);
