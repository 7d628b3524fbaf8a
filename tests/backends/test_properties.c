/* Promises of the CPU kernels that a comparison with the reference cannot show. */
#include "support/support.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "backends/backends.h"
#include "base/arena.h"
#include "base/random.h"

/* Each test runs once for each level. */
typedef struct Rig {
    Backend backend;
    Arena arena;
    Random random;
} Rig;

static Matrix random_matrix(Rig *rig, int rows, int cols)
{
    float *values = arena_allocate(&rig->arena, (size_t)rows * cols, sizeof *values);
    for (int i = 0; i < rows * cols; i++) {
        values[i] = (float)(4 * random_uniform(&rig->random) - 2);
    }
    return (Matrix){values, rows, cols, cols, DTYPE_F32};
}

static Matrix rows_of(Matrix matrix, int first, int count)
{
    matrix.data = (float *)matrix.data + (ptrdiff_t)first * matrix.stride;
    matrix.rows = count;
    return matrix;
}

static void assert_same_bytes(Matrix a, Matrix b)
{
    assert_int_equal(a.rows * a.cols, b.rows * b.cols);
    assert_true(memcmp(a.data, b.data, sizeof(float) * a.rows * a.cols) == 0);
}

static void a_row_of_a_product_ignores_the_other_rows(void **state)
{
    enum { ROWS = 61, DEPTH = 403 };
    Rig *rig = *state;
    for (int form = 0; form < 2; form++) {
        int cols = form ? 85 : 80;
        GemmArgs all = {.transpose_b = form, .activation = ACTIVATION_GELU};
        all.a = random_matrix(rig, ROWS, DEPTH);
        all.b = form ? random_matrix(rig, cols, DEPTH) : random_matrix(rig, DEPTH, cols);
        all.c = random_matrix(rig, ROWS, cols);
        all.bias = random_matrix(rig, 1, cols).data;
        all.residual = random_matrix(rig, ROWS, cols);
        rig->backend.kernels.gemm(rig->backend.stream, &all);
        for (int count = 1; count <= 38; count++) {
            int first = count % 7;
            GemmArgs some = all;
            some.a = rows_of(all.a, first, count);
            some.residual = rows_of(all.residual, first, count);
            some.c = random_matrix(rig, count, cols);
            rig->backend.kernels.gemm(rig->backend.stream, &some);
            assert_same_bytes(some.c, rows_of(all.c, first, count));
        }
    }
}

static void the_epilogue_gives_the_bytes_of_activate(void **state)
{
    Rig *rig = *state;
    for (Activation activation = ACTIVATION_NONE; activation <= ACTIVATION_SELU; activation++) {
        GemmArgs fused = {.activation = activation};
        fused.a = random_matrix(rig, 9, 5);
        fused.b = random_matrix(rig, 5, 37);
        fused.c = random_matrix(rig, 9, 37);
        fused.pre_activation = random_matrix(rig, 9, 37);
        rig->backend.kernels.gemm(rig->backend.stream, &fused);
        ActivateArgs apart = {fused.pre_activation, random_matrix(rig, 9, 37), activation};
        rig->backend.kernels.activate(rig->backend.stream, &apart);
        assert_same_bytes(apart.y, fused.c);
    }
}

/* Gives `args` new outputs, and runs both passes. */
static void run_attention(Rig *rig, AttentionBackwardArgs *args)
{
    const Backend *backend = &rig->backend;
    AttentionArgs *forward = &args->forward;
    forward->y = random_matrix(rig, forward->q.rows, forward->q.cols);
    forward->log_sums = random_matrix(rig, forward->q.rows, forward->heads).data;
    args->dq.matrix = random_matrix(rig, forward->q.rows, forward->q.cols);
    args->dk.matrix = random_matrix(rig, forward->k.rows, forward->q.cols);
    args->dv.matrix = random_matrix(rig, forward->k.rows, forward->q.cols);
    size_t bytes = MAX(backend->kernels.attention_workspace(backend->stream, forward, false),
                       backend->kernels.attention_workspace(backend->stream, forward, true));
    forward->workspace = arena_allocate(&rig->arena, bytes, 1);
    backend->kernels.attention(backend->stream, forward);
    backend->kernels.attention_backward(backend->stream, args);
}

static void a_sequence_in_attention_ignores_the_others(void **state)
{
    enum { COUNT = 4, QUERIES = 378, KEYS = 626, COLS = 3 * 12 };
    static const int32_t query_starts[COUNT] = {0, 7, 8, 308};
    static const int32_t queries[COUNT] = {7, 1, 300, 70};
    static const int32_t key_starts[COUNT] = {0, 11, 161, 476};
    static const int32_t keys[COUNT] = {11, 150, 315, 150};
    static const uint64_t random_keys[COUNT] = {5, 6, 7, 8};
    Rig *rig = *state;
    static const Reach reaches[] = {{0}, {1, -1, 0}, {14, 5, 0}};
    for (size_t variant = 0; variant < 4 * COUNT_OF(reaches); variant++) {
        AttentionBackwardArgs all = {
            .forward = {.heads = 3, .scale = 0.3f, .reach = reaches[variant / 4]}};
        all.forward.dropout.rate = variant & 1 ? 0.2f : 0;
        if (variant & 2) {
            all.forward.relative =
                (RelativeTerms){random_matrix(rig, 314 + 300, COLS), 314, random_matrix(rig, 3, 12),
                                random_matrix(rig, 3, 12)};
        }
        all.forward.queries = (Spans){COUNT, 300, query_starts, queries, random_keys};
        all.forward.keys = (Spans){COUNT, 315, key_starts, keys};
        all.forward.q = random_matrix(rig, QUERIES, COLS);
        all.forward.k = random_matrix(rig, KEYS, COLS);
        all.forward.v = random_matrix(rig, KEYS, COLS);
        all.dy = random_matrix(rig, QUERIES, COLS);
        run_attention(rig, &all);
        for (int i = 0; i < COUNT; i++) {
            AttentionBackwardArgs one = all;
            one.forward.queries =
                (Spans){1, queries[i], query_starts, queries + i, random_keys + i};
            one.forward.keys = (Spans){1, keys[i], key_starts, keys + i};
            one.forward.q = rows_of(all.forward.q, query_starts[i], queries[i]);
            one.forward.k = rows_of(all.forward.k, key_starts[i], keys[i]);
            one.forward.v = rows_of(all.forward.v, key_starts[i], keys[i]);
            one.dy = rows_of(all.dy, query_starts[i], queries[i]);
            run_attention(rig, &one);
            assert_same_bytes(one.forward.y, rows_of(all.forward.y, query_starts[i], queries[i]));
            assert_same_bytes(one.dq.matrix, rows_of(all.dq.matrix, query_starts[i], queries[i]));
            assert_same_bytes(one.dk.matrix, rows_of(all.dk.matrix, key_starts[i], keys[i]));
            assert_same_bytes(one.dv.matrix, rows_of(all.dv.matrix, key_starts[i], keys[i]));
        }
    }
}

static void dropout_drops_its_share(void **state)
{
    enum { ROWS = 500, COLS = 401, COUNT = ROWS * COLS };
    Rig *rig = *state;
    const float rates[] = {0.01f, 0.1f, 0.5f, 0.9f};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        ActivateArgs args = {.dropout = {rates[i], i}};
        args.x = random_matrix(rig, ROWS, COLS);
        args.y = random_matrix(rig, ROWS, COLS);
        args.spans = (Spans){1, ROWS, &(int32_t){0}, &(int32_t){ROWS}, &(uint64_t){17}};
        rig->backend.kernels.activate(rig->backend.stream, &args);
        const float *y = args.y.data;
        double dropped = 0;
        for (int j = 0; j < COUNT; j++) {
            dropped += y[j] == 0;
        }
        double rate = rates[i];
        assert_near(dropped / COUNT, rate, 4 * sqrt(rate * (1 - rate) / COUNT));
    }
}

static void gelu_and_its_slope_are_accurate_everywhere(void **state)
{
    enum { COUNT = 200001 };
    Rig *rig = *state;
    Matrix inputs = random_matrix(rig, 1, COUNT);
    ActivateBackwardArgs args = {
        .forward = {inputs, random_matrix(rig, 1, COUNT), ACTIVATION_GELU}};
    args.dy = args.dx.matrix = random_matrix(rig, 1, COUNT);
    float *x = inputs.data;
    float *slopes = args.dy.data;
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)(40.0 * i / (COUNT - 1) - 20);
        slopes[i] = 1;
    }
    rig->backend.kernels.activate(rig->backend.stream, &args.forward);
    rig->backend.kernels.activate_backward(rig->backend.stream, &args);
    const float *values = args.forward.y.data;
    for (int i = 0; i < COUNT; i++) {
        double at = x[i];
        double below = erfc(-at / sqrt(2)) / 2;
        /* The second term is the rounding of the result itself. */
        assert_near(values[i], at * below, 1e-7 + fabs(at * below) * FLT_EPSILON / 2);
        assert_near(slopes[i], below + at * exp(-at * at / 2) / sqrt(2 * M_PI), 2e-7);
    }
}

static void the_caller_keeps_its_denormals(void **state)
{
    Rig *rig = *state;
    Matrix x = random_matrix(rig, 300, 300);
    rig->backend.kernels.add(rig->backend.stream, &(AddArgs){x, x, x, 1});
    volatile float tiny = FLT_MIN;
    assert_true(tiny / 4 > 0);
}

int main(void)
{
    AUTO(strings_free) Strings levels = {0};
    backend_cpu_levels(&levels);
    int failures = 0;
    for (size_t i = 0; i < levels.count; i++) {
        Rig rig = {0};
        Error error;
        assert_ok(backend_open(&(BackendRequest){"cpu", 2, levels.items[i]}, &rig.backend, &error),
                  &error);
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(a_row_of_a_product_ignores_the_other_rows, &rig),
            cmocka_unit_test_prestate(the_epilogue_gives_the_bytes_of_activate, &rig),
            cmocka_unit_test_prestate(a_sequence_in_attention_ignores_the_others, &rig),
            cmocka_unit_test_prestate(dropout_drops_its_share, &rig),
            cmocka_unit_test_prestate(gelu_and_its_slope_are_accurate_everywhere, &rig),
            cmocka_unit_test_prestate(the_caller_keeps_its_denormals, &rig),
        };
        print_message("%s\n", rig.backend.description);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
        arena_free(&rig.arena);
        rig.backend.close(rig.backend.stream);
    }
    return failures;
}
