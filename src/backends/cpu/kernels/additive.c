/* Additive attention's scores. A task takes one query, and works through its hidden layer in tiles
 * that stay in the first-level cache. */
#include "backends/cpu/kernels/product.h"

enum { BAND_COLS = 128, STRIP_FRAMES = 4 * TILE_ROWS, BAND_CUES = BAND_COLS * ADDITIVE_MOST_CUES };

/* A thread's scratch memory. */
typedef struct Room {
    float hidden[STRIP_FRAMES * BAND_COLS];
    float by_cue[BAND_CUES];  /* a band of the cues' weight, transposed */
    float by_col[BAND_CUES];  /* the same as it is stored, in whole vectors */
    float dweight[BAND_CUES]; /* transposed */
    Lookahead nothing;
} Room;

_Static_assert(sizeof(Room) <= SCRATCH_FLOATS * sizeof(float), "a band must fit");

typedef struct Pass {
    const Stream *stream;
    const AdditiveScoresBackwardArgs *args;
} Pass;

/* Some columns of one query's hidden layer. */
typedef struct Band {
    const AdditiveScoresArgs *args;
    Room *room;
    View view;
    int col;
    int cols;
    Matrix by_cue;
} Band;

static Matrix weight_of(const Band *band)
{
    return window(band->args->cue_weight, band->col, 0, band->cols, ADDITIVE_MOST_CUES);
}

static Band band_at(const Pass *pass, int query, int thread, int col)
{
    const AdditiveScoresArgs *args = &pass->args->forward;
    Band band = {args, (Room *)thread_scratch(pass->stream, thread), view_of(&args->views, query),
                 col, MIN(BAND_COLS, args->keys.cols - col)};
    band.by_cue = pack_transposed(weight_of(&band), band.room->by_cue, BAND_COLS);
    lookahead_clear(&band.room->nothing);
    return band;
}

/* The rows of a matrix of places that go with a strip of frames. */
static Matrix strip_of(const Band *band, Matrix by_place, int first)
{
    int frames = MIN(STRIP_FRAMES, band->view.length - first);
    return window(by_place, band->view.place + first, 0, frames, by_place.cols);
}

/* The hidden layer for a strip of frames. Its rows may be read in whole vectors. */
static Matrix hidden_strip(const Band *band, int first)
{
    const AdditiveScoresArgs *args = band->args;
    int cols = band->cols;
    Matrix hidden = matrix_at(band->room->hidden, MIN(STRIP_FRAMES, band->view.length - first),
                              cols, BAND_COLS);
    bool cued = args->cues.data;
    if (cued) {
        Product product = {.a = strip_of(band, args->cues, first), .b = band->by_cue, .c = hidden};
        multiply(&product, &band->room->nothing);
    }

    const float *query = row_of(args->queries, band->view.query) + band->col;
    for (int i = 0; i < hidden.rows; i++) {
        const float *key = row_of(args->keys, band->view.frame + first + i) + band->col;
        float *row = row_of(hidden, i);
        for (int col = 0; col < cols; col += LANES) {
            int left = cols - col;
            Vector sum = load_some(key + col, left) + load_some(query + col, left);
            sum += cued ? load_some(row + col, left) : splat(0);
            /* Only a sum of many is wanted, so a tanh near 0 need not keep its last digits. */
            store(row + col, 1 - 2 / (1 + power_of_two(sum * (2 * LOG2_E))));
        }
    }
    return hidden;
}

static void score_strip(const Band *band, int first)
{
    const AdditiveScoresArgs *args = band->args;
    Matrix hidden = hidden_strip(band, first);
    const float *vector = args->vector + band->col;
    for (int i = 0; i < hidden.rows; i++) {
        Vector sum = splat(0);
        for (int col = 0; col < hidden.cols; col += LANES) {
            sum = multiply_add(load(row_of(hidden, i) + col),
                               load_some(vector + col, hidden.cols - col), sum);
        }
        *row_of(args->scores, band->view.place + first + i) += sum_of_lanes(sum);
    }
}

static void score_query(const void *context, int query, int thread)
{
    const Pass *pass = context;
    const AdditiveScoresArgs *args = &pass->args->forward;
    View view = view_of(&args->views, query);
    for (int i = 0; i < view.length; i++) {
        *row_of(args->scores, view.place + i) = *args->bias;
    }
    for (int col = 0; col < args->keys.cols; col += BAND_COLS) {
        Band band = band_at(pass, query, thread, col);
        for (int first = 0; first < view.length; first += STRIP_FRAMES) {
            score_strip(&band, first);
        }
    }
}

static void run_queries(Stream *stream, const AdditiveScoresBackwardArgs *args, Task *task)
{
    const Views *views = &args->forward.views;
    double cycles = 2.0 * views->count * views->longest * args->forward.keys.cols;
    Pass pass = {stream, args};
    run_tasks(stream, threads_for(stream, cycles), views->count, task, &pass);
}

static void additive_scores(Stream *stream, const AdditiveScoresArgs *args)
{
    run_queries(stream, &(AdditiveScoresBackwardArgs){*args}, score_query);
}

/* Gives the gradient of what the tanh takes, and adds the strip's terms to those of the keys, the
 * query and the vector. */
static Matrix differentiate_strip(const AdditiveScoresBackwardArgs *args, const Band *band,
                                  int first)
{
    Matrix hidden = hidden_strip(band, first);
    Matrix dscores = strip_of(band, args->dscores, first);
    Matrix dkeys = window(args->dkeys, band->view.frame + first, band->col, hidden.rows, BAND_COLS);
    float *dquery = row_of(args->dqueries, band->view.query) + band->col;
    float *dvector = row_of(args->dvectors, band->view.query) + band->col;
    for (int col = 0; col < hidden.cols; col += LANES) {
        int left = hidden.cols - col;
        Vector vector = load_some(args->forward.vector + band->col + col, left);
        Vector query_sum = splat(0);
        Vector vector_sum = splat(0);
        for (int i = 0; i < hidden.rows; i++) {
            Vector dscore = splat(*row_of(dscores, i));
            Vector value = load(row_of(hidden, i) + col);
            Vector inner = dscore * vector * multiply_add(-value, value, splat(1));
            store(row_of(hidden, i) + col, inner);
            query_sum += inner;
            vector_sum = multiply_add(dscore, value, vector_sum);
        }
        put_some(dquery + col, query_sum, left, first > 0);
        put_some(dvector + col, vector_sum, left, first > 0);
    }
    for (int i = 0; i < dkeys.rows; i++) {
        for (int col = 0; col < dkeys.cols; col += LANES) {
            put_some(row_of(dkeys, i) + col, load(row_of(hidden, i) + col), dkeys.cols - col, true);
        }
    }
    return hidden;
}

static void differentiate_band(const AdditiveScoresBackwardArgs *args, const Band *band)
{
    Room *room = band->room;
    int cues = args->forward.cues.cols;
    Matrix by_col = pack(weight_of(band), room->by_col, ROUND_UP(cues, LANES));
    Matrix dweight = matrix_at(room->dweight, cues, band->cols, BAND_COLS);
    for (int first = 0; first < band->view.length; first += STRIP_FRAMES) {
        Matrix inner = differentiate_strip(args, band, first);
        Product to_cues = {
            .a = inner, .b = by_col, .c = strip_of(band, args->dcues, first), .add = band->col > 0};
        multiply(&to_cues, &room->nothing);
        Product to_weight = {.a = strip_of(band, args->forward.cues, first),
                             .transpose_a = true,
                             .b = inner,
                             .c = dweight,
                             .add = first > 0};
        multiply(&to_weight, &room->nothing);
    }
    for (int cue = 0; cue < cues; cue++) {
        float *to = row_of(args->dcue_weights, band->view.query) + cue;
        for (ptrdiff_t col = 0; col < band->cols; col++) {
            to[(band->col + col) * cues] = row_of(dweight, cue)[col];
        }
    }
}

static void differentiate_query(const void *context, int query, int thread)
{
    const Pass *pass = context;
    for (int col = 0; col < pass->args->forward.keys.cols; col += BAND_COLS) {
        Band band = band_at(pass, query, thread, col);
        differentiate_band(pass->args, &band);
    }
}

static void additive_scores_backward(Stream *stream, const AdditiveScoresBackwardArgs *args)
{
    run_queries(stream, args, differentiate_query);
}

void LEVELED(install_additive)(Kernels *kernels)
{
    kernels->additive_scores = additive_scores;
    kernels->additive_scores_backward = additive_scores_backward;
}
