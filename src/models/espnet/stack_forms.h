/* The sizes of the Transformer's and the Conformer's encoders, and of their decoder. */
#pragma once

#include "models/espnet/network.h"

enum { MOST_UNITS = 1 << 15, MOST_LAYERS = 1 << 10 };

StackForm espnet_encoder_form(const Section *arguments);
StackForm espnet_decoder_form(const Section *arguments);
