/* Attention for one step of a recurrent decoder. */
#include <math.h>

#include "backends/reference/kernels.h"

static void span_dots(Stream *stream, const SpanProductArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int i = 0; i < view.length; i++) {
            double sum = 0;
            for (int col = 0; col < args->by_query.cols; col++) {
                sum += get(args->by_query, query, col) * get(args->by_frame, view.frame + i, col);
            }
            put((Gradient){args->by_place, args->add}, view.place + i, 0, sum);
        }
    }
}

static void span_sums(Stream *stream, const SpanProductArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int col = 0; col < args->by_query.cols; col++) {
            double sum = 0;
            for (int i = 0; i < view.length; i++) {
                sum += get(args->by_place, view.place + i, 0) *
                       get(args->by_frame, view.frame + i, col);
            }
            put((Gradient){args->by_query, args->add}, query, col, sum);
        }
    }
}

static void span_spread(Stream *stream, const SpanProductArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int i = 0; i < view.length; i++) {
            for (int col = 0; col < args->by_query.cols; col++) {
                put((Gradient){args->by_frame, args->add}, view.frame + i, col,
                    get(args->by_place, view.place + i, 0) * get(args->by_query, query, col));
            }
        }
    }
}

/* The first place with the largest of a column, or with a NaN. */
static int place_of_largest(Matrix x, View view, int col)
{
    int best = view.place;
    for (int place = best + 1; place < view.place + view.length; place++) {
        if (!isnan(get(x, best, col)) && !(get(x, place, col) <= get(x, best, col))) {
            best = place;
        }
    }
    return best;
}

static void span_softmax(Stream *stream, const SpanSoftmaxArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        int end = view.place + view.length;
        double largest = get(args->x, place_of_largest(args->x, view, 0), 0);
        double sum = 0;
        for (int place = view.place; place < end; place++) {
            sum += exp(args->scale * (get(args->x, place, 0) - largest));
        }
        for (int place = view.place; place < end; place++) {
            set(args->y, place, 0, exp(args->scale * (get(args->x, place, 0) - largest)) / sum);
        }
    }
}

static void span_softmax_backward(Stream *stream, const SpanSoftmaxBackwardArgs *args)
{
    (void)stream;
    const SpanSoftmaxArgs *forward = &args->forward;
    for (int query = 0; query < forward->views.count; query++) {
        View view = view_of(&forward->views, query);
        int end = view.place + view.length;
        double mean = 0;
        for (int place = view.place; place < end; place++) {
            mean += get(forward->y, place, 0) * get(args->dy, place, 0);
        }
        for (int place = view.place; place < end; place++) {
            set(args->dy, place, 0,
                forward->scale * get(forward->y, place, 0) * (get(args->dy, place, 0) - mean));
        }
    }
}

static void span_maxima(Stream *stream, const SpanMaximaArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        for (int col = 0; col < args->x.cols; col++) {
            int best = place_of_largest(args->x, view_of(&args->views, query), col);
            set(args->y, query, col, get(args->x, best, col));
        }
    }
}

static void span_maxima_backward(Stream *stream, const SpanMaximaBackwardArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->forward.views.count; query++) {
        View view = view_of(&args->forward.views, query);
        for (int col = 0; col < args->dy.cols; col++) {
            int best = place_of_largest(args->forward.x, view, col);
            for (int place = view.place; place < view.place + view.length; place++) {
                put(args->dx, place, col, place == best ? get(args->dy, query, col) : 0);
            }
        }
    }
}

static void span_unfold(Stream *stream, const SpanWindowsArgs *args)
{
    (void)stream;
    int taps = 2 * args->reach + 1;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int i = 0; i < view.length; i++) {
            for (int col = 0; col < args->windows.cols; col++) {
                int source = i + col % taps - args->reach;
                bool inside = source >= 0 && source < view.length;
                set(args->windows, view.place + i, col,
                    inside ? get(args->x, view.place + source, col / taps) : 0);
            }
        }
    }
}

static void span_fold(Stream *stream, const SpanWindowsArgs *args)
{
    (void)stream;
    int taps = 2 * args->reach + 1;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int i = 0; i < view.length; i++) {
            for (int col = 0; col < args->x.cols; col++) {
                double sum = 0;
                for (int tap = 0; tap < taps; tap++) {
                    int reader = i + args->reach - tap;
                    if (reader >= 0 && reader < view.length) {
                        sum += get(args->windows, view.place + reader, col * taps + tap);
                    }
                }
                put((Gradient){args->x, args->add}, view.place + i, col, sum);
            }
        }
    }
}

static double hidden(const AdditiveScoresArgs *args, View view, int i, int col)
{
    double sum = get(args->keys, view.frame + i, col) + get(args->queries, view.query, col);
    for (int cue = 0; cue < args->cues.cols; cue++) {
        sum += get(args->cue_weight, col, cue) * get(args->cues, view.place + i, cue);
    }
    return tanh(sum);
}

static void additive_scores(Stream *stream, const AdditiveScoresArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->views.count; query++) {
        View view = view_of(&args->views, query);
        for (int i = 0; i < view.length; i++) {
            double sum = *args->bias;
            for (int col = 0; col < args->keys.cols; col++) {
                sum += args->vector[col] * hidden(args, view, i, col);
            }
            set(args->scores, view.place + i, 0, sum);
        }
    }
}

/* The gradient of what the tanh takes. */
static double inner_gradient(const AdditiveScoresBackwardArgs *args, View view, int i, int col)
{
    double value = hidden(&args->forward, view, i, col);
    return get(args->dscores, view.place + i, 0) * args->forward.vector[col] * (1 - value * value);
}

static void differentiate_column(const AdditiveScoresBackwardArgs *args, View view, int col)
{
    Matrix cues = args->forward.cues;
    double dquery = 0;
    double dvector = 0;
    double dweights[ADDITIVE_MOST_CUES] = {0};
    for (int i = 0; i < view.length; i++) {
        double inner = inner_gradient(args, view, i, col);
        put((Gradient){args->dkeys, true}, view.frame + i, col, inner);
        dquery += inner;
        dvector += get(args->dscores, view.place + i, 0) * hidden(&args->forward, view, i, col);
        for (int cue = 0; cue < cues.cols; cue++) {
            dweights[cue] += inner * get(cues, view.place + i, cue);
        }
    }
    set(args->dqueries, view.query, col, dquery);
    set(args->dvectors, view.query, col, dvector);
    for (int cue = 0; cue < cues.cols; cue++) {
        set(args->dcue_weights, view.query, col * cues.cols + cue, dweights[cue]);
    }
}

static void differentiate_cues(const AdditiveScoresBackwardArgs *args, View view, int i)
{
    const AdditiveScoresArgs *forward = &args->forward;
    double sums[ADDITIVE_MOST_CUES] = {0};
    for (int col = 0; col < forward->keys.cols; col++) {
        double inner = inner_gradient(args, view, i, col);
        for (int cue = 0; cue < forward->cues.cols; cue++) {
            sums[cue] += inner * get(forward->cue_weight, col, cue);
        }
    }
    for (int cue = 0; cue < forward->cues.cols; cue++) {
        set(args->dcues, view.place + i, cue, sums[cue]);
    }
}

static void additive_scores_backward(Stream *stream, const AdditiveScoresBackwardArgs *args)
{
    (void)stream;
    for (int query = 0; query < args->forward.views.count; query++) {
        View view = view_of(&args->forward.views, query);
        for (int col = 0; col < args->forward.keys.cols; col++) {
            differentiate_column(args, view, col);
        }
        for (int i = 0; i < view.length; i++) {
            differentiate_cues(args, view, i);
        }
    }
}

void reference_install_spans(Kernels *kernels)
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
    kernels->additive_scores = additive_scores;
    kernels->additive_scores_backward = additive_scores_backward;
}
