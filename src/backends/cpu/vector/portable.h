/* Any processor, through GNU C's vectors alone. vector.h says what each function does. */
#pragma once

#include <math.h>

enum { LANES = 4, REGISTERS = 16 };

typedef float Vector __attribute__((vector_size(16)));
typedef uint32_t Bits __attribute__((vector_size(16)));
typedef double Doubles __attribute__((vector_size(16)));

INLINE Vector splat(float x)
{
    return (Vector){x, x, x, x};
}

INLINE Vector multiply_add(Vector a, Vector b, Vector c)
{
#ifdef FP_FAST_FMAF
    return (Vector){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                    fmaf(a[3], b[3], c[3])};
#else
    return a * b + c;
#endif
}

INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c)
{
    return a * b + c;
}

INLINE Vector larger(Vector a, Vector b)
{
    Bits above = (Bits)(a > b);
    return (Vector)((above & (Bits)a) | (~above & (Bits)b));
}

INLINE Vector smaller(Vector a, Vector b)
{
    Bits below = (Bits)(a < b);
    return (Vector)((below & (Bits)a) | (~below & (Bits)b));
}

INLINE Vector square_root(Vector x)
{
    return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE bool any_above(Vector a, Vector b)
{
    Bits above = (Bits)(a > b);
    return (above[0] | above[1] | above[2] | above[3]) != 0;
}

INLINE void transpose(Vector rows[LANES])
{
    Vector a = rows[0];
    Vector b = rows[1];
    Vector c = rows[2];
    Vector d = rows[3];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        rows[i] = (Vector){a[i], b[i], c[i], d[i]};
    }
}

INLINE Bits multiply_even(Bits a, Bits b)
{
    typedef uint64_t Products __attribute__((vector_size(16)));
    return (Bits)(Products){(uint64_t)a[0] * b[0], (uint64_t)a[2] * b[2]};
}
