/* The CPU back end's threads and scratch memory. */
#pragma once

#include "device/kernels.h"

enum { SCRATCH_FLOATS = 1 << 18, MOST_THREADS = 1024 };

struct Stream {
    const struct Level *level;
    int threads;
    size_t cache_bytes; /* one core's second-level cache; steers blocking, never a result */
    float *scratch;     /* SCRATCH_FLOATS for each thread; a kernel may share the first among all */
    double *parallel_seconds; /* optional; see Backend's watch_tasks */
    struct Crew *crew;
};

static inline float *thread_scratch(const Stream *stream, int thread)
{
    return stream->scratch + (ptrdiff_t)thread * SCRATCH_FLOATS;
}

/* How many threads are worth waking for work that takes one of them about `cycles`. */
int threads_for(const Stream *stream, double cycles);

/* Runs tasks 0 to count - 1 in any order, each on a thread that is numbered below `threads`.
 * A thread starts with its own even share of them, in order, and then helps with the others'. So
 * the rows that it wrote in one kernel are mostly those that it reads in the next.
 * Tasks compute with denormal numbers as zeros, because those can cost a hundred times as much. */
typedef void Task(const void *context, int task, int thread);
void run_tasks(const Stream *stream, int threads, int count, Task *task, const void *context);

/* Covers items 0 to count - 1 with ranges, for work whose result does not depend on the cuts. */
typedef void RangeTask(const void *context, int begin, int end);
void run_ranges(const Stream *stream, int count, double cycles_each, RangeTask *task,
                const void *context);
