/* Which rows share a window, for a model that always hears a whole one. Each epoch draws the
 * windows anew, as a pure function of the rules and the epoch, and every epoch has equally many. */
#pragma once

#include "data/corpus.h"

#define NO_ROW SIZE_MAX

/* Two segments of a recording stay together across a pause of up to so many seconds. A longer one
 * may hold speech that the list leaves out, and the model would learn to skip such speech. */
#define LONGEST_PAUSE 1.0

/* What a row takes of a window, besides its time. */
typedef struct Burden {
    int tokens;
    int32_t group; /* only rows of the same one share a window */
} Burden;

typedef struct PackingRules {
    double seconds; /* these two are what a window takes; a row that is more has one to itself */
    int tokens;
    /* For each full window, so many more hold a single row, and so many none. */
    double singles;
    double silences;
    bool shuffle; /* without it, a window also ends wherever the group changes */
    uint64_t seed;
} PackingRules;

typedef struct PackedRow {
    Burden burden;
    double seconds;  /* with the pause */
    size_t follows;  /* the segment just before it in its recording, or NO_ROW */
    size_t precedes; /* likewise */
    double pause;    /* the seconds since that one, or 0 */
} PackedRow;

/* What all epochs share. All zeros packs nothing. */
typedef struct Packing {
    PackingRules rules;
    PackedRow *rows;
    size_t row_count;
    size_t spoken;  /* the windows with rows */
    size_t windows; /* with the silent ones */
} Packing;

/* `seconds` and `burdens` are those of the corpus's rows, of which there is at least one. */
Packing packing_new(const PackingRules *rules, const Corpus *corpus, const double *seconds,
                    const Burden *burdens);
void packing_free(Packing *packing);

/* One epoch's windows. */
typedef struct Filling {
    size_t *order; /* every row once */
    size_t *ends;  /* of each window, in that order */
} Filling;

Filling packing_fill(const Packing *packing, int64_t epoch);
void filling_free(Filling *filling);

enum { MOST_ROWS_BEFORE = 8 };

/* A window's rows, and rows of the same group to imagine around it. In a recording they are the
 * true neighbours. */
typedef struct Members {
    const size_t *rows;
    size_t count;
    size_t before[MOST_ROWS_BEFORE]; /* the nearest first */
    size_t before_count;
    size_t after; /* or NO_ROW */
} Members;

Members packing_members(const Packing *packing, const Filling *filling, size_t window);
