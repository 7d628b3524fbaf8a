/* One compilation of the folder kernels/. */
#pragma once

#include "device/kernels.h"

typedef struct Level {
    void (*install)(Kernels *kernels);
    double (*spin)(Stream *stream); /* as cpu_spin */
} Level;

extern const Level level_portable;
extern const Level level_avx2;
extern const Level level_avx512;
extern const Level level_neon;
