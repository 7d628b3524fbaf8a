/* Filters that differ from row to row. Neighbouring threads read the same rows of x, so the cache
 * serves all but the first tap. */
#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/teams.cuh"

DEVICE UsedTaps taps_of_row(const FilterForm &form, const FilterRows &rows, int row)
{
    return taps_in_time(&form, &rows, sequence_of(rows.weights, row), row);
}

/* A warp for each filter. */
KERNEL filter_softmax_kernel(const __grid_constant__ FilterSoftmaxArgs args)
{
    int row = WarpTeam::row() / args.form.heads;
    if (row >= args.weights.rows) {
        return;
    }
    int start = WarpTeam::row() % args.form.heads * args.form.taps;
    UsedTaps used = taps_of_row(args.form, args.rows, row);
    int end = used.first + used.count;
    Normaliser all = normaliser_of<WarpTeam>(args.logits, row, start + used.first, start + end);
    float scale = 1 / (float)all.sum;
    for (int tap = threadIdx.x; tap < args.form.taps; tap += WARP) {
        bool in_use = tap >= used.first && tap < end;
        set(args.weights, row, start + tap,
            in_use ? expf(get(args.logits, row, start + tap) - all.shift) * scale : 0);
    }
}

/* The sum over an element's taps of what each reads of x, times `weight_of` the tap and its row. */
template <class Weight>
DEVICE float filtered(const FilterForm &form, const FilterRows &rows, const Matrix &x, int row,
                      int col, Weight weight_of)
{
    UsedTaps used = form.across ? used_taps(&form, 0, col, x.cols) : taps_of_row(form, rows, row);
    float sum = 0;
    for (int i = 0; i < used.count; i++) {
        int source = form.across ? row : used.source + i;
        sum +=
            weight_of(used.first + i, source) * get(x, source, form.across ? used.source + i : col);
    }
    return sum;
}

KERNEL dynamic_filter_kernel(const __grid_constant__ DynamicFilterArgs args)
{
    int row, col;
    if (my_element(args.y, row, col)) {
        int start = col / (args.y.cols / args.form.heads) * args.form.taps;
        float sum = filtered(args.form, args.rows, args.x, row, col,
                             [&](int tap, int) { return get(args.weights, row, start + tap); });
        set(args.y, row, col, args.bias ? args.bias[col] + sum : sum);
    }
}

KERNEL filter_dx_kernel(const __grid_constant__ DynamicFilterBackwardArgs args)
{
    const DynamicFilterArgs &forward = args.forward;
    const FilterForm &form = forward.form;
    int row, col;
    if (my_element(args.dy, row, col)) {
        int last = col / (args.dy.cols / form.heads) * form.taps + form.before + form.after;
        auto weight_of = [&](int tap, int reader) {
            return get(forward.weights, reader, last - tap);
        };
        put(args.dx, row, col,
            filtered(filter_reversed(form), forward.rows, args.dy, row, col, weight_of));
    }
}

/* The product of `count` columns of a row of a, from `col`, with as many of b. */
DEVICE float dot(const Matrix &a, int row, int col, const Matrix &b, int b_row, int b_col,
                 int count)
{
    float sum = 0;
    for (int i = 0; i < count; i += PACK) {
        Place place = place_at(row, col + i, col + count);
        sum += sum_of(load(a, place) * load(b, {b_row, b_col + i, place.count}));
    }
    return sum;
}

KERNEL filter_dweights_kernel(const __grid_constant__ DynamicFilterBackwardArgs args)
{
    const DynamicFilterArgs &forward = args.forward;
    const FilterForm &form = forward.form;
    int row, col;
    if (!my_element(args.dweights.matrix, row, col)) {
        return;
    }
    int tap = col % form.taps;
    int step = tap - form.before;
    int width = args.dy.cols / form.heads;
    float sum = 0;
    if (!form.across) {
        UsedTaps used = taps_of_row(form, forward.rows, row);
        int first = col / form.taps * width;
        if (tap >= used.first && tap < used.first + used.count) {
            sum = dot(args.dy, row, first, forward.x, row + step, first, width);
        }
    } else if (step <= form.after) {
        sum = dot(args.dy, row, MAX(-step, 0), forward.x, row, MAX(step, 0), width - abs(step));
    }
    put(args.dweights, row, col, sum);
}

void install_dynamic_filter(Kernels *kernels)
{
    kernels->filter_softmax = [](Stream *stream, const FilterSoftmaxArgs *args) {
        Grid grid = WarpTeam::grid(args->weights.rows * args->form.heads);
        launch(stream, filter_softmax_kernel, grid, *args);
    };
    kernels->dynamic_filter = [](Stream *stream, const DynamicFilterArgs *args) {
        launch(stream, dynamic_filter_kernel, over_elements(args->y), *args);
    };
    kernels->dynamic_filter_backward = [](Stream *stream, const DynamicFilterBackwardArgs *args) {
        launch(stream, filter_dx_kernel, over_elements(args->dx.matrix), *args);
        launch(stream, filter_dweights_kernel, over_elements(args->dweights.matrix), *args);
    };
}
