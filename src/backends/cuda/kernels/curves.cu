/* The power of a spectrum, and functions of that. */
#include "backends/cuda/kernels/packs.cuh"

KERNEL power_kernel(const __grid_constant__ PowerArgs args)
{
    int row, col;
    if (my_element(args.y, row, col)) {
        float re = get(args.x, row, 2 * col);
        float im = get(args.x, row, 2 * col + 1);
        set(args.y, row, col, re * re + im * im);
    }
}

KERNEL power_backward_kernel(const __grid_constant__ PowerBackwardArgs args)
{
    int row, col;
    if (my_element(args.x, row, col)) {
        put(args.dx, row, col, 2 * get(args.dy, row, col / 2) * get(args.x, row, col));
    }
}

KERNEL curve_kernel(const __grid_constant__ CurveArgs args)
{
    int row, col;
    if (my_element(args.y, row, col)) {
        float x = get(args.x, row, col);
        set(args.y, row, col,
            args.curve == CURVE_LOG          ? logf(x + args.least)
            : args.curve == CURVE_ROOT       ? sqrtf(x + args.least)
            : args.curve == CURVE_RECIPROCAL ? 1 / (x < args.least ? args.least : x)
                                             : x * x);
    }
}

KERNEL curve_backward_kernel(const __grid_constant__ CurveBackwardArgs args)
{
    const CurveArgs &forward = args.forward;
    int row, col;
    if (my_element(args.dy, row, col)) {
        float x = get(forward.x, row, col);
        float dy = get(args.dy, row, col);
        put(args.dx, row, col,
            forward.curve == CURVE_LOG          ? dy / (x + forward.least)
            : forward.curve == CURVE_ROOT       ? dy / (2 * sqrtf(x + forward.least))
            : forward.curve == CURVE_RECIPROCAL ? (x < forward.least ? 0 * dy : -dy / x / x)
                                                : 2 * x * dy);
    }
}

void install_curves(Kernels *kernels)
{
    kernels->power = [](Stream *stream, const PowerArgs *args) {
        launch(stream, power_kernel, over_elements(args->y), *args);
    };
    kernels->power_backward = [](Stream *stream, const PowerBackwardArgs *args) {
        launch(stream, power_backward_kernel, over_elements(args->x), *args);
    };
    kernels->curve = [](Stream *stream, const CurveArgs *args) {
        launch(stream, curve_kernel, over_elements(args->y), *args);
    };
    kernels->curve_backward = [](Stream *stream, const CurveBackwardArgs *args) {
        launch(stream, curve_backward_kernel, over_elements(args->dy), *args);
    };
}
