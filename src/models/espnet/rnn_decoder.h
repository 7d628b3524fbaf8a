/* ESPnet's RNN decoder with more than one attention. */
#pragma once

#include "models/espnet/network.h"

/* It may be taught once for each voice in a pass, and has `attentions` that an Encoded's `voice`
 * chooses from, or one for all. Dropout tells the voices apart only by their sequences' keys. */
TextDecoder *rnn_decoder_for_voices(const Blueprint *blueprint, int encoder_width, int attentions);

/* It takes an Encoded for each of `count` encoders. Each has an attention by its own arguments, and
 * the blueprint's han_* describe the one over their contexts. */
TextDecoder *rnn_decoder_for_streams(const Blueprint *blueprint, int encoder_width,
                                     const Section *streams, int count);
