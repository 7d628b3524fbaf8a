/* Complex numbers in double precision, a vector of neighbouring bins at a time. Each lane holds a
 * real or an imaginary part, in the order of memory. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

enum { PAIR_LANES = LANES / 2, PAIRS = PAIR_LANES / 2 };

typedef Doubles Pairs;
typedef float NarrowPairs __attribute__((vector_size(sizeof(Vector) / 2)));

#if defined(LEVEL_avx512)
#define EACH_PAIR(a, b) a, b, (a) + 2, (b) + 2, (a) + 4, (b) + 4, (a) + 6, (b) + 6
#define EACH_TWICE 0, 0, 1, 1, 2, 2, 3, 3
#elif defined(LEVEL_avx2)
#define EACH_PAIR(a, b) a, b, (a) + 2, (b) + 2
#define EACH_TWICE 0, 0, 1, 1
#else
#define EACH_PAIR(a, b) a, b
#define EACH_TWICE 0, 0
#endif

/* Each number's two lanes change places, or both get the one part. */
INLINE Pairs swapped(Pairs x)
{
    return shuffle(x, x, EACH_PAIR(1, 0));
}

INLINE Pairs real_twice(Pairs x)
{
    return shuffle(x, x, EACH_PAIR(0, 0));
}

INLINE Pairs imaginary_twice(Pairs x)
{
    return shuffle(x, x, EACH_PAIR(1, 1));
}

INLINE Pairs conjugate(Pairs x)
{
    return shuffle(x, -x, EACH_PAIR(0, PAIR_LANES + 1));
}

/* In both lanes, the real part of a conj(b). */
INLINE Pairs dot_twice(Pairs a, Pairs b)
{
    Pairs products = a * b;
    return products + swapped(products);
}

/* A sum of products a conj(b), in two halves that are put together only at its end. */
typedef struct PairSum {
    Pairs straight;
    Pairs crossed;
} PairSum;

INLINE void add_product(PairSum *sum, Pairs a, Pairs b)
{
    sum->straight = multiply_add_doubles(a, b, sum->straight);
    sum->crossed = multiply_add_doubles(swapped(a), b, sum->crossed);
}

INLINE Pairs total(PairSum sum)
{
    return shuffle(sum.straight + swapped(sum.straight), sum.crossed - swapped(sum.crossed),
                   EACH_PAIR(0, PAIR_LANES));
}

INLINE Pairs times_conjugate(Pairs a, Pairs b)
{
    return multiply_add_doubles(a, real_twice(b), conjugate(swapped(a)) * imaginary_twice(b));
}

INLINE Pairs times(Pairs a, Pairs b)
{
    return times_conjugate(a, conjugate(b));
}

/* Up to PAIRS neighbouring bins of one sequence. Lanes beyond them are read as zeros. */
typedef struct Band {
    int sequence;
    int bin;
    int count;
} Band;

INLINE Pairs entry_of(BinMatrices matrices, Band band, int row, int col)
{
    const double *from = bin_entry(matrices, band.sequence, row, col, band.bin);
    int left = 4 * band.count; /* a double takes the room of two floats */
    return (Pairs)load_some((const float *)from, left);
}

INLINE void set_entry(BinMatrices matrices, Band band, int row, int col, Pairs value)
{
    double *to = bin_entry(matrices, band.sequence, row, col, band.bin);
    store_some((float *)to, (Vector)value, 4 * band.count);
}

INLINE void put_entry(BinGradient to, Band band, int row, int col, Pairs value)
{
    if (to.matrices.data) {
        set_entry(to.matrices, band, row, col,
                  to.add ? entry_of(to.matrices, band, row, col) + value : value);
    }
}

typedef union Halves {
    Vector whole;
    NarrowPairs first;
} Halves;

INLINE Pairs widened(Vector x)
{
#if defined(LEVEL_avx512) && defined(__AVX512F__)
    return _mm512_cvtps_pd(_mm512_castps512_ps256(x));
#elif defined(LEVEL_avx2)
    return _mm256_cvtps_pd(_mm256_castps256_ps128(x));
#else
    return __builtin_convertvector((Halves){x}.first, Pairs);
#endif
}

/* The band of one channel in a row of a spectrum, which `channel` points to the start of. */
INLINE Pairs load_band(const float *channel, Band band)
{
    return widened(load_partial(channel + (ptrdiff_t)2 * band.bin, 2 * band.count));
}

INLINE void store_band(float *channel, Band band, Pairs value)
{
    Halves narrow = {.first = __builtin_convertvector(value, NarrowPairs)};
    store_partial(channel + (ptrdiff_t)2 * band.bin, narrow.whole, 2 * band.count);
}

/* From a row of real numbers, each into both lanes. */
INLINE Pairs load_real_band(const float *row, Band band)
{
    Pairs x = widened(load_partial(row + band.bin, band.count));
    return shuffle(x, x, EACH_TWICE);
}

/* `scratch` is the thread's. */
typedef void BandTask(const void *args, Band band, Pairs *scratch);

/* Runs the task on each band of each sequence of `shape`. */
void LEVELED(run_bands)(const Stream *stream, BinMatrices shape, double cycles_each, BandTask *task,
                        const void *args);
