#include "nn/positions.h"

#include <math.h>

#include "ops/dense.h"
#include "ops/movement.h"
#include "ops/pointwise.h"

/* Frequency i is exp(i * decay). Its sine and its cosine lie side by side, or half a row apart. */
typedef struct Waves {
    float decay;
    bool halved;
} Waves;

/* The angles are rounded as PyTorch rounds them. */
static Tensor *wave_table(Graph *g, Waves waves, int count, int width, int64_t first, int step)
{
    REQUIRE(g, width % 2 == 0);
    AUTO_FREE float *values = allocate((size_t)count * width, sizeof *values);
    for (int wave = 0; wave < width / 2; wave++) {
        float frequency = expf((float)wave * waves.decay);
        int sine = waves.halved ? wave : 2 * wave;
        int cosine = sine + (waves.halved ? width / 2 : 1);
        for (int i = 0; i < count; i++) {
            float angle = (float)(first + (int64_t)i * step) * frequency;
            values[(size_t)i * width + sine] = sinf(angle);
            values[(size_t)i * width + cosine] = cosf(angle);
        }
    }
    Tensor *table = tensor_new(g, count, width);
    tensor_write(g, table, 0, count, values);
    return table;
}

Tensor *sinusoids(Graph *g, int count, int width, int64_t first, int step)
{
    return wave_table(g, (Waves){2 * (float)(-log(10000) / width)}, count, width, first, step);
}

/* The table has a row for each place in a sequence. */
static Tensor *add_table(Graph *g, Tensor *x, float scale, Tensor *table,
                         const Sequences *sequences)
{
    AUTO_FREE int32_t *places = row_positions(sequences, NULL);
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
    int last = x->cols / 2 - 1;
    REQUIRE(g, last > 0);
    Waves waves = {-(logf(10000) / (float)last), .halved = true};
    Scope scope = scope_open(g);
    Tensor *table = wave_table(g, waves, sequences->spans.longest, x->cols, first, 1);
    return scope_close(g, scope, add_table(g, x, scale, table, sequences));
}
