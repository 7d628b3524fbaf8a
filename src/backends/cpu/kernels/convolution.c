/* Depthwise convolutions: cutting a pass into shares, and turning filters to channels last. */
#include "backends/cpu/kernels/convolution.h"

#include <string.h>

#include "backends/cpu/kernels/places.h"
#include "backends/cpu/kernels/product.h"

/* A share has enough work to pay for its filters. */
enum { LEAST_PLACES = 384 };

typedef struct Pass {
    const Stream *stream;
    const DepthwiseBackwardArgs *args;
    int width;
    ShareTask *task;
    int rows;
    bool sums; /* the task leaves gradients in its filters */
    int parts; /* of the rows; the thread count has no say, because it orders the sums */
} Pass;

/* Where a part leaves the sums for one tap, or for the bias. */
static float *partial_sums(const Pass *pass, int part, int tap)
{
    Matrix weight = pass->args->forward.weight;
    ptrdiff_t row = (ptrdiff_t)part * (weight.cols + 1) + tap;
    return (float *)pass->args->workspace + row * weight.rows;
}

static void pack_filters(const DepthwiseArgs *args, const Share *share, ptrdiff_t width)
{
    int taps = args->weight.cols;
    Matrix weights = window(args->weight, share->channel, 0, share->channels, taps);
    pack_transposed(weights, share->filters, (int)width);
    if (args->bias) {
        memcpy(share->filters + taps * width, args->bias + share->channel,
               sizeof(float) * share->channels);
    }
}

static void run_share(const void *context, int task, int thread)
{
    const Pass *pass = context;
    Matrix weight = pass->args->forward.weight;
    ptrdiff_t width = pass->width;
    int groups = CEIL_DIV(weight.rows, pass->width);
    int part = task / groups;
    Share share = {
        .first_row = cut(pass->rows, 1, part, pass->parts),
        .end_row = cut(pass->rows, 1, part + 1, pass->parts),
        .channel = task % groups * pass->width,
        .filters = thread_scratch(pass->stream, thread),
    };
    share.channels = MIN(pass->width, weight.rows - share.channel);
    share.scratch = share.filters + (weight.cols + 1) * width;
    memset(share.filters, 0, sizeof(float) * (weight.cols + 1) * width);
    if (!pass->sums) {
        pack_filters(&pass->args->forward, &share, width);
    }
    pass->task(pass->args, &share);
    for (int tap = 0; tap <= weight.cols && pass->sums; tap++) {
        memcpy(partial_sums(pass, part, tap) + share.channel, share.filters + tap * width,
               sizeof(float) * share.channels);
    }
}

/* Covers the rows of `walked`, and fills in the pass's parts. */
static void run_pass(Pass *pass, ShareTask *task, Matrix walked)
{
    Matrix weight = pass->args->forward.weight;
    double elements = (double)walked.rows * walked.cols;
    pass->task = task;
    pass->rows = walked.rows;
    pass->parts = (int)MIN(DEPTHWISE_MOST_PARTS, elements / weight.rows / LEAST_PLACES + 1);
    run_tasks(pass->stream, threads_for(pass->stream, elements * weight.cols / LANES),
              pass->parts * CEIL_DIV(weight.rows, pass->width), run_share, pass);
}

/* Adds up the parts for some vectors of channels. */
static void put_filter_gradients(const void *context, int begin, int end)
{
    const Pass *pass = context;
    Matrix weight = pass->args->forward.weight;
    for (int channel = begin * LANES; channel < end * LANES; channel += LANES) {
        int left = weight.rows - channel;
        for (int tap = 0; tap <= weight.cols; tap++) {
            Vector sum = splat(0);
            for (int part = 0; part < pass->parts; part++) {
                sum += load_some(partial_sums(pass, part, tap) + channel, left);
            }
            for (int lane = 0; lane < MIN(LANES, left); lane++) {
                if (tap < weight.cols) {
                    put_one(pass->args->dweight, channel + lane, tap, sum[lane]);
                } else {
                    put_one(pass->args->dbias, 0, channel + lane, sum[lane]);
                }
            }
        }
    }
}

static const Method *method_for(const DepthwiseArgs *args)
{
    int channels = args->weight.rows;
    bool one_band = args->x.cols == channels && args->y.cols == channels && args->band.taps == 1 &&
                    args->band.before == 0;
    return one_band && !args->one_input ? &LEVELED(along_time) : &LEVELED(over_bands);
}

static void depthwise(Stream *stream, const DepthwiseArgs *args)
{
    const Method *method = method_for(args);
    DepthwiseBackwardArgs only_forward = {*args};
    Pass pass = {stream, &only_forward, method->width};
    run_pass(&pass, method->forward, args->y);
}

static void depthwise_backward(Stream *stream, const DepthwiseBackwardArgs *args)
{
    const Method *method = method_for(&args->forward);
    Pass pass = {stream, args, method->width};
    if (args->dweight.matrix.data || args->dbias.matrix.data) {
        Matrix weight = args->forward.weight;
        pass.sums = true;
        run_pass(&pass, method->filter_gradient, args->dy);
        run_ranges(stream, CEIL_DIV(weight.rows, LANES), weight.cols * (2.0 * LANES + pass.parts),
                   put_filter_gradients, &pass);
    }
    if (args->dx.matrix.data) {
        pass.sums = false;
        run_pass(&pass, method->input_gradient, args->dx.matrix);
    }
}

void LEVELED(install_convolution)(Kernels *kernels)
{
    kernels->depthwise = depthwise;
    kernels->depthwise_backward = depthwise_backward;
}
