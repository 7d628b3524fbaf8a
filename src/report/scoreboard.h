/* The error rates at the head of a page: before, after, and whether chance could explain that. */
#pragma once

#include "eval/comparison.h"

typedef struct UnitName {
    const char *key;  /* "wer" */
    const char *sign; /* "WER" */
    const char *rate; /* "Word error rate" */
    const char *noun; /* "word" */
} UnitName;

extern const UnitName UNIT_NAMES[UNIT_COUNT];

enum { MOST_UNITS_SHOWN = 2 };

/* A set's own unit, and then characters. Returns how many. */
int units_to_show(Unit own, Unit shown[MOST_UNITS_SHOWN]);

/* Of one set. Whatever is not known is NaN. */
typedef struct Standing {
    size_t rows;
    double before[UNIT_COUNT];
    double after[UNIT_COUNT];
    Interval intervals[UNIT_COUNT]; /* as comparison_intervals has them */
} Standing;

Standing standing_of(const Comparison *comparison);

/* A card for each unit that is shown. */
void scoreboard_write(Buffer *html, const char *set, Unit unit, const Standing *standing);
