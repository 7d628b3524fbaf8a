/* What follows the logits: the loss, and the best tokens. */
#include <math.h>

#include "backends/reference/kernels.h"

static double masked_logit(Matrix logits, Matrix masks, TokenRange range, int col)
{
    return get(logits, range.row, col) + (range.mask < 0 ? 0 : get(masks, range.mask, col));
}

static double log_sum_exp(Matrix logits, Matrix masks, TokenRange range)
{
    double shift = -INFINITY;
    for (int col = range.begin; col < range.end; col++) {
        shift = fmax(shift, masked_logit(logits, masks, range, col));
    }
    shift = isinf(shift) ? 0 : shift;
    double sum = 0;
    for (int col = range.begin; col < range.end; col++) {
        sum += exp(masked_logit(logits, masks, range, col) - shift);
    }
    return shift + log(sum);
}

static double wanted(const CrossEntropyArgs *args, int row, int col)
{
    bool chosen = col == args->targets[row];
    return args->spread ? (double)args->spread[col] + (chosen ? args->certainty : 0) : chosen;
}

static void cross_entropy(Stream *stream, const CrossEntropyArgs *args)
{
    (void)stream;
    Matrix logits = args->logits;
    for (int row = 0; row < logits.rows; row++) {
        double log_sum = log_sum_exp(logits, (Matrix){0}, (TokenRange){row, 0, logits.cols, -1});
        double loss = args->offset + log_sum;
        double chosen = get(logits, row, args->targets[row]);
        bool hit = true;
        for (int col = 0; col < logits.cols; col++) {
            double logit = get(logits, row, col);
            loss -= wanted(args, row, col) > 0 ? wanted(args, row, col) * logit : 0;
            hit &= !(logit > chosen || (logit == chosen && col < args->targets[row]));
            if (args->differentiate) {
                set(logits, row, col,
                    args->weight * (exp(logit - log_sum) - wanted(args, row, col)));
            }
        }
        args->losses[row] = (float)loss;
        if (args->hits) {
            args->hits[row] = hit;
        }
    }
}

static void softmax(Stream *stream, const SoftmaxArgs *args)
{
    (void)stream;
    Matrix x = args->x;
    for (int row = 0; row < x.rows; row++) {
        double log_sum = log_sum_exp(x, (Matrix){0}, (TokenRange){row, 0, x.cols, -1});
        for (int col = 0; col < x.cols; col++) {
            set(args->y, row, col, exp(get(x, row, col) - log_sum));
        }
    }
}

static void softmax_backward(Stream *stream, const SoftmaxBackwardArgs *args)
{
    (void)stream;
    Matrix y = args->y;
    for (int row = 0; row < y.rows; row++) {
        double mean = 0;
        for (int col = 0; col < y.cols; col++) {
            mean += get(y, row, col) * get(args->dy, row, col);
        }
        for (int col = 0; col < y.cols; col++) {
            put(args->dx, row, col, get(y, row, col) * (get(args->dy, row, col) - mean));
        }
    }
}

/* The best candidate that ranks after `previous`. */
static Candidate next_best(const TopKArgs *args, TokenRange range, Candidate previous)
{
    Candidate best = {-1, -INFINITY, previous.log_sum};
    for (int col = range.begin; col < range.end; col++) {
        float logit = (float)masked_logit(args->logits, args->masks, range, col);
        bool after = logit < previous.logit || (logit == previous.logit && col > previous.token);
        if (after && logit > best.logit) {
            best.token = col;
            best.logit = logit;
        }
    }
    return best;
}

static void top_k(Stream *stream, const TopKArgs *args)
{
    (void)stream;
    for (int i = 0; i < args->count; i++) {
        TokenRange range = args->ranges[i];
        Candidate candidate = {-1, INFINITY, (float)log_sum_exp(args->logits, args->masks, range)};
        for (int rank = 0; rank < args->k; rank++) {
            candidate = next_best(args, range, candidate);
            args->best[(ptrdiff_t)i * args->k + rank] = candidate;
        }
    }
}

void reference_install_logits(Kernels *kernels)
{
    kernels->cross_entropy = cross_entropy;
    kernels->softmax = softmax;
    kernels->softmax_backward = softmax_backward;
    kernels->top_k = top_k;
}
