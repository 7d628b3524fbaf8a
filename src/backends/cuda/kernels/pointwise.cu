/* Kernels in which each element stands alone. */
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

KERNEL glu_kernel(const __grid_constant__ GluArgs args)
{
    Place place;
    if (my_place(args.y.rows, args.y.cols, place)) {
        Pack gates = load(args.x, shifted(place, args.y.cols));
        store(args.y, place, load(args.x, place) * activated(ACTIVATION_SIGMOID, gates));
    }
}

KERNEL glu_backward_kernel(const __grid_constant__ GluBackwardArgs args)
{
    Place place;
    if (my_place(args.dy.rows, args.dy.cols, place)) {
        Place right = shifted(place, args.dy.cols);
        Pack gates = load(args.x, right);
        Pack passed = load(args.dy, place) * activated(ACTIVATION_SIGMOID, gates);
        put(args.dx, place, passed);
        put(args.dx, right,
            passed * load(args.x, place) * activated(ACTIVATION_SIGMOID, gates * -1.0f));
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
    kernels->glu = [](Stream *stream, const GluArgs *args) {
        launch(stream, glu_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->glu_backward = [](Stream *stream, const GluBackwardArgs *args) {
        launch(stream, glu_backward_kernel, over_packs(args->dy.rows, args->dy.cols), *args);
    };
}
