/* Declaring the light and dynamic convolutions that stand in for a Transformer's self-attention. */
#pragma once

#include "models/espnet/stack_forms.h"
#include "nn/light_convolution.h"

typedef enum StackSide { SIDE_ENCODER, SIDE_DECODER } StackSide;

/* Whether the arguments ask for them. */
bool espnet_convolves(const Section *arguments, StackSide side);
/* self_attn.* of a stack's layer number `index`. */
LightConvolution espnet_light_convolution(const Module *layer, const Section *arguments,
                                          StackSide side, const StackForm *form, int index);
