/* What advice calls the options, since `stapes asr_train` has other flags than `stapes train`. */
#pragma once

#include "settings/settings.h"

typedef struct Wording {
    const char *folder;
    const char *train;
    const char *val;
    const char *first_weights;
    const char *cpu; /* how to ask for it */
    const char *schedule;
    const char *workers;
    const char *freeze;
    const char *dropout;
    const char *ctc_weight;
    const char *input_weights; /* of each among several encoders */
    const char *lighter;       /* the ways to train fewer weights */
    const char *when_blank;    /* what to try besides another rate */
    const char *fewer_rows;    /* a clause on holding fewer rows at a time, or "" */
    const char *no_validation; /* likewise on doing without it */

    const char *rate; /* the flag that sets the size of the steps; NULL if none does */
    double rate_value;
} Wording;

Wording wording_for(const Settings *settings);
