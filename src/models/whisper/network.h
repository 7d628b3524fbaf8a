/* Whisper's encoder and decoder. */
#pragma once

#include "models/frames.h"
#include "models/whisper/config.h"
#include "nn/transformer.h"
#include "ops/convolution.h"

typedef struct WhisperNetwork {
    const Block *stem; /* the convolutions and the encoder's positions */
    Conv conv1;
    Conv conv2;
    Tensor *audio_positions;
    Transformer encoder;

    Tensor *embedding;
    Tensor *text_positions;
    Transformer decoder;
    Tensor *projection; /* the embedding, if they are tied */
    float dropout;
} WhisperNetwork;

void whisper_network_declare(WhisperNetwork *network, const WhisperConfig *config, Parameters *set);
void whisper_network_free(WhisperNetwork *network);

/* Each example's features fill a window. The result is [windows * positions, width]. */
Frames whisper_encode(Graph *g, const WhisperNetwork *network, const Example *windows, int count);

/* The state after each token, [tokens, width]. With a cache, the tokens follow those in it. */
Tensor *whisper_decode(Graph *g, const WhisperNetwork *network, const int32_t *tokens,
                       const TransformerInputs *inputs);

/* The spans of some of the encoded windows, for a decoder that works on only those. */
const Sequences *encoded_subset(Graph *g, const Frames *encoded, const int *windows, int count);
