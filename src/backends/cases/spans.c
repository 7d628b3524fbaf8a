/* Cases for the attention of a recurrent decoder. */
#include <math.h>

#include "backends/cases/cases.h"

enum { MOST_QUERIES = 5 };

static const struct {
    int32_t lengths[MOST_QUERIES]; /* up to the first 0 */
    int width;
    int cues;
    int reach;
} shapes[] = {
    {{0}, 8, 2, 1},          {{1}, 1, 1, 0},        {{3, 1, 7}, 5, 3, 2},
    {{24, 25}, 16, 16, 100}, {{33, 9}, 129, 19, 4}, {{70, 2, 49, 65, 31}, 150, 10, 40},
};

typedef struct Layout {
    Views views;
    int frames;
    int places;
    int width;
    int cues;
    int reach;
} Layout;

/* Frames lie with gaps between them, or with `shared` all start at one row. */
static Layout layout_of(Trial *trial, int number, bool shared)
{
    const int32_t *lengths = shapes[number].lengths;
    Layout layout = {
        .width = shapes[number].width, .cues = shapes[number].cues, .reach = shapes[number].reach};
    int count = 0;
    while (count < MOST_QUERIES && lengths[count] > 0) {
        count++;
    }
    Spans frames = spans_of(trial, lengths, count, 2, &layout.frames);
    Spans places = spans_of(trial, lengths, count, 0, &layout.places);
    const int32_t ones[MOST_QUERIES] = {1, 1, 1, 1, 1};
    layout.views =
        (Views){count, places.longest, places.lengths,
                shared ? constant(trial, ones, sizeof ones) : frames.starts, places.starts};
    describe(trial, "%d queries, %d places, width %d%s", count, layout.places, layout.width,
             shared ? ", shared" : "");
    return layout;
}

/* For a sum of so many terms, each at most 1. */
static Tolerance summing(int terms)
{
    return (Tolerance){4e-7 * sqrt(terms + 1), 2e-6};
}

/* Puts a value in the last row, where there are others for it to stay out of. */
static void plant(Trial *trial, Matrix matrix, float value)
{
    if (matrix.rows > 2) {
        poke(trial, matrix, matrix.rows - 1, 0, value);
    }
}

static void span_dots_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    Layout at = layout_of(trial, number, !add);
    SpanProductArgs args = {at.views, input(trial, at.views.count, at.width, 1), .add = add};
    args.by_frame = input(trial, at.frames, at.width, 1);
    args.by_place = gradient(trial, "dots", at.places, 1, add, summing(at.width)).matrix;
    plant(trial, args.by_frame, NAN);
    trial->kernels->span_dots(trial->stream, &args);
}

static void span_sums_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    Layout at = layout_of(trial, number, !add);
    SpanProductArgs args = {at.views, .by_frame = input(trial, at.frames, at.width, 1), .add = add};
    args.by_place = input(trial, at.places, 1, 1);
    args.by_query =
        gradient(trial, "sums", at.views.count, at.width, add, summing(at.views.longest)).matrix;
    plant(trial, args.by_frame, NAN);
    trial->kernels->span_sums(trial->stream, &args);
}

static void span_spread_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    Layout at = layout_of(trial, number, false);
    SpanProductArgs args = {at.views, input(trial, at.views.count, at.width, 1), .add = add};
    args.by_place = input(trial, at.places, 1, 1);
    args.by_frame = updated(trial, "frames", at.frames, at.width, 1, summing(1));
    plant(trial, args.by_place, NAN);
    trial->kernels->span_spread(trial->stream, &args);
}

const KernelCases span_dots_cases = {"span_dots", span_dots_case, COUNT_OF(shapes) * 2};
const KernelCases span_sums_cases = {"span_sums", span_sums_case, COUNT_OF(shapes) * 2};
const KernelCases span_spread_cases = {"span_spread", span_spread_case, COUNT_OF(shapes) * 2};

static const float extremes[] = {0, 1e30f, -1e30f, NAN};

static void span_softmax_case(Trial *trial, int number)
{
    float extreme = extremes[pick(&number, COUNT_OF(extremes))];
    Layout at = layout_of(trial, number, false);
    SpanSoftmaxArgs args = {at.views, input(trial, at.places, 1, 4),
                            .scale = number % 2 ? 2 : 0.3f};
    args.y = output(trial, "y", at.places, 1, (Tolerance){1e-9, 2e-6});
    plant(trial, args.x, extreme);
    trial->kernels->span_softmax(trial->stream, &args);
}

static void span_softmax_backward_case(Trial *trial, int number)
{
    Layout at = layout_of(trial, number, false);
    SpanSoftmaxBackwardArgs args = {{at.views, .y = input(trial, at.places, 1, 0.5f), .scale = 2}};
    args.dy = updated(trial, "dy", at.places, 1, 1, summing(at.views.longest));
    plant(trial, args.dy, NAN);
    trial->kernels->span_softmax_backward(trial->stream, &args);
}

const KernelCases span_softmax_cases = {"span_softmax", span_softmax_case,
                                        COUNT_OF(shapes) * COUNT_OF(extremes)};
const KernelCases span_softmax_backward_cases = {"span_softmax_backward",
                                                 span_softmax_backward_case, COUNT_OF(shapes)};

/* The first query's largest is there twice. */
static SpanMaximaArgs maxima_of(Trial *trial, int number)
{
    Layout at = layout_of(trial, number, false);
    SpanMaximaArgs args = {at.views, input(trial, at.places, at.width, 1)};
    plant(trial, args.x, NAN);
    if (at.places > 2) {
        poke(trial, args.x, 1, 0, 2);
        poke(trial, args.x, 2, 0, 2);
    }
    return args;
}

static void span_maxima_case(Trial *trial, int number)
{
    SpanMaximaArgs args = maxima_of(trial, number);
    args.y = output(trial, "y", args.views.count, args.x.cols, (Tolerance){0});
    trial->kernels->span_maxima(trial->stream, &args);
}

static void span_maxima_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    SpanMaximaBackwardArgs args = {maxima_of(trial, number)};
    Matrix x = args.forward.x;
    args.dy = input(trial, args.forward.views.count, x.cols, 1);
    args.dx = gradient(trial, "dx", x.rows, x.cols, add, summing(1));
    trial->kernels->span_maxima_backward(trial->stream, &args);
}

const KernelCases span_maxima_cases = {"span_maxima", span_maxima_case, COUNT_OF(shapes)};
const KernelCases span_maxima_backward_cases = {"span_maxima_backward", span_maxima_backward_case,
                                                COUNT_OF(shapes) * 2};

static void span_unfold_case(Trial *trial, int number)
{
    int cols = pick(&number, 2) ? 3 : 1;
    Layout at = layout_of(trial, number, false);
    SpanWindowsArgs args = {at.views, at.reach, input(trial, at.places, cols, 1)};
    args.windows = output(trial, "windows", at.places, cols * (2 * at.reach + 1), (Tolerance){0});
    plant(trial, args.x, NAN);
    trial->kernels->span_unfold(trial->stream, &args);
}

static void span_fold_case(Trial *trial, int number)
{
    int cols = pick(&number, 2) ? 3 : 1;
    bool add = pick(&number, 2);
    Layout at = layout_of(trial, number, false);
    SpanWindowsArgs args = {at.views, at.reach, .add = add};
    args.x = gradient(trial, "x", at.places, cols, add, summing(at.views.longest)).matrix;
    args.windows = input(trial, at.places, cols * (2 * at.reach + 1), 1);
    plant(trial, args.windows, NAN);
    trial->kernels->span_fold(trial->stream, &args);
}

const KernelCases span_unfold_cases = {"span_unfold", span_unfold_case, COUNT_OF(shapes) * 2};
const KernelCases span_fold_cases = {"span_fold", span_fold_case, COUNT_OF(shapes) * 4};

/* All but the bias and the scores. */
static AdditiveScoresArgs additive_of(Trial *trial, const Layout *at, bool cued)
{
    AdditiveScoresArgs args = {at->views, input(trial, at->views.count, at->width, 1)};
    args.keys = input(trial, at->frames, at->width, 2);
    args.vector = input(trial, 1, at->width, 1).data;
    if (cued) {
        args.cues = input(trial, at->places, at->cues, 1);
        args.cue_weight = input(trial, at->width, at->cues, 0.5f);
    }
    const float saturating[] = {90, -90, 1e30f, -1e30f};
    for (int i = 0; i < MIN(at->width, (int)COUNT_OF(saturating)) && at->places > 2; i++) {
        poke(trial, args.keys, 3, i, saturating[i]);
    }
    plant(trial, args.keys, NAN);
    return args;
}

static void additive_scores_case(Trial *trial, int number)
{
    bool cued = pick(&number, 2);
    bool shared = pick(&number, 2);
    Layout at = layout_of(trial, number, shared);
    AdditiveScoresArgs args = additive_of(trial, &at, cued);
    args.bias = input(trial, 1, 1, 1).data;
    args.scores = output(trial, "scores", at.places, 1, summing(at.width));
    trial->kernels->additive_scores(trial->stream, &args);
}

static void additive_scores_backward_case(Trial *trial, int number)
{
    bool cued = pick(&number, 2);
    bool keys_train = pick(&number, 2);
    Layout at = layout_of(trial, number, false);
    int count = at.views.count;
    Tolerance over_frames = summing(at.views.longest);
    AdditiveScoresBackwardArgs args = {additive_of(trial, &at, cued)};
    args.dscores = input(trial, at.places, 1, 1);
    if (keys_train) {
        args.dkeys = updated(trial, "dkeys", at.frames, at.width, 1, summing(at.cues + 2));
    }
    args.dqueries = output(trial, "dqueries", count, at.width, over_frames);
    args.dvectors = output(trial, "dvectors", count, at.width, over_frames);
    if (cued) {
        args.dcues = output(trial, "dcues", at.places, at.cues, summing(at.width));
        args.dcue_weights = output(trial, "dcue_weights", count, at.width * at.cues, over_frames);
    }
    trial->kernels->additive_scores_backward(trial->stream, &args);
}

const KernelCases additive_scores_cases = {"additive_scores", additive_scores_case,
                                           COUNT_OF(shapes) * 4};
const KernelCases additive_scores_backward_cases = {
    "additive_scores_backward", additive_scores_backward_case, COUNT_OF(shapes) * 4};
