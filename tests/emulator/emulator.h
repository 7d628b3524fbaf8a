/* A GPU in software, for the real .cu files and the real host code to run on.
 *
 * It is strict where a card is forgiving: new memory holds NaN, the host cannot touch device
 * memory, queued work waits until something waits for it, and any misuse aborts with its cause.
 *
 * These variables steer it:
 *   EMULATOR_ORDER=backward  runs blocks, warps and lanes from the last to the first
 *   EMULATOR_FAIL_AT=N       makes the Nth launch fail, and all that follows it
 *   EMULATOR_FAULT=NAME      mma: the tensor cores are off by a tenth; blas: so is cuBLAS;
 *                            old: the card is of an older generation; link: the network fails
 *   EMULATOR_LOG=FILE        appends a line for each allocation and each wait */
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>

namespace emulator
{

constexpr size_t MOST_SHARED_BYTES = 163 << 10; /* as on an A100 */

[[noreturn]] __attribute__((format(printf, 1, 2))) void refuse(const char *format, ...);
bool has_fault(const char *name);
void log_event(const char *event);

/* runtime.cc */

extern int chosen_device;

void enqueue(cudaStream_t queue, std::function<void()> work);
void launch(cudaStream_t queue, const void *kernel, dim3 blocks, dim3 threads, size_t shared_bytes,
            std::function<void()> body);

/* device_memory.cc */

/* Aborts unless the bytes are all in usable memory of the device. */
void require_device_memory(const void *start, size_t bytes, const char *what);

/* threads.cc: a fiber for each thread of the block in hand. */

struct Thread {
    uint3 index;
    uint3 block;
    dim3 threads;
    dim3 blocks;
    void *shared;
};

extern Thread current;

void run_grid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()> &body);
void meet_block();
void start_copy(uint4 *to, uint4 bits);
void await_copies();

constexpr int LANES = 32;

/* What a lane brings to an instruction of the whole warp, and what it takes away. */
struct Slot {
    alignas(8) unsigned char in[48];
    alignas(8) unsigned char out[16];
};

using Instruction = void(Slot (&slots)[LANES]);

Slot &my_slot();
/* Waits for all lanes to come with the same instruction, which then runs once. */
void meet_warp(Instruction *instruction);

/* instructions.cc */

struct Shuffle {
    uint64_t value;
    int distance;
};

struct Fragments {
    float c[4];
    uint32_t a[4];
    uint32_t b[2];
};

Instruction do_nothing, shuffle_xor, load_matrices, load_transposed_matrices, multiply_fragments;

template <class Out, class In> Out on_warp(Instruction *instruction, const In &in)
{
    static_assert(sizeof(In) <= sizeof(Slot::in) && sizeof(Out) <= sizeof(Slot::out));
    Slot &slot = my_slot();
    memcpy(slot.in, &in, sizeof in);
    meet_warp(instruction);
    Out out;
    memcpy(&out, slot.out, sizeof out);
    return out;
}

inline float widen(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest bf16, and the even one among two. */
inline uint16_t narrow(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? 0x7FFF : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

} // namespace emulator
