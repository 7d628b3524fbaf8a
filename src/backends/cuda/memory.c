/* The GPU's memory, and copies to and from it.
 *
 * The pool wants one stretch of addresses that costs only what is used, which takes the driver's
 * virtual memory calls. They are found through the runtime, so that nothing links to the driver.
 *
 * Uploads pass through a ring of pinned memory, which starts afresh whenever the host has waited
 * for the device. Large ones cross the bus at once, on a queue of their own, into the ring's twin
 * on the device. So the next batch arrives while the update before it runs. */
#include <cuda.h>
#include <string.h>

#include "backends/cuda/stream.h"
#include "base/memory.h"

enum {
    MOST_RESERVATIONS = 8,
    PAGES_AT_A_TIME = 16,
    KEPT_SHARE = 32, /* of the free memory, for the kernels' code and the driver */
    COPY_ALIGNMENT = 256,
    EARLY_COPY_BYTES = 64 << 10,
};

#define DRIVER_CALLS(X)              \
    X(cuDeviceGetAttribute)          \
    X(cuGetErrorString)              \
    X(cuMemAddressFree)              \
    X(cuMemAddressReserve)           \
    X(cuMemCreate)                   \
    X(cuMemGetAllocationGranularity) \
    X(cuMemMap)                      \
    X(cuMemRelease)                  \
    X(cuMemSetAccess)                \
    X(cuMemUnmap)

typedef struct Reservation {
    CUdeviceptr start; /* 0 for an unused place */
    size_t bytes;
    size_t mapped;
} Reservation;

typedef struct Memory {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    DRIVER_CALLS(DECLARE)
    CUmemAllocationProp kind;
    size_t piece; /* what is mapped at a time */
    Reservation reservations[MOST_RESERVATIONS];

    cudaStream_t copies;
    cudaEvent_t copied;
    char *ring;
    char *twin;
    size_t ring_bytes;
    size_t ring_used;
} Memory;

static bool driver_check(Stream *stream, const char *what, CUresult status)
{
    if (status != CUDA_SUCCESS) {
        const char *cause = NULL;
        stream->memory->cuGetErrorString(status, &cause);
        stream_fail(stream, what, cause ? cause : "an unknown error");
    }
    return stream_sound(stream);
}

static bool wait_for_device(Stream *stream)
{
    stream->memory->ring_used = 0;
    if (stream->nccl && !nccl_await_queue(stream)) {
        return false;
    }
    return stream_check(stream, "running kernels", cudaStreamSynchronize(stream->queue));
}

static Reservation *reservation_at(Memory *memory, const void *start)
{
    for (size_t i = 0; i < MOST_RESERVATIONS; i++) {
        if (memory->reservations[i].start == (uintptr_t)start) {
            return &memory->reservations[i];
        }
    }
    return NULL;
}

static void *reserve(Stream *stream, size_t bytes)
{
    Memory *memory = stream->memory;
    Reservation *place = reservation_at(memory, NULL);
    Reservation made = {.bytes = ROUND_UP(bytes, memory->piece)};
    if (!place || made.bytes < bytes ||
        memory->cuMemAddressReserve(&made.start, made.bytes, 0, 0, 0) != CUDA_SUCCESS) {
        return NULL;
    }
    *place = made;
    return (void *)(uintptr_t)made.start;
}

/* A GPU that is full is no fault: the pool says so, and smaller work may go on. */
static bool map_piece(Stream *stream, CUdeviceptr at)
{
    Memory *memory = stream->memory;
    const char *what = "taking memory";
    CUmemGenericAllocationHandle pages;
    CUresult status = memory->cuMemCreate(&pages, memory->piece, &memory->kind, 0);
    if (status == CUDA_ERROR_OUT_OF_MEMORY || !driver_check(stream, what, status)) {
        return false;
    }
    CUmemAccessDesc access = {memory->kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    bool ok = driver_check(stream, what, memory->cuMemMap(at, memory->piece, 0, pages, 0)) &&
              driver_check(stream, what, memory->cuMemSetAccess(at, memory->piece, &access, 1));
    /* The mapping keeps the pages. */
    memory->cuMemRelease(pages);
    return ok;
}

static bool commit(Stream *stream, void *start, size_t bytes)
{
    Reservation *reservation = reservation_at(stream->memory, start);
    while (reservation->mapped < bytes) {
        if (!map_piece(stream, reservation->start + reservation->mapped)) {
            return false;
        }
        reservation->mapped += stream->memory->piece;
    }
    return true;
}

static void unreserve(Stream *stream, void *start, size_t bytes)
{
    (void)bytes;
    Memory *memory = stream->memory;
    Reservation *reservation = reservation_at(memory, start);
    wait_for_device(stream);
    for (size_t at = 0; at < reservation->mapped; at += memory->piece) {
        memory->cuMemUnmap(reservation->start + at, memory->piece);
    }
    memory->cuMemAddressFree(reservation->start, reservation->bytes);
    *reservation = (Reservation){0};
}

static void upload_piece(Stream *stream, void *to, const void *from, size_t bytes)
{
    Memory *memory = stream->memory;
    const char *what = "copying to the GPU";
    if (memory->ring_used + bytes > memory->ring_bytes && !wait_for_device(stream)) {
        return;
    }
    char *pinned = memcpy(memory->ring + memory->ring_used, from, bytes);
    char *twin = memory->twin + memory->ring_used;
    memory->ring_used += ROUND_UP(bytes, COPY_ALIGNMENT);
    if (bytes < EARLY_COPY_BYTES) {
        stream_check(stream, what,
                     cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, stream->queue));
        return;
    }
    stream_check(stream, what,
                 cudaMemcpyAsync(twin, pinned, bytes, cudaMemcpyHostToDevice, memory->copies));
    stream_check(stream, what, cudaEventRecord(memory->copied, memory->copies));
    stream_check(stream, what, cudaStreamWaitEvent(stream->queue, memory->copied, 0));
    stream_check(stream, what,
                 cudaMemcpyAsync(to, twin, bytes, cudaMemcpyDeviceToDevice, stream->queue));
}

static void upload(Stream *stream, void *to, const void *from, size_t bytes)
{
    size_t most = stream->memory->ring_bytes;
    for (size_t done = 0; done < bytes && stream_sound(stream); done += most) {
        upload_piece(stream, (char *)to + done, (const char *)from + done, MIN(bytes - done, most));
    }
}

static void download(Stream *stream, void *to, const void *from, size_t bytes)
{
    if (!nccl_await_queue(stream) ||
        !stream_check(stream, "copying from the GPU",
                      cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream->queue)) ||
        !wait_for_device(stream)) {
        memset(to, 0, bytes);
    }
}

static void zero(Stream *stream, void *start, size_t bytes)
{
    if (stream_sound(stream)) {
        stream_check(stream, "clearing memory", cudaMemsetAsync(start, 0, bytes, stream->queue));
    }
}

static void *driver_call(Stream *stream, const char *name)
{
    void *call = NULL;
    stream_check(stream, "looking into the driver",
                 cudaGetDriverEntryPointByVersion(name, &call, 12000, cudaEnableDefault, NULL));
    if (!call) {
        stream_fail(stream, "looking into the driver for", name);
    }
    return call;
}

static bool open_driver(Stream *stream)
{
    Memory *memory = stream->memory;
#define FIND(name) memory->name = (__typeof__(memory->name))driver_call(stream, #name);
    DRIVER_CALLS(FIND)
    memory->kind = (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, stream->device}};
    int has_it = 0;
    if (stream_sound(stream)) {
        memory->cuDeviceGetAttribute(
            &has_it, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, stream->device);
    }
    if (!has_it) {
        stream_fail(stream, "asking for virtual memory",
                    "the GPU has none; a virtual GPU needs its unified memory enabled");
    }
    size_t page = 0;
    bool ok = stream_sound(stream) &&
              driver_check(stream, "asking for virtual memory",
                           memory->cuMemGetAllocationGranularity(
                               &page, &memory->kind, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    memory->piece = page * PAGES_AT_A_TIME;
    return ok;
}

static bool open_ring(Stream *stream)
{
    Memory *memory = stream->memory;
    const char *what = "preparing for uploads";
    memory->ring_bytes = stream->scratch_bytes;
    return stream_check(
               stream, what,
               cudaHostAlloc((void **)&memory->ring, memory->ring_bytes, cudaHostAllocDefault)) &&
           stream_check(stream, what, cudaMalloc((void **)&memory->twin, memory->ring_bytes)) &&
           stream_check(stream, what,
                        cudaStreamCreateWithFlags(&memory->copies, cudaStreamNonBlocking)) &&
           stream_check(stream, what,
                        cudaEventCreateWithFlags(&memory->copied, cudaEventDisableTiming));
}

bool memory_open(Stream *stream, Backend *backend)
{
    stream->memory = calloc(1, sizeof *stream->memory);
    if (!stream->memory) {
        stream_fail(stream, "starting", "out of memory");
        return false;
    }
    size_t free_bytes;
    size_t all_bytes;
    if (!open_driver(stream) || !open_ring(stream) ||
        !stream_check(stream, "asking for free memory", cudaMemGetInfo(&free_bytes, &all_bytes))) {
        return false;
    }
    size_t piece = stream->memory->piece;
    backend->memory_bytes = (free_bytes - free_bytes / KEPT_SHARE) / piece * piece;
    backend->reserve = reserve;
    backend->commit = commit;
    backend->unreserve = unreserve;
    backend->upload = upload;
    backend->download = download;
    backend->zero = zero;
    return true;
}

void memory_close(Stream *stream)
{
    Memory *memory = stream->memory;
    if (!memory) {
        return;
    }
    if (memory->copied) {
        cudaEventDestroy(memory->copied);
    }
    if (memory->copies) {
        cudaStreamDestroy(memory->copies);
    }
    cudaFree(memory->twin);
    cudaFreeHost(memory->ring);
    free(memory);
}
