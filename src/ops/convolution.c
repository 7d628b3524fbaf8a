#include "ops/convolution.h"

#include "ops/movement.h"
#include "ops/pointwise.h"
#include "tensor/tape.h"

int axis_length(Axis axis, int length)
{
    int room = length + axis.before + axis.after - (axis.taps - 1) * axis.dilation - 1;
    return length == 0 || room < 0 ? 0 : room / axis.stride + 1;
}

/* A layer in two dimensions, with the shapes on both sides of it. */
typedef struct Shapes {
    Axis time;
    Axis band;
    int inputs; /* channels */
    int x_bands;
    int y_bands;
    const Sequences *x_frames;
    const Sequences *y_frames;
} Shapes;

typedef struct DepthwiseOp {
    Linear layer;
    Shapes shapes;
    bool one_input;
    bool relu;
    Tensor *x;
    Tensor *y;
} DepthwiseOp;

static DepthwiseArgs depthwise_args(const DepthwiseOp *op)
{
    return (DepthwiseArgs){
        .x = matrix_of(op->x),
        .y = matrix_of(op->y),
        .weight = matrix_of(op->layer.weight),
        .bias = data_of(op->layer.bias),
        .time = op->shapes.time,
        .band = op->shapes.band,
        .x_spans = op->shapes.x_frames->spans,
        .y_spans = op->shapes.y_frames->spans,
        .one_input = op->one_input,
        .relu = op->relu,
    };
}

static double depthwise_flops(const DepthwiseOp *op)
{
    return 2.0 * (double)tensor_elements(op->y) * op->layer.weight->cols;
}

static void depthwise_forward(Graph *g, const void *state)
{
    DepthwiseArgs args = depthwise_args(state);
    LAUNCH(g, depthwise, &args);
}

static void depthwise_backward(Graph *g, const void *state)
{
    const DepthwiseOp *op = state;
    DepthwiseBackwardArgs args = {.forward = depthwise_args(op), .dy = gradient_of(op->y)};
    args.dx = gradient_target(g, op->x);
    args.dweight = gradient_target(g, op->layer.weight);
    args.dbias = gradient_target(g, op->layer.bias);
    args.workspace = graph_scratch(g, depthwise_workspace(args.forward.weight));
    LAUNCH(g, depthwise_backward, &args);
    graph_credit(g, depthwise_flops(op) * (trains(op->x) + trains(op->layer.weight)));
}

static bool within_depthwise_limits(const Shapes *shapes)
{
    Axis time = shapes->time;
    Axis band = shapes->band;
    int step = MAX(MAX(time.stride, time.dilation), MAX(band.stride, band.dilation));
    return time.taps * band.taps <= DEPTHWISE_MOST_TAPS && step <= DEPTHWISE_MOST_STEP;
}

static Tensor *filter_directly(Graph *g, const Conv *layer, Tensor *x, const Shapes *shapes,
                               Activation activation)
{
    const Linear *linear = &layer->linear;
    REQUIRE(g, within_depthwise_limits(shapes));
    REQUIRE(g, !linear->bias || linear->bias->cols == linear->weight->rows);
    DepthwiseOp op = {*linear, *shapes, .one_input = !layer->depthwise, .x = x};
    op.relu = op.one_input && activation == ACTIVATION_RELU;
    op.y = tensor_new_as(g, branch_type(g), shapes->y_frames->rows,
                         shapes->y_bands * linear->weight->rows);
    depthwise_forward(g, &op);
    graph_credit(g, depthwise_flops(&op));

    bool layer_trains = trains(linear->weight) || trains(linear->bias);
    if (g->recording && (trains(x) || layer_trains)) {
        Node *node = tape_record(g, op.y, depthwise_backward, &op, sizeof op);
        node_save(node, linear->weight);
        node_save(node, op.relu ? op.y : NULL);
        if (layer_trains) {
            node_save(node, x);
            node_save(node, linear->bias);
            node_offer_remake(node, depthwise_forward);
        }
    }
    return op.relu ? op.y : activate(g, op.y, activation, 0, NULL);
}

/* Where a tap reads along an axis, or -1 in the padding. */
static int source_on(Axis axis, int output, int tap, int length)
{
    int place = output * axis.stride + tap * axis.dilation - axis.before;
    return place >= 0 && place < length ? place : -1;
}

/* Lists what the taps of one frame of the result read, and returns the end of the list. */
static int32_t *list_sources(const Shapes *shapes, int sequence, int frame, int32_t *source)
{
    int start = shapes->x_frames->starts[sequence];
    int length = shapes->x_frames->lengths[sequence];
    for (int y_band = 0; y_band < shapes->y_bands; y_band++) {
        for (int time_tap = 0; time_tap < shapes->time.taps; time_tap++) {
            int time = source_on(shapes->time, frame, time_tap, length);
            for (int band_tap = 0; band_tap < shapes->band.taps; band_tap++) {
                int band = source_on(shapes->band, y_band, band_tap, shapes->x_bands);
                *source++ = time < 0 || band < 0 ? -1 : (start + time) * shapes->x_bands + band;
            }
        }
    }
    return source;
}

static int taps_of_frame(const Shapes *shapes)
{
    return shapes->y_bands * shapes->time.taps * shapes->band.taps;
}

/* The same for every frame. The caller frees the list. */
static int32_t *sources_of(const Shapes *shapes)
{
    const Sequences *frames = shapes->y_frames;
    int32_t *sources = allocate((size_t)frames->rows * taps_of_frame(shapes), sizeof *sources);
    int32_t *source = sources;
    for (int sequence = 0; sequence < frames->count; sequence++) {
        for (int frame = 0; frame < frames->lengths[sequence]; frame++) {
            source = list_sources(shapes, sequence, frame, source);
        }
    }
    return sources;
}

static bool moves_nothing(Axis axis)
{
    return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
}

/* With channels last, a convolution is a linear layer on what each output reads, side by side. */
static Tensor *patches_of(Graph *g, Tensor *x, const Shapes *shapes)
{
    if (moves_nothing(shapes->time) && moves_nothing(shapes->band) && shapes->x_frames->packed) {
        return x;
    }
    AUTO_FREE int32_t *sources = sources_of(shapes);
    return gather_patches(g, x, shapes->x_bands, sources, shapes->y_frames->rows,
                          taps_of_frame(shapes));
}

static const Sequences *frames_after(Graph *g, Axis time, const Sequences *frames)
{
    AUTO_FREE int32_t *lengths = allocate(frames->count, sizeof *lengths);
    bool same = frames->packed;
    for (int i = 0; i < frames->count; i++) {
        lengths[i] = axis_length(time, frames->lengths[i]);
        same &= lengths[i] == frames->lengths[i];
    }
    return same ? frames : sequences_new(g, frames->count, lengths, frames->keys);
}

static bool is_axis(Axis axis)
{
    return axis.taps > 0 && axis.stride > 0 && axis.dilation > 0 && axis.before >= 0 &&
           axis.after >= 0;
}

/* Fills in all but the result's frames. False if the layer does not fit x. */
static bool conv_fits(const Conv *layer, const Tensor *x, Shapes *shapes)
{
    const Tensor *weight = layer->linear.weight;
    bool has_bands = layer->band.taps != 0;
    shapes->time = layer->time;
    shapes->band = has_bands ? layer->band : (Axis){1, 1, 1};
    if (!is_axis(shapes->time) || !is_axis(shapes->band) || tensor_elements(weight) == 0) {
        return false;
    }
    int taps = shapes->time.taps * shapes->band.taps;
    if (layer->depthwise ? weight->cols != taps : weight->cols % taps != 0) {
        return false;
    }
    shapes->inputs = layer->depthwise ? weight->rows : weight->cols / taps;
    shapes->x_bands = has_bands ? x->cols / shapes->inputs : 1;
    shapes->y_bands = axis_length(shapes->band, shapes->x_bands);
    return x->cols == shapes->x_bands * shapes->inputs && shapes->y_bands > 0;
}

Tensor *conv(Graph *g, const Conv *layer, Tensor *x, const Sequences **sequences,
             Activation activation)
{
    Shapes shapes = {.x_frames = *sequences};
    bool fits = conv_fits(layer, x, &shapes);
    REQUIRE(g, fits && shapes.x_frames->rows == x->rows);
    REQUIRE(g, shapes.x_frames->packed || !layer->depthwise);
    if (!fits) {
        return tensor_new(g, x->rows, layer->linear.weight->rows);
    }
    *sequences = shapes.y_frames = frames_after(g, layer->time, shapes.x_frames);

    /* Patches of a single channel would make a product too shallow to be worth gathering for. */
    bool on_features = shapes.inputs == 1 && !trains(x) && shapes.x_frames->packed &&
                       within_depthwise_limits(&shapes);
    Scope scope = scope_open(g);
    if (layer->depthwise || on_features) {
        return scope_close(g, scope, filter_directly(g, layer, x, &shapes, activation));
    }
    Tensor *patches = patches_of(g, x, &shapes);
    Tensor *y = linear_on_bands(g, &layer->linear, patches, shapes.y_bands, (Epilogue){activation});
    return scope_close(g, scope, y);
}

typedef struct PoolOp {
    Shapes shapes;
    const int32_t *sources; /* on the device */
    Tensor *x;
    Tensor *y;
} PoolOp;

static MaxRowsArgs pool_args(const PoolOp *op)
{
    const Shapes *shapes = &op->shapes;
    return (MaxRowsArgs){by_band(matrix_of(op->x), shapes->x_bands),
                         by_band(matrix_of(op->y), shapes->y_bands), op->sources,
                         shapes->time.taps * shapes->band.taps};
}

static void pool_backward(Graph *g, const void *state)
{
    const PoolOp *op = state;
    MaxRowsBackwardArgs args = {pool_args(op), by_band(gradient_of(op->y), op->shapes.y_bands),
                                gradient_target(g, op->x)};
    args.dx.matrix = by_band(args.dx.matrix, op->shapes.x_bands);
    LAUNCH(g, max_rows_backward, &args);
}

Tensor *max_pool(Graph *g, Tensor *x, int channels, int side, const Sequences **sequences)
{
    REQUIRE(g, (*sequences)->packed && (*sequences)->rows == x->rows);
    REQUIRE(g, x->cols >= channels && x->cols % channels == 0 && x->stride == x->cols);
    Axis axis = {side, side, 1, .after = side - 1};
    int bands = x->cols / channels;
    Shapes shapes = {axis, axis, channels, bands, axis_length(axis, bands), *sequences};
    *sequences = shapes.y_frames = frames_after(g, axis, shapes.x_frames);

    Scope scope = scope_open(g);
    AUTO_FREE int32_t *sources = sources_of(&shapes);
    size_t count = (size_t)shapes.y_frames->rows * taps_of_frame(&shapes);
    PoolOp op = {shapes, graph_constant(g, sources, count * sizeof *sources), x};
    op.y = tensor_new_as(g, x->dtype, shapes.y_frames->rows, shapes.y_bands * channels);
    MaxRowsArgs args = pool_args(&op);
    LAUNCH(g, max_rows, &args);

    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, pool_backward, &op, sizeof op);
        node_save(node, x);
        node_save(node, op.y);
    }
    return scope_close(g, scope, op.y);
}
