#include "backends/cpu/crew.h"

#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

/* Waking a thread takes tens of microseconds, and most kernels follow each other sooner. */
#define WAKEFUL_SECONDS 1e-3
/* Where no other core is free, the scheduler will bring a helper back. */
#define SECONDS_BETWEEN_MOVES 1e-2

enum { LINE_BYTES = 64, LOOKS_PER_YIELD = 64 };

/* A number that threads wait on, on a cache line of its own. */
typedef struct Counter {
    atomic_uint value;
    atomic_uint sleepers;
    char padding[LINE_BYTES];
} Counter;

enum { KEEPER_STARTING, KEEPER_STARTED, KEEPER_DISMISSED };

struct Crew {
    CrewJob *job; /* NULL ends the helpers */
    void *context;
    atomic_int owners_core;
    Counter turn; /* rises as a job opens and as it closes, so it is odd while one may be joined */
    Counter inside; /* the helpers that may be in the job */
    Counter stage;  /* of the keeper */
    int threads;
    pid_t keepers_process; /* 0 without one. A forked child has none of its parent's threads */
    pthread_t keeper;
};

static void relax(void)
{
#ifdef __SSE2__
    __builtin_ia32_pause();
#endif
}

/* Returns the new value. Meanwhile any other thread that wants this core gets it. */
static unsigned await_change(Counter *counter, unsigned old)
{
    double end = 0;
    for (unsigned looks = 1; counter->value == old; looks++) {
        relax();
        if (looks % LOOKS_PER_YIELD == 0) {
            double now = clock_seconds();
            end = end > 0 ? end : now + WAKEFUL_SECONDS;
            if (now < end) {
                sched_yield();
                continue;
            }
            counter->sleepers++;
            syscall(SYS_futex, &counter->value, FUTEX_WAIT_PRIVATE, old, NULL);
            counter->sleepers--;
        }
    }
    return counter->value;
}

static void wake(Counter *counter)
{
    if (counter->sleepers > 0) {
        syscall(SYS_futex, &counter->value, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
}

/* A scheduler that packs threads may leave a helper on its owner's core for seconds, beside an idle
 * one. A mask without that core moves it at once. */
static void leave_core(int core)
{
    cpu_set_t allowed;
    if (core >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        cpu_set_t others = allowed;
        CPU_CLR(core, &others);
        if (sched_setaffinity(0, sizeof others, &others) == 0) {
            sched_setaffinity(0, sizeof allowed, &allowed);
        }
    }
}

/* It counts itself in before it checks that the job is open, and the owner closes the job before it
 * checks who is in. One of the two therefore sees the other. */
static void help(Crew *crew, int thread)
{
    double moved = 0;
    for (unsigned turn = 0;;) {
        turn = await_change(&crew->turn, turn);
        int core = sched_getcpu();
        if (core == crew->owners_core && clock_seconds() > moved + SECONDS_BETWEEN_MOVES) {
            leave_core(core);
            moved = clock_seconds();
        }
        if (turn % 2 == 0) {
            continue;
        }
        crew->inside.value++;
        if (crew->turn.value == turn) {
            if (!crew->job) {
                return;
            }
            crew->job(crew->context, thread);
        }
        if (--crew->inside.value == 0) {
            wake(&crew->inside);
        }
    }
}

static void enter_stage(Crew *crew, unsigned stage)
{
    crew->stage.value = stage;
    wake(&crew->stage);
}

static void *pass_through(void *gate)
{
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* OpenMP ends the process if it cannot start a thread, so try first. Where the system runs out,
 * this leaves half of what there is to the rest of the process. */
static int helpers_to_be_had(int wanted)
{
    AUTO_FREE pthread_t *trials = allocate(wanted, sizeof *trials);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&gate);
    int started = 0;
    while (started < wanted && pthread_create(&trials[started], NULL, pass_through, &gate) == 0) {
        started++;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) {
        pthread_join(trials[i], NULL);
    }
    return started == wanted ? wanted : started / 2;
}

/* Holds one region open for the crew's life. As its thread 0 it has the owner's place, and sleeps,
 * which at the region's end it might not: that is up to OMP_WAIT_POLICY. */
static void *keep(void *argument)
{
    Crew *crew = argument;
#pragma omp parallel num_threads(1 + helpers_to_be_had(crew->threads - 1))
    if (omp_get_thread_num() > 0) {
        help(crew, omp_get_thread_num());
    } else {
        enter_stage(crew, KEEPER_STARTED);
        await_change(&crew->stage, KEEPER_STARTED);
    }
    /* Joins this thread's helpers, which would otherwise end in their own time. */
    omp_pause_resource_all(omp_pause_soft);
    return NULL;
}

Crew *crew_new(int threads)
{
    Crew *crew = allocate(1, sizeof *crew);
    crew->threads = threads;
    if (threads > 1 && thread_start(&crew->keeper, keep, crew)) {
        crew->keepers_process = getpid();
        /* Its stacks must be there before the pool takes what room is left. */
        await_change(&crew->stage, KEEPER_STARTING);
    }
    return crew;
}

static void open_job(Crew *crew, CrewJob *job, void *context)
{
    crew->job = job;
    crew->context = context;
    crew->owners_core = sched_getcpu();
    crew->turn.value++;
    wake(&crew->turn);
}

void crew_free(Crew *crew)
{
    open_job(crew, NULL, NULL);
    if (crew->keepers_process == getpid()) {
        enter_stage(crew, KEEPER_DISMISSED);
        pthread_join(crew->keeper, NULL);
    }
    free(crew);
}

void crew_run(Crew *crew, CrewJob *job, void *context)
{
    open_job(crew, job, context);
    job(context, 0);
    crew->turn.value++;
    for (unsigned inside = crew->inside.value; inside > 0;) {
        inside = await_change(&crew->inside, inside);
    }
}
