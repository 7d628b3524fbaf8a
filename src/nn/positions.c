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

Tensor *add_sinusoids(Graph *g, Tensor *x, float scale, Tensor *weight, const Sequences *sequences,
                      int64_t first)
{
    AUTO_FREE int32_t *places = allocate(sequences->rows, sizeof *places);
    for (int s = 0; s < sequences->count; s++) {
        for (int i = 0; i < sequences->lengths[s]; i++) {
            places[sequences->starts[s] + i] = i;
        }
    }
    Scope scope = scope_open(g);
    Tensor *table = sinusoids(g, sequences->spans.longest, x->cols, first, 1);
    if (weight) {
        table = linear_on_bands(g, &(Linear){weight}, table, x->cols, (Epilogue){0});
    }
    Tensor *added = gather_rows(g, table, places, sequences->rows);
    return scope_close(g, scope, add_scaled(g, added, x, scale));
}
