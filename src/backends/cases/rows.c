/* Cases for summing, moving and normalising rows. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

static const int shapes[][2] = {{0, 5},  {4, 0},     {1, 1},     {2, 3},   {7, 16},
                                {9, 37}, {131, 384}, {4200, 11}, {3, 4133}};

/* For a sum of `terms` numbers of about 1. */
static Tolerance summed(int terms)
{
    return (Tolerance){FLT_EPSILON * (8 + 8 * sqrt(terms)), 4 * FLT_EPSILON};
}

static void sum_rows_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d", rows, cols);
    SumRowsArgs args = {.x = input(trial, rows, cols, 1)};
    args.sum = gradient(trial, "sum", 1, cols, add, summed(rows));
    trial->kernels->sum_rows(trial->stream, &args);
}

const KernelCases sum_rows_cases = {"sum_rows", sum_rows_case, COUNT_OF(shapes) * 2};

static void gather_rows_case(Trial *trial, int number)
{
    enum { SOURCE_ROWS = 9, MOST_SOURCES = 4 };
    bool add = pick(&number, 2);
    bool scattered = pick(&number, 2);
    bool several = pick(&number, 2);
    int count = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d%s%s", count, cols, scattered ? ", targets" : "",
             several ? ", starts" : "");
    AUTO_FREE int32_t *targets = allocate(count, sizeof *targets);
    AUTO_FREE int32_t *starts = allocate(count + 1, sizeof *starts);
    AUTO_FREE int32_t *sources = allocate(count, MOST_SOURCES * sizeof *sources);
    for (int i = 0; i < count; i++) {
        targets[i] = 2 * (count - 1 - i);
        starts[i + 1] =
            starts[i] + (several ? (int)random_below(&trial->random, MOST_SOURCES + 1) : 1);
        for (int j = starts[i]; j < starts[i + 1]; j++) {
            sources[j] = (int)random_below(&trial->random, SOURCE_ROWS + 1) - 1;
        }
    }
    GatherRowsArgs args = {.x = input(trial, SOURCE_ROWS, cols, 1), .count = count};
    Tolerance within = add || several ? summed(0) : (Tolerance){0};
    args.y = gradient(trial, "y", scattered ? 2 * count : count, cols, add, within);
    args.targets = scattered ? constant(trial, targets, count * sizeof *targets) : NULL;
    args.starts = several ? constant(trial, starts, (count + 1) * sizeof *starts) : NULL;
    args.sources = constant(trial, sources, starts[count] * sizeof *sources);
    trial->kernels->gather_rows(trial->stream, &args);
}

const KernelCases gather_rows_cases = {"gather_rows", gather_rows_case, COUNT_OF(shapes) * 8};

/* Between them, the larger cases have zeros, denormals, infinities and NaN. */
static void widen_case(Trial *trial, int number)
{
    DType dtype = pick(&number, 2) ? DTYPE_F16 : DTYPE_BF16;
    bool gathered = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    int stride = cols + (gathered ? 3 : 0);
    describe(trial, "%dx%d of %s%s", rows, cols, dtype_name(dtype), gathered ? ", sources" : "");
    size_t count = (size_t)rows * stride;
    AUTO_FREE uint16_t *halves = allocate(count, sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)(i * 40503);
    }
    AUTO_FREE int32_t *sources = allocate(rows, sizeof *sources);
    for (int i = 0; i < rows; i++) {
        sources[i] = (int)random_below(&trial->random, rows + 1) - 1;
    }
    void *x = (void *)constant(trial, halves, count * sizeof *halves);
    WidenArgs args = {{x, rows, cols, stride, dtype}};
    args.y = output(trial, "y", rows, cols, (Tolerance){FLT_MIN});
    args.sources = gathered ? constant(trial, sources, rows * sizeof *sources) : NULL;
    trial->kernels->widen(trial->stream, &args);
}

const KernelCases widen_cases = {"widen", widen_case, COUNT_OF(shapes) * 4};

enum { WINDOW = 3 };

/* Windows of three rows, from the last to the first; every other one lacks its middle. x has few
 * values, so that many are equal. */
static MaxRowsArgs windows_of(Trial *trial, int count, int cols, int32_t *sources)
{
    describe(trial, "%dx%d", count, cols);
    int rows = 0;
    for (int i = count * WINDOW - 1; i >= 0; i--) {
        sources[i] = i % (2 * WINDOW) == 1 ? -1 : rows++;
    }
    MaxRowsArgs args = {.x = input(trial, rows, cols, 3), .taps = WINDOW};
    args.sources = constant(trial, sources, sizeof *sources * count * WINDOW);
    for (int row = 0; row < rows; row++) {
        for (int col = 0; col < cols; col++) {
            poke(trial, args.x, row, col, roundf(peek(trial, args.x, row, col)) + 0.5f);
        }
    }
    return args;
}

static void max_rows_case(Trial *trial, int number)
{
    int count = shapes[number][0];
    int cols = shapes[number][1];
    AUTO_FREE int32_t *sources = allocate(count, WINDOW * sizeof *sources);
    MaxRowsArgs args = windows_of(trial, count, cols, sources);
    args.y = output(trial, "y", count, cols, (Tolerance){0});
    for (int i = 0; i < MIN(MIN(args.x.rows, cols), WINDOW); i++) {
        poke(trial, args.x, i, i, NAN);
    }
    trial->kernels->max_rows(trial->stream, &args);
}

const KernelCases max_rows_cases = {"max_rows", max_rows_case, COUNT_OF(shapes)};

static void max_rows_backward_case(Trial *trial, int number)
{
    bool add = pick(&number, 2);
    int count = shapes[number][0];
    int cols = shapes[number][1];
    AUTO_FREE int32_t *sources = allocate(count, WINDOW * sizeof *sources);
    MaxRowsBackwardArgs args = {windows_of(trial, count, cols, sources)};
    args.forward.y = input(trial, count, cols, 1);
    for (int row = 0; row < count; row++) {
        for (int col = 0; col < cols; col++) {
            float largest = -INFINITY;
            for (int i = row * WINDOW; i < (row + 1) * WINDOW; i++) {
                if (sources[i] >= 0) {
                    largest = fmaxf(largest, peek(trial, args.forward.x, sources[i], col));
                }
            }
            poke(trial, args.forward.y, row, col, largest);
        }
    }
    args.dy = input(trial, count, cols, 1);
    args.dx = gradient(trial, "dx", args.forward.x.rows, cols, add, summed(0));
    trial->kernels->max_rows_backward(trial->stream, &args);
}

const KernelCases max_rows_backward_cases = {"max_rows_backward", max_rows_backward_case,
                                             COUNT_OF(shapes) * 2};

static void layer_norm_case(Trial *trial, int number)
{
    bool rms = pick(&number, 2);
    bool extreme = pick(&number, 2);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d%s%s", rows, cols, rms ? ", rms" : "", extreme ? ", extreme" : "");
    /* A mean of 100 is itself known only to 1e-5. A variance taken from the squares of x would be
     * off by a hundred times that. */
    Tolerance within = {extreme && !rms ? 2e-4 : 1e-6, 1e-6};
    LayerNormArgs args = {.x = input(trial, rows, cols, 2), .epsilon = 1e-5f, .rms = rms};
    args.y = output(trial, "y", rows, cols, within);
    args.weight = input(trial, 1, cols, 1).data;
    args.bias = rms ? NULL : input(trial, 1, cols, 1).data;
    if (number % 2 != extreme) {
        args.statistics = records(trial, "statistics", "ff", rows, NULL, within);
    }
    for (int col = 0; col < cols && extreme && rows > 3; col++) {
        poke(trial, args.x, 0, col, peek(trial, args.x, 0, col) + 100);
        poke(trial, args.x, 1, col, 0.5f);
        poke(trial, args.x, 2, col, peek(trial, args.x, 2, col) * 1e-3f);
        poke(trial, args.x, 3, col, col == cols / 2 ? NAN : 1);
    }
    trial->kernels->layer_norm(trial->stream, &args);
}

const KernelCases layer_norm_cases = {"layer_norm", layer_norm_case, COUNT_OF(shapes) * 4};

static void layer_norm_backward_case(Trial *trial, int number)
{
    enum { ALL, ALL_ADDED, ONLY_DX, ONLY_DWEIGHT, ONLY_DBIAS, RMS } form = pick(&number, 6);
    int rows = shapes[number][0];
    int cols = shapes[number][1];
    describe(trial, "%dx%d, form %d", rows, cols, form);
    AUTO_FREE float *statistics = allocate(rows, 2 * sizeof(float));
    bool rms = form == RMS;
    for (int i = 0; i < 2 * rows; i++) {
        double value = random_uniform(&trial->random) + (i % 2 ? 0.5 : -0.5);
        statistics[i] = rms && i % 2 == 0 ? 0 : (float)value;
    }
    LayerNormBackwardArgs args = {.x = input(trial, rows, cols, 1), .rms = rms};
    args.dy = input(trial, rows, cols, 1);
    args.weight = input(trial, 1, cols, 1).data;
    args.statistics = constant(trial, statistics, rows * sizeof(float[2]));
    bool add = form == ALL_ADDED;
    if (form <= ONLY_DX || rms) {
        args.dx = gradient(trial, "dx", rows, cols, add, summed(0));
    }
    if (form <= ALL_ADDED || form == ONLY_DWEIGHT || rms) {
        args.dweight = gradient(trial, "dweight", 1, cols, add, summed(rows));
    }
    if (form <= ALL_ADDED || form == ONLY_DBIAS) {
        args.dbias = gradient(trial, "dbias", 1, cols, add, summed(rows));
    }
    trial->kernels->layer_norm_backward(trial->stream, &args);
}

const KernelCases layer_norm_backward_cases = {"layer_norm_backward", layer_norm_backward_case,
                                               COUNT_OF(shapes) * 6};
