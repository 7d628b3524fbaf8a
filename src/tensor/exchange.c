#include "tensor/exchange.h"

#include "tensor/tape.h"

enum { NO_BLOCK = -1 };

/* What is under way for one block. */
typedef struct Traffic {
    bool fetched; /* it has room for its whole weights */
    Ticket gather;
    bool sent; /* its gradients, in this step */
    Ticket sum;
    float *arriving; /* this rank's share of that sum, if it is sharded */
} Traffic;

struct Exchange {
    Graph *g;
    Parameters *set;
    bool sharded;
    Traffic *traffic;

    bool last_pass;
    bool all_whole;
    int ahead;        /* the block that is fetched but not in use */
    int summing;      /* the sharded block whose whole gradients are still being read */
    ARRAY(int) trail; /* the blocks that the backward pass will come back to */
};

Exchange *exchange_new(Graph *g, Parameters *set)
{
    Exchange *e = allocate(1, sizeof *e);
    *e = (Exchange){g,
                    set,
                    set->shards > 1,
                    allocate(set->blocks.count, sizeof(Traffic)),
                    .ahead = NO_BLOCK,
                    .summing = NO_BLOCK};
    return e;
}

void exchange_free(Exchange *e)
{
    if (e) {
        free(e->traffic);
        free(e->trail.items);
        free(e);
    }
}

static int block_count(const Exchange *e)
{
    return (int)e->set->blocks.count;
}

static Ticket start(const Exchange *e, Collective collective)
{
    return e->g->failed ? 0 : ranks_start(e->g->ranks, collective);
}

/* After a failure the other ranks may never come. */
static void await(const Exchange *e, Ticket *ticket)
{
    if (!e->g->failed) {
        ranks_wait(e->g->ranks, *ticket);
    }
    *ticket = 0;
}

static void fetch(Exchange *e, int index)
{
    if (index == NO_BLOCK || e->traffic[index].fetched) {
        return;
    }
    Block *block = e->set->blocks.items[index];
    e->traffic[index].fetched = true;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Flat *flat = &block->weights[role];
        if (flat->sharded) {
            flat->whole = graph_take(e->g, flat->count * sizeof(float));
            e->traffic[index].gather = start(
                e, (Collective){ALL_GATHER, flat->own, flat->whole, block_own_count(block, role)});
        }
    }
}

static void arrive(Exchange *e, int index)
{
    fetch(e, index);
    await(e, &e->traffic[index].gather);
    block_point_tensors(e->set->blocks.items[index]);
}

static void release(Exchange *e, int index)
{
    if (index == NO_BLOCK) {
        return;
    }
    Block *block = e->set->blocks.items[index];
    await(e, &e->traffic[index].gather);
    e->traffic[index].fetched = false;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (block->weights[role].sharded) {
            pool_return(e->g->device->pool, TAKE(block->weights[role].whole));
        }
    }
    block_point_tensors(block);
}

/* A block that layer drop skips has been fetched in vain. */
static void arrive_with_next(Exchange *e, int index, int next)
{
    release(e, e->ahead == index ? NO_BLOCK : e->ahead);
    fetch(e, index);
    e->ahead = next;
    fetch(e, next);
    arrive(e, index);
}

static void forget_gradients(Exchange *e, Block *block)
{
    for (size_t i = block->first; i < block->first + block->count; i++) {
        e->set->list.items[i]->tensor.gradient = NULL;
    }
    pool_return(e->g->device->pool, TAKE(block->gradients));
}

static void finish_scattering(Exchange *e)
{
    if (e->summing == NO_BLOCK) {
        return;
    }
    Block *block = e->set->blocks.items[e->summing];
    Traffic *traffic = &e->traffic[e->summing];
    await(e, &traffic->sum);
    enum { COLS = POOL_ALIGNMENT / sizeof(float) }; /* of which a share is a multiple */
    int rows = (int)(block_own_count(block, ROLE_TRAINED) / COLS);
    Matrix sum = {block->own_gradients, rows, COLS, COLS, DTYPE_F32};
    AddArgs args = {traffic->sent ? sum : (Matrix){0},
                    {traffic->arriving, rows, COLS, COLS, DTYPE_F32},
                    sum,
                    1};
    LAUNCH(e->g, add, &args);
    traffic->sent |= !e->g->device->rehearsing;
    pool_return(e->g->device->pool, TAKE(traffic->arriving));
    forget_gradients(e, block);
    e->summing = NO_BLOCK;
}

/* Another rank may have used a parameter that this one has not. */
static void fill_unreached(Exchange *e, Block *block)
{
    block_take_gradients(block, e->g);
    for (size_t i = block->first; i < block->first + block->count && !e->g->failed; i++) {
        const Parameter *parameter = e->set->list.items[i];
        if (parameter->tensor.trains && !parameter->tensor.gradient) {
            graph_zero(e->g, block->gradients + parameter->offset,
                       tensor_bytes(&parameter->tensor));
        }
    }
}

static void send_gradients(Exchange *e, int index)
{
    Block *block = e->set->blocks.items[index];
    Traffic *traffic = &e->traffic[index];
    if (!block->trains) {
        return;
    }
    fill_unreached(e, block);
    size_t count = block_own_count(block, ROLE_TRAINED);
    if (!e->sharded) {
        traffic->sent = !e->g->device->rehearsing;
        traffic->sum =
            start(e, (Collective){ALL_REDUCE, block->gradients, block->gradients, count});
        return;
    }
    finish_scattering(e);
    /* Taken in the first pass too, so that any pass lies in the pool as its rehearsal did. */
    traffic->arriving = graph_take(e->g, count * sizeof(float));
    traffic->sum =
        start(e, (Collective){REDUCE_SCATTER, block->gradients, traffic->arriving, count});
    e->summing = index;
}

typedef struct Visit {
    Exchange *exchange;
    int index;
} Visit;

static void before_backward(Graph *g, const void *state)
{
    (void)g;
    const Visit *visit = state;
    Exchange *e = visit->exchange;
    size_t left = --e->trail.count;
    arrive_with_next(e, visit->index, left > 0 ? e->trail.items[left - 1] : NO_BLOCK);
}

static void after_backward(Graph *g, const void *state)
{
    (void)g;
    const Visit *visit = state;
    Exchange *e = visit->exchange;
    if (e->sharded) {
        release(e, visit->index);
    }
    if (e->sharded || e->last_pass) {
        send_gradients(e, visit->index);
    }
}

static bool takes_part(const Exchange *e, const Block *block)
{
    return e && block->passing && !e->all_whole;
}

void exchange_enter(Exchange *e, const Block *block)
{
    if (!takes_part(e, block)) {
        return;
    }
    if (e->sharded) {
        int next = block->index + 1;
        while (next < block_count(e) && !e->set->blocks.items[next]->passing) {
            next++;
        }
        arrive_with_next(e, block->index, next < block_count(e) ? next : NO_BLOCK);
    }
    if (e->g->recording) {
        tape_record(e->g, NULL, after_backward, &(Visit){e, block->index}, sizeof(Visit));
    }
}

void exchange_leave(Exchange *e, const Block *block, Tensor *y)
{
    if (!takes_part(e, block) || !e->sharded) {
        return;
    }
    release(e, block->index);
    y->maker = NULL; /* which would need these weights during the next block's backward pass */
    if (e->g->recording && y->trains) {
        array_push(&e->trail, block->index);
        tape_record(e->g, NULL, before_backward, &(Visit){e, block->index}, sizeof(Visit));
    }
}

void exchange_begin_step(Exchange *e)
{
    for (int i = 0; e && e->sharded && i < block_count(e); i++) {
        Block *block = e->set->blocks.items[i];
        if (block->trains) {
            size_t bytes = block_own_count(block, ROLE_TRAINED) * sizeof(float);
            block->own_gradients = graph_take(e->g, bytes);
        }
        if (!block->passing) {
            arrive(e, i);
        }
    }
}

void exchange_begin_pass(Exchange *e, bool last)
{
    if (e) {
        e->last_pass = last;
    }
}

void exchange_end_pass(Exchange *e)
{
    if (e) {
        release(e, e->ahead);
        e->ahead = NO_BLOCK;
        finish_scattering(e);
    }
}

static void share_reached(Exchange *e)
{
    size_t count = e->set->list.count;
    size_t ranks = ranks_count(e->g->ranks);
    AUTO_FREE bool *own = allocate(count, sizeof *own);
    AUTO_FREE bool *all = allocate(ranks * count, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        own[i] = e->set->list.items[i]->reached;
    }
    ranks_gather(e->g->ranks, own, count * sizeof *own, all);
    for (size_t i = 0; i < ranks * count; i++) {
        e->set->list.items[i % count]->reached |= all[i];
    }
}

static bool is_reached(const Block *block)
{
    bool reached = false;
    for (size_t i = block->first; i < block->first + block->count; i++) {
        reached |= block->set->list.items[i]->reached;
    }
    return reached;
}

void exchange_sum_up(Exchange *e)
{
    if (!e || !graph_in_step(e->g)) {
        return;
    }
    share_reached(e);
    for (int i = 0; i < block_count(e); i++) {
        if (!e->traffic[i].sent && is_reached(e->set->blocks.items[i])) {
            send_gradients(e, i);
        }
    }
    finish_scattering(e);
    for (int i = 0; i < block_count(e); i++) {
        await(e, &e->traffic[i].sum);
    }
}

void exchange_end_step(Exchange *e)
{
    exchange_release_all(e);
    for (int i = 0; e && i < block_count(e); i++) {
        pool_return(e->g->device->pool, TAKE(e->set->blocks.items[i]->own_gradients));
        e->traffic[i].sent = false;
    }
}

void exchange_gather_all(Exchange *e)
{
    for (int i = 0; e && i < block_count(e); i++) {
        e->all_whole = true;
        arrive(e, i);
    }
}

void exchange_release_all(Exchange *e)
{
    for (int i = 0; e && i < block_count(e); i++) {
        e->all_whole = false;
        release(e, i);
    }
}

/* Takes rank 0's index, and returns it. */
static int lend(Exchange *e, int index)
{
    release(e, e->ahead);
    e->ahead = NO_BLOCK;
    if (!graph_in_step(e->g)) {
        return NO_BLOCK;
    }
    ranks_broadcast(e->g->ranks, &index, sizeof index);
    e->ahead = index;
    if (index != NO_BLOCK) {
        arrive(e, index);
    }
    return index;
}

void exchange_borrow(Exchange *e, const Block *block)
{
    if (e && e->sharded && !e->all_whole && e->ahead != block->index) {
        lend(e, block->index);
    }
}

void exchange_dismiss(Exchange *e)
{
    if (e && e->sharded) {
        lend(e, NO_BLOCK);
    }
}

void exchange_serve(Exchange *e)
{
    while (e && e->sharded && lend(e, NO_BLOCK) != NO_BLOCK) {
        double totals[GRAPH_TOTALS];
        graph_collect(e->g, totals); /* to wait for the device, as rank 0 does */
    }
}
