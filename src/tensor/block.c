#include "tensor/block.h"

#include "tensor/exchange.h"
#include "tensor/tape.h"

/* Each block numbers its dropouts from a start of its own, so that they draw the same when the
 * block runs again, and when a block before it is skipped. */
enum { SITES_PER_BLOCK = 1 << 16 };

static Tensor *run(Graph *g, const BlockCall *call)
{
    uint32_t site = g->site;
    g->site = (uint32_t)(call->block->index + 1) * SITES_PER_BLOCK;
    Scope scope = scope_open(g);
    Tensor *y = scope_close(g, scope, call->forward(g, call->context, call->x));
    g->site = site;
    return y;
}

typedef struct Recomputation {
    BlockCall call;
    Tensor *y;
} Recomputation;

static void recompute_backward(Graph *g, const void *state)
{
    const Recomputation *op = state;
    size_t first = g->tape.count;
    Scope scope = scope_open(g);
    g->replaying = true;
    Tensor *y = run(g, &op->call);
    g->replaying = false;
    gradient_move(g, y, op->y);
    scope_close(g, scope, NULL);
    tape_backward(g, first);
}

static Tensor *run_or_record(Graph *g, BlockCall call)
{
    bool differentiated = call.block->trains || trains(call.x) || trains(call.other);
    if (!g->recording || !g->recompute || !differentiated) {
        return run(g, &call);
    }
    g->recording = false;
    Recomputation op = {call, run(g, &call)};
    g->recording = true;
    op.call.context = arena_copy(&g->arena, call.context, call.context_size);
    Node *node = tape_record(g, op.y, recompute_backward, &op, sizeof op);
    node_save(node, call.x);
    node_save(node, call.other);
    return op.y;
}

Tensor *block_run(Graph *g, BlockCall call)
{
    block_use(call.block);
    Tensor *y = run_or_record(g, call);
    exchange_leave(call.block->set->exchange, call.block, y);
    return y;
}

void block_use(const Block *block)
{
    exchange_enter(block->set->exchange, block);
}
