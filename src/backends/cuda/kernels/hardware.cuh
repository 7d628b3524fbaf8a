/* All that only nvcc can compile: launches, shared memory and PTX. tests/emulator has a twin of
 * each thing here. */
#pragma once

#include "backends/cuda/stream.h"

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_16 _Pragma("unroll 16")
#define ROLLED _Pragma("unroll 1")

template <class... Parameters, class... Arguments>
void enqueue(Stream *stream, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
             size_t shared_bytes, Arguments... arguments)
{
    // clang-format off
    kernel<<<blocks, threads, shared_bytes, stream->queue>>>(arguments...);
    // clang-format on
}

/* The block's shared memory, which its launch sized. */
template <class Layout> DEVICE Layout &shared_memory()
{
    extern __shared__ uint4 shared_start[];
    return *reinterpret_cast<Layout *>(shared_start);
}

/* Rounds two numbers to the nearest bf16. */
DEVICE uint32_t narrow_pair(float low, float high)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* Within two units in the last place; a denormal result becomes zero. */
DEVICE float power_of_two(float exponent)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

/* Starts to copy 16 aligned bytes to shared memory; or zeros, and then `from` is not read. */
DEVICE void copy_soon(void *to, const void *from, bool zeros = false)
{
    uint32_t address = (uint32_t)__cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(address), "l"(__cvta_generic_to_global(from)), "r"(zeros ? 0 : 16)
                 : "memory");
}

/* Waits for this thread's own copies. */
DEVICE void await_copies()
{
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* The warp loads four 8 by 8 matrices of shared memory. Lane l names row l % 8 of matrix l / 8, and
 * gets columns l % 4 * 2 and the next of row l / 4 of each, or of each one's transpose. */
template <bool TRANSPOSED> DEVICE void load_matrices(uint32_t (&pairs)[4], const uint16_t *row)
{
    uint32_t address = (uint32_t)__cvta_generic_to_shared(row);
    if (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(address)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(address)
                     : "memory");
    }
}

/* On the tensor cores, the warp's c [16, 8] += a [16, 16] b [16, 8]. With g = lane / 4 and
 * t = lane % 4 * 2, a lane holds the pairs of columns that start at these places:
 *   a: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8)
 *   b's transpose: (g, t), (g, t + 8)
 *   c: (g, t), (g + 8, t) */
DEVICE void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
