/* What the kernels of one level share. */
#pragma once

#include "backends/cpu/stream.h"
#include "backends/cpu/vector/functions.h"

INLINE float *row_of(Matrix matrix, int row)
{
    return (float *)matrix.data + (ptrdiff_t)row * matrix.stride;
}

INLINE Matrix matrix_at(float *data, int rows, int cols, int stride)
{
    return (Matrix){data, rows, cols, stride, DTYPE_F32};
}

/* A rectangle within a matrix, cut off at the matrix's edges. An absent matrix stays absent. */
INLINE Matrix window(Matrix matrix, int row, int col, int rows, int cols)
{
    if (!matrix.data || row >= matrix.rows || col >= matrix.cols) {
        return (Matrix){0};
    }
    return matrix_at(row_of(matrix, row) + col, MIN(rows, matrix.rows - row),
                     MIN(cols, matrix.cols - col), matrix.stride);
}

/* Where the `part`th of `parts` begins, when `size` is cut at multiples of `unit`. */
INLINE int cut(int size, int unit, int part, int parts)
{
    return (int)MIN(size, (int64_t)CEIL_DIV(size, unit) * part / parts * unit);
}

/* Each fills in the kernels of its file. */
void LEVELED(install_gemm)(Kernels *kernels);
void LEVELED(install_pointwise)(Kernels *kernels);
void LEVELED(install_rows)(Kernels *kernels);
void LEVELED(install_attention)(Kernels *kernels);
void LEVELED(install_attention_backward)(Kernels *kernels);
void LEVELED(install_spans)(Kernels *kernels);
void LEVELED(install_additive)(Kernels *kernels);
void LEVELED(install_logits)(Kernels *kernels);
void LEVELED(install_update)(Kernels *kernels);
void LEVELED(install_convolution)(Kernels *kernels);
void LEVELED(install_dynamic_filter)(Kernels *kernels);
void LEVELED(install_channels)(Kernels *kernels);
void LEVELED(install_alignment)(Kernels *kernels);
void LEVELED(install_covariance)(Kernels *kernels);
void LEVELED(install_solve)(Kernels *kernels);
void LEVELED(install_curves)(Kernels *kernels);
void LEVELED(install_recurrent)(Kernels *kernels);
