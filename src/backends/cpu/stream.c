#include "backends/cpu/stream.h"

#include <stdatomic.h>

#include "backends/cpu/crew.h"
#include "base/clock.h"
#include "base/memory.h"

/* Tasks compute in a floating-point mode of their own, and then give their thread's back. */
#ifdef __SSE__
#include <xmmintrin.h>

enum { NO_TRAPS = 0x1f80, FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };

typedef unsigned FloatMode;

static FloatMode enter_own_mode(void)
{
    FloatMode mode = _mm_getcsr();
    _mm_setcsr(NO_TRAPS | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}

static void restore_mode(FloatMode mode)
{
    _mm_setcsr(mode);
}
#else
#include <fenv.h>

typedef fenv_t FloatMode;

/* The penalty for denormal numbers is x86's. */
static FloatMode enter_own_mode(void)
{
    FloatMode mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    return mode;
}

static void restore_mode(FloatMode mode)
{
    fesetenv(&mode);
}
#endif

enum {
    WAKING_CYCLES = 20000, /* less work than this is finished before a crew has met */
    RANGES_PER_THREAD = 4, /* so that the others can cover for a thread that is held up */
};

/* All or one, since any helper may join a job. */
int threads_for(const Stream *stream, double cycles)
{
    return cycles < WAKING_CYCLES ? 1 : stream->threads;
}

/* What is left of one thread's share of the tasks, on a cache line of its own. */
typedef struct Queue {
    _Alignas(64) atomic_int next;
    int end;
} Queue;

static void drain(Queue *queue, Task *task, const void *context, int thread)
{
    while (atomic_load_explicit(&queue->next, memory_order_relaxed) < queue->end) {
        int number = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed);
        if (number < queue->end) {
            task(context, number, thread);
        }
    }
}

typedef struct Tasks {
    Task *task;
    const void *context;
    int threads;
    Queue queues[MOST_THREADS];
} Tasks;

static void drain_all(void *context, int thread)
{
    Tasks *tasks = context;
    FloatMode mode = enter_own_mode();
    for (int i = 0; i < tasks->threads; i++) {
        drain(&tasks->queues[(thread + i) % tasks->threads], tasks->task, tasks->context, thread);
    }
    restore_mode(mode);
}

static void share_out(const Stream *stream, int threads, int count, Task *task, const void *context)
{
    Tasks tasks;
    tasks.task = task;
    tasks.context = context;
    tasks.threads = count > 1 ? threads : 1;
    for (int64_t i = 0; i < tasks.threads; i++) {
        atomic_init(&tasks.queues[i].next, (int)CEIL_DIV(count * i, tasks.threads));
        tasks.queues[i].end = (int)CEIL_DIV(count * (i + 1), tasks.threads);
    }
    if (tasks.threads > 1) {
        crew_run(stream->crew, drain_all, &tasks);
    } else {
        drain_all(&tasks, 0);
    }
}

typedef struct Watched {
    Task *task;
    const void *context;
    double *seconds; /* of each task */
} Watched;

static void run_watched(const void *context, int task, int thread)
{
    const Watched *watched = context;
    double began = clock_seconds();
    watched->task(watched->context, task, thread);
    watched->seconds[task] = clock_seconds() - began;
}

/* With a core for each thread, the tasks take as long as the longest one or as their rounds. This
 * is the serial part that would hold the threads up as much (Karp and Flatt, 1990). */
static double serial_part(const double *seconds, int count, int threads)
{
    double total = 0;
    double longest = 0;
    for (int i = 0; i < count; i++) {
        total += seconds[i];
        longest = MAX(longest, seconds[i]);
    }
    int rounds = CEIL_DIV(count, threads);
    double together = MAX(longest, total / count * rounds);
    return (together * threads - total) / (threads - 1);
}

void run_tasks(const Stream *stream, int threads, int count, Task *task, const void *context)
{
    if (!stream->parallel_seconds || threads == 1 || count <= 1) {
        share_out(stream, threads, count, task, context);
        return;
    }
    double began = clock_seconds();
    AUTO_FREE double *seconds = allocate(count, sizeof *seconds);
    share_out(stream, threads, count, run_watched, &(Watched){task, context, seconds});
    double serial = serial_part(seconds, count, threads);
    *stream->parallel_seconds += MAX(clock_seconds() - began - serial, 0);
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
