/* The twin of the product's file of this name, and of what nvcc knows without being told. */
#pragma once

#include <array>
#include <cmath>

#include "backends/cuda/stream.h"
#include "emulator.h"

#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define DEVICE inline
#define UNROLLED
#define UNROLLED_BY_16
#define ROLLED

#define threadIdx (emulator::current.index)
#define blockIdx (emulator::current.block)
#define blockDim (emulator::current.threads)
#define gridDim (emulator::current.blocks)

inline void __syncthreads()
{
    emulator::meet_block();
}

inline void __syncwarp()
{
    emulator::meet_warp(emulator::do_nothing);
}

template <class T> T __shfl_xor_sync(unsigned lanes, T value, int distance)
{
    if (lanes != 0xFFFFFFFFu) {
        emulator::refuse("a shuffle names only some lanes");
    }
    emulator::Shuffle shuffle = {0, distance};
    memcpy(&shuffle.value, &value, sizeof value);
    return emulator::on_warp<T>(emulator::shuffle_xor, shuffle);
}

inline float __fdividef(float a, float b)
{
    return a / b;
}

inline float __uint_as_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class... Parameters, class... Arguments>
void enqueue(Stream *stream, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
             size_t shared_bytes, Arguments... arguments)
{
    static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel's parameters are limited");
    emulator::launch(stream->queue, (const void *)kernel, blocks, threads, shared_bytes,
                     [=] { kernel(arguments...); });
}

template <class Layout> Layout &shared_memory()
{
    return *static_cast<Layout *>(emulator::current.shared);
}

inline uint32_t narrow_pair(float low, float high)
{
    return emulator::narrow(low) | (uint32_t)emulator::narrow(high) << 16;
}

inline float power_of_two(float exponent)
{
    float power = exp2f(exponent);
    return power < 0x1p-126f ? 0 : power;
}

/* Until the copy is awaited, its target holds NaN. */
inline void copy_soon(void *to, const void *from, bool zeros = false)
{
    *static_cast<uint4 *>(to) = {~0u, ~0u, ~0u, ~0u};
    emulator::start_copy(static_cast<uint4 *>(to),
                         zeros ? uint4{} : *static_cast<const uint4 *>(from));
}

using emulator::await_copies;

template <bool TRANSPOSED> void load_matrices(uint32_t (&pairs)[4], const uint16_t *row)
{
    /* Read here, where a sanitizer checks the row's bounds and its alignment. */
    uint4 bits = *reinterpret_cast<const uint4 *>(row);
    auto loaded = emulator::on_warp<std::array<uint32_t, 4>>(
        TRANSPOSED ? emulator::load_transposed_matrices : emulator::load_matrices, bits);
    memcpy(pairs, loaded.data(), sizeof pairs);
}

inline void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    emulator::Fragments in = {{c[0], c[1], c[2], c[3]}, {a[0], a[1], a[2], a[3]}, {b0, b1}};
    auto sums = emulator::on_warp<std::array<float, 4>>(emulator::multiply_fragments, in);
    memcpy(c, sums.data(), sizeof c);
}
