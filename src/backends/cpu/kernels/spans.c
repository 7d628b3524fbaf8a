/* The small kernels of a recurrent decoder's attention. A task takes whole queries. */
#include <string.h>

#include "backends/cpu/kernels/places.h"

/* One pass of a kernel over its queries. */
typedef void ViewTask(const void *args, View view);

typedef struct Pass {
    const Views *views;
    ViewTask *task;
    const void *args;
} Pass;

static void run_some(const void *context, int begin, int end)
{
    const Pass *pass = context;
    for (int query = begin; query < end; query++) {
        pass->task(pass->args, view_of(pass->views, query));
    }
}

static void run_views(const Stream *stream, const Views *views, double cycles_a_place,
                      ViewTask *task, const void *args)
{
    Pass pass = {views, task, args};
    run_ranges(stream, views->count, views->longest * cycles_a_place, run_some, &pass);
}

static void dot_view(const void *context, View view)
{
    const SpanProductArgs args = *(const SpanProductArgs *)context;
    const float *query = row_of(args.by_query, view.query);
    int cols = args.by_query.cols;
    for (int i = 0; i < view.length; i++) {
        const float *frame = row_of(args.by_frame, view.frame + i);
        Vector sum = splat(0);
        for (int col = 0; col < cols; col += LANES) {
            int left = cols - col;
            sum = multiply_add(load_some(query + col, left), load_some(frame + col, left), sum);
        }
        put_one((Gradient){args.by_place, args.add}, view.place + i, 0, sum_of_lanes(sum));
    }
}

static void span_dots(Stream *stream, const SpanProductArgs *args)
{
    run_views(stream, &args->views, args->by_query.cols / 2.0, dot_view, args);
}

/* to = factor * from, or that is added. */
INLINE void put_multiple(float *to, float factor, const float *from, int cols, bool add)
{
    for (int col = 0; col < cols; col += LANES) {
        put_some(to + col, factor * load_some(from + col, cols - col), cols - col, add);
    }
}

static void sum_view(const void *context, View view)
{
    const SpanProductArgs args = *(const SpanProductArgs *)context;
    for (int i = 0; i < view.length; i++) {
        put_multiple(row_of(args.by_query, view.query), *row_of(args.by_place, view.place + i),
                     row_of(args.by_frame, view.frame + i), args.by_query.cols, args.add || i > 0);
    }
}

static void span_sums(Stream *stream, const SpanProductArgs *args)
{
    run_views(stream, &args->views, args->by_query.cols / 2.0, sum_view, args);
}

static void spread_view(const void *context, View view)
{
    const SpanProductArgs args = *(const SpanProductArgs *)context;
    for (int i = 0; i < view.length; i++) {
        put_multiple(row_of(args.by_frame, view.frame + i), *row_of(args.by_place, view.place + i),
                     row_of(args.by_query, view.query), args.by_query.cols, args.add);
    }
}

static void span_spread(Stream *stream, const SpanProductArgs *args)
{
    run_views(stream, &args->views, args->by_query.cols / 2.0, spread_view, args);
}

/* The first place with the largest of a column, or with a NaN. */
static int place_of_largest(Matrix x, View view, int col)
{
    int best = view.place;
    float largest = row_of(x, best)[col];
    for (int place = best + 1; place < view.place + view.length && !isnan(largest); place++) {
        if (!(row_of(x, place)[col] <= largest)) {
            best = place;
            largest = row_of(x, place)[col];
        }
    }
    return best;
}

static void softmax_view(const void *context, View view)
{
    const SpanSoftmaxArgs args = *(const SpanSoftmaxArgs *)context;
    int end = view.place + view.length;
    float largest = *row_of(args.x, place_of_largest(args.x, view, 0));
    double sum = 0;
    for (int place = view.place; place < end; place++) {
        *row_of(args.y, place) = expf(args.scale * (*row_of(args.x, place) - largest));
        sum += *row_of(args.y, place);
    }
    for (int place = view.place; place < end; place++) {
        *row_of(args.y, place) /= (float)sum;
    }
}

static void span_softmax(Stream *stream, const SpanSoftmaxArgs *args)
{
    run_views(stream, &args->views, 20, softmax_view, args);
}

static void softmax_view_backward(const void *context, View view)
{
    const SpanSoftmaxBackwardArgs *args = context;
    Matrix y = args->forward.y;
    int end = view.place + view.length;
    double mean = 0;
    for (int place = view.place; place < end; place++) {
        mean += *row_of(y, place) * *row_of(args->dy, place);
    }
    for (int place = view.place; place < end; place++) {
        float *gradient = row_of(args->dy, place);
        *gradient = args->forward.scale * *row_of(y, place) * (*gradient - (float)mean);
    }
}

static void span_softmax_backward(Stream *stream, const SpanSoftmaxBackwardArgs *args)
{
    run_views(stream, &args->forward.views, 6, softmax_view_backward, args);
}

static void maximise_view(const void *context, View view)
{
    const SpanMaximaArgs *args = context;
    for (int col = 0; col < args->x.cols; col++) {
        int best = place_of_largest(args->x, view, col);
        row_of(args->y, view.query)[col] = row_of(args->x, best)[col];
    }
}

static void span_maxima(Stream *stream, const SpanMaximaArgs *args)
{
    run_views(stream, &args->views, 2.0 * args->x.cols, maximise_view, args);
}

static void maximise_view_backward(const void *context, View view)
{
    const SpanMaximaBackwardArgs *args = context;
    for (int col = 0; col < args->dy.cols; col++) {
        int best = place_of_largest(args->forward.x, view, col);
        for (int place = view.place; place < view.place + view.length; place++) {
            put_one(args->dx, place, col, place == best ? row_of(args->dy, view.query)[col] : 0);
        }
    }
}

static void span_maxima_backward(Stream *stream, const SpanMaximaBackwardArgs *args)
{
    run_views(stream, &args->forward.views, 4.0 * args->dy.cols, maximise_view_backward, args);
}

/* The part of one column's window that lies within the span. */
typedef struct Overlap {
    float *window;
    float *x;
    int count;
} Overlap;

INLINE Overlap overlap_of(const SpanWindowsArgs *args, View view, int i, int col)
{
    int first = MAX(i - args->reach, 0);
    int tap = col * (2 * args->reach + 1) + first - i + args->reach;
    return (Overlap){row_of(args->windows, view.place + i) + tap,
                     row_of(args->x, view.place + first) + col,
                     MIN(i + args->reach + 1, view.length) - first};
}

static void unfold_view(const void *context, View view)
{
    const SpanWindowsArgs args = *(const SpanWindowsArgs *)context;
    for (int i = 0; i < view.length; i++) {
        memset(row_of(args.windows, view.place + i), 0, args.windows.cols * sizeof(float));
        for (int col = 0; col < args.x.cols; col++) {
            Overlap overlap = overlap_of(&args, view, i, col);
            for (ptrdiff_t tap = 0; tap < overlap.count; tap++) {
                overlap.window[tap] = overlap.x[tap * args.x.stride];
            }
        }
    }
}

static void span_unfold(Stream *stream, const SpanWindowsArgs *args)
{
    run_views(stream, &args->views, args->windows.cols, unfold_view, args);
}

static void fold_view(const void *context, View view)
{
    const SpanWindowsArgs args = *(const SpanWindowsArgs *)context;
    for (int i = 0; i < view.length && !args.add; i++) {
        memset(row_of(args.x, view.place + i), 0, args.x.cols * sizeof(float));
    }
    for (int i = 0; i < view.length; i++) {
        for (int col = 0; col < args.x.cols; col++) {
            Overlap overlap = overlap_of(&args, view, i, col);
            for (ptrdiff_t tap = 0; tap < overlap.count; tap++) {
                overlap.x[tap * args.x.stride] += overlap.window[tap];
            }
        }
    }
}

static void span_fold(Stream *stream, const SpanWindowsArgs *args)
{
    run_views(stream, &args->views, args->windows.cols, fold_view, args);
}

void LEVELED(install_spans)(Kernels *kernels)
{
    kernels->span_dots = span_dots;
    kernels->span_sums = span_sums;
    kernels->span_spread = span_spread;
    kernels->span_softmax = span_softmax;
    kernels->span_softmax_backward = span_softmax_backward;
    kernels->span_maxima = span_maxima;
    kernels->span_maxima_backward = span_maxima_backward;
    kernels->span_unfold = span_unfold;
    kernels->span_fold = span_fold;
}
