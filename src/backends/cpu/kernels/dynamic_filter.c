/* Filters that differ from row to row. A task takes whole rows. */
#include <string.h>

#include "backends/cpu/kernels/logits.h"
#include "backends/cpu/kernels/places.h"

enum { TASK_ROWS = 16, CHAINS = 4 };

_Static_assert(FILTER_MOST_COLS + 2 * FILTER_MOST_TAPS <= SCRATCH_FLOATS, "a padded row fits");

typedef void RowTask(const void *args, int row, float *scratch);

typedef struct Pass {
    const Stream *stream;
    int rows;
    RowTask *task;
    const void *args;
} Pass;

static void run_some(const void *context, int task, int thread)
{
    const Pass *pass = context;
    for (int row = task * TASK_ROWS; row < MIN((task + 1) * TASK_ROWS, pass->rows); row++) {
        pass->task(pass->args, row, thread_scratch(pass->stream, thread));
    }
}

static void run_rows(const Stream *stream, int rows, double cycles_each, RowTask *task,
                     const void *args)
{
    Pass pass = {stream, rows, task, args};
    run_tasks(stream, threads_for(stream, rows * cycles_each), CEIL_DIV(rows, TASK_ROWS), run_some,
              &pass);
}

static UsedTaps taps_of_row(FilterForm form, const FilterRows *rows, int row)
{
    return taps_in_time(&form, rows, run_from(&rows->weights, row, 1).sequence, row);
}

static void softmax_row(const void *context, int row, float *scratch)
{
    const FilterSoftmaxArgs *args = context;
    UsedTaps used = taps_of_row(args->form, &args->rows, row);
    memset(row_of(args->weights, row), 0, args->weights.cols * sizeof(float));
    for (int first = used.first; first < args->weights.cols; first += args->form.taps) {
        Logits logits = {.values = row_of(args->logits, row) + first, .end = used.count};
        float scale = (float)(1 / sum_exponentials(logits, largest_logit(logits), scratch));
        for (int i = 0; i < used.count; i += LANES) {
            store_some(row_of(args->weights, row) + first + i,
                       load_some(scratch + i, used.count - i) * scale, used.count - i);
        }
    }
}

static void filter_softmax(Stream *stream, const FilterSoftmaxArgs *args)
{
    run_rows(stream, args->weights.rows, 2.0 * args->weights.cols, softmax_row, args);
}

/* `count` runs of values, each `step` after the one before. */
typedef struct Runs {
    const float *first;
    ptrdiff_t step;
    int count;
} Runs;

/* What the used taps of a row read, for its first column. Across, they read a padded copy. */
static Runs sources_of(FilterForm form, const FilterRows *rows, Matrix x, int row, float *scratch,
                       int *first_tap)
{
    if (form.across) {
        memset(scratch, 0, form.before * sizeof(float));
        memcpy(scratch + form.before, row_of(x, row), x.cols * sizeof(float));
        memset(scratch + form.before + x.cols, 0, form.after * sizeof(float));
        *first_tap = 0;
        return (Runs){scratch, 1, form.before + 1 + form.after};
    }
    UsedTaps used = taps_of_row(form, rows, row);
    *first_tap = used.first;
    return (Runs){row_of(x, used.source), x.stride, used.count};
}

/* Columns `col` to `end` - 1 of y = those of `start`, or zeros, plus the runs times their weights.
 */
static void mix(float *y, const float *start, int col, int end, Runs runs, const float *weights,
                ptrdiff_t weight_step)
{
    for (; col + CHAINS * LANES <= end; col += CHAINS * LANES) {
        Vector sums[CHAINS];
        UNROLLED
        for (ptrdiff_t c = 0; c < CHAINS; c++) {
            sums[c] = start ? load(start + col + c * LANES) : splat(0);
        }
        for (int i = 0; i < runs.count; i++) {
            const float *run = runs.first + i * runs.step + col;
            UNROLLED
            for (ptrdiff_t c = 0; c < CHAINS; c++) {
                sums[c] =
                    multiply_add(splat(weights[i * weight_step]), load(run + c * LANES), sums[c]);
            }
        }
        UNROLLED
        for (ptrdiff_t c = 0; c < CHAINS; c++) {
            store(y + col + c * LANES, sums[c]);
        }
    }
    for (; col < end; col += LANES) {
        Vector sum = start ? load_some(start + col, end - col) : splat(0);
        for (int i = 0; i < runs.count; i++) {
            Vector values = load_some(runs.first + i * runs.step + col, end - col);
            sum = multiply_add(splat(weights[i * weight_step]), values, sum);
        }
        store_some(y + col, sum, end - col);
    }
}

static void filter_row(const void *context, int row, float *scratch)
{
    const DynamicFilterArgs *args = context;
    FilterForm form = args->form;
    int width = args->y.cols / form.heads;
    int tap = 0;
    Runs runs = sources_of(form, &args->rows, args->x, row, scratch, &tap);
    for (int head = 0; head < form.heads; head++, tap += form.taps) {
        mix(row_of(args->y, row), args->bias, head * width, (head + 1) * width, runs,
            row_of(args->weights, row) + tap, 1);
    }
}

static double cycles_of_row(const DynamicFilterArgs *args)
{
    return (double)args->x.cols * (args->form.before + 1 + args->form.after) / LANES;
}

static void dynamic_filter(Stream *stream, const DynamicFilterArgs *args)
{
    run_rows(stream, args->y.rows, cycles_of_row(args), filter_row, args);
}

/* Each later reader has an earlier tap and, in time, the next row of weights. */
static void find_dx(const DynamicFilterBackwardArgs *args, int row, float *scratch)
{
    const DynamicFilterArgs *forward = &args->forward;
    FilterForm form = forward->form;
    int width = args->dy.cols / form.heads;
    int skipped = 0;
    Runs readers =
        sources_of(filter_reversed(form), &forward->rows, args->dy, row, scratch, &skipped);
    int first_reader = form.across ? row : row - form.after + skipped;
    const float *weights =
        row_of(forward->weights, first_reader) + form.before + form.after - skipped;
    ptrdiff_t step = form.across ? -1 : forward->weights.stride - 1;
    float *dx = row_of(args->dx.matrix, row);
    for (int head = 0; head < form.heads; head++, weights += form.taps) {
        mix(dx, args->dx.add ? dx : NULL, head * width, (head + 1) * width, readers, weights, step);
    }
}

static void find_dweights(const DynamicFilterBackwardArgs *args, int row, float *scratch)
{
    const DynamicFilterArgs *forward = &args->forward;
    FilterForm form = forward->form;
    int width = args->dy.cols / form.heads;
    int tap = 0;
    Runs runs = sources_of(form, &forward->rows, forward->x, row, scratch, &tap);
    const float *dy = row_of(args->dy, row);
    float *dweights = row_of(args->dweights.matrix, row);
    if (!args->dweights.add) {
        memset(dweights, 0, forward->weights.cols * sizeof(float));
    }
    for (int end = width; tap < forward->weights.cols; end += width, tap += form.taps) {
        for (int i = 0; i < runs.count; i++) {
            const float *run = runs.first + i * runs.step;
            Vector sum = splat(0);
            for (int col = end - width; col < end; col += LANES) {
                sum = multiply_add(load_some(dy + col, end - col), load_some(run + col, end - col),
                                   sum);
            }
            dweights[tap + i] += sum_of_lanes(sum);
        }
    }
}

static void filter_row_backward(const void *context, int row, float *scratch)
{
    const DynamicFilterBackwardArgs *args = context;
    if (args->dx.matrix.data) {
        find_dx(args, row, scratch);
    }
    if (args->dweights.matrix.data) {
        find_dweights(args, row, scratch);
    }
}

static void dynamic_filter_backward(Stream *stream, const DynamicFilterBackwardArgs *args)
{
    run_rows(stream, args->dy.rows, 3 * cycles_of_row(&args->forward), filter_row_backward, args);
}

void LEVELED(install_dynamic_filter)(Kernels *kernels)
{
    kernels->filter_softmax = filter_softmax;
    kernels->dynamic_filter = dynamic_filter;
    kernels->dynamic_filter_backward = dynamic_filter_backward;
}
