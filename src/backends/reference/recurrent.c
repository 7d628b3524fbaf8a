/* The cells of an LSTM and a GRU. */
#include <math.h>

#include "backends/reference/kernels.h"

static double get_or_zero(Matrix matrix, int row, int col)
{
    return matrix.data ? get(matrix, row, col) : 0;
}

static void lstm_cell(Stream *stream, const LstmCellArgs *args)
{
    (void)stream;
    int width = args->cell.cols;
    for (int row = 0; row < args->cell.rows; row++) {
        for (int col = 0; col < width; col++) {
            double gates[GATE_COUNT];
            for (int gate = 0; gate < GATE_COUNT; gate++) {
                int at = gate * width + col;
                double sum = get(args->gates, row, at) + (args->bias ? args->bias[at] : 0);
                gates[gate] = gate == GATE_CANDIDATE ? tanh(sum) : sigmoid(sum);
                set(args->gates, row, at, gates[gate]);
            }
            double cell = gates[GATE_FORGET] * get_or_zero(args->cell_before, row, col) +
                          gates[GATE_INPUT] * gates[GATE_CANDIDATE];
            set(args->cell, row, col, cell);
            set(args->y, row, col, gates[GATE_OUTPUT] * tanh(cell));
        }
    }
}

static void lstm_cell_backward(Stream *stream, const LstmCellBackwardArgs *args)
{
    (void)stream;
    const LstmCellArgs *forward = &args->forward;
    int width = forward->cell.cols;
    for (int row = 0; row < forward->cell.rows; row++) {
        for (int col = 0; col < width; col++) {
            double gates[GATE_COUNT];
            for (int gate = 0; gate < GATE_COUNT; gate++) {
                gates[gate] = get(forward->gates, row, gate * width + col);
            }
            double squashed = tanh(get(forward->cell, row, col));
            double dy = get(args->dy, row, col);
            double dcell =
                get(args->dcell, row, col) + dy * gates[GATE_OUTPUT] * (1 - squashed * squashed);
            const double dgates[GATE_COUNT] = {
                [GATE_INPUT] = dcell * gates[GATE_CANDIDATE],
                [GATE_FORGET] = dcell * get_or_zero(forward->cell_before, row, col),
                [GATE_CANDIDATE] = dcell * gates[GATE_INPUT],
                [GATE_OUTPUT] = dy * squashed,
            };
            for (int gate = 0; gate < GATE_COUNT; gate++) {
                double value = gates[gate];
                double slope = gate == GATE_CANDIDATE ? 1 - value * value : value * (1 - value);
                set(forward->gates, row, gate * width + col, dgates[gate] * slope);
            }
            set(args->dcell, row, col, dcell * gates[GATE_FORGET]);
        }
    }
}

static void gru_cell(Stream *stream, const GruCellArgs *args)
{
    (void)stream;
    int width = args->y.cols;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < width; col++) {
            double gates[GRU_GATE_COUNT];
            for (int gate = 0; gate < GRU_GATE_COUNT; gate++) {
                int at = gate * width + col;
                double x = get(args->gates, row, at);
                double h = (args->y_before.data ? get(args->recurrent, row, at) : 0) +
                           (args->bias ? args->bias[at] : 0);
                if (gate == GRU_CANDIDATE) {
                    gates[gate] = tanh(x + gates[GRU_RESET] * h);
                    set(args->recurrent, row, at, h);
                } else {
                    gates[gate] = sigmoid(x + h);
                }
                set(args->gates, row, at, gates[gate]);
            }
            double gap = get_or_zero(args->y_before, row, col) - gates[GRU_CANDIDATE];
            set(args->y, row, col, gates[GRU_CANDIDATE] + gates[GRU_UPDATE] * gap);
        }
    }
}

static void gru_cell_backward(Stream *stream, const GruCellBackwardArgs *args)
{
    (void)stream;
    const GruCellArgs *forward = &args->forward;
    int width = args->dy.cols;
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < width; col++) {
            double reset = get(forward->gates, row, GRU_RESET * width + col);
            double update = get(forward->gates, row, GRU_UPDATE * width + col);
            double candidate = get(forward->gates, row, GRU_CANDIDATE * width + col);
            double h = get(forward->recurrent, row, GRU_CANDIDATE * width + col);
            double gap = get_or_zero(forward->y_before, row, col) - candidate;
            double dy = get(args->dy, row, col);
            double dcandidate = dy * (1 - update) * (1 - candidate * candidate);
            const double dgates[GRU_GATE_COUNT] = {
                [GRU_RESET] = dcandidate * h * reset * (1 - reset),
                [GRU_UPDATE] = dy * gap * update * (1 - update),
                [GRU_CANDIDATE] = dcandidate,
            };
            for (int gate = 0; gate < GRU_GATE_COUNT; gate++) {
                int at = gate * width + col;
                set(forward->gates, row, at, dgates[gate]);
                set(forward->recurrent, row, at,
                    dgates[gate] * (gate == GRU_CANDIDATE ? reset : 1));
            }
            set(args->dy, row, col, dy * update);
        }
    }
}

void reference_install_recurrent(Kernels *kernels)
{
    kernels->lstm_cell = lstm_cell;
    kernels->lstm_cell_backward = lstm_cell_backward;
    kernels->gru_cell = gru_cell;
    kernels->gru_cell_backward = gru_cell_backward;
}
