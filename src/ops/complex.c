#include "ops/complex.h"

#include "tensor/tape.h"

static BinTensor bin_tensor_new(Graph *g, int count, int rows, int cols, int bins)
{
    REQUIRE(g, rows <= STACK_MOST && cols <= STACK_MOST);
    return (BinTensor){tensor_new_as(g, DTYPE_F64, count * rows * cols, 2 * bins), rows, cols};
}

static BinMatrices laid_out(BinTensor x, void *data)
{
    return (BinMatrices){data, x.entries->rows / (x.rows * x.cols), x.rows, x.cols,
                         x.entries->cols / 2};
}

static BinMatrices matrices_of(BinTensor x)
{
    return laid_out(x, x.entries->data);
}

static BinMatrices bin_gradient_of(BinTensor output)
{
    return laid_out(output, output.entries->gradient);
}

static BinGradient bin_gradient_target(Graph *g, BinTensor operand)
{
    Gradient target = gradient_target(g, operand.entries);
    return (BinGradient){laid_out(operand, target.matrix.data), target.add};
}

static int bins_of(Spectrum x)
{
    return x.frames->cols / (2 * x.channels);
}

static bool is_given_spectrum(Spectrum x)
{
    return !trains(x.frames) && x.sequences->packed && x.sequences->rows == x.frames->rows &&
           x.frames->cols % (2 * x.channels) == 0;
}

static Stack stack_of(Spectrum x, Lags lags)
{
    return (Stack){matrix_of(x.frames), x.channels, lags.taps, lags.delay};
}

typedef struct CovarianceOp {
    Spectrum x;
    Tensor *weights;
    Covariance form;
    BinTensor y;
} CovarianceOp;

static CovarianceArgs covariance_args(const CovarianceOp *op)
{
    return (CovarianceArgs){.spans = op->x.sequences->spans,
                            .left = stack_of(op->x, op->form.left),
                            .right = stack_of(op->x, op->form.right),
                            .weights = matrix_of(op->weights),
                            .first = op->form.first,
                            .mean = op->form.mean,
                            .y = matrices_of(op->y)};
}

static void covariance_backward(Graph *g, const void *state)
{
    const CovarianceOp *op = state;
    CovarianceBackwardArgs args = {covariance_args(op), bin_gradient_of(op->y),
                                   gradient_target(g, op->weights)};
    LAUNCH(g, covariance_backward, &args);
}

BinTensor covariance(Graph *g, Spectrum x, Tensor *weights, Covariance form)
{
    REQUIRE(g, is_given_spectrum(x));
    REQUIRE(g, weights->rows == x.frames->rows && weights->cols == bins_of(x));
    CovarianceOp op = {x, weights, form,
                       bin_tensor_new(g, x.sequences->count, form.left.taps * x.channels,
                                      form.right.taps * x.channels, bins_of(x))};
    CovarianceArgs args = covariance_args(&op);
    LAUNCH(g, covariance, &args);
    if (g->recording && trains(weights)) {
        node_save(tape_record(g, op.y.entries, covariance_backward, &op, sizeof op), x.frames);
    }
    return op.y;
}

typedef struct SolveOp {
    BinTensor a;
    BinTensor b;
    BinTensor x;
    double loading;
    double least;
} SolveOp;

static SolveArgs solve_args(Graph *g, const SolveOp *op)
{
    return (SolveArgs){.a = matrices_of(op->a),
                       .b = matrices_of(op->b),
                       .x = matrices_of(op->x),
                       .loading = op->loading,
                       .least = op->least,
                       .workspace = graph_scratch(g, tensor_bytes(op->a.entries))};
}

static void solve_backward(Graph *g, const void *state)
{
    const SolveOp *op = state;
    SolveBackwardArgs args = {solve_args(g, op), bin_gradient_of(op->x)};
    args.da = bin_gradient_target(g, op->a);
    args.db = bin_gradient_target(g, op->b);
    LAUNCH(g, solve_backward, &args);
}

BinTensor solve(Graph *g, BinTensor a, BinTensor b, double loading, double least)
{
    BinMatrices shape = matrices_of(b);
    REQUIRE(g, a.entries != b.entries && a.rows == a.cols && a.rows == b.rows);
    REQUIRE(g, matrices_of(a).count == shape.count && matrices_of(a).bins == shape.bins);
    Scope scope = scope_open(g);
    SolveOp op = {a, b, bin_tensor_new(g, shape.count, b.rows, b.cols, shape.bins), loading, least};
    SolveArgs args = solve_args(g, &op);
    LAUNCH(g, solve, &args);
    if (g->recording && (trains(a.entries) || trains(b.entries))) {
        Node *node = tape_record(g, op.x.entries, solve_backward, &op, sizeof op);
        node_save(node, a.entries);
        node_save(node, op.x.entries);
    }
    scope_close(g, scope, op.x.entries);
    return op.x;
}

typedef struct FilterOp {
    BinTensor filters;
    Spectrum x;
    Lags lags;
    Tensor *y;
} FilterOp;

static void filter_backward(Graph *g, const void *state)
{
    const FilterOp *op = state;
    BinGradient dfilters = bin_gradient_target(g, op->filters);
    REQUIRE(g, !dfilters.add); /* so filters that train serve once */
    CovarianceArgs args = {.spans = op->x.sequences->spans,
                           .left = stack_of(op->x, op->lags),
                           .right = {gradient_of(op->y), op->filters.cols, .taps = 1},
                           .y = dfilters.matrices};
    LAUNCH(g, covariance, &args);
}

Tensor *filter(Graph *g, BinTensor filters, Spectrum x, Lags lags)
{
    BinMatrices shape = matrices_of(filters);
    REQUIRE(g, is_given_spectrum(x) && filters.rows == lags.taps * x.channels);
    REQUIRE(g, shape.count == x.sequences->count && shape.bins == bins_of(x));
    FilterOp op = {filters, x, lags, tensor_new(g, x.frames->rows, filters.cols * shape.bins * 2)};
    FilterArgs args = {x.sequences->spans, stack_of(x, lags), shape, matrix_of(op.y)};
    LAUNCH(g, filter, &args);
    if (g->recording && trains(filters.entries)) {
        node_save(tape_record(g, op.y, filter_backward, &op, sizeof op), x.frames);
    }
    return op.y;
}

typedef struct SteerOp {
    BinTensor x;
    Tensor *reference;
    double epsilon;
    BinTensor y;
} SteerOp;

static SteerArgs steer_args(const SteerOp *op)
{
    return (SteerArgs){matrices_of(op->x), matrix_of(op->reference), op->epsilon,
                       matrices_of(op->y)};
}

static void steer_backward(Graph *g, const void *state)
{
    const SteerOp *op = state;
    SteerBackwardArgs args = {steer_args(op), bin_gradient_of(op->y)};
    args.dx = bin_gradient_target(g, op->x);
    args.dreference = gradient_target(g, op->reference);
    LAUNCH(g, steer_backward, &args);
}

BinTensor steer(Graph *g, BinTensor x, Tensor *reference, double epsilon)
{
    BinMatrices shape = matrices_of(x);
    REQUIRE(g, x.rows == x.cols && reference->rows == shape.count * x.cols && reference->cols == 1);
    SteerOp op = {x, reference, epsilon, bin_tensor_new(g, shape.count, x.rows, 1, shape.bins)};
    SteerArgs args = steer_args(&op);
    LAUNCH(g, steer, &args);
    if (g->recording && (trains(x.entries) || trains(reference))) {
        Node *node = tape_record(g, op.y.entries, steer_backward, &op, sizeof op);
        node_save(node, x.entries);
        node_save(node, reference);
        node_save(node, op.y.entries);
    }
    return op.y;
}

typedef struct CrossMeansOp {
    BinTensor x;
    Tensor *y;
} CrossMeansOp;

static void cross_means_backward(Graph *g, const void *state)
{
    const CrossMeansOp *op = state;
    CrossMeansBackwardArgs args = {gradient_of(op->y), bin_gradient_target(g, op->x)};
    LAUNCH(g, cross_means_backward, &args);
}

Tensor *cross_means(Graph *g, BinTensor x)
{
    REQUIRE(g, x.rows == x.cols && x.rows > 1);
    CrossMeansOp op = {x, tensor_new(g, x.entries->rows / x.cols, x.entries->cols)};
    CrossMeansArgs args = {matrices_of(x), matrix_of(op.y)};
    LAUNCH(g, cross_means, &args);
    if (g->recording && trains(x.entries)) {
        tape_record(g, op.y, cross_means_backward, &op, sizeof op);
    }
    return op.y;
}

typedef struct PowerOp {
    Tensor *x;
    Tensor *y;
} PowerOp;

static void power_backward(Graph *g, const void *state)
{
    const PowerOp *op = state;
    PowerBackwardArgs args = {matrix_of(op->x), gradient_of(op->y), gradient_target(g, op->x)};
    LAUNCH(g, power_backward, &args);
}

Tensor *power(Graph *g, Tensor *x)
{
    REQUIRE(g, x->cols % 2 == 0);
    PowerOp op = {x, tensor_new_as(g, x->dtype, x->rows, x->cols / 2)};
    PowerArgs args = {matrix_of(x), matrix_of(op.y)};
    LAUNCH(g, power, &args);
    if (g->recording && trains(x)) {
        node_save(tape_record(g, op.y, power_backward, &op, sizeof op), x);
    }
    return op.y;
}
