/* How a transcript differs from its reference, once both are normalised. */
#pragma once

#include "eval/comparison.h"

typedef struct Differences {
    char *reference;
    char *hypothesis;
    Pairings columns; /* as they were scored, except that a mark stays with its letter */
} Differences;

Differences differences_between(const Normalizer *normalizer, Unit unit, const char *reference,
                                const char *hypothesis);
void differences_free(Differences *differences);

/* The reference above the transcript, column by column, in the order in which they are read. Of a
 * long one, only the stretch from its first error on. */
void differences_write(Buffer *html, const Differences *differences, Unit unit);

/* One side of a column. A space by itself is made visible. */
void differences_write_side(Buffer *html, Snippet side);
