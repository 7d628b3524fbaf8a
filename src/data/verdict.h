/* Whether a row is used, and if not, why; and how much of a corpus each answer covers. */
#pragma once

#include "base/strings.h"

typedef enum Verdict {
    ROW_USABLE,

    /* Bad: unreadable, or of no use as it stands. */
    ROW_MALFORMED,
    ROW_MISSING_AUDIO,
    ROW_UNREADABLE_AUDIO,
    ROW_UNKNOWN_LANGUAGE,

    /* Filtered: sound, but outside a limit. */
    ROW_TOO_SHORT,
    ROW_TOO_LONG,
    ROW_TOO_MANY_TOKENS,
    ROW_UNKNOWN_TOKEN,
    ROW_NO_TOKENS,
    ROW_SKIPPED, /* the list itself leaves it out */

    VERDICT_COUNT
} Verdict;

bool verdict_is_bad(Verdict verdict);

/* As files have it, such as "too_long". What is released stays. */
const char *verdict_name(Verdict verdict);
/* ROW_USABLE if no reason has that name. */
Verdict verdict_named(const char *name);
/* For people, such as "too long". */
const char *verdict_phrase(Verdict verdict);

typedef struct Amount {
    size_t rows;
    double seconds; /* a row of unknown length adds none */
} Amount;

/* All zeros is empty. */
typedef struct Tally {
    Amount of[VERDICT_COUNT];
} Tally;

void tally_add(Tally *tally, Verdict verdict, double seconds);
/* Every row that was read. */
Amount tally_total(const Tally *tally);
size_t tally_bad_rows(const Tally *tally);
