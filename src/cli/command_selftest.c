#include <stdio.h>

#include "backends/selftest.h"
#include "cli/commands.h"
#include "runtime/device.h"

static void print_result(void *context, const KernelResult *result)
{
    (void)context;
    if (result->failures > 0) {
        printf("  %-26s FAILED %d of %d cases; the first: %s\n", result->kernel, result->failures,
               result->cases, result->first_failure);
    } else {
        printf("  %-26s ok, %4d cases, within %.0f%% of the tolerance\n", result->kernel,
               result->cases, 100 * result->worst);
    }
    fflush(stdout);
}

ExitStatus command_selftest(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    Backend backend;
    if (!open_backend(settings, &backend, error)) {
        return EXIT_FAILED;
    }
    printf("%s, against the reference in double precision:\n", backend.description);
    bool passed = selftest_run(&backend, print_result, NULL) ||
                  FAIL(error, "some kernels give wrong results on %s; do not train with it",
                       backend.description);
    if (passed) {
        puts("All kernels passed.");
    }
    backend.close(backend.stream);
    return passed ? EXIT_DONE : EXIT_FAILED;
}
