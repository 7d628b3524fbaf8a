#include "backends/plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/path.h"

#define PLUGIN "stapes-cuda.so"

/* The driver's file is the only place that has its full version. */
static void identify(Backend *backend, const char *plugin)
{
    struct stat status = {0};
    stat(plugin, &status);
    AUTO(buffer_free) Buffer driver = {0};
    Error ignored;
    file_read("/proc/driver/nvidia/version", 4096, &driver, &ignored);
    snprintf(backend->identity, sizeof backend->identity, "%s; build %lld %lld; CUDA %d %.120s",
             backend->description, (long long)status.st_size, (long long)status.st_mtime,
             backend->driver, driver.data ? driver.data : "");
}

/* The plug-in stays loaded, since the runtime in it has threads of its own. */
static CudaOpening open_plugin(const char *path, const BackendRequest *request, Backend *backend,
                               Error *error)
{
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CudaOpen *entry = plugin ? (CudaOpen *)dlsym(plugin, CUDA_PLUGIN_ENTRY) : NULL;
    if (!entry) {
        error_set(error, "cannot load the CUDA plug-in: %s", dlerror());
        return CUDA_FAILED;
    }
    bool plain = request->plain || string_equal(getenv("STAPES_CUDA"), "plain");
    CudaRequest own = {STAPES_VERSION, sizeof *backend,     request->fp32 ? DTYPE_F32 : DTYPE_BF16,
                       plain,          request->local_rank, request->local_count};
    char reason[256];
    CudaOpening opening = entry(&own, backend, reason, sizeof reason);
    if (opening == CUDA_OPENED) {
        identify(backend, path);
    } else {
        error_set(error, "%s", reason);
    }
    return opening;
}

int backend_count_gpus(void)
{
    const char *named = getenv("STAPES_CUDA_PLUGIN");
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!driver) {
        return named && *named; /* such a plug-in may need no driver */
    }
    int (*start)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*count_devices)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    int count = 0;
    return start && count_devices && start(0) == 0 && count_devices(&count) == 0 ? count : 0;
}

CudaOpening cuda_open(const BackendRequest *request, Backend *backend, Error *error)
{
    const char *named = getenv("STAPES_CUDA_PLUGIN");
    if (named && *named) {
        return open_plugin(named, request, backend, error);
    }
    /* Asked first, because loading cuBLAS takes longer than many a command. */
    if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) {
        error_set(error, "this machine has no NVIDIA driver (libcuda.so.1)");
        return CUDA_NO_GPU;
    }
    AUTO_FREE char *path = path_of_plugin(PLUGIN);
    if (!path) {
        error_set(error, "this build has no " PLUGIN "; build again with CUDA's nvcc on the PATH");
        return CUDA_FAILED;
    }
    return open_plugin(path, request, backend, error);
}
