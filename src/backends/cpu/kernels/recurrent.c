/* The cells of an LSTM and a GRU. */
#include "backends/cpu/kernels/kernels.h"

/* For a vector of cells. The backward pass computes little, but finds its gates in no cache. */
enum { FORWARD_CYCLES = 80, BACKWARD_CYCLES = 120 };

/* A vector of cells. Every matrix of the cell is as wide as the others. */
typedef struct Place {
    int row;
    int col;
    int left; /* in the row */
} Place;

INLINE Vector load_at(Matrix matrix, Place at)
{
    return matrix.data ? load_some(row_of(matrix, at.row) + at.col, at.left) : splat(0);
}

INLINE void store_at(Matrix matrix, Place at, Vector x)
{
    store_some(row_of(matrix, at.row) + at.col, x, at.left);
}

INLINE Matrix gate_of(const LstmCellArgs *args, int gate)
{
    int width = args->cell.cols;
    return window(args->gates, 0, gate * width, args->gates.rows, width);
}

INLINE Vector activate_gate(const LstmCellArgs *args, Gate gate, Place at)
{
    Matrix values = gate_of(args, gate);
    Vector sum = load_at(values, at);
    if (args->bias) {
        sum += load_some(args->bias + (ptrdiff_t)gate * values.cols + at.col, at.left);
    }
    Vector value = gate == GATE_CANDIDATE ? hyperbolic_tangent(sum) : sigmoid(sum);
    store_at(values, at, value);
    return value;
}

static void lstm_rows(const void *context, int begin, int end)
{
    const LstmCellArgs args = *(const LstmCellArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.cell.cols; col += LANES) {
            Place at = {row, col, args.cell.cols - col};
            Vector input = activate_gate(&args, GATE_INPUT, at);
            Vector forget = activate_gate(&args, GATE_FORGET, at);
            Vector candidate = activate_gate(&args, GATE_CANDIDATE, at);
            Vector output = activate_gate(&args, GATE_OUTPUT, at);
            Vector cell = multiply_add(forget, load_at(args.cell_before, at), input * candidate);
            store_at(args.cell, at, cell);
            store_at(args.y, at, output * hyperbolic_tangent(cell));
        }
    }
}

static void lstm_cell(Stream *stream, const LstmCellArgs *args)
{
    double cycles = (double)FORWARD_CYCLES * args->cell.cols / LANES;
    run_ranges(stream, args->cell.rows, cycles, lstm_rows, args);
}

static void lstm_backward_rows(const void *context, int begin, int end)
{
    const LstmCellBackwardArgs *args = context;
    const LstmCellArgs *forward = &args->forward;
    Matrix inputs = gate_of(forward, GATE_INPUT);
    Matrix forgets = gate_of(forward, GATE_FORGET);
    Matrix candidates = gate_of(forward, GATE_CANDIDATE);
    Matrix outputs = gate_of(forward, GATE_OUTPUT);
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < forward->cell.cols; col += LANES) {
            Place at = {row, col, forward->cell.cols - col};
            Vector input = load_at(inputs, at);
            Vector forget = load_at(forgets, at);
            Vector candidate = load_at(candidates, at);
            Vector output = load_at(outputs, at);
            Vector before = load_at(forward->cell_before, at);
            Vector squashed = hyperbolic_tangent(load_at(forward->cell, at));
            Vector dsquashed = load_at(args->dy, at) * output;
            Vector dcell =
                multiply_add(dsquashed, 1 - squashed * squashed, load_at(args->dcell, at));
            store_at(inputs, at, dcell * candidate * input * (1 - input));
            store_at(forgets, at, dcell * before * forget * (1 - forget));
            store_at(candidates, at, dcell * input * (1 - candidate * candidate));
            store_at(outputs, at, dsquashed * squashed * (1 - output));
            store_at(args->dcell, at, dcell * forget);
        }
    }
}

static void lstm_cell_backward(Stream *stream, const LstmCellBackwardArgs *args)
{
    double cycles = (double)BACKWARD_CYCLES * args->dy.cols / LANES;
    run_ranges(stream, args->dy.rows, cycles, lstm_backward_rows, args);
}

INLINE Place in_gate(Place at, GruGate gate, int width)
{
    at.col += (int)gate * width;
    return at;
}

INLINE Vector recurrent_share(const GruCellArgs *args, Place at)
{
    Vector share = args->y_before.data ? load_at(args->recurrent, at) : splat(0);
    return args->bias ? share + load_some(args->bias + at.col, at.left) : share;
}

static void gru_rows(const void *context, int begin, int end)
{
    const GruCellArgs args = *(const GruCellArgs *)context;
    int width = args.y.cols;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < width; col += LANES) {
            Place at = {row, col, width - col};
            Place resets = in_gate(at, GRU_RESET, width);
            Place updates = in_gate(at, GRU_UPDATE, width);
            Place candidates = in_gate(at, GRU_CANDIDATE, width);
            Vector reset = sigmoid(load_at(args.gates, resets) + recurrent_share(&args, resets));
            Vector update = sigmoid(load_at(args.gates, updates) + recurrent_share(&args, updates));
            Vector h = recurrent_share(&args, candidates);
            Vector candidate =
                hyperbolic_tangent(multiply_add(reset, h, load_at(args.gates, candidates)));
            store_at(args.gates, resets, reset);
            store_at(args.gates, updates, update);
            store_at(args.gates, candidates, candidate);
            store_at(args.recurrent, candidates, h);
            Vector gap = load_at(args.y_before, at) - candidate;
            store_at(args.y, at, multiply_add(update, gap, candidate));
        }
    }
}

static void gru_cell(Stream *stream, const GruCellArgs *args)
{
    double cycles = (double)FORWARD_CYCLES * args->y.cols / LANES;
    run_ranges(stream, args->y.rows, cycles, gru_rows, args);
}

static void gru_backward_rows(const void *context, int begin, int end)
{
    const GruCellBackwardArgs *args = context;
    const GruCellArgs forward = args->forward;
    int width = args->dy.cols;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < width; col += LANES) {
            Place at = {row, col, width - col};
            Place resets = in_gate(at, GRU_RESET, width);
            Place updates = in_gate(at, GRU_UPDATE, width);
            Place candidates = in_gate(at, GRU_CANDIDATE, width);
            Vector reset = load_at(forward.gates, resets);
            Vector update = load_at(forward.gates, updates);
            Vector candidate = load_at(forward.gates, candidates);
            Vector gap = load_at(forward.y_before, at) - candidate;
            Vector dy = load_at(args->dy, at);
            Vector dcandidate = dy * (1 - update) * (1 - candidate * candidate);
            Vector dh = dcandidate * reset;
            Vector dreset = dh * load_at(forward.recurrent, candidates) * (1 - reset);
            Vector dupdate = dy * gap * update * (1 - update);
            store_at(forward.gates, resets, dreset);
            store_at(forward.gates, updates, dupdate);
            store_at(forward.gates, candidates, dcandidate);
            store_at(forward.recurrent, resets, dreset);
            store_at(forward.recurrent, updates, dupdate);
            store_at(forward.recurrent, candidates, dh);
            store_at(args->dy, at, dy * update);
        }
    }
}

static void gru_cell_backward(Stream *stream, const GruCellBackwardArgs *args)
{
    double cycles = (double)BACKWARD_CYCLES * args->dy.cols / LANES;
    run_ranges(stream, args->dy.rows, cycles, gru_backward_rows, args);
}

void LEVELED(install_recurrent)(Kernels *kernels)
{
    kernels->lstm_cell = lstm_cell;
    kernels->lstm_cell_backward = lstm_cell_backward;
    kernels->gru_cell = gru_cell;
    kernels->gru_cell_backward = gru_cell_backward;
}
