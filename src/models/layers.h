/* Declaring the parts of Transformer and Conformer layers, under any toolkit's names. */
#pragma once

#include "nn/conformer.h"
#include "nn/declare.h"

/* Where the tensors whose names begin so are declared, with PyTorch's first weights, and with a
 * weight decay that spares nothing. */
Module torch_module(Parameters *set, const char *prefix);

/* What a toolkit calls the linear layers of attention and of a feed-forward module. */
typedef struct LayerStyle {
    const char *query;
    const char *key;
    const char *value;
    const char *output;
    const char *expand;
    const char *contract;
    bool unbiased_keys;
    float epsilon; /* of its layer norms; 0 for PyTorch's */
} LayerStyle;

extern const LayerStyle ESPNET_STYLE; /* which FunASR has taken over */

/* What all layers of an encoder or a decoder share. */
typedef struct StackForm {
    const LayerStyle *style;
    int layers;
    int width;
    int hidden;
    int heads;
    Activation activation;
    float dropout;
    float attention_dropout;
    bool unbiased; /* its linear layers and convolutions */
} StackForm;

LayerNorm declare_norm(const Module *layer, const char *name, const StackForm *form);
MultiHeadAttention declare_attention(const Module *layer, const char *name, const StackForm *form);
/* Without a name, its two linear layers lie in `layer` itself. */
FeedForward declare_feed_forward(const Module *layer, const char *name, const StackForm *form);

/* The layer that takes a frame of two-dimensional convolutions, whose peer puts channels first. */
Linear declare_flattening(const Module *module, const char *name, int bands, int channels,
                          int width);

typedef enum NormKind { NORM_BATCH, NORM_LAYER, NORM_INSTANCE, NORM_GROUP } NormKind;

typedef struct ConvForm {
    Axis filter;
    const char *norm_name;
    NormKind norm;
    int groups; /* for NORM_GROUP */
} ConvForm;

ConvModule declare_conv_module(const Module *layer, const char *name, const StackForm *form,
                               const ConvForm *conv_form);
