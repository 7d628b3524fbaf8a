/* A number with its noun, for messages. */
#pragma once

#include <stdint.h>

typedef struct Counted {
    char text[64];
} Counted;

/* "1 step", "0 steps", "2 passes", "3 more rows". The noun's last word must be a regular one. */
Counted counted(int64_t count, const char *noun);
