/* How windows are decoded, as the options have it. */
#pragma once

#include "settings/settings.h"

/* What is done about a window whose text is in doubt. All zeros takes the text as it comes. */
typedef struct Guards {
    bool falls_back;
    bool skips_silence;
} Guards;

/* All zeros is greedy and unguarded, as validation is. */
typedef struct DecodingPolicy {
    int beam_size;   /* greedy below 2 */
    int nbest;       /* no list below 2 */
    bool timestamps; /* for a clip that fits one window */
    bool previous_text;
    Guards whole;     /* for a window that holds all of its recording */
    Guards part;      /* for any other */
    double no_speech; /* the probability above which a window may be skipped */
} DecodingPolicy;

bool policy_read(DecodingPolicy *policy, const Settings *settings, Error *error);
