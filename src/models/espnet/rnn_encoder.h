/* The pieces of ESPnet's recurrent encoders, from which its other networks are also made. */
#pragma once

#include "models/espnet/network.h"
#include "nn/recurrent_encoder.h"

enum { RNN_MOST_LAYERS = 64, RNN_MOST_UNITS = 1 << 14, VGG_FACTOR = VGG_POOL * VGG_POOL };

/* The module VGG2L. */
typedef struct Vgg {
    VggStage stages[VGG_STAGES];
    int width; /* of a frame of its result */
} Vgg;

Vgg vgg_declare(const Module *module, int bands);
int vgg_length(int frames);
/* Replaces `*sequences` by those of the result, as rnn_stack_run does. */
Tensor *vgg_run(Graph *g, const Vgg *vgg, Tensor *x, const Sequences **sequences);

typedef struct RnnShape {
    bool vgg; /* it takes a Vgg's result */
    bool bidirectional;
    bool projected; /* the module RNNP, and otherwise RNN */
    CellKind cell;
    int layers;
    int units;
    int width; /* of the projections */
    float dropout;
    /* Without projections, the transducer's way: each layer is a module that adds its directions,
     * and the caller declares and applies l_last. */
    bool summed;
    int strides[RNN_MOST_LAYERS + 1]; /* of the features, and then of each layer; 0 counts as 1 */
} RnnShape;

/* Its first four fields, from a type such as vggblstmp. Without the key, it is blstmp. */
RnnShape rnn_shape_of_type(const Section *arguments, const char *key);
/* From etype, elayers, eunits, eprojs and dropout_rate, without strides. */
RnnShape rnn_shape_of_encoder(const Section *arguments);
/* From `subsample`, which serves only projected layers without VGG. */
void rnn_read_strides(const Section *arguments, RnnShape *shape);

/* Each layer is a block. It does not apply the features' stride, which is thin_frames' work. */
typedef struct RnnStack {
    RecurrentLayer layers[RNN_MOST_LAYERS];
    int count;
    int width;  /* of a frame of its result */
    int factor; /* its layers' strides together */
} RnnStack;

void rnn_stack_declare(RnnStack *stack, const Module *module, const RnnShape *shape, int inputs);
Tensor *rnn_stack_run(Graph *g, const RnnStack *stack, Tensor *x, const Sequences **sequences);

/* The module Encoder, whose parts are PREFIX.enc.0 and, after VGG, PREFIX.enc.1. */
typedef struct RnnEncoder {
    SpeechEncoder part;
    int thinning; /* of the features */
    bool has_vgg;
    Vgg vgg;
    RnnStack stack;
} RnnEncoder;

SpeechEncoder *rnn_encoder_declare(const Blueprint *blueprint, const char *prefix,
                                   const RnnShape *shape);
/* The same in memory from `allocate`, which closing it frees. Returns the stack's module. */
Module rnn_encoder_declare_in(RnnEncoder *encoder, const Blueprint *blueprint, const char *prefix,
                              const RnnShape *shape);
/* What its stack takes. */
Tensor *rnn_encoder_input(Graph *g, const RnnEncoder *encoder, Tensor *features,
                          const Sequences **sequences);
