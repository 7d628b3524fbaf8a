/* Attention for one step of a recurrent decoder. The first index of a block is its query. */
#include "backends/cuda/kernels/teams.cuh"

/* A thread for each column of each query. */
static Grid over_columns(const Views &views, int cols)
{
    return {dim3(views.count, CEIL_DIV(cols, WARP)), dim3(WARP), 0};
}

DEVICE int my_column()
{
    return blockIdx.y * WARP + threadIdx.x;
}

/* A warp for each place. */
static Grid over_places(const Views &views)
{
    return {dim3(views.count, CEIL_DIV(views.longest, THREADS / WARP)), dim3(WARP, THREADS / WARP),
            0};
}

/* Within the query's span, or past its end. */
DEVICE int my_frame()
{
    return blockIdx.y * blockDim.y + threadIdx.y;
}

KERNEL span_dots_kernel(const __grid_constant__ SpanProductArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int i = my_frame();
    if (i >= view.length) {
        return;
    }
    float sum = 0;
    my_packs<WarpTeam>(view.query, 0, args.by_query.cols, [&](Place place) {
        sum +=
            sum_of(load(args.by_query, place) * load(args.by_frame, in_row(place, view.frame + i)));
    });
    sum = WarpTeam::join(sum, Sum());
    if (threadIdx.x == 0) {
        put({args.by_place, args.add}, view.place + i, 0, sum);
    }
}

KERNEL span_sums_kernel(const __grid_constant__ SpanProductArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int col = my_column();
    if (col >= args.by_query.cols) {
        return;
    }
    float sum = 0;
    for (int i = 0; i < view.length; i++) {
        sum += get(args.by_place, view.place + i, 0) * get(args.by_frame, view.frame + i, col);
    }
    put({args.by_query, args.add}, view.query, col, sum);
}

KERNEL span_spread_kernel(const __grid_constant__ SpanProductArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int i = my_frame();
    if (i >= view.length) {
        return;
    }
    float factor = get(args.by_place, view.place + i, 0);
    my_packs<WarpTeam>(view.query, 0, args.by_query.cols, [&](Place place) {
        put({args.by_frame, args.add}, in_row(place, view.frame + i),
            load(args.by_query, place) * factor);
    });
}

/* Calls `visit` with each of this lane's places, where a warp has the whole query. */
template <class Visit> DEVICE void my_places(View view, Visit visit)
{
    for (int i = threadIdx.x; i < view.length; i += WARP) {
        visit(view.place + i);
    }
}

KERNEL span_softmax_kernel(const __grid_constant__ SpanSoftmaxArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    float largest = -INFINITY;
    my_places(view, [&](int place) { largest = fmaxf(largest, get(args.x, place, 0)); });
    largest = WarpTeam::join(largest, Largest());
    auto term = [&](int place) { return expf(args.scale * (get(args.x, place, 0) - largest)); };
    float sum = 0;
    my_places(view, [&](int place) { sum += term(place); });
    sum = WarpTeam::join(sum, Sum());
    my_places(view, [&](int place) { set(args.y, place, 0, term(place) / sum); });
}

KERNEL span_softmax_backward_kernel(const __grid_constant__ SpanSoftmaxBackwardArgs args)
{
    const SpanSoftmaxArgs &forward = args.forward;
    View view = view_of(&forward.views, blockIdx.x);
    float mean = 0;
    my_places(view, [&](int place) { mean += get(forward.y, place, 0) * get(args.dy, place, 0); });
    mean = WarpTeam::join(mean, Sum());
    my_places(view, [&](int place) {
        set(args.dy, place, 0,
            forward.scale * get(forward.y, place, 0) * (get(args.dy, place, 0) - mean));
    });
}

/* The first place with the largest of a column, or with a NaN. */
DEVICE int place_of_largest(const Matrix &x, View view, int col)
{
    int best = view.place;
    float largest = get(x, best, col);
    for (int place = best + 1; place < view.place + view.length && !isnan(largest); place++) {
        if (!(get(x, place, col) <= largest)) {
            best = place;
            largest = get(x, place, col);
        }
    }
    return best;
}

KERNEL span_maxima_kernel(const __grid_constant__ SpanMaximaArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int col = my_column();
    if (col < args.x.cols) {
        set(args.y, view.query, col, get(args.x, place_of_largest(args.x, view, col), col));
    }
}

KERNEL span_maxima_backward_kernel(const __grid_constant__ SpanMaximaBackwardArgs args)
{
    View view = view_of(&args.forward.views, blockIdx.x);
    int col = my_column();
    if (col >= args.dy.cols) {
        return;
    }
    int best = place_of_largest(args.forward.x, view, col);
    for (int place = view.place; place < view.place + view.length; place++) {
        put(args.dx, place, col, place == best ? get(args.dy, view.query, col) : 0);
    }
}

KERNEL span_unfold_kernel(const __grid_constant__ SpanWindowsArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int i = my_frame();
    int taps = 2 * args.reach + 1;
    for (int col = threadIdx.x; col < args.windows.cols && i < view.length; col += WARP) {
        int source = i + col % taps - args.reach;
        bool inside = source >= 0 && source < view.length;
        set(args.windows, view.place + i, col,
            inside ? get(args.x, view.place + source, col / taps) : 0);
    }
}

KERNEL span_fold_kernel(const __grid_constant__ SpanWindowsArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int i = my_frame();
    int first = MAX(i - args.reach, 0);
    int end = MIN(i + args.reach + 1, view.length);
    for (int col = 0; col < args.x.cols && i < view.length; col++) {
        int centre = col * (2 * args.reach + 1) + args.reach;
        float sum = 0;
        for (int reader = first + threadIdx.x; reader < end; reader += WARP) {
            sum += get(args.windows, view.place + reader, centre + i - reader);
        }
        sum = WarpTeam::join(sum, Sum());
        if (threadIdx.x == 0) {
            put({args.x, args.add}, view.place + i, col, sum);
        }
    }
}

DEVICE float hidden(const AdditiveScoresArgs &args, View view, int i, int col)
{
    float sum = get(args.keys, view.frame + i, col) + get(args.queries, view.query, col);
    for (int cue = 0; cue < args.cues.cols; cue++) {
        sum += get(args.cue_weight, col, cue) * get(args.cues, view.place + i, cue);
    }
    return tanhf(sum);
}

KERNEL additive_scores_kernel(const __grid_constant__ AdditiveScoresArgs args)
{
    View view = view_of(&args.views, blockIdx.x);
    int i = my_frame();
    if (i >= view.length) {
        return;
    }
    float sum = 0;
    for (int col = threadIdx.x; col < args.keys.cols; col += WARP) {
        sum += args.vector[col] * hidden(args, view, i, col);
    }
    sum = WarpTeam::join(sum, Sum());
    if (threadIdx.x == 0) {
        set(args.scores, view.place + i, 0, sum + *args.bias);
    }
}

/* A thread holds the sums for so many cues, and computes the tanh again for any more. */
constexpr int CUES_AT_ONCE = 16;

/* Adds `factor` times a row of `matrix`, from its column `first`. */
DEVICE void add_cues(float (&sums)[CUES_AT_ONCE], float factor, const Matrix &matrix, int row,
                     int first)
{
    UNROLLED
    for (int cue = 0; cue < CUES_AT_ONCE; cue++) {
        if (first + cue < matrix.cols) {
            sums[cue] += factor * get(matrix, row, first + cue);
        }
    }
}

/* All gradients that are summed over a query's frames, and that of the keys. */
KERNEL additive_columns_kernel(const __grid_constant__ AdditiveScoresBackwardArgs args)
{
    const AdditiveScoresArgs &forward = args.forward;
    View view = view_of(&forward.views, blockIdx.x);
    int col = my_column();
    int cues = forward.cues.cols;
    for (int first = 0; first < MAX(cues, 1) && col < forward.keys.cols; first += CUES_AT_ONCE) {
        float dquery = 0;
        float dvector = 0;
        float dweights[CUES_AT_ONCE] = {};
        for (int i = 0; i < view.length; i++) {
            float value = hidden(forward, view, i, col);
            float dscore = get(args.dscores, view.place + i, 0);
            float inner = dscore * forward.vector[col] * (1 - value * value);
            dquery += inner;
            dvector += dscore * value;
            add_cues(dweights, inner, forward.cues, view.place + i, first);
            if (first == 0) {
                put({args.dkeys, true}, view.frame + i, col, inner);
            }
        }
        set(args.dqueries, view.query, col, dquery);
        set(args.dvectors, view.query, col, dvector);
        UNROLLED
        for (int cue = 0; cue < CUES_AT_ONCE; cue++) {
            if (first + cue < cues) {
                set(args.dcue_weights, view.query, col * cues + first + cue, dweights[cue]);
            }
        }
    }
}

KERNEL additive_cues_kernel(const __grid_constant__ AdditiveScoresBackwardArgs args)
{
    const AdditiveScoresArgs &forward = args.forward;
    View view = view_of(&forward.views, blockIdx.x);
    int i = my_frame();
    for (int first = 0; first < forward.cues.cols && i < view.length; first += CUES_AT_ONCE) {
        float dscore = get(args.dscores, view.place + i, 0);
        float sums[CUES_AT_ONCE] = {};
        for (int col = threadIdx.x; col < forward.keys.cols; col += WARP) {
            float value = hidden(forward, view, i, col);
            float inner = dscore * forward.vector[col] * (1 - value * value);
            add_cues(sums, inner, forward.cue_weight, col, first);
        }
        UNROLLED
        for (int cue = 0; cue < CUES_AT_ONCE; cue++) {
            if (first + cue < forward.cues.cols) {
                float sum = WarpTeam::join(sums[cue], Sum());
                if (threadIdx.x == 0) {
                    set(args.dcues, view.place + i, first + cue, sum);
                }
            }
        }
    }
}

void install_spans(Kernels *kernels)
{
    kernels->span_dots = [](Stream *stream, const SpanProductArgs *args) {
        launch(stream, span_dots_kernel, over_places(args->views), *args);
    };
    kernels->span_sums = [](Stream *stream, const SpanProductArgs *args) {
        launch(stream, span_sums_kernel, over_columns(args->views, args->by_query.cols), *args);
    };
    kernels->span_spread = [](Stream *stream, const SpanProductArgs *args) {
        launch(stream, span_spread_kernel, over_places(args->views), *args);
    };
    kernels->span_softmax = [](Stream *stream, const SpanSoftmaxArgs *args) {
        launch(stream, span_softmax_kernel, over_columns(args->views, WARP), *args);
    };
    kernels->span_softmax_backward = [](Stream *stream, const SpanSoftmaxBackwardArgs *args) {
        launch(stream, span_softmax_backward_kernel, over_columns(args->forward.views, WARP),
               *args);
    };
    kernels->span_maxima = [](Stream *stream, const SpanMaximaArgs *args) {
        launch(stream, span_maxima_kernel, over_columns(args->views, args->x.cols), *args);
    };
    kernels->span_maxima_backward = [](Stream *stream, const SpanMaximaBackwardArgs *args) {
        Grid grid = over_columns(args->forward.views, args->dy.cols);
        launch(stream, span_maxima_backward_kernel, grid, *args);
    };
    kernels->span_unfold = [](Stream *stream, const SpanWindowsArgs *args) {
        launch(stream, span_unfold_kernel, over_places(args->views), *args);
    };
    kernels->span_fold = [](Stream *stream, const SpanWindowsArgs *args) {
        launch(stream, span_fold_kernel, over_places(args->views), *args);
    };
    kernels->additive_scores = [](Stream *stream, const AdditiveScoresArgs *args) {
        launch(stream, additive_scores_kernel, over_places(args->views), *args);
    };
    kernels->additive_scores_backward = [](Stream *stream, const AdditiveScoresBackwardArgs *args) {
        const AdditiveScoresArgs &forward = args->forward;
        launch(stream, additive_columns_kernel, over_columns(forward.views, forward.keys.cols),
               *args);
        if (forward.cues.data) {
            launch(stream, additive_cues_kernel, over_places(forward.views), *args);
        }
    };
}
