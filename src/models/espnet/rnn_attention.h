/* ESPnet's twelve types of attention for its RNN decoder. */
#pragma once

#include "models/espnet/network.h"
#include "nn/rnn_attention.h"

/* Declares att.0.* for frames and decoder states of the given widths. The caller frees `heads`. */
RnnAttention espnet_rnn_attention(const Blueprint *blueprint, int frame_width, int state_width);
