/* The part of an LSTM's or a GRU's step that is no matrix product. */
#pragma once

#include "device/kernels/operands.h"

/* The parts of a row of gates, each as wide as the cell. */
typedef enum Gate { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, GATE_COUNT } Gate;

/* Adds the bias to the gates and activates them in place: the candidate by tanh, and the others by
 * the sigmoid. Then cell = forget * cell_before + input * candidate, and y = output * tanh(cell).
 */
typedef struct LstmCellArgs {
    Matrix gates;
    const float *bias;  /* optional */
    Matrix cell_before; /* optional: zeros */
    Matrix cell;
    Matrix y;
} LstmCellArgs;

/* Works in place. The activated gates become the gradient of the gates as they were given, and
 * `dcell`, which comes from the next step, becomes the gradient of cell_before. */
typedef struct LstmCellBackwardArgs {
    LstmCellArgs forward; /* its bias and y are unused */
    Matrix dy;
    Matrix dcell;
} LstmCellBackwardArgs;

typedef enum GruGate { GRU_RESET, GRU_UPDATE, GRU_CANDIDATE, GRU_GATE_COUNT } GruGate;

/* With h = recurrent + bias: reset and update = sigmoid(gates + h), candidate =
 * tanh(gates + reset * h), and y = candidate + update * (y_before - candidate). The gates are
 * replaced by these three, and the candidate's part of `recurrent` by its h. */
typedef struct GruCellArgs {
    Matrix gates;      /* the input's share of them */
    Matrix recurrent;  /* y_before's share; without y_before it is not read, and counts as zeros */
    const float *bias; /* optional */
    Matrix y_before;   /* optional: zeros */
    Matrix y;
} GruCellArgs;

/* Works in place. `gates` and `recurrent` become the gradients of what they were given as, and `dy`
 * becomes the part of y_before's gradient that does not pass through `recurrent`. */
typedef struct GruCellBackwardArgs {
    GruCellArgs forward; /* its bias and y are unused */
    Matrix dy;
} GruCellBackwardArgs;
