/* The traffic in weights and gradients between ranks, block by block.
 *
 * A passing block's gradients are summed over the ranks as soon as the backward pass leaves it,
 * while that goes on. If it is sharded, it is gathered while the block before it runs, in each
 * direction, and freed after use. The other blocks stay for the step, and are summed at its end.
 *
 * All this is collective: the ranks must run the same blocks in the same order. For a process that
 * is alone the exchange is NULL, and nothing here does anything. */
#pragma once

#include "tensor/parameters.h"

typedef struct Exchange Exchange;

Exchange *exchange_new(Graph *g, Parameters *set);
void exchange_free(Exchange *exchange);

/* A step calls these in order. Unless they are sharded, gradients are sent only in its last pass.
 */
void exchange_begin_step(Exchange *exchange);
void exchange_begin_pass(Exchange *exchange, bool last);
void exchange_end_pass(Exchange *exchange);
/* Afterwards a parameter has been reached on all ranks or on none, and its own gradient is the sum.
 */
void exchange_sum_up(Exchange *exchange);
/* Also after a step that was given up. */
void exchange_end_step(Exchange *exchange);

/* For block.c: around a block's forward pass, which gave `y`. One that is entered and never left
 * stays until the backward pass has come back through it. */
void exchange_enter(Exchange *exchange, const Block *block);
void exchange_leave(Exchange *exchange, const Block *block, Tensor *y);

/* Between these all weights are whole, and each rank may decode at its own pace. */
void exchange_gather_all(Exchange *exchange);
void exchange_release_all(Exchange *exchange);

/* Rank 0 reads the weights in any order, with one block whole at a time, and at last dismisses the
 * others, which serve it until then. While all are gathered, it needs nobody. */
void exchange_borrow(Exchange *exchange, const Block *block);
void exchange_dismiss(Exchange *exchange);
void exchange_serve(Exchange *exchange);
