/* What follows the logits: the loss, the best tokens, and the update of the weights. */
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

static void reduce(Stream *stream, const ReduceArgs *args)
{
    (void)stream;
    double sum = 0;
    for (size_t i = 0; i < args->count; i++) {
        double value = args->values[i];
        switch (args->kind) {
        case SUM_OF_VALUES:
            sum += value;
            break;
        case SUM_OF_SQUARES:
            sum += value * value;
            break;
        case SUM_OF_MAGNITUDES:
            sum += fabs(value);
            break;
        case LARGEST_MAGNITUDE:
            *args->total = fmax(*args->total, isnan(value) ? INFINITY : fabs(value));
            break;
        }
    }
    *args->total += sum;
}

static void adamw(Stream *stream, const AdamwArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] + args->penalty * args->weights[i];
        double m = args->beta1 * args->first_moments[i] + (1 - args->beta1) * g;
        double v = args->beta2 * args->second_moments[i] + (1 - args->beta2) * g * g;
        double step = (m / args->correction1) / (sqrt(v / args->correction2) + args->epsilon);
        double decayed = args->weights[i] * (1 - args->rate * args->decay);
        args->weights[i] = (float)(decayed - args->rate * step);
        args->first_moments[i] = (float)m;
        args->second_moments[i] = (float)v;
    }
}

static void adadelta(Stream *stream, const AdadeltaArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] + args->penalty * args->weights[i];
        double v = args->rho * args->squared_gradients[i] + (1 - args->rho) * g * g;
        double d = g * sqrt(args->squared_steps[i] + args->epsilon) / sqrt(v + args->epsilon);
        args->weights[i] = (float)(args->weights[i] - args->rate * d);
        args->squared_gradients[i] = (float)v;
        args->squared_steps[i] =
            (float)(args->rho * args->squared_steps[i] + (1 - args->rho) * d * d);
    }
}

static void add_noise(Stream *stream, const AddNoiseArgs *args)
{
    (void)stream;
    for (size_t i = 0; i < args->count; i++) {
        args->values[i] += args->deviation * noise_at(args->key, args->first + i);
    }
}

static void novograd(Stream *stream, const NovogradArgs *args)
{
    (void)stream;
    double squares = args->squares * args->gradient_scale * args->gradient_scale;
    double v = *args->second_moment;
    v = v == 0 ? squares : args->beta2 * v + (1 - args->beta2) * squares;
    *args->second_moment = (float)v;
    for (size_t i = 0; i < args->count; i++) {
        double g = args->gradient_scale * args->gradients[i] / (sqrt(v) + args->epsilon);
        double m = args->beta1 * args->first_moments[i] + g + args->decay * args->weights[i];
        args->weights[i] = (float)(args->weights[i] - args->rate * m);
        args->first_moments[i] = (float)m;
    }
}

void reference_install_training(Kernels *kernels)
{
    kernels->cross_entropy = cross_entropy;
    kernels->softmax = softmax;
    kernels->softmax_backward = softmax_backward;
    kernels->top_k = top_k;
    kernels->reduce = reduce;
    kernels->adamw = adamw;
    kernels->adadelta = adadelta;
    kernels->add_noise = add_noise;
    kernels->novograd = novograd;
}
