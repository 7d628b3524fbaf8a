/* Declaring what the Transformer's and the Conformer's encoders and their decoder have in common.
 */
#pragma once

#include "models/espnet/network.h"
#include "nn/attention.h"
#include "nn/feed_forward.h"

enum { MOST_UNITS = 1 << 15, MOST_LAYERS = 1 << 10 };

/* What all layers of an encoder or a decoder share. */
typedef struct StackForm {
    int layers;
    int width;
    int hidden;
    int heads;
    Activation activation;
    float dropout;
    float attention_dropout;
} StackForm;

StackForm espnet_encoder_form(const Section *arguments);
StackForm espnet_decoder_form(const Section *arguments);

LayerNorm espnet_layer_norm(const Module *module, const char *name, const StackForm *form);
MultiHeadAttention espnet_heads(const Module *layer, const char *name, const StackForm *form);
FeedForward espnet_feed_forward(const Module *layer, const char *name, const StackForm *form);
