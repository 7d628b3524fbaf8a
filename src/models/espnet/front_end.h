/* --use-frontend: from the complex spectra of a microphone array to the encoder's features. */
#pragma once

#include "models/espnet/espnet.h"
#include "models/espnet/rnn_encoder.h"
#include "nn/microphones.h"

/* front_end_masks.c */

enum { MOST_MASKS = MAX_VOICES + 1 };

/* The module MaskEstimator. It hears each channel on its own. */
typedef struct MaskNetwork {
    RnnStack stack;
    Linear outputs[MOST_MASKS]; /* in a resident block, which is the last that is declared */
    int count;                  /* of those; 0 if there is no network */
} MaskNetwork;

/* `letter` begins the names of its arguments, such as btype and blayers. */
void masks_declare(MaskNetwork *network, const Module *module, const Section *arguments,
                   char letter, int bins, int count);

/* What the outputs are computed from: the rows of each array's channel_powers in turn. The network
 * runs once for all the arrays, and even for none, so that ranks stay in step. */
Tensor *masks_listen(Graph *g, const MaskNetwork *network, const Spectrum *arrays, int count);

/* front_end_features.c */

/* The module FeatureTransform. Its tensors never train. */
typedef struct MelStage {
    Tensor *filters; /* [bins, mels] */
    Tensor *bias;    /* both NULL without --stats-file */
    Tensor *scale;
    bool centres; /* each utterance */
    bool scales;
    float *first_values; /* of the three tensors, in a model that has no weights yet */
} MelStage;

/* `is_new` reads the file of statistics, which a model with weights no longer needs. */
void mel_stage_declare(MelStage *stage, const Blueprint *blueprint, int bins, bool is_new);
void mel_stage_free(MelStage *stage);
Tensor *mel_stage_run(Graph *g, const MelStage *stage, Tensor *powers, const Sequences *sequences);

/* front_end.c */

typedef struct ArrayFrontEnd ArrayFrontEnd;

/* Sets the blueprint's input size. It gives a front end to close even if the arguments' reader has
 * failed. array_front_end_close accepts NULL. */
ArrayFrontEnd *array_front_end_declare(const Espnet *espnet, Blueprint *blueprint);
void array_front_end_close(ArrayFrontEnd *front_end);

/* Whether it can take a row with so many channels, counted as an Example counts them. */
bool array_front_end_takes(const ArrayFrontEnd *front_end, int channels, Error *error);

/* One stream for each voice, with the rows of `sequences`, which are the examples' frames. */
Streams array_front_end_run(Graph *g, const ArrayFrontEnd *front_end, const Example *examples,
                            const Sequences *sequences);
