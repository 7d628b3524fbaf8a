/* The thin layer over an instruction set. Everything in kernels/ is written once over it, and
 * compiled for each level with LEVEL set to the level's name.
 *
 * Arithmetic and comparisons are GNU C's vector operators. A level's header adds what those lack:
 *
 *   LANES, REGISTERS           floats in a vector; vector registers
 *   Vector, Bits, Doubles      LANES floats; LANES 32-bit words; half as many doubles
 *   splat(x)                   x in every lane
 *   multiply_add(a, b, c)      a b + c, rounded once where the processor can
 *   multiply_add_doubles       likewise
 *   larger(a, b), smaller      b when either is NaN
 *   square_root(x)
 *   any_above(a, b)            whether a > b in some lane
 *   load_partial(from, count)  fewer than LANES floats, then zeros; reads nothing else
 *   store_partial(to, x, count)  a level without masked moves leaves these two out
 *   transpose(rows)            of LANES vectors, in place
 *   multiply_even(a, b)        the 64-bit products of the even lanes, each over its two lanes
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For functions whose constant arguments and arrays of vectors must fold into registers. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#ifdef __SANITIZE_ADDRESS__
#define UNROLLED /* with a check on every access, the unrolled loops take minutes to compile */
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* The name of a function that exists once for each level. */
#define LEVELED(name) JOIN_EXPANDED(name, LEVEL)
#define JOIN_EXPANDED(name, level) JOIN(name, level)
#define JOIN(name, level) name##_##level

#if defined(LEVEL_avx512)
#include "backends/cpu/vector/avx512.h"
#elif defined(LEVEL_avx2)
#include "backends/cpu/vector/avx2.h"
#elif defined(LEVEL_neon)
#include "backends/cpu/vector/neon.h"
#else
#include "backends/cpu/vector/portable.h"
#endif

#ifndef HAS_MASKED_MOVES
INLINE Vector load_partial(const float *from, int count)
{
    Vector x = {0};
    UNROLLED
    for (int lane = 0; lane < LANES - 1; lane++) {
        x[lane] = lane < count ? from[lane] : 0;
    }
    return x;
}

INLINE void store_partial(float *to, Vector x, int count)
{
    UNROLLED
    for (int lane = 0; lane < LANES - 1; lane++) {
        if (lane < count) {
            to[lane] = x[lane];
        }
    }
}
#endif

enum { LINE_FLOATS = 16 }; /* in a cache line */

typedef Vector __attribute__((aligned(sizeof(float)), may_alias)) UnalignedVector;

INLINE Vector load(const float *from)
{
    return *(const UnalignedVector *)from;
}

INLINE void store(float *to, Vector x)
{
    *(UnalignedVector *)to = x;
}

/* These take the number of floats left in a row, so that one loop body serves its tail too. */
INLINE Vector load_some(const float *from, int left)
{
    return __builtin_expect(left >= LANES, 1) ? load(from) : load_partial(from, left);
}

INLINE void store_some(float *to, Vector x, int left)
{
    if (__builtin_expect(left >= LANES, 1)) {
        store(to, x);
    } else {
        store_partial(to, x, left);
    }
}

/* Stores x, or adds it to what is there. */
INLINE void put_some(float *to, Vector x, int left, bool add)
{
    store_some(to, add ? load_some(to, left) + x : x, left);
}

/* `yes` in the lanes where a comparison held, and `no` in the others. */
#define choose(comparison, yes, no) blend((Bits)(comparison), (yes), (no))

INLINE Vector blend(Bits mask, Vector yes, Vector no)
{
    return (Vector)((mask & (Bits)yes) | (~mask & (Bits)no));
}

/* The lanes with the given numbers, where those of b are numbered after those of a. */
#ifdef __clang__
#define shuffle(a, b, ...) __builtin_shufflevector((a), (b), __VA_ARGS__)
#else
#define LANE_NUMBERS(a) __typeof__(_Generic((a)[0], double : (int64_t)0, default : (int32_t)0))
#define shuffle(a, b, ...)      \
    __builtin_shuffle((a), (b), \
                      (LANE_NUMBERS(a) __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif

INLINE Bits lane_numbers(void)
{
    Bits numbers = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        numbers[lane] = lane;
    }
    return numbers;
}

/* x, with `filler` in the lanes past the end of a row. */
INLINE Vector pad(Vector x, int left, float filler)
{
    if (__builtin_expect(left >= LANES, 1)) {
        return x;
    }
    return choose(lane_numbers() < (uint32_t)left, x, splat(filler));
}

INLINE Vector absolute(Vector x)
{
    return (Vector)((Bits)x & 0x7FFFFFFF);
}

typedef float Quad __attribute__((vector_size(4 * sizeof(float))));

INLINE float sum_of_lanes(Vector x)
{
    union {
        Vector whole;
        Quad quads[LANES / 4];
    } parts = {x};
    Quad sum = parts.quads[0];
    UNROLLED
    for (int i = 1; i < LANES / 4; i++) {
        sum += parts.quads[i];
    }
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE float largest_lane(Vector x)
{
    float largest = x[0];
    for (int lane = 1; lane < LANES; lane++) {
        largest = x[lane] > largest ? x[lane] : largest;
    }
    return largest;
}

/* Asks for a cache line. Any address will do: this is no access. */
INLINE void prefetch(const float *address)
{
    __builtin_prefetch(address);
}

/* The same, but only as far as the second-level cache. */
INLINE void prefetch_for_later(const float *address)
{
    __builtin_prefetch(address, 0, 2);
}
