/* What the loader makes of one position of the plan: a row's example, or a window's. */
#pragma once

#include "train/trainer.h"

/* What became of one row. */
typedef struct Outcome {
    size_t row; /* NO_ROW for a window without speech */
    size_t pass;
    double seconds;
    Verdict verdict;
    bool denied;     /* the memory that it needs beyond the plan */
    bool unforeseen; /* it needs some */
} Outcome;

typedef struct Parcel {
    ARRAY(Example) examples; /* none if no row is usable; several if they outgrew their window */
    ARRAY(Outcome) outcomes;
    Strings causes; /* one for each of those */
    size_t excess;  /* bytes that were borrowed for the features */
} Parcel;

/* Fills a parcel of zeros. Safe on many threads at once. */
void parcel_load(Trainer *trainer, size_t position, Parcel *parcel);
/* Takes a Parcel; the type suits a loader's `discard`. */
void parcel_free(void *parcel);
