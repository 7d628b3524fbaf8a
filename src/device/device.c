#include "device/device.h"

#include <string.h>

#include "base/memory.h"

Device *device_new(const Backend *backend)
{
    Device *device = allocate(1, sizeof *device);
    device->backend = *backend;
    device->pool = pool_new(&device->backend);
    return device;
}

void device_free(Device *device)
{
    if (device) {
        pool_free(device->pool);
        device->backend.close(device->backend.stream);
        free(device);
    }
}

bool device_rehearse(Device *device, bool rehearsing)
{
    bool before = device->rehearsing;
    device->rehearsing = rehearsing;
    pool_rehearse(device->pool, rehearsing);
    return before;
}

bool device_check(const Device *device, Error *error)
{
    const Backend *backend = &device->backend;
    const char *fault = backend->fault ? backend->fault(backend->stream) : NULL;
    return !fault || FAIL(error, "%s failed while %s", backend->description, fault);
}

void device_upload(Device *device, void *to, const void *from, size_t bytes)
{
    if (bytes && !device->rehearsing) {
        profile_begin(device->profile, "upload", NULL);
        device->backend.upload(device->backend.stream, to, from, bytes);
        profile_end(device->profile);
    }
}

void device_download(Device *device, void *to, const void *from, size_t bytes)
{
    if (bytes && device->rehearsing) {
        memset(to, 0, bytes);
    } else if (bytes) {
        profile_begin(device->profile, "download", NULL);
        device->backend.download(device->backend.stream, to, from, bytes);
        profile_end(device->profile);
    }
}

void device_zero(Device *device, void *memory, size_t bytes)
{
    if (bytes && !device->rehearsing) {
        profile_begin(device->profile, "zero", NULL);
        device->backend.zero(device->backend.stream, memory, bytes);
        profile_end(device->profile);
    }
}
