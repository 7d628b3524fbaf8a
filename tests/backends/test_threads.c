/* Sharing work out among the CPU's threads. */
#include "support/support.h"

#include <omp.h>
#include <stdatomic.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/stream.h"
#include "base/clock.h"

enum { MOST_TASKS = 70 };

typedef struct Tally {
    int threads;
    atomic_int *runs;
} Tally;

static void count_run(const void *context, int task, int thread)
{
    const Tally *tally = context;
    tally->runs[task] += thread < tally->threads ? 1 : 100;
}

static void assert_each_task_runs_once(void)
{
    for (int threads = 1; threads <= 7; threads += 2) {
        for (int count = 0; count < MOST_TASKS; count++) {
            atomic_int runs[MOST_TASKS] = {0};
            run_tasks(&(Stream){0}, threads, count, count_run, &(Tally){threads, runs});
            for (int task = 0; task < MOST_TASKS; task++) {
                assert_int_equal(runs[task], task < count);
            }
        }
    }
}

static void each_task_runs_once(void **state)
{
    (void)state;
    assert_each_task_runs_once();
}

static void so_it_does_if_openmp_gives_fewer_threads(void **state)
{
    (void)state;
    int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0);
    assert_each_task_runs_once();
    omp_set_max_active_levels(levels);
}

static void dawdle_in_the_first(const void *context, int task, int thread)
{
    (void)thread;
    double end = clock_seconds() + (task == 0 ? *(const double *)context : 0);
    while (clock_seconds() < end) {
    }
}

static void a_task_that_holds_the_others_up_is_serial(void **state)
{
    (void)state;
    const double held = 0.2;
    double parallel = 0;
    double began = clock_seconds();
    run_tasks(&(Stream){.parallel_seconds = &parallel}, 4, 4, dawdle_in_the_first, &held);
    assert_true(clock_seconds() - began - parallel > 0.9 * held);
}

static void large_copies_and_fills_stay_within_their_bytes(void **state)
{
    (void)state;
    Backend backend;
    Error error;
    assert_ok(cpu_open(&(BackendRequest){"cpu", 3}, &backend, &error), &error);
    const size_t bytes = (3 << 20) + 5;
    AUTO_FREE unsigned char *from = allocate(bytes, 1);
    AUTO_FREE unsigned char *to = allocate(bytes + 1, 1);
    for (size_t i = 0; i < bytes; i++) {
        from[i] = i % 251 + 1;
    }
    to[bytes] = 7;
    backend.upload(backend.stream, to, from, bytes);
    assert_memory_equal(to, from, bytes);
    backend.zero(backend.stream, to, bytes);
    memset(from, 0, bytes);
    assert_memory_equal(to, from, bytes);
    assert_int_equal(to[bytes], 7);
    backend.close(backend.stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once),
        cmocka_unit_test(so_it_does_if_openmp_gives_fewer_threads),
        cmocka_unit_test(a_task_that_holds_the_others_up_is_serial),
        cmocka_unit_test(large_copies_and_fills_stay_within_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
