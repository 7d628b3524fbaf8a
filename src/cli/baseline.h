/* eval --baseline: a second model on the same rows, with the same options. */
#pragma once

#include "eval/comparison.h"
#include "runtime/runtime.h"

/* All zeros is none. */
typedef struct Baseline {
    Settings settings;
    Model *model;      /* until it is run */
    Strings languages; /* that the other model decoded each row with; "" where it does not say */
    size_t other_language; /* the rows for which the baseline took another */
} Baseline;

/* Call before --model is opened, which gives the settings that model's defaults. Without
 * --baseline, it and the next do nothing. */
bool baseline_open(Baseline *baseline, const Settings *settings, Error *error);
/* Fails at a row that it could not decode. */
bool baseline_admit(const Baseline *baseline, const Corpus *corpus, Error *error);
void baseline_close(Baseline *baseline);

/* Fills and scores `comparison->before`. The other model's weights must have left the device. */
bool baseline_run(Baseline *baseline, Device *device, Comparison *comparison, Error *error);
