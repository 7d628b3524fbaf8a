#include "base/dtype.h"

#include <math.h>
#include <string.h>

size_t dtype_size(DType dtype)
{
    if (dtype == DTYPE_I64 || dtype == DTYPE_F64) {
        return 8;
    }
    return dtype == DTYPE_BF16 || dtype == DTYPE_F16 ? 2 : 4;
}

const char *dtype_name(DType dtype)
{
    static const char *const names[] = {"f32", "bf16", "f16", "i32", "i64", "f64"};
    return names[dtype];
}

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float from_f16(uint32_t half)
{
    uint32_t exponent = (half >> 10) & 0x1f;
    uint32_t fraction = half & 0x3ff;
    float magnitude = (float)fraction * 0x1p-24f;
    if (exponent > 0) {
        magnitude = from_bits((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    }
    return copysignf(magnitude, from_bits((half & 0x8000) << 16));
}

void dtype_to_f32(DType dtype, const void *from, float *to, size_t count)
{
    const char *bytes = from;
    if (dtype == DTYPE_F32) {
        memcpy(to, from, count * sizeof *to);
    } else if (dtype == DTYPE_I32) {
        for (size_t i = 0; i < count; i++) {
            int32_t value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            to[i] = (float)value;
        }
    } else if (dtype == DTYPE_I64) {
        for (size_t i = 0; i < count; i++) {
            int64_t value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            to[i] = (float)value;
        }
    } else if (dtype == DTYPE_F64) {
        for (size_t i = 0; i < count; i++) {
            double value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            to[i] = (float)value;
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            uint16_t half;
            memcpy(&half, bytes + i * sizeof half, sizeof half);
            to[i] = dtype == DTYPE_F16 ? from_f16(half) : from_bits((uint32_t)half << 16);
        }
    }
}

uint16_t dtype_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

uint16_t dtype_to_f16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t magnitude = bits & 0x7FFFFFFF;
    uint32_t half = ((magnitude + 0xFFF + (magnitude >> 13 & 1)) >> 13) - (112 << 10);
    if (magnitude < 113 << 23) { /* below the least normal number */
        half = (uint32_t)rintf(fabsf(value) * 0x1p24f);
    }
    half = half < 0x7C00 ? half : 0x7C00;
    return isnan(value) ? 0x7E00 : (uint16_t)((bits >> 16 & 0x8000) | half);
}

/* Sixteen bits. Philox would take longer than all the rest of saving a model. */
static uint32_t draw_at(size_t place)
{
    uint32_t bits = (uint32_t)place * 0x9E3779B9u;
    return (bits ^ bits >> 16) * 0x85EBCA6Bu >> 16;
}

static uint32_t dither_to_f16(uint32_t magnitude, uint32_t draw)
{
    enum { LEAST_NORMAL = 113 << 23, F16_INFINITY = 0x7C00 };
    if (magnitude < LEAST_NORMAL) {
        return (uint32_t)(from_bits(magnitude) * 0x1p24 + draw * 0x1p-16);
    }
    uint32_t half = ((magnitude + (draw >> 3)) >> 13) - (112 << 10);
    return half < F16_INFINITY ? half : F16_INFINITY;
}

void dtype_dither(DType dtype, const float *from, uint16_t *to, size_t count, size_t first)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &from[i], sizeof bits);
        uint32_t magnitude = bits & 0x7FFFFFFF;
        uint32_t draw = draw_at(first + i);
        uint32_t half =
            dtype == DTYPE_F16 ? dither_to_f16(magnitude, draw) : (magnitude + draw) >> 16;
        to[i] = isnan(from[i]) ? 0x7FFF : (uint16_t)((bits >> 16 & 0x8000) | half);
    }
}
