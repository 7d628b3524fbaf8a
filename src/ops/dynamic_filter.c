#include "ops/dynamic_filter.h"

#include "ops/movement.h"
#include "tensor/tape.h"

static bool is_sound(FilterPattern pattern)
{
    FilterForm form = pattern.form;
    bool sound = form.taps <= FILTER_MOST_TAPS && form.before + form.after < form.taps &&
                 pattern.rows->packed && pattern.rows->count == pattern.sources->count &&
                 (!form.across || (form.heads == 1 && pattern.rows == pattern.sources));
    for (int i = 0; sound && i < pattern.rows->count; i++) {
        sound = pattern.rows->lengths[i] <= pattern.sources->lengths[i];
    }
    return sound;
}

static FilterRows rows_of(FilterPattern pattern)
{
    return (FilterRows){pattern.rows->spans, pattern.sources->spans};
}

typedef struct SoftmaxOp {
    Tensor *logits;
    Tensor *weights;
    int heads;
} SoftmaxOp;

/* A weight of 0 passes no gradient on, so the taps out of use need no care. */
static void filter_softmax_backward(Graph *g, const void *state)
{
    const SoftmaxOp *op = state;
    SoftmaxBackwardArgs args = {by_band(matrix_of(op->weights), op->heads),
                                by_band(gradient_of(op->weights), op->heads),
                                gradient_target(g, op->logits)};
    args.dx.matrix = by_band(args.dx.matrix, op->heads);
    LAUNCH(g, softmax_backward, &args);
}

Tensor *filter_softmax(Graph *g, Tensor *logits, FilterPattern pattern)
{
    FilterForm form = pattern.form;
    REQUIRE(g, is_sound(pattern) && !form.across);
    REQUIRE(g, logits->rows == pattern.rows->rows && logits->cols == form.heads * form.taps);
    SoftmaxOp op = {logits, tensor_new_as(g, logits->dtype, logits->rows, logits->cols),
                    form.heads};
    FilterSoftmaxArgs args = {form, rows_of(pattern), matrix_of(logits), matrix_of(op.weights)};
    LAUNCH(g, filter_softmax, &args);
    if (g->recording && trains(logits)) {
        node_save(tape_record(g, op.weights, filter_softmax_backward, &op, sizeof op), op.weights);
    }
    return op.weights;
}

typedef struct FilterOp {
    Tensor *x;
    Tensor *weights;
    Tensor *bias;
    FilterPattern pattern;
    Tensor *y;
} FilterOp;

static bool shares_weights(const FilterOp *op)
{
    return op->weights->rows != op->y->rows;
}

static DynamicFilterArgs filter_args(const FilterOp *op)
{
    Matrix weights = matrix_of(op->weights);
    if (shares_weights(op)) {
        weights.rows = op->y->rows;
        weights.stride = 0;
    }
    return (DynamicFilterArgs){op->pattern.form, rows_of(op->pattern), matrix_of(op->x),
                               weights,          data_of(op->bias),    matrix_of(op->y)};
}

static void filter_forward(Graph *g, const void *state)
{
    DynamicFilterArgs args = filter_args(state);
    LAUNCH(g, dynamic_filter, &args);
}

static void filter_backward(Graph *g, const void *state)
{
    const FilterOp *op = state;
    DynamicFilterBackwardArgs args = {filter_args(op), gradient_of(op->y)};
    args.dx = gradient_target(g, op->x);
    Gradient dweights = gradient_target(g, op->weights);
    bool summed = trains(op->weights) && shares_weights(op);
    args.dweights =
        summed ? (Gradient){matrix_of(tensor_new(g, op->y->rows, op->weights->cols))} : dweights;
    LAUNCH(g, dynamic_filter_backward, &args);
    if (summed) {
        SumRowsArgs sum = {args.dweights.matrix, dweights};
        LAUNCH(g, sum_rows, &sum);
    }
    if (trains(op->bias)) {
        SumRowsArgs sum = {args.dy, gradient_target(g, op->bias)};
        LAUNCH(g, sum_rows, &sum);
    }
}

Tensor *dynamic_filter(Graph *g, Tensor *x, Tensor *weights, Tensor *bias, FilterPattern pattern)
{
    FilterForm form = pattern.form;
    int rows = pattern.rows->rows;
    bool recorded = g->recording && (trains(x) || trains(weights) || trains(bias));
    REQUIRE(g, is_sound(pattern) && pattern.sources->rows <= x->rows);
    REQUIRE(g, x->cols % form.heads == 0 && x->cols <= FILTER_MOST_COLS);
    REQUIRE(g, weights->rows == rows || weights->rows == 1);
    REQUIRE(g, weights->cols == form.heads * form.taps && (!bias || bias->cols == x->cols));
    REQUIRE(g, !recorded || (pattern.sources == pattern.rows && x->rows == rows));
    FilterOp op = {x, weights, bias, pattern, tensor_new_as(g, branch_type(g), rows, x->cols)};
    filter_forward(g, &op);

    if (recorded) {
        Node *node = tape_record(g, op.y, filter_backward, &op, sizeof op);
        node_save(node, x);
        node_save(node, weights);
        node_save(node, bias);
        node_offer_remake(node, filter_forward);
    }
    return op.y;
}
