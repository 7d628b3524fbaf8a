/* Opening a back end by name. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "device/backend.h"

typedef struct BackendRequest {
    const char *device; /* "auto" (or NULL), "cpu", "cuda" or "reference" */
    int threads;        /* 0 takes the cores that this process may use */
    /* The CPU's instruction set. NULL takes the variable STAPES_CPU, or else the best there is. */
    const char *level;
    bool fp32;  /* on a GPU, in place of bf16 */
    bool plain; /* without a GPU's fused kernels, as the variable STAPES_CUDA=plain asks too */

    /* Optional. The ranks on this machine take a GPU each, or share out its cores. */
    int local_rank;
    int local_count;
    int core_sharers; /* those of them that may run on this one's cores */
} BackendRequest;

/* End it with `backend->close(backend->stream)`. */
bool backend_open(const BackendRequest *request, Backend *backend, Error *error);

/* The GPUs that the driver shows this process. */
int backend_count_gpus(void);

/* Fills an empty list with the levels that this processor runs, from "portable" to its best. */
void backend_cpu_levels(Strings *levels);
