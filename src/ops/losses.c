#include "ops/losses.h"

#include <math.h>

#include "ops/narrow.h"
#include "tensor/tape.h"

/* A product may sum in one chain of floats, where a vocabulary's many tiny probabilities would be
 * lost against the one large one. Summing them in runs keeps them. */
enum { CLASSES_PER_RUN = 2048 };
enum { HOST_LOGITS_PER_SLICE = 8 << 20 };

int logits_per_slice(const Graph *g)
{
    return g->device->backend.host_memory ? HOST_LOGITS_PER_SLICE : 16 * HOST_LOGITS_PER_SLICE;
}

static bool all_within(const int32_t *targets, int count, int classes)
{
    for (int i = 0; i < count; i++) {
        if (targets[i] < 0 || targets[i] >= classes) {
            return false;
        }
    }
    return true;
}

void project_back(Graph *g, Matrix dlogits, Matrix weight, Gradient dx)
{
    if (branch_type(g) == DTYPE_BF16) { /* whose own rounding is far coarser */
        GemmArgs product = {.a = dlogits, .b = weight, .c = dx.matrix, .add = dx.add};
        MULTIPLY(g, &product);
        return;
    }
    Scope scope = scope_open(g);
    Matrix run = {0};
    if (dx.add || weight.rows > CLASSES_PER_RUN) {
        run = matrix_of(tensor_new(g, dlogits.rows, weight.cols));
    }
    for (int first = 0; first < weight.rows; first += CLASSES_PER_RUN) {
        int count = MIN(CLASSES_PER_RUN, weight.rows - first);
        bool adds = dx.add || first > 0;
        GemmArgs product = {.a = matrix_cols(dlogits, first, count),
                            .b = matrix_rows(weight, first, count),
                            .c = adds ? run : dx.matrix};
        MULTIPLY(g, &product);
        if (adds) {
            AddArgs sum = {.a = dx.matrix, .b = run, .y = dx.matrix, .scale = 1};
            LAUNCH(g, add, &sum);
        }
    }
    scope_close(g, scope, NULL);
}

static void sum_into_total(Graph *g, const float *values, int count, Loss loss)
{
    ReduceArgs sum = {.values = values, .count = count, .total = g->totals + loss.total};
    LAUNCH(g, reduce, &sum);
}

void add_to_total(Graph *g, float value, Loss loss)
{
    Scope scope = scope_open(g);
    sum_into_total(g, graph_constant(g, &value, sizeof value), 1, loss);
    scope_close(g, scope, NULL);
}

void differentiate_output(Graph *g, const Linear *output, Matrix inputs, Matrix dlogits,
                          Gradient dx)
{
    if (dx.matrix.data) {
        project_back(g, dlogits, matrix_of(output->weight), dx);
    }
    if (trains(output->weight)) {
        Gradient dw = gradient_target(g, output->weight);
        GemmArgs args = {
            .a = dlogits, .transpose_a = true, .b = inputs, .c = dw.matrix, .add = dw.add};
        LAUNCH(g, gemm, &args);
    }
    if (trains(output->bias)) {
        SumRowsArgs args = {.x = dlogits, .sum = gradient_target(g, output->bias)};
        LAUNCH(g, sum_rows, &args);
    }
}

void smooth_evenly(Targets *targets, double smoothing, float *spread, int classes)
{
    double each = smoothing / (classes - 1);
    for (int i = 0; i < classes; i++) {
        spread[i] = (float)each;
    }
    targets->spread = spread;
    targets->certainty = (float)(1 - smoothing - each);
    targets->offset = (float)((1 - smoothing) * log(1 - smoothing) + smoothing * log(each));
}

void cross_entropy(Graph *g, const Linear *output, Tensor *x, Targets targets, Loss loss)
{
    Linear merged = linear_merged(g, output);
    Tensor *weight = merged.weight;
    int classes = weight->rows;
    REQUIRE(g,
            x->rows > 0 && x->cols == weight->cols && all_within(targets.tokens, x->rows, classes));
    bool differentiate = g->recording && (trains(x) || trains(weight) || trains(output->bias));
    Gradient dx = differentiate ? gradient_target(g, x) : (Gradient){0};
    if (g->failed) {
        return;
    }
    /* With a language model's vocabulary, so few rows would leave the time to streaming the
     * weights. A slice may therefore grow to a quarter of their size. */
    int most_rows = MAX(logits_per_slice(g) / classes, CEIL_DIV(weight->cols, 4));
    int slices = CEIL_DIV(x->rows, most_rows);
    int slice_rows = CEIL_DIV(x->rows, slices);

    Scope scope = scope_open(g);
    CrossEntropyArgs args = {.differentiate = differentiate,
                             .weight = loss.weight,
                             .certainty = targets.certainty,
                             .offset = targets.offset};
    args.spread =
        targets.spread ? graph_constant(g, targets.spread, classes * sizeof(float)) : NULL;
    const int32_t *tokens = graph_constant(g, targets.tokens, x->rows * sizeof *tokens);
    float *losses = tensor_new(g, 1, x->rows)->data;
    float *hits = targets.hits ? tensor_new(g, 1, x->rows)->data : NULL;
    Tensor *slice = tensor_new(g, slice_rows, ROUND_UP(classes, LOGITS_ALIGNMENT));
    for (int first = 0; first < x->rows && !g->failed; first += slice_rows) {
        int count = MIN(slice_rows, x->rows - first);
        Matrix inputs = matrix_rows(matrix_of(x), first, count);
        args.logits = matrix_cols(matrix_rows(matrix_of(slice), 0, count), 0, classes);
        args.targets = tokens + first;
        args.losses = losses + first;
        args.hits = hits ? hits + first : NULL;
        GemmArgs project = {.a = inputs,
                            .b = matrix_of(weight),
                            .transpose_b = true,
                            .c = args.logits,
                            .bias = data_of(output->bias)};
        MULTIPLY(g, &project);
        LAUNCH(g, cross_entropy, &args);
        if (differentiate) {
            differentiate_output(g, &merged, inputs, args.logits,
                                 (Gradient){matrix_rows(dx.matrix, first, count), dx.add});
        }
    }
    sum_into_total(g, losses, x->rows, loss);
    if (targets.hits) {
        sum_into_total(g, hits, x->rows, *targets.hits);
    }
    scope_close(g, scope, NULL);
}
