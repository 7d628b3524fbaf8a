/* AArch64's NEON. vector.h says what each function does. */
#pragma once

#include <arm_neon.h>

enum { LANES = 4, REGISTERS = 32 };

typedef float Vector __attribute__((vector_size(16)));
typedef uint32_t Bits __attribute__((vector_size(16)));
typedef double Doubles __attribute__((vector_size(16)));

INLINE Vector splat(float x)
{
    return vdupq_n_f32(x);
}

INLINE Vector multiply_add(Vector a, Vector b, Vector c)
{
    return vfmaq_f32(c, a, b);
}

INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c)
{
    return vfmaq_f64(c, a, b);
}

/* Neither FMAX nor FMAXNM treats NaN as is promised. */
INLINE Vector larger(Vector a, Vector b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE Vector smaller(Vector a, Vector b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE Vector square_root(Vector x)
{
    return vsqrtq_f32(x);
}

INLINE bool any_above(Vector a, Vector b)
{
    return vmaxvq_u32(vcgtq_f32(a, b)) != 0;
}

INLINE void transpose(Vector rows[LANES])
{
    float64x2_t even_01 = vreinterpretq_f64_f32(vtrn1q_f32(rows[0], rows[1]));
    float64x2_t odd_01 = vreinterpretq_f64_f32(vtrn2q_f32(rows[0], rows[1]));
    float64x2_t even_23 = vreinterpretq_f64_f32(vtrn1q_f32(rows[2], rows[3]));
    float64x2_t odd_23 = vreinterpretq_f64_f32(vtrn2q_f32(rows[2], rows[3]));
    /* Each 2 by 2 block is now transposed; it remains to move the blocks. */
    rows[0] = vreinterpretq_f32_f64(vtrn1q_f64(even_01, even_23));
    rows[1] = vreinterpretq_f32_f64(vtrn1q_f64(odd_01, odd_23));
    rows[2] = vreinterpretq_f32_f64(vtrn2q_f64(even_01, even_23));
    rows[3] = vreinterpretq_f32_f64(vtrn2q_f64(odd_01, odd_23));
}

INLINE Bits multiply_even(Bits a, Bits b)
{
    return (Bits)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}
