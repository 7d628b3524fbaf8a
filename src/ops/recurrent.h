/* Recurrent layers, with PyTorch's equations. */
#pragma once

#include "ops/dense.h"

/* An LSTM's gates are in the order input, forget, candidate, output; a GRU's are reset, update,
 * candidate. */
typedef enum CellKind { CELL_LSTM, CELL_GRU } CellKind;

static inline int gate_count(CellKind kind)
{
    return kind == CELL_LSTM ? GATE_COUNT : GRU_GATE_COUNT;
}

typedef struct Rnn {
    Linear input;  /* [gates * width, inputs] */
    Linear hidden; /* [gates * width, width] */
    CellKind kind;
} Rnn;

/* The outputs of a whole layer, in f32, as one node. Each sequence starts from a state of zeros. */
Tensor *rnn(Graph *g, const Rnn *layer, Tensor *x, const Sequences *sequences);
/* Two layers' outputs side by side. The second runs from each sequence's end to its start. */
Tensor *bidirectional_rnn(Graph *g, const Rnn layers[2], Tensor *x, const Sequences *sequences);

typedef struct RnnState {
    Tensor *output; /* both [rows, width] */
    Tensor *cell;   /* a GRU has none */
} RnnState;

/* One step for each row of x, with the same bytes as `rnn`. A NULL in `before` stands for zeros.
 * Gradients pass through x and both parts of the state. */
RnnState rnn_step(Graph *g, const Rnn *layer, Tensor *x, RnnState before);
