#include "backends/cpu/level.h"

#include "backends/cpu/kernels/kernels.h"

static void install(Kernels *kernels)
{
    LEVELED(install_gemm)(kernels);
    LEVELED(install_pointwise)(kernels);
    LEVELED(install_rows)(kernels);
    LEVELED(install_attention)(kernels);
    LEVELED(install_attention_backward)(kernels);
    LEVELED(install_spans)(kernels);
    LEVELED(install_additive)(kernels);
    LEVELED(install_convolution)(kernels);
    LEVELED(install_dynamic_filter)(kernels);
    LEVELED(install_channels)(kernels);
    LEVELED(install_alignment)(kernels);
    LEVELED(install_recurrent)(kernels);
    LEVELED(install_covariance)(kernels);
    LEVELED(install_solve)(kernels);
    LEVELED(install_curves)(kernels);
    LEVELED(install_logits)(kernels);
    LEVELED(install_update)(kernels);
}

/* More independent chains than any processor has multiply-adds in flight. */
enum { SPIN_CHAINS = 14, SPIN_STEPS = 1 << 19 };

static void spin_thread(const void *context, int task, int thread)
{
    (void)task;
    Vector chains[SPIN_CHAINS];
    UNROLLED
    for (int i = 0; i < SPIN_CHAINS; i++) {
        chains[i] = splat(thread + i);
    }
    for (int step = 0; step < SPIN_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < SPIN_CHAINS; i++) {
            chains[i] = multiply_add(chains[i], splat(0.75f), splat(0.1f));
        }
    }
    float *result = thread_scratch(context, thread);
    UNROLLED
    for (int i = 0; i < SPIN_CHAINS; i++) {
        store(result + (ptrdiff_t)i * LANES, chains[i]);
    }
}

static double spin(Stream *stream)
{
    run_tasks(stream, stream->threads, stream->threads, spin_thread, stream);
    return 2.0 * LANES * SPIN_CHAINS * SPIN_STEPS * stream->threads;
}

const Level LEVELED(level) = {install, spin};
