#include "nn/positions.h"

#include <math.h>

#include "ops/dense.h"
#include "ops/movement.h"
#include "ops/pointwise.h"

/* The angles are rounded as PyTorch rounds them. */
Tensor *sinusoids(Graph *g, int count, int width, int64_t first, int step)
{
    REQUIRE(g, width % 2 == 0);
    AUTO_FREE float *values = allocate((size_t)count * width, sizeof *values);
    for (int col = 0; col + 1 < width; col += 2) {
        float frequency = expf((float)col * (float)(-log(10000) / width));
        for (int i = 0; i < count; i++) {
            float angle = (float)(first + (int64_t)i * step) * frequency;
            values[(size_t)i * width + col] = sinf(angle);
            values[(size_t)i * width + col + 1] = cosf(angle);
        }
    }
    Tensor *table = tensor_new(g, count, width);
    tensor_write(g, table, 0, count, values);
    return table;
}

static Tensor *halved_sinusoids(Graph *g, int count, int width, int first)
{
    REQUIRE(g, width % 2 == 0 && width > 2);
    int half = width / 2;
    AUTO_FREE float *values = allocate((size_t)count * width, sizeof *values);
    for (int col = 0; col < half; col++) {
        float frequency = expf((float)col * -(logf(10000) / (float)(half - 1)));
        for (int i = 0; i < count; i++) {
            float angle = (float)(first + i) * frequency;
            values[(size_t)i * width + col] = sinf(angle);
            values[(size_t)i * width + half + col] = cosf(angle);
        }
    }
    Tensor *table = tensor_new(g, count, width);
    tensor_write(g, table, 0, count, values);
    return table;
}

/* The table has a row for each place in a sequence. */
static Tensor *add_table(Graph *g, Tensor *x, float scale, Tensor *table,
                         const Sequences *sequences)
{
    AUTO_FREE int32_t *places = allocate(sequences->rows, sizeof *places);
    for (int s = 0; s < sequences->count; s++) {
        for (int i = 0; i < sequences->lengths[s]; i++) {
            places[sequences->starts[s] + i] = i;
        }
    }
    return add_scaled(g, gather_rows(g, table, places, sequences->rows), x, scale);
}

Tensor *add_sinusoids(Graph *g, Tensor *x, float scale, Tensor *weight, const Sequences *sequences,
                      int64_t first)
{
    Scope scope = scope_open(g);
    Tensor *table = sinusoids(g, sequences->spans.longest, x->cols, first, 1);
    if (weight) {
        table = linear_on_bands(g, &(Linear){weight}, table, x->cols, (Epilogue){0});
    }
    return scope_close(g, scope, add_table(g, x, scale, table, sequences));
}

Tensor *add_halved_sinusoids(Graph *g, Tensor *x, float scale, const Sequences *sequences,
                             int first)
{
    Scope scope = scope_open(g);
    Tensor *table = halved_sinusoids(g, sequences->spans.longest, x->cols, first);
    return scope_close(g, scope, add_table(g, x, scale, table, sequences));
}
