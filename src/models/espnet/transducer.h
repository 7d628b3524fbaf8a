/* What the files of ESPnet's e2e_asr_transducer share. */
#pragma once

#include "models/espnet/method.h"
#include "nn/transducer.h"
#include "search/transducer_beam.h"

/* Takes an inner layer's frames to the joint, in place of the joint's own first layer. */
typedef struct Bridge {
    Linear in; /* no weight without the auxiliary transducer loss */
    LayerNorm norm;
    float dropout;
    Linear out;
} Bridge;

/* Places among the model's losses, or ABSENT. CTC's is among the model's `terms`. */
typedef struct Tasks {
    int main;
    int auxiliary;
    int divergence;
    int language;
} Tasks;

/* The Espnet's `own`. The blank is the first class. */
typedef struct EspnetTransducer {
    Transducer networks;
    float fast_emit;

    Tasks tasks;
    int tap_count; /* inner layers with an auxiliary loss */
    Bridge bridge;
    Linear language; /* guesses the next token from the predictor alone */
    float smoothing; /* of that one's targets */

    TransducerBeamRules beam; /* with a size of 1 or less, the search is greedy */
} EspnetTransducer;

/* transducer_encoder.c */

/* Declares enc.*. With `taps`, it also gives the layers that the auxiliary loss names; `aligned`
 * requires those to have the last layer's frames. Sets *tap_count. It has no `run`. */
SpeechEncoder *transducer_encoder(const Blueprint *blueprint, bool taps, bool aligned,
                                  int *tap_count);
/* The last layer's frames, and then those of each tap. */
Streams transducer_encode(const Espnet *espnet, Graph *g, const Streams *features,
                          Pictures *pictures);

/* These are the Method's. */

/* transducer_losses.c */
void transducer_count(const Espnet *espnet, Example *example);
void transducer_add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                           const Example *examples, const Loss *losses);

/* transducer_decode.c */
bool transducer_open_search(Espnet *espnet, const Settings *settings, Error *error);
bool transducer_decode(const Batch *batch, Error *error);
