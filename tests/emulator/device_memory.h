/* The emulated device's memory. */
#pragma once

#include "emulator.h"

namespace emulator
{

constexpr size_t DEVICE_BYTES = (size_t)512 << 20;

/* Only while queued work runs can it be touched. */
void open_device_memory(bool open);

/* A copy that may cross the guards which tests have poisoned. */
void copy_unwatched(void *to, const void *from, size_t bytes);

} // namespace emulator
