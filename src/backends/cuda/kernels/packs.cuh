/* How kernels are launched, and how they reach their matrices: eight columns at a time, as floats
 * whatever the matrix holds. An aligned pack moves in 16-byte accesses. */
#pragma once

#include <math.h>

#include "backends/cuda/kernels/hardware.cuh"
#include "base/memory.h"

#define KERNEL static __global__ void
#define EACH(i) UNROLLED for (int i = 0; i < PACK; i++) /* NOLINT(bugprone-macro-parentheses) */

constexpr int PACK = 8;
constexpr int WARP = 32;
constexpr int THREADS = 256; /* of most blocks */

struct Grid {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes;
};

template <class... Parameters, class... Arguments>
void launch(Stream *stream, void (*kernel)(Parameters...), Grid grid, Arguments... arguments)
{
    if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0 || !stream_sound(stream)) {
        return;
    }
    if (grid.shared_bytes > 48 << 10) { /* the most without asking */
        stream_check(stream, "asking for shared memory",
                     cudaFuncSetAttribute((const void *)kernel,
                                          cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          (int)grid.shared_bytes));
    }
    enqueue(stream, kernel, grid.blocks, grid.threads, grid.shared_bytes, arguments...);
    stream_check(stream, "launching a kernel", cudaGetLastError());
}

/* A thread for each of `count` things. */
inline Grid over_items(size_t count)
{
    return {dim3((unsigned)CEIL_DIV(count, THREADS)), dim3(THREADS), 0};
}

DEVICE size_t my_item()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

/* A thread for each element of a matrix; none if that is absent. */
inline Grid over_elements(const Matrix &matrix)
{
    return over_items(matrix.data ? (size_t)matrix.rows * matrix.cols : 0);
}

/* False for a thread that lies outside the matrix. */
DEVICE bool my_element(const Matrix &matrix, int &row, int &col)
{
    size_t whole_rows = my_item() / matrix.cols;
    row = (int)whole_rows;
    col = (int)(my_item() - whole_rows * matrix.cols);
    return row < matrix.rows;
}

/* `count` columns of a row, from `col`. */
struct Place {
    int row;
    int col;
    int count;
};

DEVICE Place place_at(int row, int col, int cols)
{
    return {row, col, MIN(PACK, cols - col)};
}

/* The same columns of another row, or others of the same row. */
DEVICE Place in_row(Place place, int row)
{
    return {row, place.col, place.count};
}

DEVICE Place shifted(Place place, int cols)
{
    return {place.row, place.col + cols, place.count};
}

/* A thread for each pack of a matrix; neighbours in a row are neighbours in a warp. */
inline Grid over_packs(int rows, int cols)
{
    int packs = CEIL_DIV(cols, PACK);
    int across = 1;
    while (across < MIN(packs, WARP)) {
        across *= 2;
    }
    int down = THREADS / across;
    return {dim3(CEIL_DIV(rows, down), CEIL_DIV(packs, across)), dim3(across, down), 0};
}

/* False for a thread that lies outside the matrix. */
DEVICE bool my_place(int rows, int cols, Place &place)
{
    place = place_at(blockIdx.x * blockDim.y + threadIdx.y,
                     (blockIdx.y * blockDim.x + threadIdx.x) * PACK, cols);
    return place.row < rows && place.count > 0;
}

struct Pack {
    float at[PACK];

    DEVICE float &operator[](int i)
    {
        return at[i];
    }
    DEVICE float operator[](int i) const
    {
        return at[i];
    }
};

DEVICE Pack splat(float value)
{
    Pack pack;
    EACH (i) {
        pack[i] = value;
    }
    return pack;
}

#define PACK_OPERATOR(sign)                           \
    DEVICE Pack operator sign(Pack a, const Pack &b)  \
    {                                                 \
        EACH (i) {                                    \
            a[i] = a[i] sign b[i];                    \
        }                                             \
        return a;                                     \
    }                                                 \
    DEVICE Pack operator sign(const Pack &a, float b) \
    {                                                 \
        return a sign splat(b);                       \
    }

PACK_OPERATOR(+)
PACK_OPERATOR(-)
PACK_OPERATOR(*)

HOST_DEVICE inline char *address_of(const Matrix &matrix, int row, int col)
{
    ptrdiff_t index = (ptrdiff_t)row * matrix.stride + col;
    return (char *)matrix.data + index * (matrix.dtype == DTYPE_BF16 ? 2 : 4);
}

HOST_DEVICE inline Matrix window(Matrix matrix, int row, int col, int rows, int cols)
{
    return {address_of(matrix, row, col), rows, cols, matrix.stride, matrix.dtype};
}

/* An optional vector, as one row. */
HOST_DEVICE inline Matrix as_row(const float *values)
{
    return {(void *)values, 1, 0, 0, DTYPE_F32};
}

DEVICE float get(const Matrix &matrix, int row, int col)
{
    const char *at = address_of(matrix, row, col);
    return matrix.dtype == DTYPE_BF16 ? __uint_as_float((uint32_t) * (const uint16_t *)at << 16)
                                      : *(const float *)at;
}

DEVICE void set(const Matrix &matrix, int row, int col, float value)
{
    char *at = address_of(matrix, row, col);
    if (matrix.dtype == DTYPE_BF16) {
        *(uint16_t *)at = (uint16_t)narrow_pair(value, 0);
    } else {
        *(float *)at = value;
    }
}

DEVICE bool is_whole(const char *address, Place place)
{
    return place.count == PACK && (uintptr_t)address % sizeof(uint4) == 0;
}

DEVICE uint4 narrow_pack(const Pack &pack)
{
    return {narrow_pair(pack[0], pack[1]), narrow_pair(pack[2], pack[3]),
            narrow_pair(pack[4], pack[5]), narrow_pair(pack[6], pack[7])};
}

/* Columns past the place's count read as `beyond`. */
DEVICE Pack load(const Matrix &matrix, Place place, float beyond = 0)
{
    const char *at = address_of(matrix, place.row, place.col);
    Pack pack;
    if (!is_whole(at, place)) {
        EACH (i) {
            pack[i] = i < place.count ? get(matrix, place.row, place.col + i) : beyond;
        }
    } else if (matrix.dtype == DTYPE_BF16) {
        uint4 bits = *(const uint4 *)at;
        const uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
        EACH (i) {
            pack[i] = __uint_as_float(i % 2 ? pairs[i / 2] & 0xFFFF0000u : pairs[i / 2] << 16);
        }
    } else {
        float4 low = ((const float4 *)at)[0];
        float4 high = ((const float4 *)at)[1];
        pack = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
    return pack;
}

/* An operand that is absent reads as `absent`. */
DEVICE Pack load_or(const Matrix &matrix, Place place, float absent)
{
    return matrix.data ? load(matrix, place) : splat(absent);
}

DEVICE Pack load_or(const float *values, Place place, float absent)
{
    return load_or(as_row(values), in_row(place, 0), absent);
}

DEVICE void store(const Matrix &matrix, Place place, const Pack &pack)
{
    char *at = address_of(matrix, place.row, place.col);
    if (!is_whole(at, place)) {
        EACH (i) {
            if (i < place.count) {
                set(matrix, place.row, place.col + i, pack[i]);
            }
        }
    } else if (matrix.dtype == DTYPE_BF16) {
        *(uint4 *)at = narrow_pack(pack);
    } else {
        ((float4 *)at)[0] = {pack[0], pack[1], pack[2], pack[3]};
        ((float4 *)at)[1] = {pack[4], pack[5], pack[6], pack[7]};
    }
}

/* These two do nothing to a gradient that is absent. */
DEVICE void put(const Gradient &gradient, Place place, const Pack &pack)
{
    if (gradient.matrix.data) {
        store(gradient.matrix, place, gradient.add ? load(gradient.matrix, place) + pack : pack);
    }
}

DEVICE void put(const Gradient &gradient, int row, int col, double value)
{
    if (gradient.matrix.data) {
        double before = gradient.add ? get(gradient.matrix, row, col) : 0;
        set(gradient.matrix, row, col, (float)(before + value));
    }
}

/* Hands out the parts of a workspace or of the stream's scratch memory; from NULL, it only counts.
 */
struct Carver {
    char *start;
    size_t used;

    void *take(size_t bytes)
    {
        void *part = start ? start + used : nullptr;
        used += ROUND_UP(bytes, 256);
        return part;
    }

    Matrix matrix(size_t rows, int cols, DType dtype = DTYPE_F32)
    {
        int stride = ROUND_UP(cols, PACK);
        return {take(rows * stride * (dtype == DTYPE_BF16 ? 2 : 4)), (int)rows, cols, stride,
                dtype};
    }
};

inline Carver scratch_of(const Stream *stream)
{
    return {(char *)stream->scratch, 0};
}

/* Fails the stream unless the scratch memory holds all that was carved from it. */
inline bool scratch_holds(Stream *stream, const Carver &carver)
{
    if (carver.used > stream->scratch_bytes) {
        stream_fail(stream, "launching a kernel",
                    "its operands are too large for the scratch memory");
    }
    return stream_sound(stream);
}
