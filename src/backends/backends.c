#include "backends/backends.h"

#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/plugin.h"
#include "backends/reference/reference.h"
#include "base/log.h"

static bool open_by_name(const BackendRequest *request, Backend *backend, Error *error)
{
    const char *device = request->device ? request->device : "auto";
    if (string_equal(device, "auto")) {
        CudaOpening opening = cuda_open(request, backend, error);
        if (opening == CUDA_OPENED) {
            return true;
        }
        if (opening == CUDA_FAILED && request->local_count > 1) {
            return FAIL_WITHIN(error, "the GPUs cannot be used (--device cpu does without them)");
        }
        if (opening == CUDA_FAILED) {
            notice("warning: using the CPU, because the GPU cannot be: %s", error->message);
        }
    }
    if (string_equal(device, "auto") || string_equal(device, "cpu")) {
        return cpu_open(request, backend, error);
    }
    if (string_equal(device, "reference")) {
        reference_open(backend);
        return true;
    }
    if (string_equal(device, "cuda")) {
        return cuda_open(request, backend, error) == CUDA_OPENED ||
               FAIL_WITHIN(error, "--device cuda");
    }
    return FAIL_USAGE(error, "unknown device '%s': choose auto, cpu, cuda or reference", device);
}

/* A kernel that is new in device/kernels.h must be installed in reference/, cpu/ and cuda/. */
static bool has_every_kernel(const Backend *backend, Error *error)
{
    void (*entries[sizeof(Kernels) / sizeof(void (*)(void))])(void);
    memcpy(entries, &backend->kernels, sizeof entries);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (!entries[i]) {
            return FAIL(error, "%s lacks kernel %zu of the %zu in device/kernels.h",
                        backend->description, i + 1, COUNT_OF(entries));
        }
    }
    return true;
}

bool backend_open(const BackendRequest *request, Backend *backend, Error *error)
{
    if (!open_by_name(request, backend, error)) {
        return false;
    }
    if (!has_every_kernel(backend, error)) {
        backend->close(backend->stream);
        return false;
    }
    return true;
}
