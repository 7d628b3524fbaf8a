/* Softmax over a vocabulary: the loss in training, and the best tokens in decoding. */
#include "backends/cpu/kernels/logits.h"

static bool wins(const float *values, int target, float largest)
{
    bool hit = !(largest > values[target]);
    for (int col = 0; hit && col < target; col++) {
        hit = values[col] != values[target];
    }
    return hit;
}

/* The sum of spread * logit. */
static double expected_logit(const float *values, const float *spread, int cols)
{
    double total = 0;
    for (int col = 0; col < cols; col++) {
        total += (double)spread[col] * values[col];
    }
    return total;
}

/* The values are the terms of the softmax's denominator, `sum`. */
static void replace_by_slopes(const CrossEntropyArgs *args, float *values, int target, double sum)
{
    int cols = args->logits.cols;
    const float *spread = args->spread;
    double wanted = spread ? (double)spread[target] + args->certainty : 1;
    float at_target = (float)(args->weight * (values[target] / sum - wanted));
    float scale = (float)(args->weight / sum);
    for (int col = 0; col < cols; col += LANES) {
        Vector slope = load_some(values + col, cols - col) * scale;
        if (spread) {
            slope -= load_some(spread + col, cols - col) * args->weight;
        }
        store_some(values + col, slope, cols - col);
    }
    values[target] = at_target;
}

static void cross_entropy_rows(const void *context, int begin, int end)
{
    const CrossEntropyArgs *args = context;
    int cols = args->logits.cols;
    for (int row = begin; row < end; row++) {
        float *values = row_of(args->logits, row);
        Logits logits = {.values = values, .end = cols};
        float shift = largest_logit(logits);
        int target = args->targets[row];
        if (args->hits) {
            args->hits[row] = wins(values, target, shift);
        }
        double expected = values[target];
        if (args->spread) {
            expected = args->certainty * expected + expected_logit(values, args->spread, cols);
        }
        double sum = sum_exponentials(logits, shift, args->differentiate ? values : NULL);
        args->losses[row] = (float)(shift - expected + log(sum) + args->offset);
        if (args->differentiate) {
            replace_by_slopes(args, values, target, sum);
        }
    }
}

static void cross_entropy(Stream *stream, const CrossEntropyArgs *args)
{
    run_ranges(stream, args->logits.rows, args->logits.cols, cross_entropy_rows, args);
}

static void softmax_rows(const void *context, int begin, int end)
{
    const SoftmaxArgs *args = context;
    int cols = args->x.cols;
    for (int row = begin; row < end; row++) {
        Logits logits = {.values = row_of(args->x, row), .end = cols};
        float *y = row_of(args->y, row);
        float scale = (float)(1 / sum_exponentials(logits, largest_logit(logits), y));
        for (int col = 0; col < cols; col += LANES) {
            store_some(y + col, load_some(y + col, cols - col) * scale, cols - col);
        }
    }
}

static void softmax(Stream *stream, const SoftmaxArgs *args)
{
    run_ranges(stream, args->x.rows, args->x.cols, softmax_rows, args);
}

static void softmax_rows_backward(const void *context, int begin, int end)
{
    const SoftmaxBackwardArgs *args = context;
    int cols = args->y.cols;
    for (int row = begin; row < end; row++) {
        const float *y = row_of(args->y, row);
        const float *dy = row_of(args->dy, row);
        Vector sum = splat(0);
        for (int col = 0; col < cols; col += LANES) {
            sum =
                multiply_add(load_some(y + col, cols - col), load_some(dy + col, cols - col), sum);
        }
        float mean = sum_of_lanes(sum);
        for (int col = 0; col < cols; col += LANES) {
            Vector dx = load_some(y + col, cols - col) * (load_some(dy + col, cols - col) - mean);
            put_some(row_of(args->dx.matrix, row) + col, dx, cols - col, args->dx.add);
        }
    }
}

static void softmax_backward(Stream *stream, const SoftmaxBackwardArgs *args)
{
    run_ranges(stream, args->y.rows, args->y.cols, softmax_rows_backward, args);
}

/* Columns arrive in order, so a newcomer goes behind its equals. */
static void offer(Candidate *best, int k, int token, float logit)
{
    int rank = k;
    for (; rank > 0 && logit > best[rank - 1].logit; rank--) {
        if (rank < k) {
            best[rank] = best[rank - 1];
        }
    }
    if (rank < k) {
        best[rank] = (Candidate){token, logit};
    }
}

static void rank_logits(Logits logits, Candidate *best, int k)
{
    for (int rank = 0; rank < k; rank++) {
        best[rank] = (Candidate){-1, -INFINITY};
    }
    for (int col = logits.begin; col < logits.end; col += LANES) {
        Vector values = logits_at(logits, col);
        if (any_above(values, splat(best[k - 1].logit))) {
            for (int lane = 0; lane < LANES; lane++) {
                offer(best, k, col + lane, values[lane]);
            }
        }
    }
    float shift = isinf(best[0].logit) ? 0 : best[0].logit;
    float log_sum = (float)(shift + log(sum_exponentials(logits, shift, NULL)));
    for (int rank = 0; rank < k; rank++) {
        best[rank].log_sum = log_sum;
    }
}

static void rank_ranges(const void *context, int begin, int end)
{
    const TopKArgs *args = context;
    for (int i = begin; i < end && args->k > 0; i++) {
        TokenRange range = args->ranges[i];
        const float *mask = range.mask < 0 ? NULL : row_of(args->masks, range.mask);
        Logits logits = {row_of(args->logits, range.row), mask, range.begin, range.end};
        rank_logits(logits, args->best + (ptrdiff_t)i * args->k, args->k);
    }
}

static void top_k(Stream *stream, const TopKArgs *args)
{
    run_ranges(stream, args->count, args->logits.cols / 2.0, rank_ranges, args);
}

void LEVELED(install_logits)(Kernels *kernels)
{
    kernels->cross_entropy = cross_entropy;
    kernels->softmax = softmax;
    kernels->softmax_backward = softmax_backward;
    kernels->top_k = top_k;
}
