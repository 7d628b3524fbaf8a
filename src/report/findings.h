/* The sections of a page that look into one set's transcripts. One that would be empty is left
 * out. */
#pragma once

#include "eval/comparison.h"
#include "report/sounds.h"

typedef struct Findings {
    const Comparison *comparison;
    Unit unit;          /* in which texts are aligned */
    Unit measure;       /* by which groups of rows are compared */
    const char *before; /* what the two attempts are called, in a word or two */
    const char *after;
} Findings;

/* The rows with the most errors, each with its differences, its texts and its sound. */
void findings_write_worst(Buffer *html, const Findings *findings, Players *players);
/* The substitutions, deletions and insertions that the most rows have. */
void findings_write_confusions(Buffer *html, const Findings *findings);
/* Error rates by speaker and by duration. */
void findings_write_breakdown(Buffer *html, const Findings *findings);
