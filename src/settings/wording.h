/* What advice calls the options, since `stapes asr_train` has other flags than `stapes train`. */
#pragma once

#include "settings/settings.h"

typedef struct Wording {
    const char *folder;
    const char *schedule;
    const char *workers;
    const char *freeze;
    const char *dropout;
    const char *ctc_weight;
    const char *input_weights; /* of each among several encoders */
    const char *lighter;       /* the ways to train fewer weights */
    const char *when_blank;    /* what to try besides another rate */

    const char *rate; /* the flag that sets the size of the steps; NULL if none does */
    double rate_value;
} Wording;

Wording wording_for(const Settings *settings);
