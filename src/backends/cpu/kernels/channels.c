/* The statistics of channels, and the gated linear unit. */
#include "backends/cpu/kernels/channels.h"

static void sum_moments(const void *context, Tile tile, TileSums *sums)
{
    Matrix x = window(*(const Matrix *)context, tile.row, tile.col, tile.rows, tile.cols);
    for (int row = 1; row < x.rows; row++) {
        for (int col = 0; col < x.cols; col += LANES) {
            int left = x.cols - col;
            Vector step =
                load_some(row_of(x, row) + col, left) - load_some(row_of(x, 0) + col, left);
            store(sums->first + col, load(sums->first + col) + step);
            store(sums->second + col, multiply_add(step, step, load(sums->second + col)));
        }
    }
}

/* The sums of x and of its square, for each sequence and column. */
static const Totals *moments_of(Stream *stream, Matrix x, const Spans *spans, void *workspace)
{
    return LEVELED(run_tiles)(stream, (Tiling){x, spans, sum_moments, &x, workspace, true});
}

typedef struct Moments {
    double mean;
    double variance;
} Moments;

/* Pools `count` totals that lie `step` apart. A double has the digits for this subtraction. */
static Moments pool_totals(const Totals *totals, int count, ptrdiff_t step, double elements)
{
    Totals sum = {0};
    for (int i = 0; i < count; i++) {
        sum.first += totals[i * step].first;
        sum.second += totals[i * step].second;
    }
    double mean = sum.first / MAX(elements, 1);
    double variance = sum.second / MAX(elements, 1) - mean * mean;
    return (Moments){mean, variance < 0 ? 0 : variance};
}

static void put_moments(const ChannelStatisticsArgs *args, int row, int col, Moments moments)
{
    row_of(args->mean, row)[col] = (float)moments.mean;
    row_of(args->scale, row)[col] = 1 / sqrtf((float)moments.variance + args->epsilon);
}

static void move_towards(float *running, double target, double momentum)
{
    if (isfinite((float)target)) {
        *running = (float)(*running + momentum * (target - *running));
    }
}

static void pool_batch(const ChannelStatisticsArgs *args, const Totals *totals)
{
    int rows = args->x.rows;
    for (int col = 0; col < args->x.cols; col++) {
        Moments moments = pool_totals(totals + col, args->spans.count, args->x.cols, rows);
        put_moments(args, 0, col, moments);
        if (args->running_mean && rows > 0) {
            move_towards(&args->running_mean[col], moments.mean, args->momentum);
        }
        if (args->running_variance && rows > 1) {
            double unbiased = moments.variance * rows / (rows - 1);
            move_towards(&args->running_variance[col], unbiased, args->momentum);
        }
    }
}

static void pool_groups(const ChannelStatisticsArgs *args, const Totals *totals)
{
    int width = args->x.cols / args->groups;
    for (int sequence = 0; sequence < args->spans.count; sequence++) {
        double elements = (double)args->spans.lengths[sequence] * width;
        for (int first = 0; first < args->x.cols; first += width, totals += width) {
            Moments moments = pool_totals(totals, width, 1, elements);
            for (int col = first; col < first + width; col++) {
                put_moments(args, sequence, col, moments);
            }
        }
    }
}

static void channel_statistics(Stream *stream, const ChannelStatisticsArgs *args)
{
    switch (args->pooling) {
    case POOLING_NONE:
        for (int col = 0; col < args->x.cols; col++) {
            put_moments(args, 0, col,
                        (Moments){args->running_mean[col], args->running_variance[col]});
        }
        break;
    case POOLING_BATCH:
        pool_batch(args, moments_of(stream, args->x, &args->spans, args->workspace));
        break;
    case POOLING_GROUPS:
        pool_groups(args, moments_of(stream, args->x, &args->spans, args->workspace));
        break;
    }
}

static void join_statistics(Stream *stream, const JoinStatisticsArgs *args)
{
    (void)stream;
    for (int col = 0; col < args->means.cols; col++) {
        PooledMoments all = {0};
        for (int part = 0; part < args->means.rows; part++) {
            pool_part(&all, args->rows[part], row_of(args->means, part)[col],
                      row_of(args->scales, part)[col], args->epsilon);
        }
        row_of(args->mean, 0)[col] = (float)all.mean;
        row_of(args->scale, 0)[col] = (float)(1 / sqrt(all.squares / all.rows + args->epsilon));
        if (args->running_mean) {
            move_towards(&args->running_mean[col], all.mean, args->momentum);
            move_towards(&args->running_variance[col], all.squares / (all.rows - 1),
                         args->momentum);
        }
    }
}

static void sequence_means(Stream *stream, const SequenceMeansArgs *args)
{
    const Totals *totals = moments_of(stream, args->x, &args->spans, args->workspace);
    for (int sequence = 0; sequence < args->spans.count; sequence++) {
        double share = 1.0 / MAX(args->spans.lengths[sequence], 1);
        for (int col = 0; col < args->x.cols; col++, totals++) {
            row_of(args->means, sequence)[col] = (float)(totals->first * share);
        }
    }
}

static void spread_mean(const void *context, Tile tile, TileSums *sums)
{
    (void)sums;
    const SequenceMeansBackwardArgs args = *(const SequenceMeansBackwardArgs *)context;
    const float *dmean = row_of(args.dmeans, tile.sequence) + tile.col;
    float share = 1.0f / args.spans.lengths[tile.sequence];
    for (int row = tile.row; row < tile.row + tile.rows; row++) {
        float *dx = row_of(args.dx.matrix, row) + tile.col;
        for (int col = 0; col < tile.cols; col += LANES) {
            int left = tile.cols - col;
            put_some(dx + col, load_some(dmean + col, left) * share, left, args.dx.add);
        }
    }
}

static void sequence_means_backward(Stream *stream, const SequenceMeansBackwardArgs *args)
{
    LEVELED(run_tiles)(stream, (Tiling){args->dx.matrix, &args->spans, spread_mean, args});
}

static void glu_rows(const void *context, int begin, int end)
{
    const GluArgs args = *(const GluArgs *)context;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.y.cols; col += LANES) {
            int left = args.y.cols - col;
            Vector gate = load_some(row_of(args.gates, row) + col, left);
            Vector factor = args.swish ? gate * sigmoid(gate) : sigmoid(gate);
            Vector y = load_some(row_of(args.values, row) + col, left) * factor;
            store_some(row_of(args.y, row) + col, y, left);
        }
    }
}

static void glu(Stream *stream, const GluArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols, glu_rows, args);
}

static void glu_rows_backward(const void *context, int begin, int end)
{
    const GluBackwardArgs args = *(const GluBackwardArgs *)context;
    bool swish = args.forward.swish;
    for (int row = begin; row < end; row++) {
        for (int col = 0; col < args.dy.cols; col += LANES) {
            int left = args.dy.cols - col;
            Vector value = load_some(row_of(args.forward.values, row) + col, left);
            Vector gate = load_some(row_of(args.forward.gates, row) + col, left);
            Vector dy = load_some(row_of(args.dy, row) + col, left);
            /* From the side where the sigmoid is small, as the slopes are, to share their work. */
            Vector small = sigmoid(-absolute(gate));
            Vector factor = choose(gate < 0, small, 1 - small) * (swish ? gate : splat(1));
            Vector slope = swish ? swish_slope(gate) : sigmoid_slope(gate);
            if (args.dvalues.matrix.data) {
                put_some(row_of(args.dvalues.matrix, row) + col, dy * factor, left,
                         args.dvalues.add);
            }
            if (args.dgates.matrix.data) {
                put_some(row_of(args.dgates.matrix, row) + col, dy * value * slope, left,
                         args.dgates.add);
            }
        }
    }
}

static void glu_backward(Stream *stream, const GluBackwardArgs *args)
{
    run_ranges(stream, args->dy.rows, 2.0 * args->dy.cols, glu_rows_backward, args);
}

void LEVELED(install_channels)(Kernels *kernels)
{
    kernels->channel_statistics = channel_statistics;
    kernels->join_statistics = join_statistics;
    kernels->scale_channels = LEVELED(scale_channels);
    kernels->scale_channels_backward = LEVELED(scale_channels_backward);
    kernels->sequence_means = sequence_means;
    kernels->sequence_means_backward = sequence_means_backward;
    kernels->glu = glu;
    kernels->glu_backward = glu_backward;
}
