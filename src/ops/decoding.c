#include "ops/decoding.h"

#include <math.h>

#include "ops/slices.h"

static void fetch_top_k(Graph *g, const Tensor *logits, const Tensor *masks,
                        const TokenRange *ranges, int count, int k, Candidate *best)
{
    REQUIRE(g, !masks || masks->cols == logits->cols);
    for (int i = 0; i < count; i++) {
        const TokenRange *range = &ranges[i];
        REQUIRE(g, range->row < logits->rows && range->mask < (masks ? masks->rows : 0));
        REQUIRE(g, 0 <= range->begin && range->begin <= range->end && range->end <= logits->cols);
    }
    Scope scope = scope_open(g);
    size_t bytes = (size_t)count * k * sizeof *best;
    TopKArgs args = {
        .logits = matrix_of(logits), .masks = matrix_of(masks), .count = count, .k = k};
    args.ranges = graph_constant(g, ranges, count * sizeof *ranges);
    args.best = graph_scratch(g, bytes);
    LAUNCH(g, top_k, &args);
    graph_download(g, best, args.best, bytes);
    scope_close(g, scope, NULL);
}

/* The caller frees them. */
static TokenRange *whole_rows(const Tensor *logits)
{
    TokenRange *ranges = allocate(logits->rows, sizeof *ranges);
    for (int row = 0; row < logits->rows; row++) {
        ranges[row] = (TokenRange){row, 0, logits->cols, -1};
    }
    return ranges;
}

void best_classes(Graph *g, const Tensor *logits, int32_t *classes)
{
    AUTO_FREE TokenRange *ranges = whole_rows(logits);
    AUTO_FREE Candidate *best = allocate(logits->rows, sizeof *best);
    fetch_top_k(g, logits, NULL, ranges, logits->rows, 1, best);
    for (int row = 0; row < logits->rows; row++) {
        classes[row] = MAX(best[row].token, 0);
    }
}

void top_k(Graph *g, const Tensor *logits, const Tensor *masks, const TokenRange *ranges, int count,
           int k, Candidate *best)
{
    fetch_top_k(g, logits, masks, ranges, count, k, best);
    for (int i = 0; i < count * k; i++) {
        if (isnan(best[i].log_sum) || best[i].logit == INFINITY) {
            graph_fail(g, "the model's outputs are not finite, so its weights have diverged");
        }
    }
}

void best_candidates(Graph *g, const Linear *layer, Tensor *x, int slice, Candidate *best)
{
    for (int first = 0; first < x->rows; first += slice) {
        int count = MIN(slice, x->rows - first);
        Scope scope = scope_open(g);
        Tensor *logits = linear(g, layer, slice_rows(g, x, first, count));
        AUTO_FREE TokenRange *ranges = whole_rows(logits);
        top_k(g, logits, NULL, ranges, count, 1, best + first);
        scope_close(g, scope, NULL);
        for (int row = first; row < first + count; row++) {
            best[row].token = MAX(best[row].token, 0);
        }
    }
}

void best_outputs(Graph *g, const Linear *layer, Tensor *x, int slice, int32_t *best)
{
    AUTO_FREE Candidate *candidates = allocate(x->rows, sizeof *candidates);
    best_candidates(g, layer, x, slice, candidates);
    for (int row = 0; row < x->rows; row++) {
        best[row] = candidates[row].token;
    }
}
