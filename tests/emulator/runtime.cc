/* Stand-ins for the calls of CUDA's runtime that the plug-in makes. */
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>

#include "device_memory.h"

struct CUstream_st {
    std::deque<std::function<void()>> waiting;
    size_t done = 0;

    void run_until(size_t count)
    {
        for (; done < count; done++) {
            waiting.front()();
            waiting.pop_front();
        }
    }
    size_t issued() const
    {
        return done + waiting.size();
    }
};

struct CUevent_st {
    cudaStream_t queue;
    size_t issued;
    std::shared_ptr<std::chrono::steady_clock::time_point> time; /* if it is timed */
};

namespace emulator
{

static std::map<const void *, size_t> shared_allowed;
static std::map<const char *, size_t> pinned;
static cudaError_t lasting_error;
int chosen_device;

void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

bool has_fault(const char *name)
{
    const char *fault = getenv("EMULATOR_FAULT");
    return fault && strcmp(fault, name) == 0;
}

void log_event(const char *event)
{
    const char *path = getenv("EMULATOR_LOG");
    if (FILE *log = path ? fopen(path, "a") : nullptr) {
        fprintf(log, "%s\n", event);
        fclose(log);
    }
}

void enqueue(cudaStream_t queue, std::function<void()> work)
{
    if (!queue) {
        refuse("work was put on the default queue");
    }
    queue->waiting.push_back(std::move(work));
}

void launch(cudaStream_t queue, const void *kernel, dim3 blocks, dim3 threads, size_t shared_bytes,
            std::function<void()> body)
{
    size_t count = (size_t)threads.x * threads.y * threads.z;
    if (count == 0 || count > 1024 || threads.z > 64 || blocks.x == 0 || blocks.x >> 31 ||
        blocks.y == 0 || blocks.y > 65535 || blocks.z == 0 || blocks.z > 65535) {
        refuse("a launch of %u x %u x %u blocks of %zu threads", blocks.x, blocks.y, blocks.z,
               count);
    }
    if (shared_bytes > (shared_allowed.count(kernel) ? shared_allowed[kernel] : 48 << 10)) {
        refuse("a launch takes %zu bytes of shared memory without asking", shared_bytes);
    }
    static const char *const fail_at = getenv("EMULATOR_FAIL_AT");
    static long launches;
    bool fails = fail_at && ++launches == strtol(fail_at, nullptr, 10);
    enqueue(queue, [=] {
        lasting_error = fails ? cudaErrorIllegalAddress : lasting_error;
        if (!lasting_error) {
            run_grid(blocks, threads, shared_bytes, body);
        }
    });
}

static bool is_pinned(const void *start, size_t bytes)
{
    auto after = pinned.upper_bound(static_cast<const char *>(start));
    return after != pinned.begin() && static_cast<const char *>(start) + bytes <=
                                          std::prev(after)->first + std::prev(after)->second;
}

} // namespace emulator

using namespace emulator;

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorIllegalAddress:
        return "an illegal memory access was encountered";
    default:
        return "another error";
    }
}

cudaError_t cudaGetLastError()
{
    return lasting_error;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *count = visible && !*visible ? 0 : 1;
    for (const char *next = visible; next && *next; next++) {
        *count += *next == ',';
    }
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *card, int)
{
    *card = {};
    snprintf(card->name, sizeof card->name, "emulator");
    card->major = has_fault("old") ? 7 : 8;
    card->totalGlobalMem = DEVICE_BYTES;
    card->sharedMemPerBlockOptin = MOST_SHARED_BYTES;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int number)
{
    chosen_device = number;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value)
{
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize ||
        (size_t)value > MOST_SHARED_BYTES) {
        refuse("a kernel asks for %d bytes of shared memory", value);
    }
    shared_allowed[kernel] = value;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *queue, unsigned)
{
    *queue = new CUstream_st;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *queue, unsigned flags, int)
{
    return cudaStreamCreateWithFlags(queue, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t queue)
{
    if (!queue->waiting.empty()) {
        refuse("a queue ends with work that nothing waited for");
    }
    delete queue;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t queue)
{
    log_event("wait");
    open_device_memory(true);
    queue->run_until(queue->issued());
    open_device_memory(false);
    return lasting_error;
}

cudaError_t cudaStreamQuery(cudaStream_t queue)
{
    return has_fault("link") ? cudaErrorNotReady : cudaStreamSynchronize(queue);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = new CUevent_st{};
    if (!(flags & cudaEventDisableTiming)) {
        (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
    }
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t queue)
{
    if (event->time) {
        enqueue(queue, [time = event->time] { *time = std::chrono::steady_clock::now(); });
    }
    event->queue = queue;
    event->issued = queue->issued();
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    for (cudaEvent_t event : {start, end}) {
        if (!event->time || !event->queue || event->queue->done < event->issued) {
            refuse("the time of an event that is not timed, or has not come");
        }
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t queue, cudaEvent_t event, unsigned)
{
    enqueue(queue, [mark = *event] { mark.queue->run_until(mark.issued); });
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **start, size_t bytes, unsigned)
{
    log_event("allocate");
    *start = malloc(bytes);
    pinned[static_cast<char *>(*start)] = bytes;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *start)
{
    pinned.erase(static_cast<char *>(start));
    free(start);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t queue)
{
    if (kind != cudaMemcpyDeviceToHost) {
        require_device_memory(to, bytes, "a copy's target");
    }
    if (kind != cudaMemcpyHostToDevice) {
        require_device_memory(from, bytes, "a copy's source");
    } else if (!is_pinned(from, bytes)) {
        refuse("an upload from memory that is not pinned would wait for the device");
    }
    enqueue(queue, [=] { copy_unwatched(to, from, bytes); });
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *start, int value, size_t bytes, cudaStream_t queue)
{
    require_device_memory(start, bytes, "what is set");
    enqueue(queue, [=] { memset(start, value, bytes); });
    return cudaSuccess;
}
