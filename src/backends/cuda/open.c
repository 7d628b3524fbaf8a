#include <stdio.h>
#include <string.h>

#include "backends/cuda/plugin.h"
#include "backends/cuda/stream.h"
#include "base/memory.h"

#define MIB ((size_t)1 << 20)

enum { OLDEST_MAJOR = 8, SCRATCH_SHARE = 128, BLAS_SHARE = 8 };

void stream_fail(Stream *stream, const char *what, const char *cause)
{
    if (stream_sound(stream)) {
        snprintf(stream->fault, sizeof stream->fault, "%.100s: %.150s", what, cause);
    }
}

bool stream_check(Stream *stream, const char *what, cudaError_t status)
{
    if (status != cudaSuccess) {
        stream_fail(stream, what, cudaGetErrorString(status));
    }
    return stream_sound(stream);
}

static const char *fault(Stream *stream)
{
    return stream_sound(stream) ? NULL : stream->fault;
}

static void close_stream(Stream *stream)
{
    if (stream->queue) {
        cudaStreamSynchronize(stream->queue);
    }
    stamps_close(stream);
    blas_close(stream);
    memory_close(stream);
    if (stream->scratch) {
        cudaFree(stream->scratch);
    }
    if (stream->queue) {
        cudaStreamDestroy(stream->queue);
    }
    free(stream);
}

static bool is_recent(Stream *stream, const struct cudaDeviceProp *card)
{
    if (card->major < OLDEST_MAJOR) {
        char cause[96];
        snprintf(cause, sizeof cause, "its compute capability is %d.%d, and %d.0 is the least",
                 card->major, card->minor, OLDEST_MAJOR);
        stream_fail(stream, card->name, cause);
    }
    return stream_sound(stream);
}

static bool start(Stream *stream, const struct cudaDeviceProp *card, Backend *backend)
{
    size_t share = card->totalGlobalMem / SCRATCH_SHARE;
    stream->scratch_bytes = ROUND_UP(MIN(share, 256 * MIB), MIB);
    stream->most_shared_bytes = card->sharedMemPerBlockOptin;
    size_t blas_bytes = stream->scratch_bytes / BLAS_SHARE;
    return stream_check(stream, "choosing the GPU", cudaSetDevice(stream->device)) &&
           stream_check(stream, "making a queue",
                        cudaStreamCreateWithFlags(&stream->queue, cudaStreamNonBlocking)) &&
           stream_check(stream, "taking scratch memory",
                        cudaMalloc(&stream->scratch, stream->scratch_bytes + blas_bytes)) &&
           blas_open(stream, (char *)stream->scratch + stream->scratch_bytes, blas_bytes) &&
           memory_open(stream, backend);
}

static void describe(const Stream *stream, const struct cudaDeviceProp *card, Backend *backend)
{
    snprintf(backend->description, sizeof backend->description, "cuda (%.48s, %s%s)", card->name,
             stream->precision == DTYPE_BF16 ? "bf16" : "fp32",
             stream->precision == DTYPE_BF16 && !stream->fused ? ", plain attention" : "");
    cudaDriverGetVersion(&backend->driver);
    backend->precision = stream->precision;
    backend->fused = stream->fused;
    backend->own_bytes = 2 * stream->scratch_bytes + stream->scratch_bytes / BLAS_SHARE;
    /* CUDA's exp, erfc and tanh are documented to 2 to 4 units in the last place, libm's to 1. */
    backend->tolerance = 4;
    backend->fault = fault;
    backend->close = close_stream;
}

static void install(Kernels *kernels)
{
    install_attention(kernels);
    install_channels(kernels);
    install_convolution(kernels);
    install_covariance(kernels);
    install_ctc(kernels);
    install_curves(kernels);
    install_dynamic_filter(kernels);
    install_gemm(kernels);
    install_joint(kernels);
    install_logits(kernels);
    install_pointwise(kernels);
    install_recurrent(kernels);
    install_rows(kernels);
    install_solve(kernels);
    install_spans(kernels);
    install_transducer(kernels);
    install_update(kernels);
}

CudaOpening stapes_cuda_open_1(const CudaRequest *request, Backend *backend, char *reason,
                               size_t reason_size)
{
    if (strcmp(request->version, STAPES_VERSION) != 0 || request->backend_size != sizeof *backend) {
        snprintf(reason, reason_size, "the plug-in is from another build of Stapes");
        return CUDA_FAILED;
    }
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
        snprintf(reason, reason_size, "%s",
                 cudaGetErrorString(status ? status : cudaErrorNoDevice));
        return status == cudaSuccess || status == cudaErrorNoDevice ? CUDA_NO_GPU : CUDA_FAILED;
    }
    /* A launcher may show each rank its own GPU alone. If not, NCCL refuses the shared one. */
    if (count > 1 && request->local_count > count) {
        snprintf(reason, reason_size, "this machine has %d ranks, and only %d GPUs",
                 request->local_count, count);
        return CUDA_FAILED;
    }
    Stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        snprintf(reason, reason_size, "out of memory");
        return CUDA_FAILED;
    }
    stream->device = request->local_rank % count;
    stream->precision = request->precision;
    stream->fused = request->precision == DTYPE_BF16 && !request->plain;
    *backend = (Backend){.stream = stream};
    struct cudaDeviceProp card;
    if (!stream_check(stream, "asking the GPU", cudaGetDeviceProperties(&card, stream->device)) ||
        !is_recent(stream, &card) || !start(stream, &card, backend)) {
        snprintf(reason, reason_size, "%s", stream->fault);
        close_stream(stream);
        return CUDA_FAILED;
    }
    describe(stream, &card, backend);
    install(&backend->kernels);
    install_links(&backend->links);
    stamps_open(backend);
    return CUDA_OPENED;
}
