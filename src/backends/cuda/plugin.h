/* The one entry point of the CUDA plug-in. */
#pragma once

#include "device/backend.h"

#define CUDA_PLUGIN_ENTRY "stapes_cuda_open_1"

typedef enum CudaOpening { CUDA_OPENED, CUDA_NO_GPU, CUDA_FAILED } CudaOpening;

typedef struct CudaRequest {
    /* The program's own, which the plug-in must have been built with. */
    const char *version;
    size_t backend_size;

    DType precision; /* of the operands of products: f32 or bf16 */
    bool plain;      /* without the fused kernels */
    int local_rank;
    int local_count;
} CudaRequest;

/* Opens the local rank's GPU among those that CUDA shows, or else says why not. */
typedef CudaOpening CudaOpen(const CudaRequest *request, Backend *backend, char *reason,
                             size_t reason_size);

__attribute__((visibility("default"))) CudaOpen stapes_cuda_open_1;
