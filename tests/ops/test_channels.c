/* Channel norms and gates. The literal values are PyTorch's, in double precision. */
#include "checks.h"
#include "ops/differences.h"
#include "ops/gates.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

typedef struct Problem {
    ChannelNorm norm;
    Tensor *x;
    Tensor *residual;
    const Sequences *sequences;
    Activation activation;
    float dropout;
} Problem;

/* Three sequences, of which the second is empty. */
static Problem problem_of(Graph *g, int first, int last, int cols)
{
    Problem problem = {.norm = {wave(g, 1, cols, 2), wave(g, 1, cols, 3)}};
    problem.norm.mean = variable(g, 1, cols, NULL);
    problem.norm.variance = variable(g, 1, cols, (float[]){1, 1, 1, 1});
    problem.norm.momentum = 0.1f;
    problem.norm.epsilon = 1e-3f;
    problem.x = wave(g, first + last, cols, 1);
    problem.sequences = sequences_new(g, 3, (int32_t[]){first, 0, last}, (uint64_t[]){1, 2, 3});
    g->training = true;
    return problem;
}

static Tensor *normalise(Graph *g, const void *operands)
{
    const Problem *problem = operands;
    g->site = 0;
    return channel_norm(g, &problem->norm, problem->x, problem->sequences, problem->activation,
                        problem->dropout);
}

static Tensor *gate_by_means(Graph *g, const void *operands)
{
    const Problem *problem = operands;
    g->site = 0;
    Tensor *gates = sequence_means(g, problem->x, problem->sequences);
    return excite(g, problem->x, gates, (Epilogue){problem->activation, problem->residual},
                  problem->dropout, problem->sequences);
}

static void assert_moved_once(const ChannelNorm *norm)
{
    assert_floats(norm->mean->data, -0.0092481f, -0.0324565f);
    assert_floats(norm->variance->data, 0.9539768f, 0.9553851f);
}

static void batch_norm_moves_its_statistics_only_while_it_trains(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 3, 2, 2);
    assert_floats(normalise(g, &problem)->data, 1.4319810f, -1.1782920f, 0.8385515f, -0.4821436f,
                  0.0860121f, -1.5271483f, -1.0492871f, 1.3112017f, -0.6016576f, -0.8064824f);
    assert_moved_once(&problem.norm);
    for (int frozen = 0; frozen < 2; frozen++) {
        g->training = frozen;
        problem.norm.weight->trains = !frozen;
        assert_floats(normalise(g, &problem)->data, 0.9327016f, -1.2693692f, 0.5331954f,
                      -0.7949998f, 0.0265738f, -1.5070868f, -0.7377277f, 0.4270213f, -0.4363764f,
                      -1.0160107f);
        assert_moved_once(&problem.norm);
    }
}

/* The norm's output is let go, and so remade. */
static Tensor *norm_block(Graph *g, const void *context, Tensor *x)
{
    const Problem *problem = context;
    Scope scope = scope_open(g);
    Tensor *normal = channel_norm(g, &problem->norm, x, problem->sequences, ACTIVATION_RELU, 0.25f);
    Tensor *y = scope_close(g, scope, linear(g, &(Linear){problem->norm.bias}, normal));
    assert_null(normal->data);
    return y;
}

static void neither_remaking_nor_recomputing_moves_the_statistics_again(void **state)
{
    Graph *g = *state;
    Tensor *inputs[2];
    for (int recompute = 0; recompute < 2; recompute++) {
        g->recompute = recompute;
        Problem problem = problem_of(g, 3, 2, 2);
        Block block = {&(Parameters){.shards = 1}, .trains = true};
        Tensor *y =
            block_run(g, (BlockCall){&block, norm_block, &problem, sizeof problem, problem.x});
        assert_moved_once(&problem.norm);
        backward_from(g, y, (float[]){1, 2, 3, 4, 5});
        assert_moved_once(&problem.norm);
        inputs[recompute] = problem.x;
    }
    assert_true(((float *)inputs[0]->gradient)[0] != 0);
    assert_memory_equal(inputs[0]->gradient, inputs[1]->gradient, 10 * sizeof(float));
}

static void one_row_gives_the_bias_and_leaves_the_variance(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 0, 1, 2);
    Tensor *y = normalise(g, &problem);
    assert_floats(y->data, sin(3), sin(12));
    assert_floats(problem.norm.mean->data, sin(1) / 10, sin(4) / 10);
    assert_floats(problem.norm.variance->data, 1, 1);
    backward_from(g, y, (float[]){0.01f, -0.01f});
    assert_floats(problem.x->gradient, 0, 0);
}

static void a_broken_batch_leaves_the_statistics(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 1, 1, 2);
    tensor_write(g, problem.x, 1, 1, (float[]){NAN, INFINITY});
    const float *y = normalise(g, &problem)->data;
    assert_true(isnan(y[0]) && isnan(y[1]));
    assert_floats(problem.norm.mean->data, 0, 0);
    assert_floats(problem.norm.variance->data, 1, 1);
}

static void group_norm_pools_within_each_sequence(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 3, 2, 2);
    problem.activation = ACTIVATION_SWISH;
    problem.norm.groups = 1;
    assert_floats(normalise(g, &problem)->data, 1.2995301f, -0.2743709f, 0.6875805f, -0.2403437f,
                  0.0922897f, -0.2514375f, -0.2312924f, 0.8546678f, -0.1224166f, -0.2521068f);
    problem.norm.groups = 2;
    assert_floats(normalise(g, &problem)->data, 0.9272086f, -0.2478396f, 0.1271896f, 0.5327869f,
                  -0.2696576f, -0.2693950f, -0.2408234f, 0.2760903f, 0.7623593f, -0.2725596f);
}

static void norms_have_the_right_gradients(void **state)
{
    Graph *g = *state;
    const struct {
        int groups;
        bool training;
        Activation activation;
        float dropout;
    } kinds[] = {
        {0, true, ACTIVATION_RELU, 0.25f}, {0, true, ACTIVATION_NONE},
        {0, false, ACTIVATION_SWISH},      {2, true, ACTIVATION_SWISH, 0.25f},
        {4, true, ACTIVATION_SWISH},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        Problem problem = problem_of(g, 7, 6, 4);
        g->training = kinds[i].training;
        problem.norm.groups = kinds[i].groups;
        problem.activation = kinds[i].activation;
        problem.dropout = kinds[i].dropout;
        assert_gradients(g, normalise, &problem,
                         (Tensor *[]){problem.x, problem.norm.weight, problem.norm.bias, NULL});
    }
}

static void gates_give_pytorchs_values(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 3, 2, 2);
    assert_floats(glu(g, problem.x)->data, 0.2687161f, 0.1765999f, -0.0358092f, -0.6819784f,
                  -0.2368668f);
    assert_floats(sequence_means(g, problem.x, problem.sequences)->data, 0.3737459f, -0.6788282f, 0,
                  0, -0.7918203f, 0.2068302f);
    problem.residual = wave(g, 5, 2, 4);
    problem.activation = ACTIVATION_RELU;
    assert_floats(gate_by_means(g, &problem)->data, 0, 0, 0, 0.8231400f, 0, 0, 0.6421710f, 0, 0, 0);
}

static void excitation_has_the_right_gradients(void **state)
{
    Graph *g = *state;
    const Activation activations[] = {ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_SWISH};
    for (size_t i = 0; i < 3 * COUNT_OF(activations); i++) {
        Problem problem = problem_of(g, 3, 2, 3);
        Tensor *residuals[] = {NULL, wave(g, 5, 3, 4), problem.x};
        problem.residual = residuals[i % 3];
        problem.activation = activations[i / 3];
        problem.dropout = 0.25f;
        assert_gradients(g, gate_by_means, &problem,
                         (Tensor *[]){problem.x, problem.residual, NULL});
    }
}

static Tensor *gate_and_activate(Graph *g, const void *operands)
{
    const Problem *problem = operands;
    g->site = 0;
    Scope scope = scope_open(g);
    Tensor *y = activate(g, glu(g, problem->x), ACTIVATION_SWISH, 0.25f, problem->sequences);
    return scope_close(g, scope, y);
}

static void a_remade_glu_has_the_right_gradients(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 3, 2, 4);
    assert_gradients(g, gate_and_activate, &problem, (Tensor *[]){problem.x, NULL});
}

static void operands_that_do_not_fit_name_the_op(void **state)
{
    Graph *g = *state;
    Problem problem = problem_of(g, 3, 2, 3);
    problem.norm.groups = 2;
    normalise(g, &problem);
    assert_refused(g, "channel_norm");
    problem.norm = (ChannelNorm){0};
    normalise(g, &problem);
    assert_refused(g, "channel_norm");
    glu(g, problem.x);
    assert_refused(g, "glu");
    sequence_means(g, variable(g, 4, 3, NULL), problem.sequences);
    assert_refused(g, "sequence_means");
    excite(g, problem.x, problem.x, (Epilogue){0}, 0, problem.sequences);
    assert_refused(g, "excite");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(batch_norm_moves_its_statistics_only_while_it_trains),
        ON_BOTH(neither_remaking_nor_recomputing_moves_the_statistics_again),
        ON_BOTH(one_row_gives_the_bias_and_leaves_the_variance),
        ON_BOTH(a_broken_batch_leaves_the_statistics),
        ON_BOTH(group_norm_pools_within_each_sequence),
        ON_BOTH(norms_have_the_right_gradients),
        ON_BOTH(gates_give_pytorchs_values),
        ON_BOTH(excitation_has_the_right_gradients),
        ON_BOTH(a_remade_glu_has_the_right_gradients),
        WITH_GRAPH(operands_that_do_not_fit_name_the_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
