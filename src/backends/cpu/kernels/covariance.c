/* The complex kernels that run along a sequence's frames. A task takes one band after another,
 * and widens a run of its frames at a time into rows that lie close together. */
#include <string.h>

#include "backends/cpu/kernels/pairs.h"

typedef struct Bands {
    const Stream *stream;
    int bins;
    BandTask *task;
    const void *args;
} Bands;

/* Of a task: whole cache lines, so that threads seldom share one. */
enum { SLAB_BINS = 2 * LINE_FLOATS };

static void run_slab(const void *context, int number, int thread)
{
    const Bands *bands = context;
    int each = CEIL_DIV(bands->bins, SLAB_BINS);
    int first = number % each * SLAB_BINS;
    for (int bin = first; bin < MIN(first + SLAB_BINS, bands->bins); bin += PAIRS) {
        bands->task(bands->args, (Band){number / each, bin, MIN(PAIRS, bands->bins - bin)},
                    (Pairs *)thread_scratch(bands->stream, thread));
    }
}

void LEVELED(run_bands)(const Stream *stream, BinMatrices shape, double cycles_each, BandTask *task,
                        const void *args)
{
    double cycles = cycles_each * shape.count * shape.bins / PAIRS;
    Bands bands = {stream, shape.bins, task, args};
    run_tasks(stream, threads_for(stream, cycles), shape.count * CEIL_DIV(shape.bins, SLAB_BINS),
              run_slab, &bands);
}

enum {
    RUN = 64,                  /* frames */
    RUN_ROOM = 6 * STACK_MOST, /* vectors of scratch for a stack's run */
    GROUP = 4,                 /* sums that grow side by side */
};
_Static_assert((size_t)4 * RUN_ROOM * sizeof(Pairs) <= SCRATCH_FLOATS * sizeof(float),
               "two stacks and the weights must fit");

static int run_length(Stack stack)
{
    return MIN(RUN, RUN_ROOM / stack.channels - stack.taps - GROUP);
}

/* The stacks of a run of frames. Later frames lie first, so that a frame's stack is one stretch. */
typedef struct Run {
    const Pairs *first;
    ptrdiff_t step; /* to the next frame's stack */
} Run;

INLINE const Pairs *stack_at(Run run, int frame)
{
    return run.first + frame * run.step;
}

/* Frames `first` to first + count - 1, and then stacks to fill a group, which are not to be used.
 */
static Run widen_run(Stack stack, const Spans *spans, Band band, int first, int count, Pairs *room)
{
    ptrdiff_t channel_floats = stack.spectrum.cols / stack.channels;
    int last = ROUND_UP(count, GROUP) - 1;
    int start = spans->starts[band.sequence];
    Pairs *to = room;
    for (int frame = last; frame > -stack.taps; frame--, to += stack.channels) {
        int source = first + frame - stack.delay;
        if (frame >= count || source < 0) {
            memset(to, 0, stack.channels * sizeof *to);
            continue;
        }
        const float *from = row_of(stack.spectrum, start + source);
        for (int channel = 0; channel < stack.channels; channel++, from += channel_floats) {
            to[channel] = load_band(from, band);
            /* For a later band, into the second-level cache. */
            __builtin_prefetch(from + (ptrdiff_t)2 * (band.bin + LINE_FLOATS), 0, 2);
        }
    }
    return (Run){room + (ptrdiff_t)last * stack.channels, -stack.channels};
}

static bool same_stack(Stack a, Stack b)
{
    return a.spectrum.data == b.spectrum.data && a.channels == b.channels && a.taps == b.taps &&
           a.delay == b.delay;
}

/* The two stacks of a covariance, over a run. */
typedef struct Sides {
    Run left;
    Run right;
    int count;
} Sides;

static Sides widen_sides(const CovarianceArgs *args, Band band, int first, Pairs *scratch)
{
    int most = MIN(run_length(args->left), run_length(args->right));
    Sides sides = {.count = MIN(most, args->spans.lengths[band.sequence] - first)};
    sides.left = widen_run(args->left, &args->spans, band, first, sides.count, scratch);
    sides.right =
        same_stack(args->left, args->right)
            ? sides.left
            : widen_run(args->right, &args->spans, band, first, sides.count, scratch + RUN_ROOM);
    return sides;
}

static double factor_of(const CovarianceArgs *args, Band band)
{
    return args->mean ? 1.0 / MAX(args->spans.lengths[band.sequence], 1) : 1;
}

/* Adds a run's terms to `width` elements of a row of y. */
INLINE void add_terms(BinMatrices y, Band band, const Sides *sides, const Pairs *weights, int row,
                      int col, int width)
{
    PairSum sums[GROUP] = {0};
    for (int frame = 0; frame < sides->count; frame++) {
        Pairs left = weights[frame] * stack_at(sides->left, frame)[row];
        UNROLLED
        for (int i = 0; i < width; i++) {
            add_product(&sums[i], left, stack_at(sides->right, frame)[col + i]);
        }
    }
    UNROLLED
    for (int i = 0; i < width; i++) {
        put_entry((BinGradient){y, true}, band, row, col + i, total(sums[i]));
    }
}

static void covariance_band(const void *context, Band band, Pairs *scratch)
{
    const CovarianceArgs *args = context;
    BinMatrices y = args->y;
    bool hermitian = same_stack(args->left, args->right);
    for (int i = 0; i < y.rows * y.cols; i++) {
        set_entry(y, band, 0, i, (Pairs){0});
    }
    Pairs *weights = scratch + (ptrdiff_t)2 * RUN_ROOM;
    double factor = factor_of(args, band);
    for (int first = args->first; first < args->spans.lengths[band.sequence];) {
        Sides sides = widen_sides(args, band, first, scratch);
        int start = args->spans.starts[band.sequence] + first;
        for (int frame = 0; frame < sides.count; frame++) {
            weights[frame] =
                args->weights.data
                    ? factor * load_real_band(row_of(args->weights, start + frame), band)
                    : factor + (Pairs){0};
        }
        for (int row = 0; row < y.rows; row++) {
            int needed = hermitian ? row + 1 : y.cols;
            int col = 0;
            for (; col < needed && col + GROUP <= y.cols; col += GROUP) {
                add_terms(y, band, &sides, weights, row, col, GROUP);
            }
            for (; col < needed; col++) {
                add_terms(y, band, &sides, weights, row, col, 1);
            }
        }
        first += sides.count;
    }
    for (int row = 0; row < y.rows && hermitian; row++) {
        for (int col = row + 1; col < y.cols; col++) {
            set_entry(y, band, row, col, conjugate(entry_of(y, band, col, row)));
        }
    }
}

static double cycles_of(const Spans *spans, BinMatrices matrices)
{
    return spans->longest * (matrices.rows * (matrices.cols + 4.0));
}

static void covariance(Stream *stream, const CovarianceArgs *args)
{
    LEVELED(run_bands)(stream, args->y, cycles_of(&args->spans, args->y), covariance_band, args);
}

/* For each frame of a run, one column of matrices^H times its stack. */
static void apply_column(BinMatrices matrices, Band band, int col, Run run, int count,
                         Pairs *results)
{
    Pairs *column = results + RUN;
    for (int row = 0; row < matrices.rows; row++) {
        column[row] = entry_of(matrices, band, row, col);
    }
    for (int frame = 0; frame < count; frame += GROUP) {
        PairSum sums[GROUP] = {0};
        for (int row = 0; row < matrices.rows; row++) {
            UNROLLED
            for (int i = 0; i < GROUP; i++) {
                add_product(&sums[i], column[row], stack_at(run, frame + i)[row]);
            }
        }
        UNROLLED
        for (int i = 0; i < GROUP; i++) {
            results[frame + i] = conjugate(total(sums[i]));
        }
    }
}

static void put_real_band(Gradient to, int row, Band band, Pairs value)
{
    float *target = row_of(to.matrix, row) + band.bin;
    for (int i = 0; i < band.count; i++) {
        target[i] = (float)(to.add ? target[i] + value[2 * i] : value[2 * i]);
    }
}

static void covariance_band_backward(const void *context, Band band, Pairs *scratch)
{
    const CovarianceBackwardArgs *args = context;
    const CovarianceArgs *forward = &args->forward;
    int start = forward->spans.starts[band.sequence];
    int length = forward->spans.lengths[band.sequence];
    for (int frame = 0; frame < MIN(forward->first, length); frame++) {
        put_real_band(args->dweights, start + frame, band, (Pairs){0});
    }
    Pairs *sums = scratch + (ptrdiff_t)2 * RUN_ROOM;
    Pairs *filtered = sums + RUN;
    double factor = factor_of(forward, band);
    for (int first = forward->first; first < length;) {
        Sides sides = widen_sides(forward, band, first, scratch);
        for (int frame = 0; frame < sides.count; frame++) {
            sums[frame] = (Pairs){0};
        }
        for (int col = 0; col < args->dy.cols; col++) {
            apply_column(args->dy, band, col, sides.left, sides.count, filtered);
            for (int frame = 0; frame < sides.count; frame++) {
                sums[frame] += dot_twice(filtered[frame], stack_at(sides.right, frame)[col]);
            }
        }
        for (int frame = 0; frame < sides.count; frame++) {
            put_real_band(args->dweights, start + first + frame, band, factor * sums[frame]);
        }
        first += sides.count;
    }
}

static void covariance_backward(Stream *stream, const CovarianceBackwardArgs *args)
{
    double cycles = cycles_of(&args->forward.spans, args->dy);
    LEVELED(run_bands)(stream, args->dy, cycles, covariance_band_backward, args);
}

static void filter_band(const void *context, Band band, Pairs *scratch)
{
    const FilterArgs *args = context;
    int start = args->spans.starts[band.sequence];
    int length = args->spans.lengths[band.sequence];
    int most = run_length(args->x);
    Pairs *filtered = scratch + RUN_ROOM;
    for (int first = 0; first < length; first += most) {
        int count = MIN(most, length - first);
        Run run = widen_run(args->x, &args->spans, band, first, count, scratch);
        for (int col = 0; col < args->filters.cols; col++) {
            apply_column(args->filters, band, col, run, count, filtered);
            ptrdiff_t channel = (ptrdiff_t)2 * col * args->filters.bins;
            for (int frame = 0; frame < count; frame++) {
                store_band(row_of(args->y, start + first + frame) + channel, band, filtered[frame]);
            }
        }
    }
}

static void filter(Stream *stream, const FilterArgs *args)
{
    double cycles = cycles_of(&args->spans, args->filters);
    LEVELED(run_bands)(stream, args->filters, cycles, filter_band, args);
}

void LEVELED(install_covariance)(Kernels *kernels)
{
    kernels->covariance = covariance;
    kernels->covariance_backward = covariance_backward;
    kernels->filter = filter;
}
