/* Summing and normalising rows. */
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/teams.cuh"

namespace
{

struct Elements {
    using Sum = float;
    static constexpr int SUMS = 1;
    Matrix x;

    DEVICE Rows rows(int) const
    {
        return {0, x.rows};
    }
    DEVICE void add(int, Place place, Sum (&sums)[SUMS][PACK]) const
    {
        add_to(sums[0], load(x, place));
    }
};

DEVICE Pack normalised(const LayerNormBackwardArgs &args, Place place)
{
    const float *statistics = args.statistics + (ptrdiff_t)place.row * 2;
    return (load(args.x, place) - statistics[0]) * statistics[1];
}

/* The gradients of a layer norm's weight and bias. */
struct AffineTerms {
    using Sum = float;
    static constexpr int SUMS = 2;
    LayerNormBackwardArgs args;

    DEVICE Rows rows(int) const
    {
        return {0, args.x.rows};
    }
    DEVICE void add(int, Place place, Sum (&sums)[SUMS][PACK]) const
    {
        Pack dy = load(args.dy, place);
        add_to(sums[0], dy * normalised(args, place));
        add_to(sums[1], dy);
    }
};

} // namespace

KERNEL put_totals_kernel(ColumnSums sums, Gradient first, Gradient second)
{
    int col = (int)my_item();
    if (col < sums.cols && first.matrix.data) {
        put(first, col / first.matrix.cols, col % first.matrix.cols, sums.total(0, 0, col));
    }
    if (col < sums.cols && second.matrix.data) {
        put(second, 0, col, sums.total(0, 1, col));
    }
}

void put_column_sums(Stream *stream, Matrix x, Gradient gradient)
{
    if (gradient.matrix.data) {
        Carver scratch = scratch_of(stream);
        ColumnSums sums = sum_columns(stream, scratch, Elements{x}, 1, x.rows, x.cols);
        launch(stream, put_totals_kernel, over_items(x.cols), sums, gradient, Gradient{});
    }
}

KERNEL layer_norm_kernel(const __grid_constant__ LayerNormArgs args)
{
    int row = WarpTeam::row();
    int cols = args.x.cols;
    if (row >= args.x.rows || cols == 0) {
        return;
    }
    float sum = 0;
    if (!args.rms) {
        my_packs<WarpTeam>(row, 0, cols, [&](Place place) { sum += sum_of(load(args.x, place)); });
    }
    float mean = WarpTeam::join(sum, Sum()) / cols;
    float squares = 0;
    my_packs<WarpTeam>(row, 0, cols, [&](Place place) {
        Pack centred = load(args.x, place, mean) - mean;
        squares += sum_of(centred * centred);
    });
    float scale = 1 / sqrtf(WarpTeam::join(squares, Sum()) / cols + args.epsilon);
    my_packs<WarpTeam>(row, 0, cols, [&](Place place) {
        Pack normal = (load(args.x, place) - mean) * scale;
        store(args.y, place,
              normal * load_or(args.weight, place, 1) + load_or(args.bias, place, 0));
    });
    if (args.statistics && threadIdx.x == 0) {
        args.statistics[(ptrdiff_t)row * 2] = mean;
        args.statistics[(ptrdiff_t)row * 2 + 1] = scale;
    }
}

KERNEL layer_norm_backward_kernel(const __grid_constant__ LayerNormBackwardArgs args)
{
    int row = WarpTeam::row();
    int cols = args.x.cols;
    if (row >= args.x.rows) {
        return;
    }
    float sum = 0;
    float products = 0;
    my_packs<WarpTeam>(row, 0, cols, [&](Place place) {
        Pack gradient = load(args.dy, place) * load_or(args.weight, place, 1);
        sum += sum_of(gradient);
        products += sum_of(gradient * normalised(args, place));
    });
    float mean = args.rms ? 0 : WarpTeam::join(sum, Sum()) / cols;
    float projection = WarpTeam::join(products, Sum()) / cols;
    my_packs<WarpTeam>(row, 0, cols, [&](Place place) {
        Pack gradient = load(args.dy, place) * load_or(args.weight, place, 1);
        Pack centred = gradient - mean - normalised(args, place) * projection;
        put(args.dx, place, centred * args.statistics[(ptrdiff_t)row * 2 + 1]);
    });
}

static void layer_norm_backward(Stream *stream, const LayerNormBackwardArgs *args)
{
    Matrix x = args->x;
    if (args->dx.matrix.data) {
        launch(stream, layer_norm_backward_kernel, WarpTeam::grid(x.rows), *args);
    }
    if (args->dweight.matrix.data || args->dbias.matrix.data) {
        Carver scratch = scratch_of(stream);
        ColumnSums sums = sum_columns(stream, scratch, AffineTerms{*args}, 1, x.rows, x.cols);
        launch(stream, put_totals_kernel, over_items(x.cols), sums, args->dweight, args->dbias);
    }
}

KERNEL max_rows_kernel(const __grid_constant__ MaxRowsArgs args)
{
    Place place;
    if (!my_place(args.y.rows, args.y.cols, place)) {
        return;
    }
    const int32_t *sources = args.sources + (ptrdiff_t)place.row * args.taps;
    Pack largest = load(args.x, in_row(place, sources[0]));
    for (int tap = 1; tap < args.taps; tap++) {
        if (sources[tap] >= 0) {
            Pack value = load(args.x, in_row(place, sources[tap]));
            EACH (i) {
                largest[i] = value[i] > largest[i] || isnan(value[i]) ? value[i] : largest[i];
            }
        }
    }
    store(args.y, place, largest);
}

KERNEL max_rows_backward_kernel(const __grid_constant__ MaxRowsBackwardArgs args)
{
    const MaxRowsArgs &forward = args.forward;
    Place place;
    if (!my_place(args.dy.rows, args.dy.cols, place)) {
        return;
    }
    const int32_t *sources = forward.sources + (ptrdiff_t)place.row * forward.taps;
    Pack dy = load(args.dy, place);
    Pack largest = load(forward.y, place);
    for (int tap = 0; tap < forward.taps; tap++) {
        if (sources[tap] >= 0) {
            Place source = in_row(place, sources[tap]);
            Pack value = load(forward.x, source);
            Pack dx;
            EACH (i) {
                dx[i] = value[i] < largest[i] ? 0 : dy[i];
                dy[i] = value[i] < largest[i] ? dy[i] : 0;
            }
            put(args.dx, source, dx);
        }
    }
}

void install_rows(Kernels *kernels)
{
    kernels->sum_rows = [](Stream *stream, const SumRowsArgs *args) {
        put_column_sums(stream, args->x, args->sum);
    };
    kernels->max_rows = [](Stream *stream, const MaxRowsArgs *args) {
        launch(stream, max_rows_kernel, over_packs(args->y.rows, args->y.cols), *args);
    };
    kernels->max_rows_backward = [](Stream *stream, const MaxRowsBackwardArgs *args) {
        launch(stream, max_rows_backward_kernel, over_packs(args->dy.rows, args->dy.cols), *args);
    };
    kernels->layer_norm = [](Stream *stream, const LayerNormArgs *args) {
        launch(stream, layer_norm_kernel, WarpTeam::grid(args->x.rows), *args);
    };
    kernels->layer_norm_backward = layer_norm_backward;
}
