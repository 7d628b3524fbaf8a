/* Depthwise convolutions over time. A strip of frames is copied, with its padding, to where it
 * fits the first-level cache; all three passes are then one loop over it, without edges. */
#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/places.h"

enum {
    WIDTH = 32,       /* channels in a strip */
    STRIP_ROWS = 128, /* of the result */
    BLOCK = 8,        /* sums in registers */
};

_Static_assert((STRIP_ROWS + DEPTHWISE_MOST_TAPS + BLOCK) * (DEPTHWISE_MOST_STEP + 1) * WIDTH <=
                   SCRATCH_FLOATS,
               "the filters and the strips fit a thread's scratch");

/* One sequence's frames in a share's channels. */
typedef struct Signal {
    const float *data;
    ptrdiff_t stride;
    int frames;
    int channels;
} Signal;

static Signal signal_of(Matrix matrix, const Spans *spans, int sequence, const Share *share)
{
    return (Signal){row_of(matrix, spans->starts[sequence]) + share->channel, matrix.stride,
                    spans->lengths[sequence], share->channels};
}

/* Fills a strip with `count` places from `first`. Frame i lies at place i * spacing, and the other
 * places hold zeros. Returns the first frame after the strip. */
static int fill_strip(float *strip, Signal signal, int spacing, int first, int count)
{
    int frame = first > 0 ? CEIL_DIV(first, spacing) : 0;
    for (int place = first; place < first + count; place++, strip += WIDTH) {
        bool filled = place == frame * spacing && frame < signal.frames;
        const float *from = filled ? signal.data + frame++ * signal.stride : NULL;
        if (filled && signal.channels == WIDTH) {
            UNROLLED
            for (int i = 0; i < WIDTH; i += LANES) {
                store(strip + i, load(from + i));
                prefetch_for_later(from + i + WIDTH); /* the channels of this thread's next share */
            }
            continue;
        }
        for (int i = 0; i < signal.channels; i += LANES) {
            store(strip + i, filled ? load_some(from + i, signal.channels - i) : splat(0));
        }
    }
    return frame;
}

/* Rows lie too far apart for the processor to foresee them. So the arithmetic on one strip asks for
 * the frames of the next, a few at a time. */
INLINE void prefetch_frames(Signal signal, int first, int count)
{
    for (int frame = MAX(first, 0); frame < MIN(first + count, signal.frames); frame++) {
        UNROLLED
        for (int i = 0; i < WIDTH; i += LINE_FLOATS) {
            prefetch(signal.data + frame * signal.stride + i);
        }
    }
}

/* sums[j] += the sum over i of a[i] * b[i * step + j * spacing], where these count rows. */
INLINE void correlate(Vector sums[BLOCK], const float *a, int count, const float *b, ptrdiff_t step,
                      ptrdiff_t spacing)
{
    for (int i = 0; i < count; i++, a += WIDTH, b += step * WIDTH) {
        Vector factor = load(a);
        UNROLLED
        for (int j = 0; j < BLOCK; j++) {
            sums[j] = multiply_add(factor, load(b + j * spacing * WIDTH), sums[j]);
        }
    }
}

/* A filter's way over a strip: tap k of row i reads place i * stride + k * step. */
typedef struct Sweep {
    const float *strip;
    int taps;
    int step;
    bool biased;
    Signal source;
    int next_frame; /* the first that is not in the strip */
} Sweep;

INLINE void sweep_strip(const Share *share, Sweep sweep, ptrdiff_t stride, Matrix y, bool add)
{
    const float *bias = share->filters + (ptrdiff_t)sweep.taps * WIDTH;
    for (int row = 0; row < y.rows; row += BLOCK) {
        prefetch_frames(sweep.source, sweep.next_frame + row * stride, BLOCK * stride);
        prefetch_frames((Signal){y.data, y.stride, y.rows}, row + 2 * BLOCK, BLOCK);
        for (int col = 0; col < y.cols; col += LANES) {
            Vector sums[BLOCK];
            UNROLLED
            for (int i = 0; i < BLOCK; i++) {
                sums[i] = sweep.biased ? load(bias + col) : splat(0);
            }
            correlate(sums, share->filters + col, sweep.taps,
                      sweep.strip + row * stride * WIDTH + col, sweep.step, stride);
            UNROLLED
            for (int i = 0; i < BLOCK; i++) {
                if (row + i < y.rows) {
                    put_some(row_of(y, row + i) + col, sums[i], y.cols - col, add);
                }
            }
        }
    }
}

static void filter_share(const DepthwiseBackwardArgs *backward, const Share *share)
{
    const DepthwiseArgs *args = &backward->forward;
    Axis time = args->time;
    Sweep sweep = {share->scratch, time.taps, time.dilation, .biased = true};
    for (int row = share->first_row; row < share->end_row;) {
        Run run = run_from(&args->y_spans, row, MIN(STRIP_ROWS, share->end_row - row));
        sweep.source = signal_of(args->x, &args->x_spans, run.sequence, share);
        sweep.next_frame =
            fill_strip(share->scratch, sweep.source, 1, run.frame * time.stride - time.before,
                       ROUND_UP(run.rows, BLOCK) * time.stride + (time.taps - 1) * time.dilation);
        Matrix y = window(args->y, row, share->channel, run.rows, share->channels);
        if (time.stride == 1) { /* then the addresses are constants */
            sweep_strip(share, sweep, 1, y, false);
        } else {
            sweep_strip(share, sweep, time.stride, y, false);
        }
        row += run.rows;
    }
}

/* The filter runs backwards over dy, which is spread out to the frames of x. */
static void input_gradient_share(const DepthwiseBackwardArgs *args, const Share *share)
{
    Axis time = args->forward.time;
    int reach = (time.taps - 1) * time.dilation;
    Sweep sweep = {share->scratch + (ptrdiff_t)reach * WIDTH, time.taps, -time.dilation};
    for (int row = share->first_row; row < share->end_row;) {
        Run run = run_from(&args->forward.x_spans, row, MIN(STRIP_ROWS, share->end_row - row));
        sweep.source = signal_of(args->dy, &args->forward.y_spans, run.sequence, share);
        sweep.next_frame =
            fill_strip(share->scratch, sweep.source, time.stride, run.frame + time.before - reach,
                       ROUND_UP(run.rows, BLOCK) + reach);
        Matrix dx = window(args->dx.matrix, row, share->channel, run.rows, share->channels);
        sweep_strip(share, sweep, 1, dx, args->dx.add);
        row += run.rows;
    }
}

INLINE void add_tap_gradients(const Share *share, Axis time, ptrdiff_t dilation, const float *x,
                              const float *dy, int rows)
{
    for (int col = 0; col < share->channels; col += LANES) {
        for (ptrdiff_t tap = 0; tap < time.taps; tap += BLOCK) {
            Vector sums[BLOCK] = {0};
            correlate(sums, dy + col, rows, x + tap * dilation * WIDTH + col, time.stride,
                      dilation);
            UNROLLED
            for (int i = 0; i < BLOCK; i++) {
                if (tap + i < time.taps) {
                    put_some(share->filters + (tap + i) * WIDTH + col, sums[i], LANES, true);
                }
            }
        }
    }
}

static void add_bias_gradient(const Share *share, int taps, const float *dy, int rows)
{
    for (int col = 0; col < share->channels; col += LANES) {
        Vector sum = splat(0);
        for (ptrdiff_t row = 0; row < rows; row++) {
            sum += load(dy + row * WIDTH + col);
        }
        put_some(share->filters + (ptrdiff_t)taps * WIDTH + col, sum, LANES, true);
    }
}

static void filter_gradient_share(const DepthwiseBackwardArgs *args, const Share *share)
{
    const DepthwiseArgs *forward = &args->forward;
    Axis time = forward->time;
    float *dy = share->scratch;
    float *x = dy + (ptrdiff_t)STRIP_ROWS * WIDTH;
    for (int row = share->first_row; row < share->end_row;) {
        Run run = run_from(&forward->y_spans, row, MIN(STRIP_ROWS, share->end_row - row));
        fill_strip(dy, signal_of(args->dy, &forward->y_spans, run.sequence, share), 1, run.frame,
                   run.rows);
        fill_strip(x, signal_of(forward->x, &forward->x_spans, run.sequence, share), 1,
                   run.frame * time.stride - time.before,
                   run.rows * time.stride + (ROUND_UP(time.taps, BLOCK) - 1) * time.dilation);
        if (time.dilation == 1) { /* then the addresses are constants */
            add_tap_gradients(share, time, 1, x, dy, run.rows);
        } else {
            add_tap_gradients(share, time, time.dilation, x, dy, run.rows);
        }
        if (args->dbias.matrix.data) {
            add_bias_gradient(share, time.taps, dy, run.rows);
        }
        row += run.rows;
    }
}

const Method LEVELED(along_time) = {WIDTH, filter_share, input_gradient_share,
                                    filter_gradient_share};
