/* A set's transcripts, scored row by row, and how two models' differ. */
#pragma once

#include "eval/evaluate.h"
#include "eval/matching.h"

/* What one model made of a set. All zeros is none. */
typedef struct Attempt {
    Strings texts; /* as it wrote them, row by row: one for each voice that it parts */
    Score *scores; /* one for each row */
    Score total;
} Attempt;

typedef struct Comparison {
    const Model *model; /* spells the references */
    const Normalizer *normalizer;
    const Utterance *rows;
    size_t count;
    Attempt before; /* may be none */
    Attempt after;
} Comparison;

void attempt_add(Attempt *attempt, const Transcript *transcript);
void attempt_free(Attempt *attempt);
void comparison_free(Comparison *comparison);

/* These take an attempt that has its texts. Every row must have a reference. */
Matching comparison_match(const Comparison *comparison, const Attempt *attempt, size_t row);
void comparison_score(const Comparison *comparison, Attempt *attempt);

/* How a model is scored where two people speak, as a phrase to follow "the model". NULL if it has
 * one voice, and so has every row. */
const char *comparison_rule(const Comparison *comparison, bool parts_voices);
/* The rows that have two references. */
size_t comparison_mixtures(const Comparison *comparison);

/* The unit in which the references' errors are best counted: words, unless the script has none. */
Unit comparison_unit(const Comparison *comparison);

typedef struct Interval {
    double low;
    double high;
} Interval;

/* For each unit, the 95% interval of the change in its error rate; or of the rate itself, if there
 * is no attempt before. It is a percentile bootstrap in which both attempts get the same draws of
 * rows, and is always the same for the same scores. NaN for a set of one row. */
void comparison_intervals(const Comparison *comparison, Interval intervals[UNIT_COUNT]);
