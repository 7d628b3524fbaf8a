/* One step of a recurrent layer, for the ops that take a single one and a whole sequence. */
#pragma once

#include "ops/recurrent.h"

typedef struct CellStep {
    Matrix gates;       /* they begin as the input's share; see cell_start */
    Matrix memory;      /* an LSTM's new cell, or y_before's share of a GRU's gates */
    Matrix cell_before; /* both absent if they are zeros */
    Matrix y_before;
    Matrix y;
    GemmMemo memo; /* for the hidden weight */
} CellStep;

bool cell_fits(const Rnn *layer, const Tensor *x);
bool cell_trains(const Rnn *layer);
int cell_memory_width(const Rnn *layer);

/* The input's share of the gates, for any number of steps at once. */
void cell_start(Graph *g, const Rnn *layer, Matrix x, Matrix gates);
void cell_forward(Graph *g, const Rnn *layer, const CellStep *step);

/* Turns the step's gates and memory into what cell_weights_backward takes, and an LSTM's `dcell`
 * into the gradient of cell_before. It may overwrite dy. `dy_before` is optional. */
void cell_backward(Graph *g, const Rnn *layer, const CellStep *step, Matrix dy, Matrix dcell,
                   Gradient dy_before);
/* The gradients of the parameters, for any number of steps at once. */
void cell_weights_backward(Graph *g, const Rnn *layer, const CellStep *steps, Matrix x);
