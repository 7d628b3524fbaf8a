#include "backends/host_memory.h"

#include <string.h>
#include <sys/mman.h>

#include "base/machine.h"
#include "base/memory.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Only a range that is aligned to a huge page can be backed by one, and mmap aligns to small ones.
 * So map one huge page too many, and trim both ends. */
void *host_reserve(Stream *stream, size_t bytes)
{
    (void)stream;
    if (bytes > SIZE_MAX / 2) {
        return NULL;
    }
    size_t length = ROUND_UP(MAX(bytes, 1), HUGE_PAGE_BYTES);
    char *mapped = mmap(NULL, length + HUGE_PAGE_BYTES, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) {
        return NULL;
    }
    size_t before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    char *slab = mapped + before;
    if (before > 0) {
        munmap(mapped, before);
    }
    munmap(slab + length, HUGE_PAGE_BYTES - before);
    /* After a host has called mlockall, opening a locked range would fill all of it at once. */
    munlock(slab, length);
    if (mprotect(slab, length, PROT_READ | PROT_WRITE) != 0) {
        munmap(slab, length);
        return NULL;
    }
    /* Where the kernel declines, small pages are only slower. */
    madvise(slab, length, MADV_HUGEPAGE);
    return slab;
}

void host_unreserve(Stream *stream, void *slab, size_t bytes)
{
    (void)stream;
    munmap(slab, ROUND_UP(MAX(bytes, 1), HUGE_PAGE_BYTES));
}

static void copy(Stream *stream, void *to, const void *from, size_t bytes)
{
    (void)stream;
    if (bytes > 0) {
        memcpy(to, from, bytes);
    }
}

static void zero(Stream *stream, void *memory, size_t bytes)
{
    (void)stream;
    if (bytes > 0) {
        memset(memory, 0, bytes);
    }
}

void host_memory_install(Backend *backend)
{
    backend->memory_bytes = machine_memory();
    backend->host_memory = true;
    backend->reserve = host_reserve;
    backend->unreserve = host_unreserve;
    backend->upload = copy;
    backend->download = copy;
    backend->zero = zero;
}
