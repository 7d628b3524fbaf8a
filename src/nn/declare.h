/* Declaring the parameters of the basic layers as PyTorch names them: PREFIX.NAME.weight and
 * PREFIX.NAME.bias. */
#pragma once

#include "ops/convolution.h"
#include "ops/norm.h"
#include "ops/recurrent.h"
#include "tensor/parameters.h"

/* How the weights of linear layers and convolutions start. */
typedef enum Initialiser {
    INITIALISE_NORMAL, /* transformers': the set's deviation, and biases of 0 */
    INITIALISE_TORCH,  /* uniform within 1 / sqrt(inputs); from here on, the biases start so */
    INITIALISE_XAVIER_UNIFORM,
    INITIALISE_XAVIER_NORMAL,
    INITIALISE_KAIMING_UNIFORM,
    INITIALISE_KAIMING_NORMAL,
} Initialiser;

/* For a weight of the shape [outputs, inputs, taps...]. */
void choose_fill(ParameterSpec *spec, Initialiser initialiser);

/* Where in a model's tree of names the layers go, and the habits of its toolkit. */
typedef struct Module {
    Parameters *set;
    char prefix[128];
    Initialiser initialiser;
    bool decays_all; /* otherwise biases and norms are exempt from weight decay */
} Module;

PRINTF_LIKE(2) Module module_within(const Module *parent, const char *name, ...);

/* PREFIX.NAME itself. */
Tensor *declare_tensor(const Module *module, const char *name, ParameterSpec spec);

Linear declare_linear(const Module *module, const char *name, int inputs, int outputs, bool bias);
/* A linear layer that the peer keeps as a convolution of one tap. */
Linear declare_pointwise(const Module *module, const char *name, int inputs, int outputs,
                         bool bias);

/* Padded so that a stride of 1 keeps the length, if `taps` is odd. */
Axis axis_centred(int taps, int stride, int dilation);
/* `form` has all but the weights. A depthwise convolution has as many outputs as inputs. */
Conv declare_conv(const Module *module, const char *name, Conv form, int inputs, int outputs,
                  bool bias);

LayerNorm declare_layer_norm(const Module *module, const char *name, int width);
/* Batch norm if `groups` is 0. */
ChannelNorm declare_channel_norm(const Module *module, const char *name, int width, int groups,
                                 float epsilon);

/* PREFIX.NAME.weight_ihSUFFIX, bias_ih, weight_hh and bias_hh. The suffix is empty for a cell, and
 * otherwise such as "_l0" or "_l0_reverse". */
Rnn declare_rnn(const Module *module, const char *name, const char *suffix, CellKind kind,
                int inputs, int width, bool bias);
