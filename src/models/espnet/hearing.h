/* What hearing.c, features.c and shapes.c share. */
#pragma once

#include "audio/dither.h"
#include "models/espnet/espnet.h"
#include "models/espnet/steps.h"

/* ESPnet has no limit. Memory is planned by the rows, so this one costs nothing. */
enum { WINDOW_SECONDS = 3600 };

/* An input's shape as the last row that admit had to open declared it, and as its file held it. */
typedef struct Correction {
    SignalShape declared;
    SignalShape held;
} Correction;

typedef struct Hearing {
    Steps steps;
    Preprocess *preprocess;
    FeatureFiles *files;
    bool training;
    bool from_sound;
    bool lacks_statistics;
    Dither dither;

    /* What admit has learned from the rows. */
    Correction corrections[MAX_INPUTS];
    int most_channels;               /* after the steps */
    double most_stretch[MAX_INPUTS]; /* a further input's frames over the first's */
    bool warned_of_rate;
} Hearing;

static inline bool cuts_recordings(const Hearing *hearing)
{
    return hearing->from_sound && !hearing->training;
}

/* Outside a data.json, each channel of a row's sound is the input of one of several encoders. */
static inline bool splits_channels(const Espnet *espnet, const Utterance *utterance)
{
    return espnet->input_count > 1 && !utterance->stored;
}

/* Whether such a row's sound, once narrowed, has a channel for each. */
bool hearing_check_channels(const Espnet *espnet, SignalShape shape, Error *error);

/* By which the steps' lists know a row. The caller frees it. */
char *hearing_id_of(const Utterance *utterance);

/* Whether the row has an input for each encoder. */
bool hearing_check_count(const Espnet *espnet, const Utterance *utterance, Error *error);
/* Whether an input is sound, or stored features, as the model needs. */
bool hearing_check_kind(const Hearing *hearing, const Utterance *utterance, int input,
                        Error *error);
/* Takes away the channels of an input's shape, if the row or the model hears only one. */
bool hearing_narrow(const Espnet *espnet, const Utterance *utterance, SignalShape *shape,
                    Error *error);
/* Whether the model takes what the steps make of an input. */
bool hearing_check_result(const Espnet *espnet, int input, SignalShape shape, Error *error);
