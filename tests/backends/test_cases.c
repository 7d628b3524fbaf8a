/* The kernel cases pass at every level, give the same bytes on any threads, and can fail. */
#include "support/support.h"

#include <math.h>

#include "backends/backends.h"
#include "backends/cases/cases.h"
#include "backends/reference/reference.h"

static Backend open_cpu(const char *level, int threads)
{
    Backend backend;
    Error error;
    assert_ok(backend_open(&(BackendRequest){"cpu", threads, level}, &backend, &error), &error);
    return backend;
}

static void show_result(void *context, const KernelResult *result)
{
    (*(int *)context)++;
    print_message("  %-20s %3d cases, %d failed, worst %.2f %s\n", result->kernel, result->cases,
                  result->failures, result->worst, result->first_failure);
}

static void every_level_agrees_with_the_reference(void **state)
{
    (void)state;
    AUTO(strings_free) Strings levels = {0};
    backend_cpu_levels(&levels);
    for (size_t i = 0; i < levels.count; i++) {
        Backend backend = open_cpu(levels.items[i], 2);
        print_message("%s\n", backend.description);
        int reports = 0;
        assert_true(selftest_run(&backend, show_result, &reports));
        /* Every entry of the table but attention_workspace, and cross_entropy a second time. */
        assert_int_equal(reports, sizeof(Kernels) / sizeof backend.kernels.gemm);
        backend.close(backend.stream);
    }
}

/* Every case gives the bytes of one thread on each of `counts`, which ends with 0. */
static void compare_threads(const char *level, const int *counts)
{
    Backend backends[4] = {open_cpu(level, 1)};
    Trial trials[4];
    int total = 1;
    for (; counts[total - 1] > 0; total++) {
        backends[total] = open_cpu(level, counts[total - 1]);
    }
    for (int i = 0; i < total; i++) {
        assert_true(trial_open(&trials[i], &backends[i]));
    }
    for (const KernelCases *const *cases = all_kernel_cases; *cases; cases++) {
        for (int number = 0; number < (*cases)->count * total; number++) {
            Trial *trial = &trials[number % total];
            trial_run(trial, (*cases)->run, number / total);
            if (!trial_identical(trial, &trials[0])) {
                fail_msg("%s: %s, %s", trial->backend->description, (*cases)->kernel, trial->title);
            }
        }
    }
    for (int i = 0; i < total; i++) {
        trial_close(&trials[i]);
        backends[i].close(backends[i].stream);
    }
}

static void bytes_do_not_depend_on_the_thread_count(void **state)
{
    (void)state;
    AUTO(strings_free) Strings levels = {0};
    backend_cpu_levels(&levels);
    for (size_t i = 0; i < levels.count; i++) {
        compare_threads(levels.items[i], (const int[]){2, 3, 7, 0});
    }
}

static float *last_element(Matrix matrix)
{
    return (float *)matrix.data + (ptrdiff_t)(matrix.rows - 1) * matrix.stride + matrix.cols - 1;
}

/* The reference's own kernel. Returns whether there is a result to spoil. */
static bool add_rightly(const AddArgs *args)
{
    Backend reference;
    reference_open(&reference);
    reference.kernels.add(reference.stream, args);
    return args->y.rows > 0 && args->y.cols > 0;
}

static void add_inexactly(Stream *stream, const AddArgs *args)
{
    (void)stream;
    if (add_rightly(args)) {
        *last_element(args->y) += 1e-6f;
    }
}

static void add_too_far(Stream *stream, const AddArgs *args)
{
    (void)stream;
    if (add_rightly(args)) {
        last_element(args->y)[1] = 0;
    }
}

static void add_and_spoil_an_input(Stream *stream, const AddArgs *args)
{
    (void)stream;
    if (add_rightly(args)) {
        *last_element(args->b) = 0;
    }
}

static void add_all_but_a_column(Stream *stream, const AddArgs *args)
{
    (void)stream;
    AddArgs fewer = *args;
    fewer.y.cols--;
    add_rightly(&fewer);
}

static void assert_caught(void (*add)(Stream *, const AddArgs *), const char *complaint)
{
    Backend backend;
    reference_open(&backend);
    backend.kernels.add = add;
    /* Or a sanitizer would catch the stray write before the guard bytes could. */
    backend.host_memory = false;
    KernelResult result;
    assert_false(selftest_kernel(&backend, &add_cases, &result));
    assert_contains(result.first_failure, complaint);
}

static void wrong_kernels_are_caught(void **state)
{
    (void)state;
    assert_caught(add_inexactly, "1x1, form 0: y[0, 0] is ");
    assert_caught(add_too_far, "wrote outside y");
    assert_caught(add_and_spoil_an_input, "wrote to an input");
    assert_caught(add_all_but_a_column, "nan, not ");
}

static void *reserve_nothing(Stream *stream, size_t bytes)
{
    (void)stream;
    (void)bytes;
    return NULL;
}

static void expect_out_of_memory(void *context, const KernelResult *result)
{
    (void)context;
    assert_int_equal(result->failures, result->cases);
    assert_contains(result->first_failure, "out of memory");
}

static void a_full_device_fails_the_selftest(void **state)
{
    (void)state;
    Backend backend;
    reference_open(&backend);
    backend.reserve = reserve_nothing;
    assert_false(selftest_run(&backend, expect_out_of_memory, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_level_agrees_with_the_reference),
        cmocka_unit_test(bytes_do_not_depend_on_the_thread_count),
        cmocka_unit_test(wrong_kernels_are_caught),
        cmocka_unit_test(a_full_device_fails_the_selftest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
