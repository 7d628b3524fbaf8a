/* The Transformer's encoder and decoder as other modules alter them. */
#pragma once

#include "models/espnet/network.h"

/* decoder.*, in which a token attends to those after it too. It has no `begin`. */
TextDecoder *espnet_bidirectional_decoder(const Blueprint *blueprint);

/* encoder.*: the input layer, `elayers_sd` layers for each voice, and then layers and a norm that
 * all voices share. It has no `run` and no taps. */
SpeechEncoder *espnet_transformer_voices_encoder(const Blueprint *blueprint, int voices);
/* Runs one. Every voice has the same sequences. The shared layers' pictures are the last's. */
Streams espnet_transformer_voices(const SpeechEncoder *base, Graph *g, Tensor *features,
                                  const Sequences *sequences, Pictures *pictures);
