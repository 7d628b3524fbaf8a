#include "backends/cpu/cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backends/cpu/cores.h"
#include "backends/cpu/crew.h"
#include "backends/cpu/level.h"
#include "backends/cpu/stream.h"
#include "backends/host_memory.h"

enum { MOST_LEVELS = 3, USUAL_CACHE_BYTES = 512 << 10 };

typedef struct NamedLevel {
    const char *name;
    const Level *level;
} NamedLevel;

/* Those that this processor runs, ending with the best. Returns their number. */
static int supported_levels(NamedLevel levels[MOST_LEVELS])
{
    int count = 0;
    levels[count++] = (NamedLevel){"portable", &level_portable};
#if defined(STAPES_SIMDE)
    levels[count++] = (NamedLevel){"avx512", &level_avx512};
#elif defined(__aarch64__)
    levels[count++] = (NamedLevel){"neon", &level_neon};
#elif defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        levels[count++] = (NamedLevel){"avx2", &level_avx2};
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
            levels[count++] = (NamedLevel){"avx512", &level_avx512};
        }
    }
#endif
    return count;
}

void backend_cpu_levels(Strings *levels)
{
    NamedLevel supported[MOST_LEVELS];
    int count = supported_levels(supported);
    for (int i = 0; i < count; i++) {
        strings_add(levels, supported[i].name);
    }
}

static bool choose_level(const char *requested, NamedLevel *chosen, Error *error)
{
    NamedLevel supported[MOST_LEVELS];
    int count = supported_levels(supported);
    const char *name = requested ? requested : getenv("STAPES_CPU");
    if (!name || !*name) {
        name = supported[count - 1].name;
    }
    AUTO(buffer_free) Buffer names = {0};
    for (int i = 0; i < count; i++) {
        if (string_equal(name, supported[i].name)) {
            *chosen = supported[i];
            return true;
        }
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", supported[i].name);
    }
    return FAIL_USAGE(error, "%s '%s' is not a level that this processor runs: %s",
                      requested ? "instruction set" : "STAPES_CPU", name, names.data);
}

static size_t cache_bytes(void)
{
#ifdef _SC_LEVEL2_CACHE_SIZE
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0) {
        return bytes;
    }
#endif
    return USUAL_CACHE_BYTES;
}

static size_t scratch_bytes(int threads)
{
    return (size_t)threads * SCRATCH_FLOATS * sizeof(float);
}

enum { PIECE_BYTES = 64 << 10 };

typedef struct Filling {
    char *to;
    const char *from; /* NULL for zeros */
    size_t bytes;
} Filling;

static void fill_pieces(const void *context, int begin, int end)
{
    const Filling *filling = context;
    size_t first = (size_t)begin * PIECE_BYTES;
    size_t bytes = MIN((size_t)end * PIECE_BYTES, filling->bytes) - first;
    if (filling->from) {
        memcpy(filling->to + first, filling->from + first, bytes);
    } else {
        memset(filling->to + first, 0, bytes);
    }
}

/* This is often the first touch of its pages, which the threads then share too. */
static void upload(Stream *stream, void *to, const void *from, size_t bytes)
{
    run_ranges(stream, (int)CEIL_DIV(bytes, PIECE_BYTES), PIECE_BYTES / 16.0, fill_pieces,
               &(Filling){to, from, bytes});
}

static void zero(Stream *stream, void *memory, size_t bytes)
{
    upload(stream, memory, NULL, bytes);
}

static void watch_tasks(Stream *stream, double *seconds)
{
    stream->parallel_seconds = seconds;
}

static void close_stream(Stream *stream)
{
    host_unreserve(stream, stream->scratch, scratch_bytes(stream->threads));
    crew_free(stream->crew);
    free(stream);
}

bool cpu_open(const BackendRequest *request, Backend *backend, Error *error)
{
    NamedLevel chosen;
    if (!choose_level(request->level, &chosen, error)) {
        return false;
    }
    if (request->threads < 0 || request->threads > MOST_THREADS) {
        return FAIL_USAGE(error, "cannot use %d threads: choose 1 to %d", request->threads,
                          MOST_THREADS);
    }
    int threads = request->threads > 0 ? request->threads
                                       : usable_cores(request->core_sharers, request->local_count);
    threads = MIN(threads, MOST_THREADS);
    float *scratch = host_reserve(NULL, scratch_bytes(threads));
    if (!scratch) {
        return FAIL(error, "out of memory for the scratch space of %d threads", threads);
    }
    *backend = (Backend){
        .stream = allocate(1, sizeof(Stream)), .watch_tasks = watch_tasks, .close = close_stream};
    *backend->stream =
        (Stream){chosen.level, threads, cache_bytes(), scratch, .crew = crew_new(threads)};
    snprintf(backend->description, sizeof backend->description, "cpu (%s, %d thread%s)",
             chosen.name, threads, threads == 1 ? "" : "s");
    host_memory_install(backend);
    backend->upload = upload;
    backend->zero = zero;
    chosen.level->install(&backend->kernels);
    return true;
}

double cpu_spin(const Backend *backend)
{
    return backend->stream->level->spin(backend->stream);
}
