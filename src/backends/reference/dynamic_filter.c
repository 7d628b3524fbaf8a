#include <math.h>

#include "backends/reference/kernels.h"
#include "base/memory.h"

/* An element of x; its row is -1 if there is none. */
typedef struct Source {
    int row;
    int col;
} Source;

/* What a tap reads for the element at `row` and `col` of a result that is `cols` wide. */
static Source source_of(FilterForm form, const FilterRows *rows, int row, int col, int cols,
                        int tap)
{
    int step = tap - form.before;
    if (step > form.after) {
        return (Source){-1};
    }
    if (form.across) {
        return (Source){col + step >= 0 && col + step < cols ? row : -1, col + step};
    }
    int sequence = 0;
    while (row >= rows->weights.starts[sequence] + rows->weights.lengths[sequence]) {
        sequence++;
    }
    int length = rows->x.lengths[sequence];
    int earlier = length - rows->weights.lengths[sequence];
    int position = earlier + row - rows->weights.starts[sequence] + step;
    bool inside = position >= 0 && position < length;
    return (Source){inside ? rows->x.starts[sequence] + position : -1, col};
}

static void filter_softmax(Stream *stream, const FilterSoftmaxArgs *args)
{
    (void)stream;
    int taps = args->form.taps;
    for (int row = 0; row < args->logits.rows; row++) {
        for (int first = 0; first < args->logits.cols; first += taps) {
            double logits[FILTER_MOST_TAPS];
            double largest = -INFINITY;
            for (int tap = 0; tap < taps; tap++) {
                bool used = source_of(args->form, &args->rows, row, 0, 1, tap).row >= 0;
                logits[tap] = used ? get(args->logits, row, first + tap) : -INFINITY;
                largest = fmax(largest, logits[tap]);
            }
            double sum = 0;
            for (int tap = 0; tap < taps; tap++) {
                sum += exp(logits[tap] - largest);
            }
            for (int tap = 0; tap < taps; tap++) {
                bool used = logits[tap] != -INFINITY;
                set(args->weights, row, first + tap, used ? exp(logits[tap] - largest) / sum : 0);
            }
        }
    }
}

static int weight_column(FilterForm form, int col, int cols, int tap)
{
    return col / (cols / form.heads) * form.taps + tap;
}

static void dynamic_filter(Stream *stream, const DynamicFilterArgs *args)
{
    (void)stream;
    int cols = args->y.cols;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < cols; col++) {
            double sum = args->bias ? args->bias[col] : 0;
            for (int tap = 0; tap < args->form.taps; tap++) {
                Source source = source_of(args->form, &args->rows, row, col, cols, tap);
                if (source.row >= 0) {
                    sum += get(args->weights, row, weight_column(args->form, col, cols, tap)) *
                           get(args->x, source.row, source.col);
                }
            }
            set(args->y, row, col, sum);
        }
    }
}

static void put_all(Gradient gradient, const double *values)
{
    for (int row = 0; row < gradient.matrix.rows; row++) {
        for (int col = 0; col < gradient.matrix.cols; col++) {
            put(gradient, row, col, *values++);
        }
    }
}

static void dynamic_filter_backward(Stream *stream, const DynamicFilterBackwardArgs *args)
{
    (void)stream;
    const DynamicFilterArgs *forward = &args->forward;
    size_t rows = args->dy.rows;
    int cols = args->dy.cols;
    AUTO_FREE double *dx = allocate(rows * cols, sizeof *dx);
    AUTO_FREE double *dweights = allocate(rows * forward->weights.cols, sizeof *dweights);
    for (int row = 0; row < args->dy.rows; row++) {
        for (int col = 0; col < cols; col++) {
            double dy = get(args->dy, row, col);
            for (int tap = 0; tap < forward->form.taps; tap++) {
                Source source = source_of(forward->form, &forward->rows, row, col, cols, tap);
                int weight = weight_column(forward->form, col, cols, tap);
                if (source.row >= 0) {
                    dx[(size_t)source.row * cols + source.col] +=
                        dy * get(forward->weights, row, weight);
                    dweights[(size_t)row * forward->weights.cols + weight] +=
                        dy * get(forward->x, source.row, source.col);
                }
            }
        }
    }
    put_all(args->dx, dx);
    put_all(args->dweights, dweights);
}

void reference_install_dynamic_filter(Kernels *kernels)
{
    kernels->filter_softmax = filter_softmax;
    kernels->dynamic_filter = dynamic_filter;
    kernels->dynamic_filter_backward = dynamic_filter_backward;
}
