#include "ops/rotary.h"

#include <math.h>

#include "tensor/tape.h"

static float round_to_bits(float value, int bits)
{
    int exponent;
    float fraction = frexpf(value, &exponent);
    return bits ? ldexpf(rintf(ldexpf(fraction, bits)), exponent - bits) : value;
}

/* Steps are rounded to f32, as in transformers: far positions magnify a frequency's last bit. */
static void fill_angles(float *table, const int32_t *positions, int rows, int size,
                        Frequencies frequencies)
{
    float base = (float)frequencies.base;
    for (int col = 0; col < size / 2; col++) {
        float exponent = (float)(2 * col) / (float)size;
        float frequency = 1 / (float)pow((double)base, (double)exponent);
        frequency = round_to_bits(frequency, frequencies.bits);
        for (int row = 0; row < rows; row++) {
            float angle = (float)positions[row] * frequency;
            table[(size_t)row * size + col] = cosf(angle);
            table[(size_t)row * size + size / 2 + col] = sinf(angle);
        }
    }
}

Rotations rotations(Graph *g, const Sequences *sequences, const Sequences *whole, int head_size,
                    Frequencies frequencies)
{
    whole = whole ? whole : sequences;
    REQUIRE(g, sequences->packed && whole->count == sequences->count);
    REQUIRE(g, head_size > 0 && head_size % 2 == 0 && frequencies.base > 0);
    if (g->failed) {
        return (Rotations){0};
    }
    int rows = sequences->rows;
    for (int s = 0; s < sequences->count; s++) {
        REQUIRE(g, whole->lengths[s] >= sequences->lengths[s]);
    }
    AUTO_FREE int32_t *positions = row_positions(sequences, whole);
    size_t count = (size_t)rows * head_size;
    AUTO_FREE float *table = allocate(count, sizeof *table);
    fill_angles(table, positions, rows, head_size, frequencies);
    void *copy = (void *)graph_constant(g, table, count * sizeof *table);
    return (Rotations){{copy, rows, head_size, head_size, DTYPE_F32}};
}

typedef struct RotaryOp {
    Tensor *x;
    Matrix table;
    Tensor *y;
} RotaryOp;

static void rotary_forward(Graph *g, const void *state)
{
    const RotaryOp *op = state;
    RotateArgs args = {matrix_of(op->x), matrix_of(op->y), op->table};
    LAUNCH(g, rotate, &args);
}

static void rotary_backward(Graph *g, const void *state)
{
    const RotaryOp *op = state;
    RotateArgs args = {gradient_of(op->y), gradient_of(op->y), op->table, .back = true};
    LAUNCH(g, rotate, &args);
    gradient_move(g, op->x, op->y);
}

Tensor *rotary(Graph *g, Tensor *x, Rotations rotations)
{
    Matrix table = rotations.table;
    REQUIRE(g, table.rows == x->rows && table.cols > 0 && x->cols % table.cols == 0);
    RotaryOp op = {x, table, tensor_new_as(g, x->dtype, x->rows, x->cols)};
    rotary_forward(g, &op);

    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, rotary_backward, &op, sizeof op);
        if (x->maker || x->saves > 0) { /* then it costs nothing to save */
            node_save(node, x);
            node_offer_remake(node, rotary_forward);
        }
    }
    return op.y;
}
