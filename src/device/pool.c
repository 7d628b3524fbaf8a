#include "device/pool.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "device/poison.h"

#ifdef __SANITIZE_ADDRESS__
enum { GUARD_BYTES = POOL_ALIGNMENT };
#else
enum { GUARD_BYTES = 0 };
#endif

/* The books go on past any real memory, for rehearsals. */
#define ENDLESS (SIZE_MAX / 4)

typedef struct Range {
    size_t start; /* from the pool's base */
    size_t bytes;
    bool taken;
} Range;

struct Pool {
    const Backend *backend;
    char *base;
    size_t reserved;
    size_t limit;
    ARRAY(Range) ranges; /* in order, without gaps; no two free ones touch, and the last is free */
    bool rehearsing;
    size_t reach;
    size_t touched; /* the furthest reach outside rehearsals */
    size_t in_use;
    size_t peak;
    size_t taken;
};

/* Where addresses are rationed, as by ulimit -v, a quarter of what is left stays for malloc. */
static void reserve(Pool *pool)
{
    const Backend *backend = pool->backend;
    bool rationed = false;
    for (size_t bytes = backend->memory_bytes; bytes > 0; bytes = bytes / 4 * 3) {
        char *base = backend->reserve(backend->stream, bytes);
        if (base && !rationed) {
            pool->base = base;
            pool->reserved = bytes;
            return;
        }
        if (base) {
            backend->unreserve(backend->stream, base, bytes);
        }
        rationed = !base;
    }
}

Pool *pool_new(const Backend *backend)
{
    Pool *pool = allocate(1, sizeof *pool);
    pool->backend = backend;
    reserve(pool);
    pool->limit = pool->reserved;
    array_push(&pool->ranges, (Range){0, ENDLESS, false});
    return pool;
}

void pool_free(Pool *pool)
{
    if (!pool) {
        return;
    }
    if (pool->base) {
        if (pool->backend->host_memory) {
            ASAN_UNPOISON_MEMORY_REGION(pool->base, pool->touched);
        }
        pool->backend->unreserve(pool->backend->stream, pool->base, pool->reserved);
    }
    free(pool->ranges.items);
    free(pool);
}

/* Of a range's bytes, a sanitizer lets the first `usable` be touched. */
static void guard(const Pool *pool, const Range *range, size_t usable)
{
    if (pool->backend->host_memory && !pool->rehearsing) {
        ASAN_POISON_MEMORY_REGION(pool->base + range->start, range->bytes);
        ASAN_UNPOISON_MEMORY_REGION(pool->base + range->start, usable);
    }
}

/* The smallest hole that is large enough, or else the free range at the top. */
static size_t best_fit(const Pool *pool, size_t bytes)
{
    const Range *ranges = pool->ranges.items;
    size_t best = pool->ranges.count - 1;
    for (size_t i = 0; i < pool->ranges.count; i++) {
        if (!ranges[i].taken && ranges[i].bytes >= bytes && ranges[i].bytes < ranges[best].bytes) {
            best = i;
        }
    }
    return best;
}

static void split(Pool *pool, size_t index, size_t bytes)
{
    array_reserve(&pool->ranges, pool->ranges.count + 1);
    Range *range = &pool->ranges.items[index];
    memmove(range + 1, range, (pool->ranges.count++ - index) * sizeof *range);
    range[0].bytes = bytes;
    range[1].start += bytes;
    range[1].bytes -= bytes;
}

static bool may_reach(const Pool *pool, size_t end)
{
    const Backend *backend = pool->backend;
    if (pool->rehearsing) {
        return end <= ENDLESS / 2;
    }
    return end <= pool->limit && (end <= pool->touched || !backend->commit ||
                                  backend->commit(backend->stream, pool->base, end));
}

void *pool_take(Pool *pool, size_t bytes)
{
    if (bytes >= ENDLESS || !pool->base) {
        return NULL;
    }
    size_t rounded = ROUND_UP(MAX(bytes, 1), POOL_ALIGNMENT) + GUARD_BYTES;
    size_t index = best_fit(pool, rounded);
    size_t end = pool->ranges.items[index].start + rounded;
    if (!may_reach(pool, end)) {
        return NULL;
    }
    if (pool->ranges.items[index].bytes > rounded) {
        split(pool, index, rounded);
    }
    Range *range = &pool->ranges.items[index];
    range->taken = true;
    guard(pool, range, bytes);
    pool->in_use += rounded;
    pool->reach = MAX(pool->reach, end);
    if (!pool->rehearsing) {
        pool->touched = MAX(pool->touched, end);
        pool->peak = MAX(pool->peak, pool->in_use);
        pool->taken += rounded;
    }
    return pool->base + range->start;
}

static void merge_with_next(Pool *pool, size_t index)
{
    Range *range = &pool->ranges.items[index];
    if (!range[0].taken && !range[1].taken) {
        range[0].bytes += range[1].bytes;
        memmove(range + 1, range + 2, (--pool->ranges.count - index - 1) * sizeof *range);
    }
}

static int by_start(const void *start, const void *range)
{
    size_t wanted = *(const size_t *)start;
    size_t other = ((const Range *)range)->start;
    return (wanted > other) - (wanted < other);
}

void pool_return(Pool *pool, void *memory)
{
    if (!memory) {
        return;
    }
    size_t start = (size_t)((char *)memory - pool->base);
    Range *range = bsearch(&start, pool->ranges.items, pool->ranges.count, sizeof *range, by_start);
    assert(range && range->taken);
    range->taken = false;
    guard(pool, range, 0);
    pool->in_use -= range->bytes;
    size_t index = (size_t)(range - pool->ranges.items);
    merge_with_next(pool, index);
    if (index > 0) {
        merge_with_next(pool, index - 1);
    }
}

size_t pool_limit(const Pool *pool)
{
    return pool->limit;
}

void pool_lower_limit(Pool *pool, size_t bytes)
{
    pool->limit = MIN(pool->limit, bytes);
}

void pool_rehearse(Pool *pool, bool rehearsing)
{
    pool->rehearsing = rehearsing;
}

size_t pool_reach(Pool *pool)
{
    size_t reach = pool->reach;
    pool->reach = pool->ranges.items[pool->ranges.count - 1].start;
    return reach;
}

size_t pool_bytes_in_use(const Pool *pool)
{
    return pool->in_use;
}

size_t pool_peak_bytes(const Pool *pool)
{
    return pool->peak;
}

size_t pool_bytes_taken(const Pool *pool)
{
    return pool->taken;
}
