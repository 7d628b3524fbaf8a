/* The links between GPUs. NCCL is opened only when there are several ranks, and the little that is
 * used of it is declared here, so that a build needs none of it. Its collectives run in a queue of
 * their own, beside the kernels. */
#include <dlfcn.h>
#include <sched.h>

#include "backends/cuda/stream.h"
#include "base/memory.h"

enum { NCCL_SUCCESS = 0, NCCL_IN_PROGRESS = 7, NCCL_SUM = 0, NCCL_FLOAT = 7 };

/* Every card that Stapes takes has this much scratch memory, so all ranks try the same size. */
#define TRIAL_BYTES ((size_t)16 << 20)

/* A ticket that is older than so many has a later one's event, which only waits longer. */
enum { EVENTS = 64 };

typedef int Reduction(const void *from, void *to, size_t count, int type, int operation,
                      void *communicator, cudaStream_t queue);

typedef struct Nccl {
    int (*ncclGetUniqueId)(Invitation *invitation);
    int (*ncclCommInitRank)(void **communicator, int count, Invitation invitation, int rank);
    Reduction *ncclAllReduce;
    Reduction *ncclReduceScatter;
    int (*ncclAllGather)(const void *from, void *to, size_t count, int type, void *communicator,
                         cudaStream_t queue);
    int (*ncclCommGetAsyncError)(void *communicator, int *status);
    int (*ncclCommDestroy)(void *communicator);
    const char *(*ncclGetErrorString)(int status);
    const char *(*ncclGetLastError)(void *communicator);

    void *communicator;
    cudaStream_t queue;
    cudaEvent_t ready;
    cudaEvent_t ended[EVENTS];
    Ticket started;
} Nccl;

static bool nccl_check(Stream *stream, const char *what, int status)
{
    if (status != NCCL_SUCCESS) {
        const char *detail = stream->nccl->ncclGetLastError(NULL);
        stream_fail(stream, what,
                    detail && *detail ? detail : stream->nccl->ncclGetErrorString(status));
    }
    return stream_sound(stream);
}

static void *find(Stream *stream, void *library, const char *name)
{
    void *call = library ? dlsym(library, name) : NULL;
    if (!call && stream_sound(stream)) {
        stream_fail(stream, "loading NCCL, which several GPUs need", dlerror());
    }
    return call;
}

/* The library stays loaded, since it has threads of its own. */
static bool load(Stream *stream)
{
    if (stream->nccl) {
        return stream_sound(stream);
    }
    Nccl *nccl = stream->nccl = calloc(1, sizeof *nccl);
    if (!nccl) {
        stream_fail(stream, "loading NCCL", "out of memory");
        return false;
    }
    const char *named = getenv("STAPES_NCCL");
    void *library = dlopen(named && *named ? named : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) nccl->name = (__typeof__(nccl->name))find(stream, library, #name)
    FIND(ncclGetUniqueId);
    FIND(ncclCommInitRank);
    FIND(ncclAllReduce);
    FIND(ncclReduceScatter);
    FIND(ncclAllGather);
    FIND(ncclCommGetAsyncError);
    FIND(ncclCommDestroy);
    FIND(ncclGetErrorString);
    FIND(ncclGetLastError);
    return stream_sound(stream);
}

static void invite(Stream *stream, Invitation *invitation)
{
    if (load(stream)) {
        nccl_check(stream, "starting NCCL", stream->nccl->ncclGetUniqueId(invitation));
    }
}

static void open_links(Stream *stream, const Invitation *invitation, int rank, int count)
{
    const char *what = "linking the GPUs";
    if (!load(stream)) {
        return;
    }
    Nccl *nccl = stream->nccl;
    /* Ahead of the kernels, or its blocks would wait for room behind theirs. */
    const int priority = -1;
    stream_check(stream, what,
                 cudaStreamCreateWithPriority(&nccl->queue, cudaStreamNonBlocking, priority));
    stream_check(stream, what, cudaEventCreateWithFlags(&nccl->ready, cudaEventDisableTiming));
    for (int i = 0; i < EVENTS; i++) {
        stream_check(stream, what,
                     cudaEventCreateWithFlags(&nccl->ended[i], cudaEventDisableTiming));
    }
    if (stream_sound(stream)) {
        nccl_check(stream, what,
                   nccl->ncclCommInitRank(&nccl->communicator, count, *invitation, rank));
    }
}

static int issue(const Nccl *nccl, const Collective *work)
{
    if (work->kind == ALL_GATHER) {
        return nccl->ncclAllGather(work->from, work->to, work->count, NCCL_FLOAT,
                                   nccl->communicator, nccl->queue);
    }
    Reduction *reduce = work->kind == ALL_REDUCE ? nccl->ncclAllReduce : nccl->ncclReduceScatter;
    return reduce(work->from, work->to, work->count, NCCL_FLOAT, NCCL_SUM, nccl->communicator,
                  nccl->queue);
}

static Ticket start(Stream *stream, const Collective *work)
{
    const char *what = "sending to the other GPUs";
    Nccl *nccl = stream->nccl;
    cudaEvent_t ended = nccl->ended[++nccl->started % EVENTS];
    bool ok = stream_sound(stream) &&
              stream_check(stream, what, cudaEventRecord(nccl->ready, stream->queue)) &&
              stream_check(stream, what, cudaStreamWaitEvent(nccl->queue, nccl->ready, 0)) &&
              nccl_check(stream, what, issue(nccl, work)) &&
              stream_check(stream, what, cudaEventRecord(ended, nccl->queue));
    return ok ? nccl->started : 0;
}

static void wait_for(Stream *stream, Ticket ticket)
{
    stream_check(stream, "waiting for the other GPUs",
                 cudaStreamWaitEvent(stream->queue, stream->nccl->ended[ticket % EVENTS], 0));
}

bool nccl_await_queue(Stream *stream)
{
    const Nccl *nccl = stream->nccl;
    while (nccl && nccl->communicator && stream_sound(stream) &&
           cudaStreamQuery(stream->queue) == cudaErrorNotReady) {
        int status = NCCL_SUCCESS;
        nccl->ncclCommGetAsyncError(nccl->communicator, &status);
        if (status != NCCL_IN_PROGRESS) {
            nccl_check(stream, "waiting for the other GPUs", status);
        }
        sched_yield();
    }
    return stream_sound(stream);
}

static size_t free_bytes(Stream *stream)
{
    size_t unused = 0;
    size_t all = 0;
    stream_check(stream, "asking for free memory", cudaMemGetInfo(&unused, &all));
    return unused;
}

/* NCCL takes its buffers when it first needs them, which must be before the memory is planned. */
static size_t join(Stream *stream, const Invitation *invitation, int rank, int count)
{
    size_t before = free_bytes(stream);
    open_links(stream, invitation, rank, count);
    float *share = stream->scratch;
    size_t sizes[] = {1, MIN(stream->scratch_bytes, TRIAL_BYTES) / sizeof(float) / (count + 1)};
    for (size_t i = 0; i < COUNT_OF(sizes) && stream_sound(stream); i++) {
        size_t size = sizes[i];
        start(stream, &(Collective){ALL_REDUCE, share, share, size * count});
        start(stream, &(Collective){ALL_GATHER, share, share + size, size});
        wait_for(stream, start(stream, &(Collective){REDUCE_SCATTER, share + size, share, size}));
    }
    nccl_await_queue(stream);
    size_t after = free_bytes(stream);
    return before - MIN(before, after);
}

static void leave(Stream *stream)
{
    Nccl *nccl = TAKE(stream->nccl);
    if (nccl && nccl->communicator) {
        cudaStreamSynchronize(stream->queue);
        cudaStreamSynchronize(nccl->queue);
        nccl->ncclCommDestroy(nccl->communicator);
        for (int i = 0; i < EVENTS; i++) {
            cudaEventDestroy(nccl->ended[i]);
        }
        cudaEventDestroy(nccl->ready);
        cudaStreamDestroy(nccl->queue);
    }
    free(nccl);
}

void install_links(Links *links)
{
    *links = (Links){invite, join, start, wait_for, leave};
}
