/* The element types of tensors, in memory and in files. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum DType { DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_I32, DTYPE_I64, DTYPE_F64 } DType;

size_t dtype_size(DType dtype);
const char *dtype_name(DType dtype);

/* Converts `count` elements, which need no alignment. Exact for f16 and bf16; f64 and large
 * integers are rounded. */
void dtype_to_f32(DType dtype, const void *from, float *to, size_t count);

/* The nearest bf16, and the even one among two. */
uint16_t dtype_to_bf16(float value);
/* The nearest f16, and the even one among two; infinity from 65520 on. */
uint16_t dtype_to_f16(float value);

/* Converts to f16 or bf16. A number between two of the type's becomes either, the nearer the more
 * likely, so that changes too small for the type survive on average. The draws depend only on the
 * elements' places in their tensor, of which `first` is the first. */
void dtype_dither(DType dtype, const float *from, uint16_t *to, size_t count, size_t first);
