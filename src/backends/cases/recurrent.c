/* Cases for the cells of an LSTM and a GRU. */
#include <math.h>

#include "backends/cases/cases.h"

static const struct {
    int rows;
    int width;
} shapes[] = {{0, 8}, {3, 0}, {1, 1}, {2, 16}, {5, 37}, {33, 200}};

static const Tolerance within = {5e-7, 5e-7};

/* Each of `count` gates meets each extreme, in a cell of its own. */
static void poke_extremes(Trial *trial, Matrix gates, int count)
{
    const float extremes[] = {0, 1e-20f, 90, -90, 1e30f, -1e30f, NAN};
    int width = gates.cols / count;
    for (int i = 0; i < MIN(count * (int)COUNT_OF(extremes), width - 1) && gates.rows > 0; i++) {
        poke(trial, gates, 0, i % count * width + i, extremes[i / count]);
    }
}

/* All but the bias and the outputs. */
static LstmCellArgs cell_of(Trial *trial, int number, float gate_spread)
{
    bool first_step = pick(&number, 2);
    int rows = shapes[number].rows;
    int width = shapes[number].width;
    describe(trial, "%dx%d%s", rows, width, first_step ? ", first step" : "");
    LstmCellArgs args = {updated(trial, "gates", rows, GATE_COUNT * width, gate_spread, within)};
    if (!first_step) {
        args.cell_before = input(trial, rows, width, 2);
    }
    return args;
}

static void lstm_cell_case(Trial *trial, int number)
{
    bool biased = pick(&number, 2);
    LstmCellArgs args = cell_of(trial, number, 5);
    int rows = args.gates.rows;
    int width = args.gates.cols / GATE_COUNT;
    args.bias = biased ? input(trial, 1, args.gates.cols, 1).data : NULL;
    args.cell = output(trial, "cell", rows, width, within);
    args.y = output(trial, "y", rows, width, within);
    poke_extremes(trial, args.gates, GATE_COUNT);
    trial->kernels->lstm_cell(trial->stream, &args);
}

const KernelCases lstm_cell_cases = {"lstm_cell", lstm_cell_case, COUNT_OF(shapes) * 4};

static void lstm_cell_backward_case(Trial *trial, int number)
{
    LstmCellBackwardArgs args = {.forward = cell_of(trial, number, 1)};
    int rows = args.forward.gates.rows;
    int width = args.forward.gates.cols / GATE_COUNT;
    args.forward.cell = input(trial, rows, width, 4);
    args.dy = input(trial, rows, width, 1);
    args.dcell = updated(trial, "dcell", rows, width, 1, within);
    if (rows > 0 && width > 2) {
        poke(trial, args.forward.cell, 0, 0, -1000);
        poke(trial, args.dy, 0, 1, NAN);
    }
    trial->kernels->lstm_cell_backward(trial->stream, &args);
}

const KernelCases lstm_cell_backward_cases = {"lstm_cell_backward", lstm_cell_backward_case,
                                              COUNT_OF(shapes) * 2};

/* All but the bias and y. */
static GruCellArgs gru_of(Trial *trial, int number, float gate_spread)
{
    bool first_step = pick(&number, 2);
    int rows = shapes[number].rows;
    int width = shapes[number].width;
    int cols = GRU_GATE_COUNT * width;
    describe(trial, "%dx%d%s", rows, width, first_step ? ", first step" : "");
    GruCellArgs args = {updated(trial, "gates", rows, cols, gate_spread, within)};
    args.recurrent = updated(trial, "recurrent", rows, cols, 1, within);
    if (!first_step) {
        args.y_before = input(trial, rows, width, 1);
    }
    return args;
}

static void gru_cell_case(Trial *trial, int number)
{
    bool biased = pick(&number, 2);
    GruCellArgs args = gru_of(trial, number, 5);
    int rows = args.gates.rows;
    int width = args.gates.cols / GRU_GATE_COUNT;
    args.bias = biased ? input(trial, 1, args.gates.cols, 1).data : NULL;
    args.y = output(trial, "y", rows, width, within);
    poke_extremes(trial, args.gates, GRU_GATE_COUNT);
    trial->kernels->gru_cell(trial->stream, &args);
}

const KernelCases gru_cell_cases = {"gru_cell", gru_cell_case, COUNT_OF(shapes) * 4};

static void gru_cell_backward_case(Trial *trial, int number)
{
    GruCellBackwardArgs args = {.forward = gru_of(trial, number, 1)};
    int rows = args.forward.gates.rows;
    int width = args.forward.gates.cols / GRU_GATE_COUNT;
    args.dy = updated(trial, "dy", rows, width, 1, within);
    if (rows > 0 && width > 1) {
        poke(trial, args.dy, 0, 1, NAN);
    }
    trial->kernels->gru_cell_backward(trial->stream, &args);
}

const KernelCases gru_cell_backward_cases = {"gru_cell_backward", gru_cell_backward_case,
                                             COUNT_OF(shapes) * 2};
