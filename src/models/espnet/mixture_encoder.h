/* The encoders that make a stream for each voice of a mixture. */
#pragma once

#include "models/espnet/espnet.h"

/* Behind a beamformer, which has parted the voices, it is an ordinary one. */
SpeechEncoder *mixture_encoder(const Espnet *espnet, const Blueprint *blueprint);

/* These are the Method's. */
Streams mixture_encode(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures);
char *mixture_plain_name(const Espnet *espnet, const char *name);
