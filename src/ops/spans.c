#include "ops/spans.h"

#include "ops/movement.h"
#include "tensor/tape.h"

Outlook outlook_new(Graph *g, const Sequences *frames, const int32_t *utterances, int count)
{
    /* One table, so one upload. */
    int32_t *lengths = arena_allocate(&g->arena, 3 * (size_t)count, sizeof *lengths);
    int32_t *first_frames = lengths + count;
    int32_t *first_places = first_frames + count;
    Outlook outlook = {count, .frames = frames->rows, .lengths = lengths,
                       .first_places = first_places, .views.count = count};
    Views *views = &outlook.views;
    for (int i = 0; i < count; i++) {
        lengths[i] = frames->lengths[utterances[i]];
        REQUIRE(g, lengths[i] > 0);
        first_frames[i] = frames->starts[utterances[i]];
        first_places[i] = outlook.places;
        outlook.places += lengths[i];
        outlook.shared |= i > 0 && utterances[i] == utterances[i - 1];
        views->longest = MAX(views->longest, lengths[i]);
    }
    views->lengths = graph_constant(g, lengths, 3 * (size_t)count * sizeof *lengths);
    if (views->lengths) {
        views->first_frames = views->lengths + count;
        views->first_places = views->first_frames + count;
    }
    return outlook;
}

static bool is_f32(const Tensor *x, int rows, int cols)
{
    return x->dtype == DTYPE_F32 && x->rows == rows && x->cols == cols;
}

static bool suits_frames(const Graph *g, const Outlook *outlook, const Tensor *x)
{
    return is_f32(x, outlook->frames, x->cols) && !(outlook->shared && g->recording && trains(x));
}

/* One of `by_query` and `by_place` is the result. */
typedef struct ProductOp {
    Views views;
    Tensor *by_query;
    Tensor *by_frame;
    Tensor *by_place;
} ProductOp;

static SpanProductArgs product_args(const ProductOp *op)
{
    return (SpanProductArgs){op->views, matrix_of(op->by_query), matrix_of(op->by_frame),
                             matrix_of(op->by_place)};
}

/* A step may leave some utterances out, so it always adds to the gradient of frames. */
static void spread_to_frames(Graph *g, SpanProductArgs args, Tensor *frames)
{
    if (trains(frames)) {
        args.by_frame = gradient_running(g, frames);
        args.add = true;
        LAUNCH(g, span_spread, &args);
    }
}

static void record_product(Graph *g, const ProductOp *op, Tensor *operand, Tensor *y,
                           NodeFunction *backward)
{
    if (g->recording && (trains(operand) || trains(op->by_frame))) {
        Node *node = tape_record(g, y, backward, op, sizeof *op);
        node_save(node, operand);
        node_save(node, op->by_frame);
    }
}

static void dot_scores_backward(Graph *g, const void *state)
{
    const ProductOp *op = state;
    SpanProductArgs args = product_args(op);
    args.by_place = gradient_of(op->by_place);
    spread_to_frames(g, args, op->by_frame);
    if (trains(op->by_query)) {
        Gradient target = gradient_target(g, op->by_query);
        args.by_query = target.matrix;
        args.add = target.add;
        LAUNCH(g, span_sums, &args);
    }
}

Tensor *dot_scores(Graph *g, const Outlook *outlook, Tensor *queries, Tensor *keys)
{
    REQUIRE(g, is_f32(queries, outlook->count, keys->cols) && suits_frames(g, outlook, keys));
    ProductOp op = {outlook->views, queries, keys, tensor_new(g, outlook->places, 1)};
    SpanProductArgs args = product_args(&op);
    LAUNCH(g, span_dots, &args);
    record_product(g, &op, queries, op.by_place, dot_scores_backward);
    return op.by_place;
}

static void span_sums_backward(Graph *g, const void *state)
{
    const ProductOp *op = state;
    SpanProductArgs args = product_args(op);
    args.by_query = gradient_of(op->by_query);
    spread_to_frames(g, args, op->by_frame);
    if (trains(op->by_place)) {
        Gradient target = gradient_target(g, op->by_place);
        args.by_place = target.matrix;
        args.add = target.add;
        LAUNCH(g, span_dots, &args);
    }
}

Tensor *span_sums(Graph *g, const Outlook *outlook, Tensor *weights, Tensor *values)
{
    REQUIRE(g, is_f32(weights, outlook->places, 1) && suits_frames(g, outlook, values));
    ProductOp op = {outlook->views, tensor_new(g, outlook->count, values->cols), values, weights};
    SpanProductArgs args = product_args(&op);
    LAUNCH(g, span_sums, &args);
    record_product(g, &op, weights, op.by_query, span_sums_backward);
    return op.by_query;
}

typedef struct AdditiveOp {
    Additive layer;
    Views views;
    Tensor *queries;
    Tensor *keys;
    Tensor *cues;
    Tensor *y;
} AdditiveOp;

static AdditiveScoresArgs additive_args(const AdditiveOp *op)
{
    return (AdditiveScoresArgs){.views = op->views,
                                .queries = matrix_of(op->queries),
                                .keys = matrix_of(op->keys),
                                .cues = matrix_of(op->cues),
                                .cue_weight = matrix_of(op->layer.cue_weight),
                                .vector = data_of(op->layer.vector.weight),
                                .bias = data_of(op->layer.vector.bias),
                                .scores = matrix_of(op->y)};
}

/* Each row of `terms` is laid out like the whole operand. */
static void add_terms(Graph *g, Tensor *operand, Matrix terms)
{
    if (trains(operand)) {
        SumRowsArgs args = {terms, gradient_target(g, operand)};
        args.sum.matrix = (Matrix){args.sum.matrix.data, 1, terms.cols, terms.cols, DTYPE_F32};
        LAUNCH(g, sum_rows, &args);
    }
}

static void additive_scores_backward(Graph *g, const void *state)
{
    const AdditiveOp *op = state;
    int count = op->queries->rows;
    int width = op->queries->cols;
    AdditiveScoresBackwardArgs args = {additive_args(op), gradient_of(op->y)};
    args.dkeys = gradient_running(g, op->keys);
    args.dqueries = matrix_of(tensor_new(g, count, width));
    args.dvectors = matrix_of(tensor_new(g, count, width));
    if (op->cues) {
        args.dcues = matrix_of(tensor_new(g, op->cues->rows, op->cues->cols));
        args.dcue_weights = matrix_of(tensor_new(g, count, width * op->cues->cols));
    }
    LAUNCH(g, additive_scores_backward, &args);
    put_matrix(g, gradient_target(g, op->queries), args.dqueries);
    put_matrix(g, gradient_target(g, op->cues), args.dcues);
    add_terms(g, op->layer.cue_weight, args.dcue_weights);
    add_terms(g, op->layer.vector.weight, args.dvectors);
    add_terms(g, op->layer.vector.bias, args.dscores);
}

Tensor *additive_scores(Graph *g, const Additive *layer, const Outlook *outlook, Tensor *queries,
                        Tensor *keys, Tensor *cues)
{
    const Linear *vector = &layer->vector;
    Tensor *weight = layer->cue_weight;
    REQUIRE(g, is_f32(queries, outlook->count, keys->cols) && suits_frames(g, outlook, keys));
    REQUIRE(g, keys->cols > 0 && is_f32(vector->weight, 1, keys->cols) && vector->bias);
    REQUIRE(g, cues ? weight && is_f32(weight, keys->cols, cues->cols) : !weight);
    REQUIRE(g, !cues ||
                   (is_f32(cues, outlook->places, cues->cols) && cues->cols <= ADDITIVE_MOST_CUES));
    AdditiveOp op = {*layer, outlook->views, queries, keys, cues};
    op.y = tensor_new(g, outlook->places, 1);
    AdditiveScoresArgs args = additive_args(&op);
    LAUNCH(g, additive_scores, &args);

    bool layer_trains = trains(vector->weight) || trains(vector->bias) || trains(weight);
    if (g->recording && (trains(queries) || trains(keys) || trains(cues) || layer_trains)) {
        Node *node = tape_record(g, op.y, additive_scores_backward, &op, sizeof op);
        node_save(node, queries);
        node_save(node, keys);
        node_save(node, cues);
        node_save(node, vector->weight);
        node_save(node, weight);
    }
    return op.y;
}

/* An op on one tensor of places. */
typedef struct SpanOp {
    Views views;
    Tensor *x;
    Tensor *y;
    float scale;
    int reach;
} SpanOp;

static void span_softmax_backward(Graph *g, const void *state)
{
    const SpanOp *op = state;
    SpanSoftmaxBackwardArgs args = {{op->views, .y = matrix_of(op->y), .scale = op->scale},
                                    gradient_of(op->y)};
    LAUNCH(g, span_softmax_backward, &args);
    gradient_move(g, op->x, op->y);
}

Tensor *span_softmax(Graph *g, const Outlook *outlook, Tensor *scores, float scale)
{
    REQUIRE(g, is_f32(scores, outlook->places, 1) && scale > 0);
    SpanOp op = {outlook->views, scores, tensor_new(g, outlook->places, 1), scale};
    SpanSoftmaxArgs args = {op.views, matrix_of(scores), matrix_of(op.y), scale};
    LAUNCH(g, span_softmax, &args);
    if (g->recording && trains(scores)) {
        node_save(tape_record(g, op.y, span_softmax_backward, &op, sizeof op), op.y);
    }
    return op.y;
}

static void span_maxima_backward(Graph *g, const void *state)
{
    const SpanOp *op = state;
    SpanMaximaBackwardArgs args = {{op->views, matrix_of(op->x)}, gradient_of(op->y)};
    args.dx = gradient_target(g, op->x);
    LAUNCH(g, span_maxima_backward, &args);
}

Tensor *span_maxima(Graph *g, const Outlook *outlook, Tensor *x)
{
    REQUIRE(g, is_f32(x, outlook->places, x->cols));
    SpanOp op = {outlook->views, x, tensor_new(g, outlook->count, x->cols)};
    SpanMaximaArgs args = {op.views, matrix_of(x), matrix_of(op.y)};
    LAUNCH(g, span_maxima, &args);
    if (g->recording && trains(x)) {
        node_save(tape_record(g, op.y, span_maxima_backward, &op, sizeof op), x);
    }
    return op.y;
}

static void unfold(Graph *g, const void *state)
{
    const SpanOp *op = state;
    SpanWindowsArgs args = {op->views, op->reach, matrix_of(op->x), matrix_of(op->y)};
    LAUNCH(g, span_unfold, &args);
}

static void fold(Graph *g, const void *state)
{
    const SpanOp *op = state;
    Gradient dx = gradient_target(g, op->x);
    SpanWindowsArgs args = {op->views, op->reach, dx.matrix, gradient_of(op->y), dx.add};
    LAUNCH(g, span_fold, &args);
}

Tensor *span_windows(Graph *g, const Outlook *outlook, Tensor *x, int reach)
{
    REQUIRE(g, is_f32(x, outlook->places, x->cols) && reach >= 0);
    SpanOp op = {outlook->views, x, tensor_new(g, x->rows, x->cols * (2 * reach + 1)),
                 .reach = reach};
    unfold(g, &op);
    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, fold, &op, sizeof op);
        node_save(node, x);
        node_offer_remake(node, unfold);
    }
    return op.y;
}
