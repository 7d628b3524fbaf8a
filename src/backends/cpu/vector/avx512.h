/* AVX-512 F and DQ. vector.h says what each function does. */
#pragma once

#ifdef __AVX512F__
#include <immintrin.h>
#else /* for the tests, on a processor without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
#endif

enum { LANES = 16, REGISTERS = 32 };

typedef float Vector __attribute__((vector_size(64)));
typedef uint32_t Bits __attribute__((vector_size(64)));
typedef double Doubles __attribute__((vector_size(64)));

INLINE Vector splat(float x)
{
    return _mm512_set1_ps(x);
}

INLINE Vector multiply_add(Vector a, Vector b, Vector c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c)
{
    return _mm512_fmadd_pd(a, b, c);
}

INLINE Vector larger(Vector a, Vector b)
{
    return _mm512_max_ps(a, b);
}

INLINE Vector smaller(Vector a, Vector b)
{
    return _mm512_min_ps(a, b);
}

INLINE Vector square_root(Vector x)
{
    return _mm512_sqrt_ps(x);
}

INLINE bool any_above(Vector a, Vector b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ) != 0;
}

#ifdef __AVX512F__ /* SIMDe lacks these */
#define HAS_MASKED_MOVES

INLINE Vector load_partial(const float *from, int count)
{
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}

INLINE void store_partial(float *to, Vector x, int count)
{
    _mm512_mask_storeu_ps(to, (1u << count) - 1, x);
}
#endif

INLINE void transpose(Vector rows[LANES])
{
    UNROLLED
    for (int i = 0; i < LANES; i += 4) {
        Vector low_01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        Vector high_01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        Vector low_23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        Vector high_23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        rows[i] = _mm512_shuffle_ps(low_01, low_23, 0x44);
        rows[i + 1] = _mm512_shuffle_ps(low_01, low_23, 0xEE);
        rows[i + 2] = _mm512_shuffle_ps(high_01, high_23, 0x44);
        rows[i + 3] = _mm512_shuffle_ps(high_01, high_23, 0xEE);
    }
    /* Each 4 by 4 block is now transposed; it remains to move the blocks. */
    UNROLLED
    for (int i = 0; i < 4; i++) {
        Vector even_01 = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0x88);
        Vector odd_01 = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0xDD);
        Vector even_23 = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0x88);
        Vector odd_23 = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(even_01, even_23, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd_01, odd_23, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even_01, even_23, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(odd_01, odd_23, 0xDD);
    }
}

INLINE Bits multiply_even(Bits a, Bits b)
{
    return (Bits)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

#ifdef __AVX512F__
/* This level has instructions for the two steps around an exponential's polynomial. */
#define HAS_EXPONENT_INSTRUCTIONS

INLINE Vector distance_from_integer(Vector x)
{
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE Vector times_power_of_two(Vector x, Vector exponent)
{
    return _mm512_scalef_ps(x, exponent);
}
#endif
