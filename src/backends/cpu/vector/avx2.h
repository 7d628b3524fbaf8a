/* AVX2 with FMA. vector.h says what each function does. */
#pragma once

#include <immintrin.h>

enum { LANES = 8, REGISTERS = 16 };

typedef float Vector __attribute__((vector_size(32)));
typedef uint32_t Bits __attribute__((vector_size(32)));
typedef double Doubles __attribute__((vector_size(32)));

INLINE Vector splat(float x)
{
    return _mm256_set1_ps(x);
}

INLINE Vector multiply_add(Vector a, Vector b, Vector c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c)
{
    return _mm256_fmadd_pd(a, b, c);
}

INLINE Vector larger(Vector a, Vector b)
{
    return _mm256_max_ps(a, b);
}

INLINE Vector smaller(Vector a, Vector b)
{
    return _mm256_min_ps(a, b);
}

INLINE Vector square_root(Vector x)
{
    return _mm256_sqrt_ps(x);
}

INLINE bool any_above(Vector a, Vector b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)) != 0;
}

#define HAS_MASKED_MOVES

INLINE __m256i first_lanes(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE Vector load_partial(const float *from, int count)
{
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void store_partial(float *to, Vector x, int count)
{
    _mm256_maskstore_ps(to, first_lanes(count), x);
}

INLINE void transpose(Vector rows[LANES])
{
    UNROLLED
    for (int i = 0; i < LANES; i += 4) {
        Vector low_01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        Vector high_01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        Vector low_23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        Vector high_23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        rows[i] = _mm256_shuffle_ps(low_01, low_23, 0x44);
        rows[i + 1] = _mm256_shuffle_ps(low_01, low_23, 0xEE);
        rows[i + 2] = _mm256_shuffle_ps(high_01, high_23, 0x44);
        rows[i + 3] = _mm256_shuffle_ps(high_01, high_23, 0xEE);
    }
    /* Each 4 by 4 block is now transposed; it remains to move the blocks. */
    UNROLLED
    for (int i = 0; i < 4; i++) {
        Vector low = _mm256_permute2f128_ps(rows[i], rows[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(rows[i], rows[i + 4], 0x31);
        rows[i] = low;
    }
}

INLINE Bits multiply_even(Bits a, Bits b)
{
    return (Bits)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}
