/* Running one block of a model: the unit in which activations are released and recomputed. */
#pragma once

#include "tensor/parameters.h"

/* A pure function of its inputs and the block's parameters, since it may run twice. */
typedef Tensor *BlockForward(Graph *g, const void *context, Tensor *x);

typedef struct BlockCall {
    const Block *block;
    BlockForward *forward;
    const void *context; /* copied; what it points to must last until the graph is reset */
    size_t context_size;
    Tensor *x;
    Tensor *other; /* a second input that `forward` reads through its context, or NULL */
} BlockCall;

/* Calls `forward` in a scope of its own. Its result must be a new tensor. */
Tensor *block_run(Graph *g, BlockCall call);

/* For a passing block whose parameters serve in several places: call it before the first. */
void block_use(const Block *block);
