#include "ops/losses.h"

#include <math.h>

#include "ops/logits.h"
#include "ops/narrow.h"
#include "tensor/tape.h"

static bool all_within(const int32_t *targets, int count, int classes)
{
    for (int i = 0; i < count; i++) {
        if (targets[i] < 0 || targets[i] >= classes) {
            return false;
        }
    }
    return true;
}

void sum_into_total(Graph *g, const float *values, int count, Loss loss)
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
    Matrix slice = logits_new(g, slice_rows, classes);
    for (int first = 0; first < x->rows && !g->failed; first += slice_rows) {
        int count = MIN(slice_rows, x->rows - first);
        Matrix inputs = matrix_rows(matrix_of(x), first, count);
        args.logits = matrix_rows(slice, 0, count);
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
