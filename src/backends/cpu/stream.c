#include "backends/cpu/stream.h"

#include <omp.h>

#include "base/clock.h"
#include "base/memory.h"

#ifdef __SSE__
#include <xmmintrin.h>

enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };

static unsigned flush_denormals(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}

static void restore_denormals(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
/* The penalty is x86's. */
static unsigned flush_denormals(void)
{
    return 0;
}

static void restore_denormals(unsigned mode)
{
    (void)mode;
}
#endif

enum {
    WAKING_CYCLES = 20000, /* less work than this is finished before a team has met */
    RANGES_PER_THREAD = 4, /* so that the others can cover for a thread that is held up */
};

/* All or one: OpenMP ends and restarts threads when a team's size changes. */
int threads_for(const Stream *stream, double cycles)
{
    return cycles < WAKING_CYCLES ? 1 : stream->threads;
}

static void share_out(int threads, int count, Task *task, const void *context)
{
    if (threads == 1 || count <= 1) {
        unsigned mode = flush_denormals();
        for (int i = 0; i < count; i++) {
            task(context, i, 0);
        }
        restore_denormals(mode);
        return;
    }
#pragma omp parallel num_threads(threads)
    {
        unsigned mode = flush_denormals();
#pragma omp for schedule(dynamic) nowait
        for (int i = 0; i < count; i++) {
            task(context, i, omp_get_thread_num());
        }
        restore_denormals(mode);
    }
}

typedef struct Watched {
    Task *task;
    const void *context;
    double *longest; /* for each thread */
} Watched;

static void run_watched(const void *context, int task, int thread)
{
    const Watched *watched = context;
    double began = clock_seconds();
    watched->task(watched->context, task, thread);
    double seconds = clock_seconds() - began;
    watched->longest[thread] = MAX(watched->longest[thread], seconds);
}

void run_tasks(const Stream *stream, int threads, int count, Task *task, const void *context)
{
    if (!stream->shareable || threads == 1) {
        share_out(threads, count, task, context);
        return;
    }
    double began = clock_seconds();
    AUTO_FREE double *longest = allocate(threads, sizeof *longest);
    share_out(threads, count, run_watched, &(Watched){task, context, longest});
    for (int thread = 1; thread < threads; thread++) {
        longest[0] = MAX(longest[0], longest[thread]);
    }
    *stream->shareable += clock_seconds() - began - longest[0];
}

typedef struct Ranges {
    RangeTask *task;
    const void *context;
    int64_t items;
    int count;
} Ranges;

static void run_range(const void *context, int range, int thread)
{
    (void)thread;
    const Ranges *ranges = context;
    ranges->task(ranges->context, (int)(ranges->items * range / ranges->count),
                 (int)(ranges->items * (range + 1) / ranges->count));
}

void run_ranges(const Stream *stream, int count, double cycles_each, RangeTask *task,
                const void *context)
{
    int threads = threads_for(stream, count * cycles_each);
    int wanted = threads == 1 ? 1 : threads * RANGES_PER_THREAD;
    Ranges ranges = {task, context, count, MIN(count, wanted)};
    run_tasks(stream, threads, ranges.count, run_range, &ranges);
}
