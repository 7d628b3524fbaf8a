/* The CPU back end as a guest in another program's process. CTest runs this with
 * OMP_WAIT_POLICY=active, under which OpenMP's own waits spin. */
#include "support/support.h"

#include <fenv.h>
#include <omp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backends/backends.h"
#include "backends/cpu/cores.h"
#include "backends/cpu/stream.h"
#include "backends/host_memory.h"
#include "base/cgroup.h"
#include "base/thread.h"
#include "device/device.h"

enum { THREADS = 3, SIDE = 128, ELEMENTS = SIDE * SIDE, ROUNDS = 10, MIB = 1 << 20 };

static float factor[ELEMENTS];
static float expected[ELEMENTS]; /* its square, from one thread */

/* cmocka's assertions belong to the main thread, so these three make none. */

static Device *open_device(int threads)
{
    Backend backend;
    Error error;
    if (!backend_open(&(BackendRequest){"cpu", threads}, &backend, &error)) {
        abort();
    }
    return device_new(&backend);
}

static void square(Device *device, float *result)
{
    Matrix a = {pool_take(device->pool, sizeof factor), SIDE, SIDE, SIDE, DTYPE_F32};
    Matrix c = {pool_take(device->pool, sizeof factor), SIDE, SIDE, SIDE, DTYPE_F32};
    device_upload(device, a.data, factor, sizeof factor);
    device_zero(device, c.data, sizeof factor);
    device->backend.kernels.gemm(device->backend.stream, &(GemmArgs){a, a, c});
    device_download(device, result, c.data, sizeof factor);
    pool_return(device->pool, a.data);
    pool_return(device->pool, c.data);
}

static bool works(Device *device)
{
    AUTO_FREE float *result = allocate(ELEMENTS, sizeof *result);
    square(device, result);
    return memcmp((void *)result, (void *)expected, sizeof expected) == 0;
}

static int set_up(void **state)
{
    (void)state;
    for (int i = 0; i < ELEMENTS; i++) {
        factor[i] = 1 / (float)(i % 97 + 1);
    }
    Device *device = open_device(1);
    square(device, expected);
    device_free(device);
    return expected[ELEMENTS - 1] > 0 ? 0 : -1;
}

static int64_t status_of(const char *key)
{
    return kernel_number("/proc/self", "status", key);
}

static void *on_another_thread(ThreadWork *work, void *argument)
{
    pthread_t thread;
    void *result = NULL;
    assert_true(thread_start(&thread, work, argument));
    pthread_join(thread, &result);
    return result;
}

static void assert_true_in_a_child(bool (*check)(void *argument), void *argument)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(check(argument) ? 0 : 2);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Returns its argument if all went well. */
static void *live_a_life(void *argument)
{
    Device *device = open_device(THREADS);
    bool right = true;
    for (int i = 0; i < ROUNDS && right; i++) {
        right = works(device);
    }
    device_free(device);
    return right ? argument : NULL;
}

static void two_threads_have_a_device_each(void **state)
{
    pthread_t other;
    assert_true(thread_start(&other, live_a_life, state));
    void *own = live_a_life(state);
    void *others = NULL;
    pthread_join(other, &others);
    assert_true(own && others);
}

static void one_thread_uses_two_devices_in_turn(void **state)
{
    (void)state;
    Device *devices[] = {open_device(THREADS), open_device(2)};
    for (int i = 0; i < ROUNDS; i++) {
        assert_true(works(devices[i % 2]));
    }
    device_free(devices[0]);
    assert_true(works(devices[1]));
    device_free(devices[1]);
}

static void *open_there(void *argument)
{
    (void)argument;
    return open_device(THREADS);
}

static void *use_there(void *device)
{
    return works(device) ? device : NULL;
}

static void *free_there(void *device)
{
    device_free(device);
    return NULL;
}

static void a_device_passes_from_thread_to_thread(void **state)
{
    (void)state;
    Device *device = on_another_thread(open_there, NULL);
    assert_true(works(device));
    assert_non_null(on_another_thread(use_there, device));
    on_another_thread(free_there, device);
}

/* LLVM's keeps its threads for the next region, on any thread of the process. */
static void skip_unless_gnu_openmp(void)
{
#ifdef KMP_VERSION_MAJOR
    skip();
#endif
}

static void a_hundred_devices_leave_nothing_behind(void **state)
{
    skip_unless_gnu_openmp();
    assert_non_null(live_a_life(state)); /* libc keeps some stacks and heaps for later threads */
    int64_t kibibytes = status_of("VmSize:");
    for (int i = 0; i < 100; i++) {
        Device *device = open_device(THREADS);
        assert_true(works(device));
        device_free(device);
    }
    for (int i = 0; i < 5000 && status_of("Threads:") > 1; i++) {
        usleep(1000); /* the kernel lists a thread a little longer than it takes to join it */
    }
    assert_int_equal(status_of("Threads:"), 1);
    assert_true(status_of("VmSize:") - kibibytes < (int64_t)100 * 1024);
}

static void end_slowly(void *ended)
{
    usleep(20000);
    ++*(atomic_int *)ended;
}

typedef struct Farewells {
    pthread_key_t key;
    atomic_int *arrived;
    atomic_int *ended;
} Farewells;

static void await_everyone(const void *context, int task, int thread)
{
    (void)task;
    const Farewells *farewells = context;
    pthread_setspecific(farewells->key, thread > 0 ? farewells->ended : NULL);
    ++*farewells->arrived;
    for (int i = 0; i < 10000 && *farewells->arrived < THREADS; i++) {
        usleep(1000);
    }
}

/* The host may unload the library next. */
static void no_helper_outlives_its_device(void **state)
{
    (void)state;
    skip_unless_gnu_openmp();
    static atomic_int arrived;
    static atomic_int ended;
    Farewells farewells = {.arrived = &arrived, .ended = &ended};
    assert_int_equal(pthread_key_create(&farewells.key, end_slowly), 0);
    Device *device = open_device(THREADS);
    run_tasks(device->backend.stream, THREADS, THREADS, await_everyone, &farewells);
    device_free(device);
    assert_int_equal(ended, THREADS - 1);
    pthread_key_delete(farewells.key);
}

static void idle_threads_sleep(void **state)
{
    (void)state;
    skip_unless_gnu_openmp();
    Device *device = open_device(2); /* with more threads than cores, OpenMP would spin less */
    assert_true(works(device));
    usleep(20000);
    clock_t before = clock();
    usleep(200000);
    double seconds = (double)(clock() - before) / CLOCKS_PER_SEC;
    device_free(device);
    assert_true(seconds < 0.01);
}

static bool keeps_denormals(void)
{
    volatile float tiny = 1e-38f;
    return tiny / 16 > 0;
}

static void rounding_is_the_hosts_own_affair(void **state)
{
    fesetround(FE_UPWARD);
    bool right = live_a_life(state);
    int rounding = fegetround();
    volatile float one = 1;
    volatile float sum = one + 1e-20f;
    fesetround(FE_TONEAREST);
    assert_true(right);
    assert_true(rounding == FE_UPWARD && sum > 1);
    assert_true(keeps_denormals());
}

static void the_callers_settings_stay(void **state)
{
    cpu_set_t cores[2];
    sigset_t masks[2];
    int threads = omp_get_max_threads();
    sched_getaffinity(0, sizeof *cores, &cores[0]);
    sigemptyset(&masks[0]);
    sigaddset(&masks[0], SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &masks[0], &masks[1]);
    omp_set_num_threads(7);
    omp_set_dynamic(true);

    assert_non_null(live_a_life(state));

    assert_true(omp_get_max_threads() == 7 && omp_get_dynamic() && !omp_in_parallel());
    omp_set_num_threads(threads);
    omp_set_dynamic(false);
    pthread_sigmask(SIG_SETMASK, &masks[1], &masks[0]);
    for (int signal = 1; signal < SIGRTMIN; signal++) {
        assert_int_equal(sigismember(&masks[0], signal) == 1, signal == SIGUSR1);
    }
    sched_getaffinity(0, sizeof *cores, &cores[1]);
    assert_true(CPU_EQUAL(&cores[0], &cores[1]));
}

static void *count_cores_when_bound(void *count)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    *(int *)count = usable_cores(0, 0);
    return NULL;
}

static void a_caller_on_one_core_gets_one_thread(void **state)
{
    (void)state;
    unsetenv("OMP_NUM_THREADS");
    int count = 0;
    on_another_thread(count_cores_when_bound, &count);
    assert_int_equal(count, 1);
}

static void the_hosts_thread_count_is_not_the_default(void **state)
{
    (void)state;
    unsetenv("OMP_NUM_THREADS");
    int usual = usable_cores(0, 0);
    int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    int count = usable_cores(0, 0);
    omp_set_num_threads(threads);
    assert_int_equal(count, usual);
}

static bool use_and_free(void *device)
{
    bool right = works(device);
    device_free(device);
    return right;
}

static void a_forked_child_does_without_the_helpers(void **state)
{
    (void)state;
    Device *device = open_device(THREADS);
    assert_true(works(device));
    assert_true_in_a_child(use_and_free, device);
    assert_true(use_and_free(device));
}

static bool open_without_room_for_stacks(void *argument)
{
    (void)argument;
    rlim_t bytes = status_of("VmSize:") * 1024 + 400 * (rlim_t)MIB;
    setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
    return use_and_free(open_device(256));
}

static void threads_that_cannot_start_are_done_without(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__ /* which itself ends a process that cannot map memory */
    skip();
#endif
    assert_true_in_a_child(open_without_room_for_stacks, NULL);
}

static bool reserve_in_locked_memory(void *argument)
{
    (void)argument;
    if (mlockall(MCL_FUTURE) != 0) {
        return true;
    }
    unsigned char resident = 0;
    void *slab = host_reserve(NULL, MIB); /* or NULL, beyond RLIMIT_MEMLOCK */
    return !slab || (mincore(slab, 1, &resident) == 0 && resident % 2 == 0);
}

/* A pool reserves as much as the machine has. */
static void a_host_that_locks_its_memory_does_not_fill_the_pool(void **state)
{
    (void)state;
    assert_true_in_a_child(reserve_in_locked_memory, NULL);
}

static void the_hosts_own_region_may_call(void **state)
{
    atomic_int right = 0;
    Device *shared = open_device(THREADS);
#pragma omp parallel num_threads(2)
    {
        right += live_a_life(state) != NULL;
#pragma omp critical
        right += works(shared);
    }
    device_free(shared);
    assert_int_equal(right, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_threads_have_a_device_each),
        cmocka_unit_test(one_thread_uses_two_devices_in_turn),
        cmocka_unit_test(a_device_passes_from_thread_to_thread),
        cmocka_unit_test(a_hundred_devices_leave_nothing_behind),
        cmocka_unit_test(no_helper_outlives_its_device),
        cmocka_unit_test(idle_threads_sleep),
        cmocka_unit_test(rounding_is_the_hosts_own_affair),
        cmocka_unit_test(the_callers_settings_stay),
        cmocka_unit_test(a_caller_on_one_core_gets_one_thread),
        cmocka_unit_test(the_hosts_thread_count_is_not_the_default),
        cmocka_unit_test(a_forked_child_does_without_the_helpers),
        cmocka_unit_test(threads_that_cannot_start_are_done_without),
        cmocka_unit_test(a_host_that_locks_its_memory_does_not_fill_the_pool),
        cmocka_unit_test(the_hosts_own_region_may_call), /* last, since its threads stay */
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
