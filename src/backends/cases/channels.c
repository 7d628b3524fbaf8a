/* Cases for channel norms, squeeze-and-excitation and the gated linear unit. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

typedef struct Shape {
    int cols;
    int groups;
    int count;
    int32_t lengths[5];
} Shape;

static const Shape shapes[] = {
    {5, 1, 0, {0}},
    {0, 1, 1, {4}},
    {4, 2, 2, {0, 0}},
    {3, 3, 1, {1}},
    {37, 37, 5, {31, 0, 33, 32, 5}},
    {80, 4, 3, {70, 129, 2}},
    {6, 1, 2, {1500, 64}},
    {645, 5, 2, {35, 6}},
};

/* For a sum of `terms` numbers of about 1. */
static Tolerance summed(int terms)
{
    return (Tolerance){FLT_EPSILON * (16 + 16 * sqrt(terms)), 8 * FLT_EPSILON};
}

static Matrix batch_of(Trial *trial, const Shape *shape, int form, Spans *spans)
{
    int rows;
    *spans = spans_of(trial, shape->lengths, shape->count, 0, &rows);
    describe(trial, "%dx%d in %d, form %d", rows, shape->cols, shape->count, form);
    return input(trial, rows, shape->cols, 1);
}

static void shift(Trial *trial, Matrix matrix, int cols, float by)
{
    for (int row = 0; row < matrix.rows; row++) {
        for (int col = 0; col < cols; col++) {
            poke(trial, matrix, row, col, peek(trial, matrix, row, col) + by);
        }
    }
}

static void channel_statistics_case(Trial *trial, int number)
{
    enum { GIVEN, BATCH, BATCH_UNMOVED, GROUPS } form = pick(&number, 4);
    bool extreme = pick(&number, 2);
    const Shape *shape = &shapes[number];
    int cols = shape->cols;
    ChannelStatisticsArgs args = {.groups = shape->groups, .epsilon = 1e-3f, .momentum = 0.1f};
    args.pooling = form == GIVEN ? POOLING_NONE : form == GROUPS ? POOLING_GROUPS : POOLING_BATCH;
    args.x = batch_of(trial, shape, form, &args.spans);
    if (extreme && args.x.rows > 0 && cols > 0) {
        /* The squares of these leave no digits of the variance in a float. */
        shift(trial, args.x, cols / shape->groups, 1e4f);
        poke(trial, args.x, 0, cols - 1, shape->groups > 1 ? NAN : 1e4f);
    }
    Tolerance within = {1e-6, 2e-6};
    int sets = form == GROUPS ? shape->count : 1;
    args.mean = output(trial, "mean", sets, cols, within);
    args.scale = output(trial, "scale", sets, cols, within);
    if (form <= BATCH) {
        args.running_mean = updated(trial, "running mean", 1, cols, 1, within).data;
        Matrix variance = updated(trial, "running variance", 1, cols, 1, within);
        shift(trial, variance, cols, 1);
        args.running_variance = variance.data;
    }
    args.workspace = workspace(trial, channels_workspace(args.x, shape->count));
    trial->kernels->channel_statistics(trial->stream, &args);
}

const KernelCases channel_statistics_cases = {"channel_statistics", channel_statistics_case,
                                              COUNT_OF(shapes) * 8};

static const int32_t part_rows[][3] = {{5, 9, 2}, {0, 700, 1}, {0, 1, 0}};

static void join_statistics_case(Trial *trial, int number)
{
    bool moves = pick(&number, 2);
    int cols = pick(&number, 2) ? 300 : 3;
    const int32_t *rows = part_rows[number];
    int parts = COUNT_OF(part_rows[0]);
    describe(trial, "%d, %d and %d rows of %d", rows[0], rows[1], rows[2], cols);
    JoinStatisticsArgs args = {.epsilon = 1e-3f, .momentum = 0.1f};
    args.means = input(trial, parts, cols, 3);
    args.scales = input(trial, parts, cols, 1);
    shift(trial, args.scales, cols, 1.5f);
    for (int part = 0; part < parts; part++) {
        if (rows[part] == 0) {
            poke(trial, args.means, part, 0, NAN);
            poke(trial, args.scales, part, 1, NAN);
        }
    }
    args.rows = constant(trial, rows, sizeof part_rows[0]);
    Tolerance within = {1e-7, 2 * FLT_EPSILON};
    args.mean = output(trial, "mean", 1, cols, within);
    args.scale = output(trial, "scale", 1, cols, within);
    if (moves) {
        args.running_mean = updated(trial, "running mean", 1, cols, 1, within).data;
        args.running_variance = updated(trial, "running variance", 1, cols, 1, within).data;
    }
    trial->kernels->join_statistics(trial->stream, &args);
}

const KernelCases join_statistics_cases = {"join_statistics", join_statistics_case,
                                           COUNT_OF(part_rows) * 4};

typedef struct Form {
    Pooling pooling;
    Activation activation;
    float rate;
    bool affine;
    bool gates; /* a scale for each sequence, no mean, and a residual */
    bool from_y;
} Form;

static const Form forms[] = {
    {POOLING_BATCH, ACTIVATION_RELU, 0.1f, .affine = true, .from_y = true},
    {POOLING_BATCH, ACTIVATION_NONE, 0, .affine = true},
    {POOLING_NONE, ACTIVATION_RELU, 0, .affine = true},
    {POOLING_GROUPS, ACTIVATION_SWISH, 0, .affine = true},
    {POOLING_GROUPS, ACTIVATION_NONE, 0.5f},
    {POOLING_NONE, ACTIVATION_RELU, 0, .gates = true, .from_y = true},
    {POOLING_NONE, ACTIVATION_SWISH, 0.25f, .gates = true},
};

/* All but y. */
static ScaleChannelsArgs scaling(Trial *trial, const Shape *shape, const Form *form)
{
    ScaleChannelsArgs args = {.activation = form->activation, .dropout = {form->rate, 7}};
    args.x = batch_of(trial, shape, (int)(form - forms), &args.spans);
    int sets = form->gates || form->pooling == POOLING_GROUPS ? shape->count : 1;
    args.scale = input(trial, sets, shape->cols, 1);
    for (int set = 0; set < sets && form->pooling == POOLING_GROUPS; set++) {
        for (int col = 0; col < shape->cols; col++) {
            int first = col - col % (shape->cols / shape->groups);
            poke(trial, args.scale, set, col, peek(trial, args.scale, set, first));
        }
    }
    if (form->gates) {
        args.residual = input(trial, args.x.rows, shape->cols, 1);
    } else {
        args.mean = input(trial, sets, shape->cols, 1);
    }
    if (form->affine) {
        args.weight = input(trial, 1, shape->cols, 1).data;
        args.bias = input(trial, 1, shape->cols, 1).data;
    }
    return args;
}

static void scale_channels_case(Trial *trial, int number)
{
    const Form *form = &forms[pick(&number, COUNT_OF(forms))];
    ScaleChannelsArgs args = scaling(trial, &shapes[number], form);
    args.y = output(trial, "y", args.x.rows, args.x.cols, (Tolerance){5e-7, 5e-7});
    if (args.x.rows > 1 && args.x.cols > 0) {
        poke(trial, args.x, 1, 0, NAN);
    }
    trial->kernels->scale_channels(trial->stream, &args);
}

const KernelCases scale_channels_cases = {"scale_channels", scale_channels_case,
                                          COUNT_OF(shapes) * COUNT_OF(forms)};

static void scale_channels_backward_case(Trial *trial, int number)
{
    enum { IN_PLACE, ADDED, NO_DX } way = pick(&number, 3);
    const Form *form = &forms[pick(&number, COUNT_OF(forms))];
    const Shape *shape = &shapes[number];
    ScaleChannelsBackwardArgs args = {scaling(trial, shape, form), form->pooling, shape->groups};
    int rows = args.forward.x.rows;
    int cols = shape->cols;
    if (form->from_y) {
        args.forward.y = input(trial, rows, cols, 1);
        args.forward.residual = (Matrix){0};
    }
    bool add = way == ADDED;
    args.dy = updated(trial, "dy", rows, cols, 1, summed(0));
    if (way != NO_DX) {
        args.dx = add ? gradient(trial, "dx", rows, cols, true, summed(0)) : (Gradient){args.dy};
    }
    if (form->gates) {
        args.dscale = gradient(trial, "dscale", shape->count, cols, add, summed(rows));
    }
    if (form->affine) {
        args.dweight = gradient(trial, "dweight", 1, cols, add, summed(rows));
        args.dbias = gradient(trial, "dbias", 1, cols, add, summed(rows));
    }
    args.workspace = workspace(trial, channels_workspace(args.dy, shape->count));
    trial->kernels->scale_channels_backward(trial->stream, &args);
}

const KernelCases scale_channels_backward_cases = {"scale_channels_backward",
                                                   scale_channels_backward_case,
                                                   COUNT_OF(shapes) * COUNT_OF(forms) * 3};

static void sequence_means_case(Trial *trial, int number)
{
    const Shape *shape = &shapes[number];
    SequenceMeansArgs args = {0};
    args.x = batch_of(trial, shape, 0, &args.spans);
    args.means = output(trial, "means", shape->count, shape->cols, (Tolerance){5e-7});
    args.workspace = workspace(trial, channels_workspace(args.x, shape->count));
    trial->kernels->sequence_means(trial->stream, &args);
}

const KernelCases sequence_means_cases = {"sequence_means", sequence_means_case, COUNT_OF(shapes)};

static void sequence_means_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    const Shape *shape = &shapes[number];
    SequenceMeansBackwardArgs args = {input(trial, shape->count, shape->cols, 1)};
    int rows = batch_of(trial, shape, add, &args.spans).rows;
    args.dx = gradient(trial, "dx", rows, shape->cols, add, (Tolerance){add ? 1e-7 : 0, 3e-7});
    trial->kernels->sequence_means_backward(trial->stream, &args);
}

const KernelCases sequence_means_backward_cases = {
    "sequence_means_backward", sequence_means_backward_case, COUNT_OF(shapes) * 2};

static const int glu_shapes[][2] = {{0, 4}, {3, 0}, {1, 1}, {5, 16}, {9, 37}, {131, 200}};

/* All but y. */
static GluArgs glu_of(Trial *trial, int number)
{
    GluArgs args = {.swish = pick(&number, 2)};
    int rows = glu_shapes[number][0];
    int cols = glu_shapes[number][1];
    describe(trial, "%dx%d%s", rows, cols, args.swish ? ", swish" : "");
    args.values = input(trial, rows, cols, 4);
    args.gates = input(trial, rows, cols, 4);
    const float gates[] = {-200, 200, 0, NAN};
    for (int row = 0; row < (int)COUNT_OF(gates) && rows > 4; row++) {
        poke(trial, args.gates, row, 0, gates[row]);
    }
    return args;
}

static void glu_case(Trial *trial, int number)
{
    GluArgs args = glu_of(trial, number);
    args.y = output(trial, "y", args.gates.rows, args.gates.cols, (Tolerance){1e-30, 1e-6});
    trial->kernels->glu(trial->stream, &args);
}

const KernelCases glu_cases = {"glu", glu_case, COUNT_OF(glu_shapes) * 2};

static void glu_backward_case(Trial *trial, int number)
{
    enum { BOTH, ADDED, ONLY_DVALUES, ONLY_DGATES } form = pick(&number, 4);
    GluBackwardArgs args = {glu_of(trial, number)};
    int rows = args.forward.gates.rows;
    int cols = args.forward.gates.cols;
    args.dy = input(trial, rows, cols, 1);
    bool add = form == ADDED;
    /* Swish's slope passes through 0, and its products are large enough to cancel what is there. */
    Tolerance within = {args.forward.swish ? 1e-6 : add ? 5e-7 : 1e-30, 1e-6};
    if (form != ONLY_DGATES) {
        args.dvalues = gradient(trial, "dvalues", rows, cols, add, within);
    }
    if (form != ONLY_DVALUES) {
        args.dgates = gradient(trial, "dgates", rows, cols, add, within);
    }
    trial->kernels->glu_backward(trial->stream, &args);
}

const KernelCases glu_backward_cases = {"glu_backward", glu_backward_case,
                                        COUNT_OF(glu_shapes) * 8};
