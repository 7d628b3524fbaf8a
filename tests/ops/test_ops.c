/* What the ops do beyond their kernels, on cases that a model does not reach. */
#include <math.h>

#include "checks.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/decoding.h"
#include "ops/losses.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "tensor/workbench.h"

static void a_tensor_may_be_added_to_itself(void **state)
{
    Graph *g = *state;
    Tensor *x = variable(g, 1, 2, (float[]){1, 2});
    Tensor *y = add_scaled(g, x, x, 0.5f);
    assert_floats(y->data, 1.5f, 3);
    backward_from(g, y, (float[]){2, 4});
    assert_floats(x->gradient, 3, 6);
}

static void a_gather_sums_repeats_and_zeroes_the_rest(void **state)
{
    Graph *g = *state;
    Tensor *x = variable(g, 3, 1, (float[]){1, 2, 3});
    Tensor *y = gather_rows(g, x, (int32_t[]){2, -1, 2, 0}, 4);
    assert_floats(y->data, 3, 0, 3, 1);
    backward_from(g, y, (float[]){1, 10, 100, 1000});
    assert_floats(x->gradient, 1000, 0, 101);
}

static void a_convolution_sees_no_other_sequence(void **state)
{
    Graph *g = *state;
    Conv layer = {{variable(g, 1, 3, (float[]){100, 10, 1})}, {3, 2, 1, 1, 1}};
    Tensor *x = variable(g, 5, 1, (float[]){1, 2, 3, 4, 5});
    const Sequences *sequences = sequences_new(g, 2, (int32_t[]){3, 2}, NULL);
    Tensor *y = conv(g, &layer, x, &sequences, ACTIVATION_NONE);
    assert_memory_equal(sequences->lengths, ((int32_t[]){2, 1}), 2 * sizeof(int32_t));
    assert_floats(y->data, 12, 230, 45);
    backward_from(g, y, (float[]){1, 1, 1});
    assert_floats(x->gradient, 10, 101, 10, 10, 1);
    assert_floats(layer.linear.weight->gradient, 2, 8, 7);
}

static void a_residual_bypasses_the_activation(void **state)
{
    Graph *g = *state;
    Linear layer = {variable(g, 2, 2, (float[]){2, 0, 0, -1})};
    Tensor *x = variable(g, 1, 2, (float[]){1, 3});
    Tensor *y = linear_fused(g, &layer, x, (Epilogue){ACTIVATION_RELU, x});
    assert_floats(y->data, 3, 3);
    backward_from(g, y, (float[]){1, 1});
    assert_floats(x->gradient, 3, 1);
}

/* So many classes that the five rows take two slices. All logits are 0. */
static void cross_entropy_adds_up_its_slices(void **state)
{
    Graph *g = *state;
    int classes = 1 << 21;
    Tensor *weight = variable(g, classes, 1, NULL);
    Tensor *x = variable(g, 5, 1, (float[]){1, 2, 3, 4, 5});
    cross_entropy(g, &(Linear){weight}, x, (Targets){(int32_t[]){0, 1, 1, 2, 0}},
                  (Loss){.total = 1, .weight = 0.125f});
    double totals[GRAPH_TOTALS];
    graph_collect(g, totals);
    assert_near(totals[1], 5 * log(classes), 1e-4);
    float even = 15.0f / (float)classes;
    assert_floats(weight->gradient, (even - 6) / 8, (even - 5) / 8, (even - 4) / 8, even / 8);
}

/* One class is nearly certain. The second input raises all logits alike, so its gradient is 0. */
static void cross_entropy_keeps_the_many_unlikely_classes(void **state)
{
    Graph *g = *state;
    int classes = 1 << 16;
    Tensor *weight = variable(g, classes, 2, NULL);
    for (int i = 0; i < classes; i++) {
        tensor_write(g, weight, i, 1, (float[]){i == 0, 1});
    }
    Tensor *x = variable(g, 1, 2, (float[]){20, 0});
    cross_entropy(g, &(Linear){weight}, x, (Targets){&(int32_t){classes - 1}}, (Loss){.weight = 1});
    double unlikely = classes * exp(-20);
    assert_near(((float *)x->gradient)[0], 1 - unlikely, 1e-6);
    assert_near(((float *)x->gradient)[1], 0, unlikely / 10);
}

static void operands_that_do_not_fit_name_the_op(void **state)
{
    Graph *g = *state;
    Tensor *x = variable(g, 3, 4, NULL);
    Tensor *square = variable(g, 4, 4, NULL);
    Tensor *narrow = variable(g, 1, 2, NULL);
    const Sequences *two = sequences_new(g, 1, (int32_t[]){2}, NULL);

    linear(g, &(Linear){narrow}, x);
    assert_refused(g, "linear");
    linear(g, &(Linear){square, narrow}, x);
    assert_refused(g, "linear");
    linear_fused(g, &(Linear){square}, x, (Epilogue){.residual = square});
    assert_refused(g, "linear");
    conv(g, &(Conv){{square}, {1, 1, 1}}, x, &two, ACTIVATION_NONE);
    assert_refused(g, "conv");
    layer_norm(g, &(LayerNorm){narrow, narrow}, x);
    assert_refused(g, "layer_norm");
    add(g, x, square);
    assert_refused(g, "add_scaled");
    g->training = true;
    dropout(g, x, 0.5f, two);
    assert_refused(g, "activate");
    gather_rows(g, x, (int32_t[]){3}, 1);
    assert_refused(g, "gather_patches");
    cross_entropy(g, &(Linear){square}, x, (Targets){(int32_t[]){0, 4, 0}}, (Loss){0});
    assert_refused(g, "cross_entropy");
    top_k(g, x, NULL, &(TokenRange){0, 0, 5, -1}, 1, 1, &(Candidate){0});
    assert_refused(g, "top_k");
    g->recording = false;
    store_rows(g, square, (int32_t[]){0, 1, 4}, x);
    assert_refused(g, "store_rows");
}

static void attention_refuses_heads_and_sequences_that_do_not_fit(void **state)
{
    Graph *g = *state;
    Tensor *q = variable(g, 3, 4, NULL);
    KeyValues kv = {variable(g, 2, 4, NULL), variable(g, 2, 4, NULL)};
    const Sequences *two = sequences_new(g, 1, (int32_t[]){2}, NULL);
    const Sequences *three = sequences_new(g, 1, (int32_t[]){3}, NULL);
    const Sequences *split = sequences_new(g, 2, (int32_t[]){1, 2}, NULL);
    const Sequences *starved = sequences_new(g, 2, (int32_t[]){2, 0}, NULL);
    const AttentionPattern patterns[] = {
        {two, two}, {three, three}, {three, two, .causal = true}, {split, two}, {split, starved}};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        attention(g, q, kv, 2, patterns[i], 0);
        assert_refused(g, "attention");
    }
    attention(g, q, kv, 3, (AttentionPattern){three, two}, 0);
    assert_refused(g, "heads");
    attention(g, q, kv, 2, (AttentionPattern){three, two}, 0);
    assert_false(g->failed);
}

static void logits_that_are_no_numbers_stop_a_search(void **state)
{
    Graph *g = *state;
    Tensor *logits = variable(g, 1, 3, (float[]){1, NAN, 2});
    top_k(g, logits, NULL, &(TokenRange){0, 0, 3, -1}, 1, 1, &(Candidate){0});
    assert_refused(g, "not finite");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(a_tensor_may_be_added_to_itself),
        WITH_GRAPH(a_gather_sums_repeats_and_zeroes_the_rest),
        WITH_GRAPH(a_convolution_sees_no_other_sequence),
        WITH_GRAPH(a_residual_bypasses_the_activation),
        WITH_GRAPH(cross_entropy_adds_up_its_slices),
        WITH_CPU_GRAPH(cross_entropy_keeps_the_many_unlikely_classes),
        WITH_GRAPH(operands_that_do_not_fit_name_the_op),
        WITH_GRAPH(attention_refuses_heads_and_sequences_that_do_not_fit),
        WITH_GRAPH(logits_that_are_no_numbers_stop_a_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
