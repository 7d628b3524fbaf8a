/* The tape, scopes and blocks, through an op of the test's own. */
#include "tensor/block.h"
#include "tensor/sequences.h"
#include "tensor/tape.h"
#include "tensor/workbench.h"

typedef struct Square {
    Tensor *x;
    Tensor *y;
    int *runs; /* of the forward pass */
} Square;

static void square_forward(Graph *g, const void *state)
{
    const Square *op = state;
    Matrix x = matrix_of(op->x);
    LAUNCH(g, gemm, (&(GemmArgs){.a = x, .b = x, .c = matrix_of(op->y)}));
    ++*op->runs;
}

static void square_backward(Graph *g, const void *state)
{
    const Square *op = state;
    gradient_add(g, op->x, op->y, 2 * *(const float *)op->x->data);
}

/* Of a tensor of one element. */
static Tensor *square(Graph *g, Tensor *x, bool remakes, int *runs)
{
    Square op = {x, tensor_new(g, 1, 1), runs};
    square_forward(g, &op);
    if (g->recording && trains(x)) {
        Node *node = tape_record(g, op.y, square_backward, &op, sizeof op);
        node_save(node, x);
        if (remakes) {
            node_offer_remake(node, square_forward);
        }
    }
    return op.y;
}

static void a_saved_tensor_outlives_its_scope_until_it_is_read(void **state)
{
    Graph *g = *state;
    int runs = 0;
    Tensor *x = variable(g, 1, 1, (float[]){3});
    Scope scope = scope_open(g);
    Tensor *saved = square(g, x, false, &runs);
    Tensor *unread = square(g, x, false, &runs);
    Tensor *y = scope_close(g, scope, square(g, saved, false, &runs));
    assert_non_null(saved->data);
    assert_null(unread->data);
    backward_from(g, y, (float[]){1});
    assert_floats(x->gradient, 4 * 27);
    assert_null(saved->data);
    assert_null(saved->gradient);
    assert_floats(y->data, 81);
}

static void a_chain_of_remade_tensors_is_remade_once(void **state)
{
    Graph *g = *state;
    int runs = 0;
    Tensor *x = variable(g, 1, 1, (float[]){2});
    Scope scope = scope_open(g);
    Tensor *second = square(g, x, true, &runs);
    Tensor *fourth = square(g, second, true, &runs);
    Tensor *y = scope_close(g, scope, square(g, fourth, false, &runs));
    assert_null(second->data);
    assert_null(fourth->data);
    backward_from(g, y, (float[]){1});
    assert_floats(x->gradient, 8 * 128);
    assert_int_equal(runs, 3 + 2);
}

static void the_gradients_of_two_uses_add_up(void **state)
{
    Graph *g = *state;
    int runs = 0;
    Tensor *x = variable(g, 1, 1, (float[]){3});
    Tensor *y = square(g, x, false, &runs);
    Tensor *z = square(g, x, false, &runs);
    *(float *)gradient_target(g, y).matrix.data = 10;
    backward_from(g, z, (float[]){1});
    assert_floats(x->gradient, 66);
}

static Tensor *fourth_power(Graph *g, const void *context, Tensor *x)
{
    int *runs = *(int *const *)context;
    return square(g, square(g, x, false, runs), false, runs);
}

static void a_recomputed_block_keeps_only_its_input(void **state)
{
    Graph *g = *state;
    g->recompute = true;
    int runs = 0;
    int *context = &runs;
    size_t empty = pool_bytes_in_use(g->device->pool);
    Tensor *x = variable(g, 1, 1, (float[]){3});
    size_t one_tensor = pool_bytes_in_use(g->device->pool) - empty;
    Tensor *y = block_run(g, (BlockCall){&(Block){&(Parameters){.shards = 1}}, fourth_power,
                                         &context, sizeof context, x});
    assert_int_equal(pool_bytes_in_use(g->device->pool), empty + 2 * one_tensor);
    backward_from(g, y, (float[]){1});
    assert_floats(x->gradient, 4 * 27);
    assert_int_equal(runs, 4);

    x->trains = false;
    block_run(g, (BlockCall){&(Block){&(Parameters){.shards = 1}}, fourth_power, &context,
                             sizeof context, x});
    assert_int_equal(g->tape.count, 0);
}

static void sequences_know_whether_they_are_packed(void **state)
{
    Graph *g = *state;
    const Sequences *packed = sequences_new(g, 3, (int32_t[]){2, 0, 5}, NULL);
    assert_true(packed->packed);
    assert_int_equal(packed->rows, 7);
    assert_int_equal(packed->spans.longest, 5);
    assert_memory_equal(packed->spans.starts, ((int32_t[]){0, 2, 2}), 3 * sizeof(int32_t));
    const Sequences *apart = sequences_at(g, 2, (int32_t[]){8, 0}, (int32_t[]){1, 3});
    assert_false(apart->packed);
    assert_int_equal(apart->rows, 9);
}

static void a_full_device_fails_the_graph_with_its_first_error(void **state)
{
    Graph *g = *state;
    Tensor *x = variable(g, 1, 1, (float[]){3});
    pool_lower_limit(g->device->pool, 1 << 20);
    assert_null(tensor_new(g, 1 << 20, 1 << 10)->data);
    int runs = 0;
    assert_null(square(g, x, false, &runs)->data);
    graph_fail(g, "a later error");
    Error error;
    assert_fails(graph_check(g, &error), &error, "4096 MiB more were needed");
    float value = 1;
    graph_download(g, &value, x->data, sizeof value);
    assert_floats(&value, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(a_saved_tensor_outlives_its_scope_until_it_is_read),
        WITH_GRAPH(a_chain_of_remade_tensors_is_remade_once),
        WITH_GRAPH(the_gradients_of_two_uses_add_up),
        WITH_GRAPH(a_recomputed_block_keeps_only_its_input),
        WITH_GRAPH(sequences_know_whether_they_are_packed),
        WITH_GRAPH(a_full_device_fails_the_graph_with_its_first_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
