/* An open back end with its memory pool. */
#pragma once

#include "base/error.h"
#include "device/profile.h"

typedef struct Device {
    Backend backend;
    Pool *pool;
    bool rehearsing;
    Profile *profile; /* borrowed, while one is being recorded */
} Device;

/* Takes the back end over, and closes it in device_free. */
Device *device_new(const Backend *backend);
void device_free(Device *device);

/* In a rehearsal nothing is computed or copied, and downloads give zeros. Only the pool's books
 * move, and they show what the work would take. Returns whether one was on before. */
bool device_rehearse(Device *device, bool rehearsing);

/* False if work has failed on the device, as far as that is known without waiting for it. */
bool device_check(const Device *device, Error *error);

void device_upload(Device *device, void *to, const void *from, size_t bytes);
/* Waits for all work that was issued. */
void device_download(Device *device, void *to, const void *from, size_t bytes);
void device_zero(Device *device, void *memory, size_t bytes);
