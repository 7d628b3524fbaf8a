/* Measures what the processor allows, with the CPU back end's threads and instructions, and prints
 * it as JSON. A shared machine's speed drifts, so each figure is the median over a second. */
#include <stdio.h>

#include "backends/cpu/cpu.h"
#include "base/clock.h"

#define READ_BYTES ((size_t)1 << 30) /* far more than any cache holds */

/* Does a little work, and returns how much. */
typedef double Trial(const Backend *backend, const float *memory);

static double multiply_and_add(const Backend *backend, const float *memory)
{
    (void)memory;
    return cpu_spin(backend);
}

static double read_memory(const Backend *backend, const float *memory)
{
    double total = 0;
    ReduceArgs args = {memory, READ_BYTES / sizeof *memory, SUM_OF_SQUARES, &total};
    backend->kernels.reduce(backend->stream, &args);
    return READ_BYTES;
}

static int slowest_first(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_rate(Trial *trial, const Backend *backend, const float *memory)
{
    ARRAY(double) rates = {0};
    double end = clock_seconds() + 1;
    do {
        double began = clock_seconds();
        double amount = trial(backend, memory);
        array_push(&rates, amount / (clock_seconds() - began));
    } while (clock_seconds() < end);
    qsort(rates.items, rates.count, sizeof *rates.items, slowest_first);
    double median = rates.items[rates.count / 2];
    free(rates.items);
    return median;
}

static bool measure_bandwidth(const Backend *backend, Error *error)
{
    float *memory = backend->reserve(backend->stream, READ_BYTES);
    if (!memory) {
        return FAIL(error, "out of memory");
    }
    backend->zero(backend->stream, memory, READ_BYTES);
    printf("{\"backend\": \"%s\", \"bytes_per_second\": %.0f}\n", backend->description,
           median_rate(read_memory, backend, memory));
    backend->unreserve(backend->stream, memory, READ_BYTES);
    return true;
}

static bool measure(int argc, char **argv, Error *error)
{
    int64_t threads = 0;
    bool peak = argc == 3 && string_equal(argv[1], "peak");
    if (argc != 3 || !(peak || string_equal(argv[1], "bandwidth")) ||
        !parse_integer(argv[2], &threads) || threads < 1 || threads > INT16_MAX) {
        return FAIL(error, "usage: bench_machine peak|bandwidth THREADS");
    }
    Backend backend;
    if (!cpu_open(&(BackendRequest){"cpu", (int)threads}, &backend, error)) {
        return false;
    }
    if (peak) {
        printf("{\"flops_per_second\": %.0f}\n", median_rate(multiply_and_add, &backend, NULL));
    }
    bool ok = peak || measure_bandwidth(&backend, error);
    backend.close(backend.stream);
    return ok;
}

int main(int argc, char **argv)
{
    Error error;
    if (!measure(argc, argv, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    return 0;
}
