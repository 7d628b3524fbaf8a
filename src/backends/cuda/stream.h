/* One GPU, with the queue that its kernels run in. Nothing here returns an error: the stream keeps
 * the first, and drops all work after it. */
#pragma once

#include <cuda_runtime_api.h>

#include "device/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Stamps {
    cudaEvent_t *events;
    size_t made;
    size_t used;
} Stamps;

struct Stream {
    int device;
    cudaStream_t queue;
    struct cublasContext *blas;
    struct Memory *memory;
    struct Nccl *nccl;
    Stamps stamps;

    DType precision;
    bool fused;
    size_t most_shared_bytes; /* of a block */

    /* A kernel's own, from its first launch to its last. */
    void *scratch;
    size_t scratch_bytes;

    char fault[256]; /* empty while all is well */
};

void stream_fail(Stream *stream, const char *what, const char *cause);
/* Returns whether the stream is still sound. */
bool stream_check(Stream *stream, const char *what, cudaError_t status);

static inline bool stream_sound(const Stream *stream)
{
    return stream->fault[0] == '\0';
}

/* memory.c */
bool memory_open(Stream *stream, Backend *backend);
void memory_close(Stream *stream);

/* nccl.c */
void install_links(Links *links);
/* With other ranks, waits for the queue, which a broken link would hold up for ever. Returns
 * whether the stream is still sound. */
bool nccl_await_queue(Stream *stream);

/* stamps.c */
void stamps_open(Backend *backend);
void stamps_close(Stream *stream);

/* blas.c */

/* `count` products c = a b, or c += a b. Each matrix is the first of `count` that lie one under the
 * other. a and b have one type, which c has too unless that is f32. No size is 0. */
typedef struct Products {
    Matrix a;
    Matrix b;
    Matrix c;
    bool transpose_a;
    bool transpose_b;
    bool add;
    int count;
} Products;

bool blas_open(Stream *stream, void *workspace, size_t bytes);
void blas_close(Stream *stream);
void blas_multiply(Stream *stream, const Products *products);

/* Each fills in the kernels of its file in kernels/. */
void install_attention(Kernels *kernels);
void install_channels(Kernels *kernels);
void install_convolution(Kernels *kernels);
void install_covariance(Kernels *kernels);
void install_ctc(Kernels *kernels);
void install_curves(Kernels *kernels);
void install_dynamic_filter(Kernels *kernels);
void install_gemm(Kernels *kernels);
void install_joint(Kernels *kernels);
void install_logits(Kernels *kernels);
void install_pointwise(Kernels *kernels);
void install_recurrent(Kernels *kernels);
void install_rows(Kernels *kernels);
void install_solve(Kernels *kernels);
void install_spans(Kernels *kernels);
void install_transducer(Kernels *kernels);
void install_update(Kernels *kernels);

#ifdef __cplusplus
}
#endif
