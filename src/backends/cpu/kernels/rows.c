/* Summing, moving and normalising rows. */
#include <string.h>

#include "backends/cpu/kernels/kernels.h"

/* Sums down the columns are taken over chunks of rows that depend only on the number of rows, and
 * the chunks are then added in order. The scratch holds a band of columns of every chunk. */
enum {
    MOST_CHUNKS = 64,
    LEAST_CHUNK_ROWS = 64,
    MOST_SUMS = 2,
    BAND_COLS = SCRATCH_FLOATS / MOST_CHUNKS / MOST_SUMS,
};

/* Adds one row's terms for the columns `col` to `col` + `cols` - 1 to sums[0] and onwards. Each
 * further sum is BAND_COLS later. */
typedef void AddTerms(const void *args, int row, int col, int cols, float *sums);

typedef struct ColumnSums {
    AddTerms *add_terms;
    const void *args;
    int rows;
    int cols;
    Gradient results[MOST_SUMS];
    /* Filled in by sum_columns. */
    Matrix partials; /* a row for each chunk */
    int col;
} ColumnSums;

static void sum_chunks(const void *context, int begin, int end)
{
    const ColumnSums *sums = context;
    Matrix partials = sums->partials;
    for (int chunk = begin; chunk < end; chunk++) {
        float *partial = row_of(partials, chunk);
        for (ptrdiff_t i = 0; i < MOST_SUMS; i++) {
            memset(partial + i * BAND_COLS, 0, sizeof(Vector) * CEIL_DIV(partials.cols, LANES));
        }
        int first = (int)((int64_t)sums->rows * chunk / partials.rows);
        int limit = (int)((int64_t)sums->rows * (chunk + 1) / partials.rows);
        for (int row = first; row < limit; row++) {
            sums->add_terms(sums->args, row, sums->col, partials.cols, partial);
        }
    }
}

static void sum_columns(Stream *stream, ColumnSums sums)
{
    int chunks = MIN(MOST_CHUNKS, sums.rows / LEAST_CHUNK_ROWS + 1);
    for (; sums.col < sums.cols; sums.col += BAND_COLS) {
        int cols = MIN(BAND_COLS, sums.cols - sums.col);
        sums.partials = matrix_at(stream->scratch, chunks, cols, MOST_SUMS * BAND_COLS);
        run_ranges(stream, chunks, 0.5 * cols * sums.rows / chunks, sum_chunks, &sums);
        for (ptrdiff_t i = 0; i < MOST_SUMS; i++) {
            Gradient result = sums.results[i];
            for (int col = 0; col < cols && result.matrix.data; col += LANES) {
                Vector total = splat(0);
                for (int chunk = 0; chunk < chunks; chunk++) {
                    total += load(row_of(sums.partials, chunk) + i * BAND_COLS + col);
                }
                put_some(row_of(result.matrix, 0) + sums.col + col, total, cols - col, result.add);
            }
        }
    }
}

static void add_row(const void *context, int row, int col, int cols, float *sums)
{
    const SumRowsArgs *args = context;
    const float *x = row_of(args->x, row) + col;
    for (int i = 0; i < cols; i += LANES) {
        store(sums + i, load(sums + i) + load_some(x + i, cols - i));
    }
}

static void sum_rows(Stream *stream, const SumRowsArgs *args)
{
    sum_columns(stream, (ColumnSums){add_row, args, args->x.rows, args->x.cols, {args->sum}});
}

/* Adding 0 gives the bytes of a sum of one row, in which -0 has become 0. */
INLINE void copy_row(const float *x, float *y, int cols, bool add)
{
    for (int col = 0; col < cols; col += LANES) {
        put_some(y + col, load_some(x + col, cols - col) + 0, cols - col, add);
    }
}

static void gather_some(const void *context, int begin, int end)
{
    const GatherRowsArgs args = *(const GatherRowsArgs *)context;
    int cols = args.y.matrix.cols;
    for (int i = begin; i < end; i++) {
        float *y = row_of(args.y.matrix, args.targets ? args.targets[i] : i);
        int first = args.starts ? args.starts[i] : i;
        int limit = args.starts ? args.starts[i + 1] : i + 1;
        if (limit == first + 1 && args.sources[first] >= 0) {
            copy_row(row_of(args.x, args.sources[first]), y, cols, args.y.add);
            continue;
        }
        for (int col = 0; col < cols; col += LANES) {
            Vector sum = splat(0);
            for (int j = first; j < limit; j++) {
                if (args.sources[j] >= 0) {
                    sum += load_some(row_of(args.x, args.sources[j]) + col, cols - col);
                }
            }
            put_some(y + col, sum, cols - col, args.y.add);
        }
    }
}

static void gather_rows(Stream *stream, const GatherRowsArgs *args)
{
    run_ranges(stream, args->count, args->y.matrix.cols / 2.0, gather_some, args);
}

static void normalise_rows(const void *context, int begin, int end)
{
    const LayerNormArgs args = *(const LayerNormArgs *)context;
    int cols = args.x.cols;
    for (int row = begin; row < end && cols > 0; row++) {
        const float *x = row_of(args.x, row);
        Vector sum = splat(0);
        for (int col = 0; col < cols && !args.rms; col += LANES) {
            sum += load_some(x + col, cols - col);
        }
        float mean = sum_of_lanes(sum) / cols;
        Vector squares = splat(0);
        for (int col = 0; col < cols; col += LANES) {
            Vector centred = pad(load_some(x + col, cols - col) - mean, cols - col, 0);
            squares = multiply_add(centred, centred, squares);
        }
        float scale = 1 / sqrtf(sum_of_lanes(squares) / cols + args.epsilon);
        for (int col = 0; col < cols; col += LANES) {
            int left = cols - col;
            Vector normal = (load_some(x + col, left) - mean) * scale;
            Vector weight = load_some(args.weight + col, left);
            Vector bias = args.bias ? load_some(args.bias + col, left) : splat(0);
            store_some(row_of(args.y, row) + col, multiply_add(normal, weight, bias), left);
        }
        if (args.statistics) {
            args.statistics[(ptrdiff_t)row * 2] = mean;
            args.statistics[(ptrdiff_t)row * 2 + 1] = scale;
        }
    }
}

static void layer_norm(Stream *stream, const LayerNormArgs *args)
{
    run_ranges(stream, args->x.rows, args->x.cols, normalise_rows, args);
}

static void differentiate_row(const LayerNormBackwardArgs *args, int row, float mean, float scale)
{
    const float *x = row_of(args->x, row);
    const float *dy = row_of(args->dy, row);
    const float *weight = args->weight;
    int cols = args->x.cols;
    Vector sum = splat(0);
    Vector products = splat(0);
    for (int col = 0; col < cols; col += LANES) {
        int left = cols - col;
        Vector gradient = load_some(dy + col, left) * load_some(weight + col, left);
        sum += gradient;
        products = multiply_add(gradient, load_some(x + col, left) - mean, products);
    }
    float offset = args->rms ? 0 : sum_of_lanes(sum) / cols;
    Vector slope = splat(-sum_of_lanes(products) / cols * scale * scale);
    float *dx = row_of(args->dx.matrix, row);
    bool add = args->dx.add;
    for (int col = 0; col < cols; col += LANES) {
        int left = cols - col;
        Vector gradient = load_some(dy + col, left) * load_some(weight + col, left) - offset;
        gradient = multiply_add(slope, load_some(x + col, left) - mean, gradient);
        put_some(dx + col, gradient * scale, left, add);
    }
}

static void add_layer_norm_terms(const void *context, int row, int col, int cols, float *sums)
{
    const LayerNormBackwardArgs *args = context;
    float mean = args->statistics[(ptrdiff_t)row * 2];
    float scale = args->statistics[(ptrdiff_t)row * 2 + 1];
    /* dx goes along with the first band, so that x and dy come from memory only once. */
    if (col == 0 && args->dx.matrix.data) {
        differentiate_row(args, row, mean, scale);
    }
    const float *x = row_of(args->x, row) + col;
    const float *dy = row_of(args->dy, row) + col;
    for (int i = 0; i < cols; i += LANES) {
        Vector gradient = load_some(dy + i, cols - i);
        Vector normal = (load_some(x + i, cols - i) - mean) * scale;
        store(sums + i, multiply_add(gradient, normal, load(sums + i)));
        store(sums + BAND_COLS + i, load(sums + BAND_COLS + i) + gradient);
    }
}

static void layer_norm_backward(Stream *stream, const LayerNormBackwardArgs *args)
{
    ColumnSums sums = {
        add_layer_norm_terms, args, args->x.rows, args->x.cols, {args->dweight, args->dbias}};
    sum_columns(stream, sums);
}

static void max_range(const void *context, int begin, int end)
{
    const MaxRowsArgs args = *(const MaxRowsArgs *)context;
    for (int row = begin; row < end; row++) {
        const int32_t *sources = args.sources + (ptrdiff_t)row * args.taps;
        for (int col = 0; col < args.y.cols; col += LANES) {
            int left = args.y.cols - col;
            Vector largest = load_some(row_of(args.x, sources[0]) + col, left);
            for (int tap = 1; tap < args.taps; tap++) {
                if (sources[tap] >= 0) {
                    Vector value = load_some(row_of(args.x, sources[tap]) + col, left);
                    /* Only a NaN fails this test. */
                    largest = choose(value <= splat(INFINITY), larger(value, largest), value);
                }
            }
            store_some(row_of(args.y, row) + col, largest, left);
        }
    }
}

static void max_rows(Stream *stream, const MaxRowsArgs *args)
{
    run_ranges(stream, args->y.rows, (double)args->taps * args->y.cols / 2, max_range, args);
}

static void max_backward_range(const void *context, int begin, int end)
{
    const MaxRowsBackwardArgs args = *(const MaxRowsBackwardArgs *)context;
    for (int row = begin; row < end; row++) {
        const int32_t *sources = args.forward.sources + (ptrdiff_t)row * args.forward.taps;
        for (int col = 0; col < args.dy.cols; col += LANES) {
            int left = args.dy.cols - col;
            Vector largest = load_some(row_of(args.forward.y, row) + col, left);
            Vector dy = load_some(row_of(args.dy, row) + col, left);
            for (int tap = 0; tap < args.forward.taps; tap++) {
                if (sources[tap] >= 0) {
                    Vector value = load_some(row_of(args.forward.x, sources[tap]) + col, left);
                    put_some(row_of(args.dx.matrix, sources[tap]) + col,
                             choose(value < largest, splat(0), dy), left, args.dx.add);
                    dy = choose(value < largest, dy, splat(0));
                }
            }
        }
    }
}

static void max_rows_backward(Stream *stream, const MaxRowsBackwardArgs *args)
{
    double cycles = (double)args->forward.taps * args->dy.cols;
    run_ranges(stream, args->dy.rows, cycles, max_backward_range, args);
}

void LEVELED(install_rows)(Kernels *kernels)
{
    kernels->sum_rows = sum_rows;
    kernels->gather_rows = gather_rows;
    kernels->max_rows = max_rows;
    kernels->max_rows_backward = max_rows_backward;
    kernels->layer_norm = layer_norm;
    kernels->layer_norm_backward = layer_norm_backward;
}
