/* Linear ops whose weights have adapters, or are narrowed. */
#include "ops/differences.h"
#include "ops/losses.h"
#include "ops/movement.h"
#include "ops/slices.h"
#include "tensor/parameters.h"

enum { ROWS = 3, INPUTS = 5, OUTPUTS = 6, RANK = 2 };

typedef struct Operands {
    Linear layer;
    Tensor *x;
    int bands;
    Epilogue epilogue;
} Operands;

static Tensor *fused(Graph *g, const void *operands)
{
    const Operands *o = operands;
    return linear_on_bands(g, &o->layer, o->x, o->bands, o->epilogue);
}

static Tensor *split(Graph *g, const void *operands)
{
    const Operands *o = operands;
    Tensor *parts[3];
    linear_split(g, &o->layer, o->x, parts, COUNT_OF(parts));
    return join_cols(g, parts, COUNT_OF(parts));
}

static Tensor *merged(Graph *g, const void *operands)
{
    const Operands *o = operands;
    Linear layer = linear_merged(g, &o->layer);
    return linear_on_bands(g, &layer, o->x, o->bands, o->epilogue);
}

static void check(Graph *g, Forward *forward, int bands, Activation activation, bool residual)
{
    Parameter weight = {*wave(g, OUTPUTS, INPUTS, 1)};
    weight.tensor.trains = false;
    weight.tensor.parameter = &weight;
    weight.adapter = (Adapter){wave(g, RANK, INPUTS, 2), wave(g, OUTPUTS, RANK, 3), 0.3f};
    Operands o = {
        {&weight.tensor, wave(g, 1, OUTPUTS, 4)}, wave(g, ROWS, bands * INPUTS, 5), bands};
    o.epilogue = (Epilogue){activation, residual ? wave(g, ROWS, bands * OUTPUTS, 6) : NULL};
    assert_gradients(g, forward, &o,
                     (Tensor *[]){weight.adapter.down, weight.adapter.up, o.layer.bias, o.x,
                                  o.epilogue.residual, NULL});
    g->recording = false;
    const Tensor *y = forward(g, &o);
    const float *expected = merged(g, &o)->data;
    for (size_t i = 0; i < tensor_elements(y); i++) {
        assert_near(((const float *)y->data)[i], expected[i], 1e-5);
    }
    g->recording = true;
}

static void gradients_are_the_differences(void **state)
{
    check(*state, fused, 1, ACTIVATION_NONE, false);
    check(*state, fused, 1, ACTIVATION_NONE, true);
    check(*state, fused, 2, ACTIVATION_GELU, false);
    check(*state, fused, 1, ACTIVATION_TANH, true);
    check(*state, split, 1, ACTIVATION_NONE, false);
    check(*state, merged, 1, ACTIVATION_NONE, false);
}

static void assert_same_bytes(const void *a, const void *b, const Tensor *like)
{
    assert_memory_equal(a, b, tensor_bytes(like));
}

/* So large that it is widened in several slices, in both directions. */
static void narrowed_weights_give_the_bytes_of_wide_ones(void **state)
{
    enum { WIDE = 700, DEEP = 900 };
    Graph *g = *state;
    for (DType dtype = DTYPE_BF16; dtype <= DTYPE_F16; dtype++) {
        Tensor *wide = wave(g, WIDE, DEEP, 1);
        wide->trains = false;
        Parameter narrow = {*tensor_new_as(g, dtype, WIDE, DEEP)};
        narrow.tensor.parameter = &narrow;
        dtype_dither(dtype, wide->data, narrow.tensor.data, tensor_elements(wide), 0);
        dtype_to_f32(dtype, narrow.tensor.data, wide->data, tensor_elements(wide));

        Tensor *weights[] = {wide, &narrow.tensor};
        Tensor *x[2];
        Tensor *y[2];
        Tensor *rows[2];
        for (int i = 0; i < 2; i++) {
            x[i] = wave(g, ROWS, DEEP, 2);
            y[i] = linear_fused(g, &(Linear){weights[i], wave(g, 1, WIDE, 3)}, x[i],
                                (Epilogue){ACTIVATION_GELU, wave(g, ROWS, WIDE, 4)});
            backward_from(g, y[i], wave(g, ROWS, WIDE, 5)->data);
            rows[i] = gather_rows(g, weights[i], (int32_t[]){WIDE - 1, -1, 7}, 3);
        }
        assert_same_bytes(y[0]->data, y[1]->data, y[0]);
        assert_same_bytes(x[0]->gradient, x[1]->gradient, x[0]);
        assert_same_bytes(rows[0]->data, rows[1]->data, rows[0]);
    }
}

static void dithering_keeps_what_the_type_holds(void **state)
{
    (void)state;
    for (DType dtype = DTYPE_BF16; dtype <= DTYPE_F16; dtype++) {
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            float value;
            uint16_t again;
            dtype_to_f32(dtype, &(uint16_t){bits}, &value, 1);
            dtype_dither(dtype, &value, &again, 1, bits);
            assert_int_equal(again, isnan(value) ? 0x7FFF : bits);
        }
    }
}

/* A tenth of the way from one number to the next, which rounding to the nearest would lose. */
static void dithering_keeps_a_small_change_on_average(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    static const struct {
        DType dtype;
        double start;
        double step;
    } cases[] = {{DTYPE_BF16, 1, 0x1p-7}, {DTYPE_F16, -1, -0x1p-10}, {DTYPE_F16, 0x1p-20, 0x1p-24}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        double moved = 0;
        for (size_t place = 0; place < COUNT; place++) {
            float value = (float)(cases[c].start + cases[c].step / 10);
            uint16_t half;
            dtype_dither(cases[c].dtype, &value, &half, 1, place);
            dtype_to_f32(cases[c].dtype, &half, &value, 1);
            double steps = (value - cases[c].start) / cases[c].step;
            assert_true(steps == 0 || steps == 1);
            moved += steps;
        }
        assert_near(moved / COUNT, 0.1, 0.01);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(gradients_are_the_differences),
        WITH_CPU_GRAPH(gradients_are_the_differences),
        WITH_CPU_GRAPH(narrowed_weights_give_the_bytes_of_wide_ones),
        cmocka_unit_test(dithering_keeps_what_the_type_holds),
        cmocka_unit_test(dithering_keeps_a_small_change_on_average),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
