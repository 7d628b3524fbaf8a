/* What a back end hands over when it is opened: its kernels and its kind of memory. */
#pragma once

#include "device/kernels.h"
#include "device/links.h"

/* Work is ordered as it is issued. `upload` has read the host's bytes when it returns, and only
 * `download` waits for the device. */
typedef struct Backend {
    char description[96]; /* for people: "cpu (avx2, 8 threads)" */
    Stream *stream;
    Kernels kernels;
    /* Of the operands of products. With bf16, any Matrix of any kernel may hold that type. */
    DType precision;

    /* These are for hardware that must pass the kernel cases before it trains. */
    char identity[320]; /* of the card, the driver and the build */
    int driver;
    bool fused;       /* it has a plainer attention to fall back on */
    double tolerance; /* a factor on that of the cases; 0 means 1 */

    size_t memory_bytes; /* all that the pool may have */
    size_t own_bytes;    /* what the back end has taken of a GPU besides */
    bool host_memory;    /* it is this process's own, so a sanitizer can watch it */
    /* Memory that is aligned to at least 256 bytes and costs nothing until it is used, or NULL. */
    void *(*reserve)(Stream *stream, size_t bytes);
    /* Optional. Must be called for the first `bytes` before they are used; false if it is full. */
    bool (*commit)(Stream *stream, void *memory, size_t bytes);
    void (*unreserve)(Stream *stream, void *memory, size_t bytes);

    void (*upload)(Stream *stream, void *to, const void *from, size_t bytes);
    void (*download)(Stream *stream, void *to, const void *from, size_t bytes);
    void (*zero)(Stream *stream, void *memory, size_t bytes);
    Links links; /* unless its memory is the host's */

    /* Where work runs later than it is issued. A stamp notes when the work before it has ended.
     * Reading waits, gives the seconds of each stamp since the first, and forgets them. */
    void (*stamp)(Stream *stream);
    void (*read_stamps)(Stream *stream, double *seconds);

    /* Where work is cut into tasks for threads. Until this is called with NULL, kernels add to
     * *seconds their time less its serial part. */
    void (*watch_tasks)(Stream *stream, double *seconds);

    /* Optional. The first failure that has come to light, or NULL. No work is done after one. */
    const char *(*fault)(Stream *stream);
    void (*close)(Stream *stream);
} Backend;
