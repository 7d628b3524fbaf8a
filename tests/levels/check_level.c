/* Runs the kernel cases at one level of the CPU's, for a build that has none of the program's
 * libraries:
 *
 *   check_level LEVEL */
#include <stdio.h>

#include "backends/backends.h"
#include "backends/selftest.h"

static void tally(void *context, const KernelResult *result)
{
    KernelResult *total = context;
    total->cases += result->cases;
    total->failures += result->failures;
    if (result->failures > 0) {
        printf("%s: %s\n", result->kernel, result->first_failure);
    }
}

int main(int count, char **arguments)
{
    if (count != 2) {
        fprintf(stderr, "usage: check_level LEVEL\n");
        return 2;
    }
    Backend backend;
    Error error;
    if (!backend_open(&(BackendRequest){"cpu", 2, arguments[1]}, &backend, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    KernelResult total = {0};
    bool passed = selftest_run(&backend, tally, &total);
    printf("%s: %d cases, %d failed\n", backend.description, total.cases, total.failures);
    backend.close(backend.stream);
    return passed ? 0 : 1;
}
