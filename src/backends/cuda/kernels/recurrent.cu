/* The cells of an LSTM and a GRU. */
#include "backends/cuda/kernels/functions.cuh"

KERNEL lstm_cell_kernel(const __grid_constant__ LstmCellArgs args)
{
    Place place;
    if (!my_place(args.cell.rows, args.cell.cols, place)) {
        return;
    }
    Pack gates[GATE_COUNT];
    UNROLLED
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        Place own = shifted(place, gate * args.cell.cols);
        gates[gate] = activated(gate == GATE_CANDIDATE ? ACTIVATION_TANH : ACTIVATION_SIGMOID,
                                load(args.gates, own) + load_or(args.bias, own, 0));
        store(args.gates, own, gates[gate]);
    }
    Pack cell = gates[GATE_FORGET] * load_or(args.cell_before, place, 0) +
                gates[GATE_INPUT] * gates[GATE_CANDIDATE];
    store(args.cell, place, cell);
    store(args.y, place, gates[GATE_OUTPUT] * activated(ACTIVATION_TANH, cell));
}

KERNEL lstm_cell_backward_kernel(const __grid_constant__ LstmCellBackwardArgs args)
{
    const LstmCellArgs &forward = args.forward;
    int width = forward.cell.cols;
    Place place;
    if (!my_place(forward.cell.rows, width, place)) {
        return;
    }
    Pack gates[GATE_COUNT];
    UNROLLED
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        gates[gate] = load(forward.gates, shifted(place, gate * width));
    }
    Pack one = splat(1);
    Pack squashed = activated(ACTIVATION_TANH, load(forward.cell, place));
    Pack dy = load(args.dy, place);
    Pack dcell = load(args.dcell, place) + dy * gates[GATE_OUTPUT] * (one - squashed * squashed);
    Pack dgates[GATE_COUNT];
    dgates[GATE_INPUT] = dcell * gates[GATE_CANDIDATE];
    dgates[GATE_FORGET] = dcell * load_or(forward.cell_before, place, 0);
    dgates[GATE_CANDIDATE] = dcell * gates[GATE_INPUT];
    dgates[GATE_OUTPUT] = dy * squashed;
    UNROLLED
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        Pack value = gates[gate];
        Pack slope = gate == GATE_CANDIDATE ? one - value * value : value * (one - value);
        store(forward.gates, shifted(place, gate * width), dgates[gate] * slope);
    }
    store(args.dcell, place, dcell * gates[GATE_FORGET]);
}

KERNEL gru_cell_kernel(const __grid_constant__ GruCellArgs args)
{
    Place place;
    if (!my_place(args.y.rows, args.y.cols, place)) {
        return;
    }
    Pack gates[GRU_GATE_COUNT];
    UNROLLED
    for (int gate = 0; gate < GRU_GATE_COUNT; gate++) {
        Place own = shifted(place, gate * args.y.cols);
        Pack x = load(args.gates, own);
        Pack h = load_or(args.bias, own, 0);
        if (args.y_before.data) {
            h = h + load(args.recurrent, own);
        }
        if (gate == GRU_CANDIDATE) {
            gates[gate] = activated(ACTIVATION_TANH, x + gates[GRU_RESET] * h);
            store(args.recurrent, own, h);
        } else {
            gates[gate] = activated(ACTIVATION_SIGMOID, x + h);
        }
        store(args.gates, own, gates[gate]);
    }
    Pack gap = load_or(args.y_before, place, 0) - gates[GRU_CANDIDATE];
    store(args.y, place, gates[GRU_CANDIDATE] + gates[GRU_UPDATE] * gap);
}

KERNEL gru_cell_backward_kernel(const __grid_constant__ GruCellBackwardArgs args)
{
    const GruCellArgs &forward = args.forward;
    int width = args.dy.cols;
    Place place;
    if (!my_place(args.dy.rows, width, place)) {
        return;
    }
    Pack one = splat(1);
    Pack reset = load(forward.gates, shifted(place, GRU_RESET * width));
    Pack update = load(forward.gates, shifted(place, GRU_UPDATE * width));
    Pack candidate = load(forward.gates, shifted(place, GRU_CANDIDATE * width));
    Pack h = load(forward.recurrent, shifted(place, GRU_CANDIDATE * width));
    Pack gap = load_or(forward.y_before, place, 0) - candidate;
    Pack dy = load(args.dy, place);
    Pack dgates[GRU_GATE_COUNT];
    dgates[GRU_CANDIDATE] = dy * (one - update) * (one - candidate * candidate);
    dgates[GRU_RESET] = dgates[GRU_CANDIDATE] * h * reset * (one - reset);
    dgates[GRU_UPDATE] = dy * gap * update * (one - update);
    UNROLLED
    for (int gate = 0; gate < GRU_GATE_COUNT; gate++) {
        Place own = shifted(place, gate * width);
        store(forward.gates, own, dgates[gate]);
        store(forward.recurrent, own, gate == GRU_CANDIDATE ? dgates[gate] * reset : dgates[gate]);
    }
    store(args.dy, place, dy * update);
}

void install_recurrent(Kernels *kernels)
{
    kernels->lstm_cell = [](Stream *stream, const LstmCellArgs *args) {
        launch(stream, lstm_cell_kernel, over_packs(args->cell.rows, args->cell.cols), *args);
    };
    kernels->lstm_cell_backward = [](Stream *stream, const LstmCellBackwardArgs *args) {
        Matrix cell = args->forward.cell;
        launch(stream, lstm_cell_backward_kernel, over_packs(cell.rows, cell.cols), *args);
    };
    kernels->gru_cell = [](Stream *stream, const GruCellArgs *args) {
        launch(stream, gru_cell_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->gru_cell_backward = [](Stream *stream, const GruCellBackwardArgs *args) {
        launch(stream, gru_cell_backward_kernel, over_packs(args->dy.rows, args->dy.cols), *args);
    };
}
