#include "runtime/device.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

#include "backends/backends.h"
#include "backends/cases/cases.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "formats/checksum.h"
#include "settings/wording.h"

/* What other trainers call their precisions. */
static const char *const LIKE_FP32[] = {"fp32", "32", "32-true", "float32", "O0"};
static const char *const LIKE_BF16[] = {"bf16", "bf16-mixed", "bfloat16", "fp16", "float16",
                                        "16",   "16-mixed",   "O1",       "O2",   "O3"};

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (string_equal(word, words[i])) {
            return true;
        }
    }
    return false;
}

static bool make_request(const Settings *settings, BackendRequest *request, Error *error)
{
    const char *precision = settings->precision;
    request->device = settings->device;
    request->threads = (int)settings->threads;
    request->fp32 = is_among(precision, LIKE_FP32, COUNT_OF(LIKE_FP32));
    return !precision || request->fp32 || is_among(precision, LIKE_BF16, COUNT_OF(LIKE_BF16)) ||
           FAIL_USAGE(error, "--precision %s: choose fp32 or bf16", precision);
}

static bool open_as_asked(const Settings *settings, BackendRequest *request, Backend *backend,
                          Error *error)
{
    if (!make_request(settings, request, error) || !backend_open(request, backend, error)) {
        return false;
    }
    const char *asked = settings->precision;
    if (asked && !request->fp32 && backend->precision != DTYPE_BF16) {
        notice("--precision %s: the CPU computes in fp32", asked);
    } else if (asked && !request->fp32 && !string_equal(asked, "bf16")) {
        notice(
            "--precision %s is taken as bf16, which keeps fp32 weights and needs no loss scaling",
            asked);
    }
    return true;
}

bool open_backend(const Settings *settings, Backend *backend, Error *error)
{
    BackendRequest request = {0};
    return open_as_asked(settings, &request, backend, error);
}

typedef enum Finding { FINDING_SOUND, FINDING_ATTENTION, FINDING_OTHER } Finding;

/* How the two findings that are remembered are written. */
static const char *const FINDINGS[] = {"sound", "attention fails"};

/* Without a home there is no memory, and the cases run each time. The caller frees the path. */
static char *record_path(const Backend *backend)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    uint32_t name = checksum_bytes(0, backend->identity, strlen(backend->identity));
    if (cache && *cache) {
        return string_format("%s/stapes/selftest/%08" PRIx32, cache, name);
    }
    return home && *home ? string_format("%s/.cache/stapes/selftest/%08" PRIx32, home, name) : NULL;
}

static char *record_text(const Backend *backend, Finding finding)
{
    return string_format("%s\n%s\n", backend->identity, FINDINGS[finding]);
}

static bool recall(const Backend *backend, Finding *finding)
{
    AUTO_FREE char *path = record_path(backend);
    AUTO(buffer_free) Buffer record = {0};
    Error ignored;
    if (!path || !file_read(path, 2 * sizeof backend->identity, &record, &ignored)) {
        return false;
    }
    for (*finding = 0; *finding < COUNT_OF(FINDINGS); (*finding)++) {
        AUTO_FREE char *text = record_text(backend, *finding);
        if (string_equal(record.data, text)) {
            return true;
        }
    }
    return false;
}

static void remember(const Backend *backend, Finding finding)
{
    AUTO_FREE char *path = record_path(backend);
    AUTO_FREE char *folder = path ? path_parent(path) : NULL;
    AUTO_FREE char *text = record_text(backend, finding);
    Error ignored;
    if (path && folder_make(folder, &ignored)) {
        file_write(path, text, strlen(text), &ignored);
    }
}

static bool is_attention(const KernelCases *cases)
{
    return cases == &attention_cases || cases == &attention_backward_cases;
}

static bool all_pass(const Backend *backend, bool attention, Error *failure)
{
    for (const KernelCases *const *cases = all_kernel_cases; *cases; cases++) {
        KernelResult result;
        if (is_attention(*cases) == attention && !selftest_kernel(backend, *cases, &result)) {
            return FAIL(failure, "%s, %s", result.kernel, result.first_failure);
        }
    }
    return true;
}

/* Attention comes last, since nothing can be tested after a kernel that crashes. */
static Finding run_cases(const Backend *backend, bool only_attention, Error *failure)
{
    notice("testing the kernels of %s, once for this card, driver and build", backend->description);
    if (!only_attention && !all_pass(backend, false, failure)) {
        return FINDING_OTHER;
    }
    return all_pass(backend, true, failure) ? FINDING_SOUND : FINDING_ATTENTION;
}

/* A failure is remembered only where there is a way round it. */
static Finding examine(const Backend *backend, bool second_try, Error *failure)
{
    Finding finding;
    if (recall(backend, &finding)) {
        error_set(failure, "in an earlier run");
        return finding;
    }
    finding = run_cases(backend, second_try, failure);
    if (finding == FINDING_SOUND || (finding == FINDING_ATTENTION && backend->fused)) {
        remember(backend, finding);
    }
    return finding;
}

typedef struct Cores {
    int machine;
    cpu_set_t allowed;
} Cores;

/* Collective. How many of this machine's ranks may run on the same cores as this one. */
static int count_core_sharers(Ranks *ranks)
{
    Cores own = {ranks_place(ranks).machine};
    sched_getaffinity(0, sizeof own.allowed, &own.allowed);
    AUTO_FREE Cores *all = allocate(ranks_count(ranks), sizeof *all);
    ranks_gather(ranks, &own, sizeof own, all);
    int sharers = 0;
    for (Cores *other = all; other < all + ranks_count(ranks); other++) {
        CPU_AND(&other->allowed, &other->allowed, &own.allowed);
        sharers += other->machine == own.machine && CPU_COUNT(&other->allowed) > 0;
    }
    return sharers;
}

Device *open_device(const Settings *settings, Ranks *ranks, Error *error)
{
    RankPlace place = ranks_place(ranks);
    BackendRequest request = {.local_rank = place.local_rank,
                              .local_count = place.local_count,
                              .core_sharers = count_core_sharers(ranks)};
    Backend backend;
    if (!open_as_asked(settings, &request, &backend, error)) {
        return NULL;
    }
    if (backend.host_memory) {
        return device_new(&backend);
    }
    Finding finding = examine(&backend, false, error);
    if (finding == FINDING_ATTENTION && backend.fused) {
        notice("warning: fused attention failed its test (%s), so the slower plain kind is used",
               error->message);
        backend.close(backend.stream);
        request.device = "cuda";
        request.plain = true;
        if (!backend_open(&request, &backend, error)) {
            error_prefix(error, "the test has left the GPU unusable to this process; start again");
            return NULL;
        }
        finding = examine(&backend, true, error);
    }
    if (finding == FINDING_SOUND) {
        /* train names its device anyway. */
        if (settings->command != COMMAND_TRAIN && string_equal(settings->device, "auto")) {
            notice("using %s", backend.description);
        }
        return device_new(&backend);
    }
    error_prefix(error, "%s failed its self-test; %s does without it", backend.description,
                 wording_for(settings).cpu);
    backend.close(backend.stream);
    return NULL;
}
