/* ESPnet's twelve types of attention for its RNN decoder. */
#pragma once

#include "models/espnet/network.h"
#include "nn/rnn_attention.h"

/* What an attention's arguments are called. */
typedef struct AttentionKeys {
    const char *type;
    const char *width;
    const char *heads;
    const char *depth;
    const char *cues;
    const char *reach;
} AttentionKeys;

extern const AttentionKeys ATTENTION_KEYS;

/* Declares att.NUMBER.* for frames and decoder states of the given widths. The caller frees
 * `heads`.
 */
RnnAttention espnet_rnn_attention(const Blueprint *blueprint, const AttentionKeys *keys, int number,
                                  int frame_width, int state_width);
