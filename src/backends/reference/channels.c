/* Channel norms, squeeze-and-excitation and the gated linear unit. */
#include <math.h>

#include "backends/reference/kernels.h"

/* A rectangle of elements that share their statistics. */
typedef struct Region {
    int row;
    int rows;
    int col;
    int cols;
} Region;

static Region sequence_region(const Spans *spans, int sequence, int col, int cols)
{
    return (Region){spans->starts[sequence], spans->lengths[sequence], col, cols};
}

/* The mean of (x - centre) to a power. */
static double moment(Matrix x, Region region, double centre, int power)
{
    double sum = 0;
    for (int row = region.row; row < region.row + region.rows; row++) {
        for (int col = region.col; col < region.col + region.cols; col++) {
            sum += pow(get(x, row, col) - centre, power) / region.rows / region.cols;
        }
    }
    return sum;
}

static void move_towards(float *running, double target, double momentum)
{
    if (isfinite((float)target)) {
        *running = (float)((1 - momentum) * *running + momentum * target);
    }
}

static void channel_statistics(Stream *stream, const ChannelStatisticsArgs *args)
{
    (void)stream;
    bool given = args->pooling == POOLING_NONE;
    int width = args->pooling == POOLING_GROUPS ? args->x.cols / args->groups : 1;
    for (int row = 0; row < args->mean.rows; row++) {
        for (int col = 0; col < args->x.cols; col += width) {
            Region region = args->pooling == POOLING_GROUPS
                                ? sequence_region(&args->spans, row, col, width)
                                : (Region){0, args->x.rows, col, 1};
            double mean = given ? args->running_mean[col] : moment(args->x, region, 0, 1);
            double variance =
                given ? args->running_variance[col] : moment(args->x, region, mean, 2);
            for (int i = col; i < col + width; i++) {
                set(args->mean, row, i, mean);
                set(args->scale, row, i, 1 / sqrt(variance + args->epsilon));
            }
            if (args->pooling == POOLING_BATCH && args->running_mean && region.rows > 0) {
                double unbiased =
                    region.rows > 1 ? variance * region.rows / (region.rows - 1) : NAN;
                move_towards(&args->running_mean[col], mean, args->momentum);
                move_towards(&args->running_variance[col], unbiased, args->momentum);
            }
        }
    }
}

static void join_statistics(Stream *stream, const JoinStatisticsArgs *args)
{
    (void)stream;
    double rows = 0;
    for (int part = 0; part < args->means.rows; part++) {
        rows += args->rows[part];
    }
    for (int col = 0; col < args->means.cols; col++) {
        double mean = 0;
        double variance = 0;
        for (int part = 0; part < args->means.rows; part++) {
            mean += args->rows[part] ? args->rows[part] / rows * get(args->means, part, col) : 0;
        }
        for (int part = 0; part < args->means.rows; part++) {
            double within = pow(get(args->scales, part, col), -2) - args->epsilon;
            double between = pow(get(args->means, part, col) - mean, 2);
            variance += args->rows[part] ? args->rows[part] / rows * (within + between) : 0;
        }
        variance = variance < 0 ? 0 : variance;
        set(args->mean, 0, col, mean);
        set(args->scale, 0, col, 1 / sqrt(variance + args->epsilon));
        if (args->running_mean) {
            double unbiased = rows > 1 ? variance * rows / (rows - 1) : NAN;
            move_towards(&args->running_mean[col], mean, args->momentum);
            move_towards(&args->running_variance[col], unbiased, args->momentum);
        }
    }
}

/* From a matrix with one row, or with one for each sequence. */
static double for_sequence(Matrix matrix, int sequence, int col)
{
    return matrix.data ? get(matrix, matrix.rows == 1 ? 0 : sequence, col) : 0;
}

static double centred(const ScaleChannelsArgs *args, int sequence, int row, int col)
{
    return get(args->x, row, col) - for_sequence(args->mean, sequence, col);
}

static double weight_at(const ScaleChannelsArgs *args, int col)
{
    return args->weight ? args->weight[col] : 1;
}

static double pre_activation(const ScaleChannelsArgs *args, int sequence, int row, int col)
{
    double normal = centred(args, sequence, row, col) * for_sequence(args->scale, sequence, col);
    return normal * weight_at(args, col) + (args->bias ? args->bias[col] : 0) +
           (args->residual.data ? get(args->residual, row, col) : 0);
}

static void scale_channels(Stream *stream, const ScaleChannelsArgs *args)
{
    (void)stream;
    const Spans *spans = &args->spans;
    for (int sequence = 0; sequence < spans->count; sequence++) {
        int start = spans->starts[sequence];
        for (int row = start; row < start + spans->lengths[sequence]; row++) {
            for (int col = 0; col < args->x.cols; col++) {
                double value = reference_activation(args->activation,
                                                    pre_activation(args, sequence, row, col));
                set(args->y, row, col,
                    value * reference_dropout(args->dropout, spans, sequence, 0, row - start, col));
            }
        }
    }
}

/* The derivative of an output by its pre-activation. */
static double output_slope(const ScaleChannelsArgs *args, int sequence, int row, int col)
{
    if (args->y.data) {
        return reference_slope(ACTIVATION_RELU, *element(args->y, row, col)) /
               (1.0 - args->dropout.rate);
    }
    int position = row - args->spans.starts[sequence];
    return reference_slope(args->activation, (float)pre_activation(args, sequence, row, col)) *
           reference_dropout(args->dropout, &args->spans, sequence, 0, position, col);
}

/* Puts all gradients but dx for one channel, and leaves the pre-activation's in dy. */
static void differentiate_channel(const ScaleChannelsBackwardArgs *args, int col)
{
    const ScaleChannelsArgs *forward = &args->forward;
    double dweight = 0;
    double dbias = 0;
    for (int sequence = 0; sequence < forward->spans.count; sequence++) {
        int start = forward->spans.starts[sequence];
        double products = 0;
        for (int row = start; row < start + forward->spans.lengths[sequence]; row++) {
            double gradient = get(args->dy, row, col) * output_slope(forward, sequence, row, col);
            set(args->dy, row, col, gradient);
            products += gradient * centred(forward, sequence, row, col);
            dbias += gradient;
        }
        put(args->dscale, sequence, col, products * weight_at(forward, col));
        dweight += products * for_sequence(forward->scale, sequence, col);
    }
    put(args->dweight, 0, col, dweight);
    put(args->dbias, 0, col, dbias);
}

/* dx in a region whose mean and scale are those of `sequence`. */
static void differentiate_region(const ScaleChannelsBackwardArgs *args, int sequence, Region region)
{
    const ScaleChannelsArgs *forward = &args->forward;
    double count = (double)region.rows * region.cols;
    double offset = 0;
    double slope = 0;
    for (int row = region.row; row < region.row + region.rows; row++) {
        for (int col = region.col; col < region.col + region.cols; col++) {
            double scale = for_sequence(forward->scale, sequence, col);
            double gradient = get(args->dy, row, col) * weight_at(forward, col);
            offset += gradient / count;
            slope += gradient * centred(forward, sequence, row, col) * scale * scale / count;
        }
    }
    for (int row = region.row; row < region.row + region.rows; row++) {
        for (int col = region.col; col < region.col + region.cols; col++) {
            double gradient = get(args->dy, row, col) * weight_at(forward, col);
            if (args->pooling != POOLING_NONE) {
                gradient -= offset + slope * centred(forward, sequence, row, col);
            }
            put(args->dx, row, col, gradient * for_sequence(forward->scale, sequence, col));
        }
    }
}

static void scale_channels_backward(Stream *stream, const ScaleChannelsBackwardArgs *args)
{
    (void)stream;
    const Spans *spans = &args->forward.spans;
    for (int col = 0; col < args->dy.cols; col++) {
        differentiate_channel(args, col);
    }
    int width = args->pooling == POOLING_GROUPS ? args->dy.cols / args->groups : 1;
    for (int col = 0; col < args->dy.cols; col += width) {
        if (args->pooling == POOLING_BATCH) {
            differentiate_region(args, 0, (Region){0, args->dy.rows, col, 1});
            continue;
        }
        for (int sequence = 0; sequence < spans->count; sequence++) {
            differentiate_region(args, sequence, sequence_region(spans, sequence, col, width));
        }
    }
}

static void sequence_means(Stream *stream, const SequenceMeansArgs *args)
{
    (void)stream;
    for (int sequence = 0; sequence < args->spans.count; sequence++) {
        for (int col = 0; col < args->x.cols; col++) {
            Region region = sequence_region(&args->spans, sequence, col, 1);
            set(args->means, sequence, col, moment(args->x, region, 0, 1));
        }
    }
}

static void sequence_means_backward(Stream *stream, const SequenceMeansBackwardArgs *args)
{
    (void)stream;
    for (int sequence = 0; sequence < args->spans.count; sequence++) {
        int start = args->spans.starts[sequence];
        int length = args->spans.lengths[sequence];
        for (int row = start; row < start + length; row++) {
            for (int col = 0; col < args->dmeans.cols; col++) {
                put(args->dx, row, col, get(args->dmeans, sequence, col) / length);
            }
        }
    }
}

static Activation gating(const GluArgs *args)
{
    return args->swish ? ACTIVATION_SWISH : ACTIVATION_SIGMOID;
}

static void glu(Stream *stream, const GluArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < args->y.cols; col++) {
            double factor = reference_activation(gating(args), get(args->gates, row, col));
            set(args->y, row, col, get(args->values, row, col) * factor);
        }
    }
}

static void glu_backward(Stream *stream, const GluBackwardArgs *args)
{
    (void)stream;
    const GluArgs *forward = &args->forward;
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < args->dy.cols; col++) {
            double gate = get(forward->gates, row, col);
            double dy = get(args->dy, row, col);
            put(args->dvalues, row, col, dy * reference_activation(gating(forward), gate));
            put(args->dgates, row, col,
                dy * get(forward->values, row, col) * reference_slope(gating(forward), gate));
        }
    }
}

void reference_install_channels(Kernels *kernels)
{
    kernels->channel_statistics = channel_statistics;
    kernels->join_statistics = join_statistics;
    kernels->scale_channels = scale_channels;
    kernels->scale_channels_backward = scale_channels_backward;
    kernels->sequence_means = sequence_means;
    kernels->sequence_means_backward = sequence_means_backward;
    kernels->glu = glu;
    kernels->glu_backward = glu_backward;
}
