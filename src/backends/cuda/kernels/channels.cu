/* Channel norms, and squeeze-and-excitation. */
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/functions.cuh"

namespace
{

/* The columns are summed over each sequence, or over the batch as one set. */
struct Sets {
    Spans spans;
    int all_rows;
    bool apart;

    HOST_DEVICE int count() const
    {
        return apart ? spans.count : 1;
    }
    int most_rows() const
    {
        return apart ? spans.longest : all_rows;
    }
    DEVICE Rows rows(int set) const
    {
        return apart ? Rows{spans.starts[set], spans.lengths[set]} : Rows{0, all_rows};
    }
};

/* In doubles, where the squares of a large mean still leave the variance its digits. */
struct Moments : Sets {
    using Sum = double;
    static constexpr int SUMS = 2;
    Matrix x;

    DEVICE void add(int, Place place, Sum (&sums)[SUMS][PACK]) const
    {
        Pack values = load(x, place);
        EACH (i) {
            double value = values[i];
            sums[0][i] += value;
            sums[1][i] += value * value;
        }
    }
};

/* A place in a matrix with one row, or with one for each sequence. */
DEVICE Place of_sequence(const Matrix &matrix, int sequence, Place place)
{
    return in_row(place, matrix.rows == 1 ? 0 : sequence);
}

/* An element's way through scale_channels. */
struct Scaled {
    Pack centred;
    Pack factor; /* the scale times the weight */

    DEVICE Scaled(const ScaleChannelsArgs &args, Place place)
    {
        int sequence = args.scale.rows == 1 ? 0 : sequence_of(args.spans, place.row);
        Place own = of_sequence(args.scale, sequence, place);
        centred = load(args.x, place) - load_or(args.mean, own, 0);
        factor = load(args.scale, own) * load_or(args.weight, place, 1);
    }

    DEVICE Pack pre_activation(const ScaleChannelsArgs &args, Place place) const
    {
        return centred * factor + load_or(args.bias, place, 0) + load_or(args.residual, place, 0);
    }
};

/* Turns dy into the gradient before the activation, and sums that, alone and times the centred x.
 */
struct Slopes : Sets {
    using Sum = float;
    static constexpr int SUMS = 2;
    ScaleChannelsArgs forward;
    Matrix dy;

    DEVICE void add(int, Place place, Sum (&sums)[SUMS][PACK]) const
    {
        Scaled scaled(forward, place);
        Pack gradient = load(dy, place);
        if (forward.y.data) {
            gradient = gradient * slopes(ACTIVATION_RELU, load(forward.y, place)) *
                       (1 / (1 - forward.dropout.rate));
        } else {
            gradient = dropped(gradient, forward.dropout, forward.spans, place) *
                       slopes(forward.activation, scaled.pre_activation(forward, place));
        }
        store(dy, place, gradient);
        add_to(sums[0], gradient);
        add_to(sums[1], gradient * scaled.centred);
    }
};

/* How a shared mean and scale pull on dx: by -(offset + slope * centred x), for each set. */
struct Pulls {
    Matrix offsets;
    Matrix slopes;
};

} // namespace

DEVICE void move_towards(float *running, double target, float momentum)
{
    if (fabsf((float)target) < INFINITY) {
        *running = (float)((1.0 - momentum) * *running + momentum * target);
    }
}

/* A thread for each set and each group of `width` channels. */
KERNEL statistics_kernel(const __grid_constant__ ChannelStatisticsArgs args, Sets sets,
                         ColumnSums sums, int width)
{
    int groups = args.x.cols / width;
    int set_index = (int)(my_item() / groups);
    int first = (int)(my_item() % groups) * width;
    if (set_index >= sets.count()) {
        return;
    }
    double count = (double)sets.rows(set_index).count * width;
    double mean = 0;
    double variance = 0;
    if (args.pooling == POOLING_NONE) {
        mean = args.running_mean[first];
        variance = args.running_variance[first];
    } else if (count > 0) {
        for (int col = first; col < first + width; col++) {
            mean += sums.total(set_index, 0, col) / count;
            variance += sums.total(set_index, 1, col) / count;
        }
        variance -= mean * mean;
        variance = variance < 0 ? 0 : variance;
    }
    for (int col = first; col < first + width; col++) {
        set(args.mean, set_index, col, (float)mean);
        set(args.scale, set_index, col, (float)(1 / sqrt(variance + args.epsilon)));
    }
    if (args.pooling == POOLING_BATCH && args.running_mean && count > 0) {
        double unbiased = count > 1 ? variance * count / (count - 1) : NAN;
        move_towards(args.running_mean + first, mean, args.momentum);
        move_towards(args.running_variance + first, unbiased, args.momentum);
    }
}

static int group_width(Pooling pooling, int groups, int cols)
{
    return pooling == POOLING_GROUPS ? MAX(cols / groups, 1) : 1;
}

static void channel_statistics(Stream *stream, const ChannelStatisticsArgs *args)
{
    Matrix x = args->x;
    Sets sets = {args->spans, x.rows, args->pooling == POOLING_GROUPS};
    Carver scratch = scratch_of(stream);
    ColumnSums sums = {};
    if (args->pooling != POOLING_NONE) {
        sums =
            sum_columns(stream, scratch, Moments{sets, x}, sets.count(), sets.most_rows(), x.cols);
    }
    int width = group_width(args->pooling, args->groups, x.cols);
    launch(stream, statistics_kernel, over_items((size_t)sets.count() * (x.cols / width)), *args,
           sets, sums, width);
}

KERNEL join_statistics_kernel(const __grid_constant__ JoinStatisticsArgs args)
{
    int col = (int)my_item();
    if (col >= args.means.cols) {
        return;
    }
    PooledMoments all = {};
    for (int part = 0; part < args.means.rows; part++) {
        pool_part(&all, args.rows[part], get(args.means, part, col), get(args.scales, part, col),
                  args.epsilon);
    }
    set(args.mean, 0, col, (float)all.mean);
    set(args.scale, 0, col, (float)(1 / sqrt(all.squares / all.rows + args.epsilon)));
    if (args.running_mean) {
        move_towards(args.running_mean + col, all.mean, args.momentum);
        move_towards(args.running_variance + col, all.squares / (all.rows - 1), args.momentum);
    }
}

KERNEL scale_channels_kernel(const __grid_constant__ ScaleChannelsArgs args)
{
    Place place;
    if (my_place(args.x.rows, args.x.cols, place)) {
        Pack y = activated(args.activation, Scaled(args, place).pre_activation(args, place));
        store(args.y, place, dropped(y, args.dropout, args.spans, place));
    }
}

DEVICE double weight_at(const ScaleChannelsArgs &args, int col)
{
    return args.weight ? args.weight[col] : 1;
}

/* A thread for each channel. */
KERNEL channel_gradients_kernel(const __grid_constant__ ScaleChannelsBackwardArgs args, Sets sets,
                                ColumnSums sums)
{
    const Matrix &scale = args.forward.scale;
    int col = (int)my_item();
    if (col >= sums.cols) {
        return;
    }
    double dweight = 0;
    double dbias = 0;
    for (int set_index = 0; set_index < sets.count(); set_index++) {
        double products = sums.total(set_index, 1, col);
        put(args.dscale, set_index, col, products * weight_at(args.forward, col));
        dweight += products * get(scale, scale.rows == 1 ? 0 : set_index, col);
        dbias += sums.total(set_index, 0, col);
    }
    put(args.dweight, 0, col, dweight);
    put(args.dbias, 0, col, dbias);
}

/* A thread for each set and each group of `width` channels. */
KERNEL pulls_kernel(const __grid_constant__ ScaleChannelsArgs forward, Sets sets, ColumnSums sums,
                    int width, Pulls pulls)
{
    int groups = sums.cols / width;
    int set_index = (int)(my_item() / groups);
    int first = (int)(my_item() % groups) * width;
    if (set_index >= sets.count()) {
        return;
    }
    double count = (double)sets.rows(set_index).count * width;
    double offset = 0;
    double slope = 0;
    for (int col = first; col < first + width; col++) {
        double scale = get(forward.scale, set_index, col);
        offset += sums.total(set_index, 0, col) * weight_at(forward, col) / count;
        slope += sums.total(set_index, 1, col) * weight_at(forward, col) * scale * scale / count;
    }
    for (int col = first; col < first + width; col++) {
        double scale = get(forward.scale, set_index, col);
        set(pulls.offsets, set_index, col, (float)(offset * scale));
        set(pulls.slopes, set_index, col, (float)(slope * scale));
    }
}

KERNEL scale_input_gradient_kernel(const __grid_constant__ ScaleChannelsBackwardArgs args,
                                   Pulls pulls)
{
    Place place;
    if (!my_place(args.dy.rows, args.dy.cols, place)) {
        return;
    }
    Scaled scaled(args.forward, place);
    Pack dx = load(args.dy, place) * scaled.factor;
    if (args.pooling != POOLING_NONE) {
        bool apart = args.pooling == POOLING_GROUPS;
        Place own = in_row(place, apart ? sequence_of(args.forward.spans, place.row) : 0);
        dx = dx - (load(pulls.offsets, own) + load(pulls.slopes, own) * scaled.centred);
    }
    put(args.dx, place, dx);
}

static void scale_channels_backward(Stream *stream, const ScaleChannelsBackwardArgs *args)
{
    const ScaleChannelsArgs &forward = args->forward;
    Matrix dy = args->dy;
    Sets sets = {forward.spans, dy.rows, forward.scale.rows != 1};
    Carver scratch = scratch_of(stream);
    Pulls pulls = {scratch.matrix(sets.count(), dy.cols), scratch.matrix(sets.count(), dy.cols)};
    ColumnSums sums = sum_columns(stream, scratch, Slopes{sets, forward, dy}, sets.count(),
                                  sets.most_rows(), dy.cols);
    launch(stream, channel_gradients_kernel, over_items(dy.cols), *args, sets, sums);
    if (!args->dx.matrix.data) {
        return;
    }
    if (args->pooling != POOLING_NONE) {
        int width = group_width(args->pooling, args->groups, dy.cols);
        launch(stream, pulls_kernel, over_items((size_t)sets.count() * (dy.cols / width)), forward,
               sets, sums, width, pulls);
    }
    launch(stream, scale_input_gradient_kernel, over_packs(dy.rows, dy.cols), *args, pulls);
}

KERNEL means_kernel(Spans spans, ColumnSums sums, Matrix means)
{
    int sequence = (int)(my_item() / sums.cols);
    int col = (int)(my_item() % sums.cols);
    if (sequence < spans.count) {
        set(means, sequence, col,
            (float)(sums.total(sequence, 0, col) / MAX(spans.lengths[sequence], 1)));
    }
}

static void sequence_means(Stream *stream, const SequenceMeansArgs *args)
{
    Matrix x = args->x;
    Sets sets = {args->spans, x.rows, true};
    Carver scratch = scratch_of(stream);
    ColumnSums sums =
        sum_columns(stream, scratch, Moments{sets, x}, sets.count(), sets.most_rows(), x.cols);
    launch(stream, means_kernel, over_items((size_t)sets.count() * x.cols), args->spans, sums,
           args->means);
}

KERNEL means_backward_kernel(const __grid_constant__ SequenceMeansBackwardArgs args)
{
    Place place;
    if (my_place(args.dx.matrix.rows, args.dx.matrix.cols, place)) {
        int sequence = sequence_of(args.spans, place.row);
        float share = 1.0f / args.spans.lengths[sequence];
        put(args.dx, place, load(args.dmeans, in_row(place, sequence)) * share);
    }
}

void install_channels(Kernels *kernels)
{
    kernels->channel_statistics = channel_statistics;
    kernels->join_statistics = [](Stream *stream, const JoinStatisticsArgs *args) {
        launch(stream, join_statistics_kernel, over_items(args->means.cols), *args);
    };
    kernels->scale_channels = [](Stream *stream, const ScaleChannelsArgs *args) {
        launch(stream, scale_channels_kernel, over_packs(args->x.rows, args->x.cols), *args);
    };
    kernels->scale_channels_backward = scale_channels_backward;
    kernels->sequence_means = sequence_means;
    kernels->sequence_means_backward = [](Stream *stream, const SequenceMeansBackwardArgs *args) {
        Matrix dx = args->dx.matrix;
        launch(stream, means_backward_kernel, over_packs(dx.rows, dx.cols), *args);
    };
}
