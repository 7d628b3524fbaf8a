/* Declaring recurrent layers as PyTorch names and starts them. */
#pragma once

#include "nn/declare.h"
#include "ops/recurrent.h"

/* PREFIX.NAME.weight_ihSUFFIX, bias_ih, weight_hh and bias_hh. The suffix is empty for a cell, and
 * otherwise such as "_l0" or "_l0_reverse". */
Rnn declare_rnn(const Module *module, const char *name, const char *suffix, CellKind kind,
                int inputs, int width, bool bias);
