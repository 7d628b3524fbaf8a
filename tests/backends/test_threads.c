/* Sharing work out among the CPU's threads. */
#include "support/support.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/crew.h"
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

/* Work that is cut for `threads`, with a crew of only `present`. */
static void assert_each_task_runs_once(int threads, int present)
{
    Stream stream = {.crew = crew_new(present)};
    for (int round = 0; round < 100 * MOST_TASKS; round++) {
        int count = round % MOST_TASKS;
        atomic_int runs[MOST_TASKS] = {0};
        run_tasks(&stream, threads, count, count_run, &(Tally){present, runs});
        for (int task = 0; task < MOST_TASKS; task++) {
            assert_int_equal(runs[task], task < count);
        }
    }
    crew_free(stream.crew);
}

static void each_task_runs_once_whoever_is_there(void **state)
{
    (void)state;
    for (int threads = 1; threads <= 7; threads++) {
        assert_each_task_runs_once(threads, threads);
        assert_each_task_runs_once(threads, CEIL_DIV(threads, 3));
    }
}

typedef struct Meeting {
    atomic_int arrived;
    atomic_int left;
} Meeting;

/* The owner stays until a helper has come, and that stays until long after. */
static void outstay_the_owner(void *context, int thread)
{
    Meeting *meeting = context;
    meeting->arrived++;
    for (int i = 0; i < 10000 && meeting->arrived < 2; i++) {
        usleep(1000);
    }
    usleep(thread * 20000);
    meeting->left++;
}

static void sleepers_on_either_side_are_woken(void **state)
{
    (void)state;
    Crew *crew = crew_new(2);
    for (int round = 0; round < 3; round++) {
        usleep(20000);
        Meeting meeting = {0};
        crew_run(crew, outstay_the_owner, &meeting);
        assert_int_equal(meeting.left, 2);
    }
    crew_free(crew);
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
    Stream stream = {.parallel_seconds = &parallel, .crew = crew_new(1)};
    run_tasks(&stream, 4, 4, dawdle_in_the_first, &held);
    crew_free(stream.crew);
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
        cmocka_unit_test(each_task_runs_once_whoever_is_there),
        cmocka_unit_test(sleepers_on_either_side_are_woken),
        cmocka_unit_test(a_task_that_holds_the_others_up_is_serial),
        cmocka_unit_test(large_copies_and_fills_stay_within_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
