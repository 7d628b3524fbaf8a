/* Recurrent layers against PyTorch's values, their own differences, and their single steps. */
#include "ops/recurrent.h"
#include "ops/slices.h"

#include "checks.h"
#include "differences.h"
#include "ops/movement.h"

typedef struct Operands {
    Rnn layer;
    Tensor *x;
    const Sequences *sequences;
    Rnn reverse;
    RnnState before;
    bool only_cell;
} Operands;

static Rnn layer_of(Graph *g, CellKind kind, int inputs, int width, int seed)
{
    int gates = gate_count(kind) * width;
    Rnn layer = {.kind = kind};
    layer.input = (Linear){wave(g, gates, inputs, seed), wave(g, 1, gates, seed + 1)};
    layer.hidden = (Linear){wave(g, gates, width, seed + 2), wave(g, 1, gates, seed + 3)};
    return layer;
}

static Operands operands_of(Graph *g, CellKind kind, int inputs, int width, int count,
                            const int32_t *lengths)
{
    Operands o = {.sequences = sequences_new(g, count, lengths, NULL)};
    o.x = wave(g, o.sequences->rows, inputs, 1);
    o.layer = layer_of(g, kind, inputs, width, 2);
    return o;
}

static Tensor *run(Graph *g, const void *operands)
{
    const Operands *o = operands;
    return rnn(g, &o->layer, o->x, o->sequences);
}

static void a_layer_gives_the_values_of_pytorch(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, CELL_LSTM, 3, 2, 4, (int32_t[]){2, 0, 4, 1});
    assert_floats(run(g, &o)->data, -0.1038735f, 0.1243622f, -0.1370543f, -0.0305846f, 0.2447205f,
                  -0.0405252f, 0.3494993f, -0.0531568f, 0.4673922f, -0.0655205f, 0.4043206f,
                  -0.0357498f, -0.0617812f, 0.1809052f);
}

static void gradients_match_differences(void **state)
{
    Graph *g = *state;
    /* The second batch never uses the hidden weight, and the third is empty. */
    const int32_t batches[][4] = {{2, 0, 5, 2}, {1, 1, 0, 1}, {0, 0, 0, 0}};
    for (size_t i = 0; i < 2 * COUNT_OF(batches); i++) {
        Operands o = operands_of(g, i % 2 ? CELL_GRU : CELL_LSTM, 3, 8, 4, batches[i / 2]);
        assert_gradients(g, run, &o,
                         (Tensor *[]){o.x, o.layer.input.weight, o.layer.input.bias,
                                      o.layer.hidden.weight, o.layer.hidden.bias, NULL});
    }
}

static Tensor *run_both_ways(Graph *g, const void *operands)
{
    const Operands *o = operands;
    return bidirectional_rnn(g, (Rnn[]){o->layer, o->reverse}, o->x, o->sequences);
}

static void the_second_direction_runs_backwards(void **state)
{
    enum { ROWS = 5, WIDTH = 4 };
    Graph *g = *state;
    Operands o = operands_of(g, CELL_GRU, 3, WIDTH, 2, (int32_t[]){2, 3});
    o.reverse = layer_of(g, CELL_GRU, 3, WIDTH, 6);
    assert_gradients(g, run_both_ways, &o,
                     (Tensor *[]){o.x, o.layer.hidden.weight, o.reverse.hidden.weight, NULL});

    const int32_t mirror[ROWS] = {1, 0, 4, 3, 2};
    Tensor *mirrored = rnn(g, &o.reverse, gather_rows(g, o.x, mirror, ROWS), o.sequences);
    Tensor *halves[] = {run(g, &o), gather_rows(g, mirrored, mirror, ROWS)};
    Tensor *expected = join_cols(g, halves, 2);
    assert_memory_equal(run_both_ways(g, &o)->data, expected->data, tensor_bytes(expected));
}

static Tensor *run_two_steps(Graph *g, const void *operands)
{
    const Operands *o = operands;
    Scope scope = scope_open(g);
    RnnState after = rnn_step(g, &o->layer, o->x, rnn_step(g, &o->layer, o->x, o->before));
    return scope_close(g, scope, o->only_cell ? after.cell : after.output);
}

static void steps_have_gradients(void **state)
{
    Graph *g = *state;
    for (int i = 0; i < 6; i++) {
        CellKind kind = i < 4 ? CELL_LSTM : CELL_GRU;
        Operands o = operands_of(g, kind, 3, 5, 1, (int32_t[]){2});
        o.only_cell = i < 2;
        if (i % 2) {
            o.before.output = wave(g, 2, 5, 7);
            o.before.cell = kind == CELL_LSTM ? wave(g, 2, 5, 8) : NULL;
        }
        assert_gradients(g, run_two_steps, &o,
                         (Tensor *[]){o.x, o.layer.input.weight, o.layer.input.bias,
                                      o.layer.hidden.weight, o.layer.hidden.bias, o.before.output,
                                      o.before.cell, NULL});
    }
}

static void a_frozen_layer_without_biases_passes_the_gradient_on(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, CELL_GRU, 4, 3, 2, (int32_t[]){3, 4});
    o.layer.input.bias = o.layer.hidden.bias = NULL;
    o.layer.input.weight->trains = o.layer.hidden.weight->trains = false;
    assert_gradients(g, run, &o, (Tensor *[]){o.x, NULL});
    assert_null(o.layer.input.weight->gradient);
    assert_null(o.layer.hidden.weight->gradient);
}

/* So many sequences that the layer's products take other paths than a lone step's do. */
static void assert_steps_agree(Graph *g, CellKind kind)
{
    enum { COUNT = 40, WIDTH = 21 };
    g->recording = false;
    int32_t lengths[COUNT];
    for (int i = 0; i < COUNT; i++) {
        lengths[i] = 2 + i % 5;
    }
    Operands o = operands_of(g, kind, 13, WIDTH, COUNT, lengths);
    const float *expected = run(g, &o)->data;
    for (int32_t i = 0, row = 0; i < COUNT; i++) {
        RnnState now = {0};
        for (int step = 0; step < lengths[i]; step++, row++, expected += WIDTH) {
            now = rnn_step(g, &o.layer, gather_rows(g, o.x, &row, 1), now);
            assert_memory_equal(now.output->data, expected, WIDTH * sizeof(float));
        }
    }
}

static void steps_give_the_bytes_of_the_layer(void **state)
{
    assert_steps_agree(*state, CELL_LSTM);
    assert_steps_agree(*state, CELL_GRU);
}

static void operands_that_do_not_fit_are_refused(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, CELL_LSTM, 3, 2, 1, (int32_t[]){4});
    Tensor *fitting = variable(g, 4, 2, NULL);
    rnn(g, &o.layer, fitting, o.sequences);
    assert_refused(g, "rnn");
    rnn(g, &o.layer, o.x, sequences_new(g, 1, (int32_t[]){5}, NULL));
    assert_refused(g, "rnn");
    rnn_step(g, &o.layer, o.x, (RnnState){o.x, fitting});
    assert_refused(g, "before.output");
    rnn_step(g, &o.layer, o.x, (RnnState){fitting, o.x});
    assert_refused(g, "before.cell");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(a_layer_gives_the_values_of_pytorch),
        WITH_CPU_GRAPH(a_layer_gives_the_values_of_pytorch),
        WITH_GRAPH(gradients_match_differences),
        WITH_CPU_GRAPH(gradients_match_differences),
        WITH_GRAPH(the_second_direction_runs_backwards),
        WITH_GRAPH(steps_have_gradients),
        WITH_CPU_GRAPH(steps_have_gradients),
        WITH_GRAPH(a_frozen_layer_without_biases_passes_the_gradient_on),
        WITH_CPU_GRAPH(steps_give_the_bytes_of_the_layer),
        WITH_GRAPH(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
