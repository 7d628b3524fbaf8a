/* Kernels in which each element, or pair of them, stands alone. */
#include <string.h>

#include "backends/cuda/kernels/functions.cuh"

KERNEL activate_kernel(const __grid_constant__ ActivateArgs args)
{
    Place place;
    if (my_place(args.y.rows, args.y.cols, place)) {
        Pack y = activated_for(args.y.dtype, args.activation, load(args.x, place));
        store(args.y, place, dropped(y, args.dropout, args.spans, place));
    }
}

KERNEL activate_backward_kernel(const __grid_constant__ ActivateBackwardArgs args)
{
    const ActivateArgs &forward = args.forward;
    Place place;
    if (my_place(args.dy.rows, args.dy.cols, place)) {
        Pack dx = dropped(load(args.dy, place), forward.dropout, forward.spans, place);
        if (forward.activation != ACTIVATION_NONE) {
            dx = dx * slopes_for(args.dx.matrix.dtype, forward.activation, load(forward.x, place));
        }
        put(args.dx, place, dx);
    }
}

KERNEL add_kernel(const __grid_constant__ AddArgs args)
{
    Place place;
    if (my_place(args.y.rows, args.y.cols, place)) {
        store(args.y, place, load_or(args.a, place, 0) + load(args.b, place) * args.scale);
    }
}

KERNEL gather_rows_kernel(const __grid_constant__ GatherRowsArgs args)
{
    Place place;
    if (!my_place(args.count, args.y.matrix.cols, place)) {
        return;
    }
    int i = place.row;
    int end = args.starts ? args.starts[i + 1] : i + 1;
    Pack sum = splat(0);
    for (int j = args.starts ? args.starts[i] : i; j < end; j++) {
        if (args.sources[j] >= 0) {
            sum = sum + load(args.x, in_row(place, args.sources[j]));
        }
    }
    put(args.y, in_row(place, args.targets ? args.targets[i] : i), sum);
}

DEVICE float from_f16(uint32_t half)
{
    uint32_t magnitude = half & 0x7FFF;
    uint32_t bias = magnitude < 0x7C00 ? 112 : 224;
    float value = magnitude < 0x400 ? (float)magnitude * 0x1p-24f
                                    : __uint_as_float((magnitude << 13) + (bias << 23));
    return half & 0x8000 ? -value : value;
}

KERNEL widen_kernel(const __grid_constant__ WidenArgs args)
{
    Place place;
    if (!my_place(args.y.rows, args.y.cols, place)) {
        return;
    }
    /* Read as bf16, the sixteen bits of either type come to lie in the upper half of a float. */
    Matrix bits = args.x;
    bits.dtype = DTYPE_BF16;
    int source = args.sources ? args.sources[place.row] : place.row;
    Pack pack = source >= 0 ? load(bits, in_row(place, source)) : splat(0);
    if (args.x.dtype == DTYPE_F16) {
        EACH (i) {
            uint32_t upper;
            memcpy(&upper, &pack[i], sizeof upper);
            pack[i] = from_f16(upper >> 16);
        }
    }
    store(args.y, place, pack);
}

/* A thread has a pack of a head's first half, and its partner in the second. The launch has a row
 * for each head of each row. */
KERNEL rotate_kernel(const __grid_constant__ RotateArgs args, int heads)
{
    int half = args.table.cols / 2;
    Place place;
    if (!my_place(args.y.rows * heads, half, place)) {
        return;
    }
    Place angles = in_row(place, place.row / heads);
    Place first = shifted(angles, place.row % heads * args.table.cols);
    Pack cosines = load(args.table, angles);
    Pack sines = load(args.table, shifted(angles, half)) * (args.back ? -1.0f : 1.0f);
    Pack a = load(args.x, first);
    Pack b = load(args.x, shifted(first, half));
    store(args.y, first, a * cosines - b * sines);
    store(args.y, shifted(first, half), b * cosines + a * sines);
}

DEVICE Pack gated(const GluArgs &args, const Pack &gates)
{
    return activated(ACTIVATION_SIGMOID, gates) * (args.swish ? gates : splat(1));
}

KERNEL glu_kernel(const __grid_constant__ GluArgs args)
{
    Place place;
    if (my_place(args.y.rows, args.y.cols, place)) {
        store(args.y, place, load(args.values, place) * gated(args, load(args.gates, place)));
    }
}

KERNEL glu_backward_kernel(const __grid_constant__ GluBackwardArgs args)
{
    const GluArgs &forward = args.forward;
    Place place;
    if (my_place(args.dy.rows, args.dy.cols, place)) {
        Pack gates = load(forward.gates, place);
        Pack dy = load(args.dy, place);
        Pack slope =
            forward.swish ? slopes(ACTIVATION_SWISH, gates) : slopes(ACTIVATION_SIGMOID, gates);
        put(args.dvalues, place, dy * gated(forward, gates));
        put(args.dgates, place, dy * load(forward.values, place) * slope);
    }
}

void install_pointwise(Kernels *kernels)
{
    kernels->activate = [](Stream *stream, const ActivateArgs *args) {
        launch(stream, activate_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->activate_backward = [](Stream *stream, const ActivateBackwardArgs *args) {
        launch(stream, activate_backward_kernel, over_packs(args->dy.rows, args->dy.cols), *args);
    };
    kernels->add = [](Stream *stream, const AddArgs *args) {
        launch(stream, add_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->gather_rows = [](Stream *stream, const GatherRowsArgs *args) {
        launch(stream, gather_rows_kernel, over_packs(args->count, args->y.matrix.cols), *args);
    };
    kernels->widen = [](Stream *stream, const WidenArgs *args) {
        launch(stream, widen_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->rotate = [](Stream *stream, const RotateArgs *args) {
        int heads = args->y.cols / args->table.cols;
        launch(stream, rotate_kernel, over_packs(args->y.rows * heads, args->table.cols / 2), *args,
               heads);
    };
    kernels->glu = [](Stream *stream, const GluArgs *args) {
        launch(stream, glu_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->glu_backward = [](Stream *stream, const GluBackwardArgs *args) {
        launch(stream, glu_backward_kernel, over_packs(args->dy.rows, args->dy.cols), *args);
    };
}
