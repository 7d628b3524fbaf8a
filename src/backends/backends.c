#include "backends/backends.h"

#include "backends/cpu/cpu.h"
#include "backends/plugin.h"
#include "backends/reference/reference.h"
#include "base/log.h"

bool backend_open(const BackendRequest *request, Backend *backend, Error *error)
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
