/* A number with its noun or unit, for messages. */
#pragma once

#include <stdint.h>

typedef struct Counted {
    char text[64];
} Counted;

/* "1 step", "0 steps", "2 passes", "3 more rows". The noun's last word must be a regular one. */
Counted counted(int64_t count, const char *noun);

/* Such as "41.3 s", "12.5 min" or "3.20 h". */
typedef struct TimeText {
    char text[24];
} TimeText;

TimeText time_text(double seconds);

/* "a" or "an", by the first letter. */
const char *article(const char *word);
