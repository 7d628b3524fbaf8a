/* Adding, turning, moving and normalising rows. */
#include <math.h>

#include "backends/reference/kernels.h"

static void add(Stream *stream, const AddArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        for (int col = 0; col < args->y.cols; col++) {
            double a = args->a.data ? get(args->a, row, col) : 0;
            set(args->y, row, col, a + args->scale * get(args->b, row, col));
        }
    }
}

static void rotate(Stream *stream, const RotateArgs *args)
{
    (void)stream;
    int half = args->table.cols / 2;
    for (int row = 0; row < args->y.rows; row++) {
        for (int first = 0; first < args->y.cols; first += 2 * half) {
            for (int i = 0; i < half; i++) {
                double cosine = get(args->table, row, i);
                double sine = get(args->table, row, half + i) * (args->back ? -1 : 1);
                double a = get(args->x, row, first + i);
                double b = get(args->x, row, first + half + i);
                set(args->y, row, first + i, a * cosine - b * sine);
                set(args->y, row, first + half + i, b * cosine + a * sine);
            }
        }
    }
}

static void sum_rows(Stream *stream, const SumRowsArgs *args)
{
    (void)stream;
    for (int col = 0; col < args->x.cols; col++) {
        double sum = 0;
        for (int row = 0; row < args->x.rows; row++) {
            sum += get(args->x, row, col);
        }
        put(args->sum, 0, col, sum);
    }
}

static void gather_rows(Stream *stream, const GatherRowsArgs *args)
{
    (void)stream;
    for (int i = 0; i < args->count; i++) {
        int begin = args->starts ? args->starts[i] : i;
        int end = args->starts ? args->starts[i + 1] : i + 1;
        for (int col = 0; col < args->y.matrix.cols; col++) {
            double sum = 0;
            for (int j = begin; j < end; j++) {
                sum += args->sources[j] < 0 ? 0 : get(args->x, args->sources[j], col);
            }
            put(args->y, args->targets ? args->targets[i] : i, col, sum);
        }
    }
}

static void layer_norm(Stream *stream, const LayerNormArgs *args)
{
    (void)stream;
    int cols = args->x.cols;
    for (int row = 0; row < args->x.rows && cols > 0; row++) {
        double mean = 0;
        for (int col = 0; col < cols && !args->rms; col++) {
            mean += get(args->x, row, col) / cols;
        }
        double variance = 0;
        for (int col = 0; col < cols; col++) {
            variance += pow(get(args->x, row, col) - mean, 2) / cols;
        }
        double scale = 1 / sqrt(variance + args->epsilon);
        for (int col = 0; col < cols; col++) {
            double normal = (get(args->x, row, col) - mean) * scale;
            set(args->y, row, col, normal * args->weight[col] + (args->bias ? args->bias[col] : 0));
        }
        if (args->statistics) {
            args->statistics[(ptrdiff_t)row * 2] = (float)mean;
            args->statistics[(ptrdiff_t)row * 2 + 1] = (float)scale;
        }
    }
}

static double normalised(const LayerNormBackwardArgs *args, int row, int col)
{
    const float *statistics = args->statistics + (ptrdiff_t)row * 2;
    return (get(args->x, row, col) - statistics[0]) * statistics[1];
}

static void layer_norm_backward(Stream *stream, const LayerNormBackwardArgs *args)
{
    (void)stream;
    int cols = args->x.cols;
    for (int row = 0; row < args->x.rows; row++) {
        double mean = 0;
        double projection = 0;
        for (int col = 0; col < cols; col++) {
            double gradient = get(args->dy, row, col) * args->weight[col];
            mean += args->rms ? 0 : gradient / cols;
            projection += gradient * normalised(args, row, col) / cols;
        }
        for (int col = 0; col < cols; col++) {
            double gradient = get(args->dy, row, col) * args->weight[col];
            double centred = gradient - mean - projection * normalised(args, row, col);
            put(args->dx, row, col, centred * args->statistics[(ptrdiff_t)row * 2 + 1]);
        }
    }
    for (int col = 0; col < cols; col++) {
        double dweight = 0;
        double dbias = 0;
        for (int row = 0; row < args->x.rows; row++) {
            dweight += get(args->dy, row, col) * normalised(args, row, col);
            dbias += get(args->dy, row, col);
        }
        put(args->dweight, 0, col, dweight);
        put(args->dbias, 0, col, dbias);
    }
}

static void max_rows(Stream *stream, const MaxRowsArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        const int32_t *sources = args->sources + (ptrdiff_t)row * args->taps;
        for (int col = 0; col < args->y.cols; col++) {
            double largest = -INFINITY;
            for (int tap = 0; tap < args->taps; tap++) {
                double value = sources[tap] >= 0 ? get(args->x, sources[tap], col) : -INFINITY;
                largest = value > largest || isnan(value) ? value : largest;
            }
            set(args->y, row, col, largest);
        }
    }
}

static void max_rows_backward(Stream *stream, const MaxRowsBackwardArgs *args)
{
    (void)stream;
    const MaxRowsArgs *forward = &args->forward;
    for (int row = 0; row < args->dy.rows; row++) {
        const int32_t *sources = forward->sources + (ptrdiff_t)row * forward->taps;
        for (int col = 0; col < args->dy.cols; col++) {
            double left = get(args->dy, row, col);
            for (int tap = 0; tap < forward->taps; tap++) {
                if (sources[tap] >= 0) {
                    bool less = get(forward->x, sources[tap], col) < get(forward->y, row, col);
                    put(args->dx, sources[tap], col, less ? 0 : left);
                    left = less ? left : 0;
                }
            }
        }
    }
}

static void widen(Stream *stream, const WidenArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->y.rows; row++) {
        ptrdiff_t source = args->sources ? args->sources[row] : row;
        for (int col = 0; col < args->y.cols; col++) {
            float value = 0;
            if (source >= 0) {
                const uint16_t *from = (const uint16_t *)args->x.data + source * args->x.stride;
                dtype_to_f32(args->x.dtype, from + col, &value, 1);
            }
            set(args->y, row, col, value);
        }
    }
}

void reference_install_rows(Kernels *kernels)
{
    kernels->add = add;
    kernels->rotate = rotate;
    kernels->sum_rows = sum_rows;
    kernels->gather_rows = gather_rows;
    kernels->widen = widen;
    kernels->max_rows = max_rows;
    kernels->max_rows_backward = max_rows_backward;
    kernels->layer_norm = layer_norm;
    kernels->layer_norm_backward = layer_norm_backward;
}
