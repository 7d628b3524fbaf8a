/* The ops that Qwen adds, against transformers' values and their own differences. */
#include "checks.h"
#include "differences.h"
#include "ops/attention.h"
#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/rotary.h"

enum { HEADS = 4, KEY_HEADS = 2, SIZE = 6, BASE = 1000000 };

static const Sequences *one_sequence(Graph *g, int32_t length)
{
    return sequences_new(g, 1, &length, NULL);
}

static LayerNorm rms_of(Graph *g, int width)
{
    return (LayerNorm){.weight = wave(g, 1, width, 2), .epsilon = 1e-6f, .rms = true};
}

/* From Qwen3RMSNorm, on whole rows and then on heads. */
static void rms_norm_gives_transformers_values(void **state)
{
    Graph *g = *state;
    LayerNorm wide = rms_of(g, 6);
    LayerNorm narrow = rms_of(g, 3);
    assert_floats(layer_norm(g, &wide, wave(g, 1, 6, 1))->data, 1.1772190f, -1.1519890f,
                  -0.4761753f, -0.2442568f, 0.0534274f, -0.3873099f);
    assert_floats(layer_norm(g, &narrow, wave(g, 1, 6, 1))->data, 1.1003268f, -1.0767447f,
                  -0.4450730f, -0.4355037f, -0.2178324f, 1.2390438f);
}

/* From Qwen3RotaryEmbedding and apply_rotary_pos_emb, at positions 0, 1 and 4000. */
static void rotary_gives_transformers_values(void **state)
{
    Graph *g = *state;
    Rotations first = rotations(g, one_sequence(g, 2), NULL, 4, (Frequencies){BASE});
    assert_floats(rotary(g, wave(g, 2, 4, 1), first)->data, 0.8414710f, -0.7568025f, 0.4121185f,
                  -0.2879033f, 0.7310452f, -0.9926984f, -0.6266849f, 0.9190339f);
    Rotations far =
        rotations(g, one_sequence(g, 1), one_sequence(g, 4001), 10, (Frequencies){BASE});
    assert_floats(rotary(g, wave(g, 1, 10, 1), far)->data, -1.2921138f, 0.4569831f, -0.2050396f,
                  0.3772432f, -0.1000060f, 0.1487974f, -1.1285213f, -0.9870402f, -0.5808053f,
                  -0.5137334f);
}

static void swiglu_gives_pytorchs_values(void **state)
{
    Graph *g = *state;
    assert_floats(swiglu(g, wave(g, 2, 2, 1), wave(g, 2, 2, 2))->data, 0.5346658f, -0.2391061f,
                  -0.1861913f, -0.0680304f);
}

/* Each head of x as many times as it has heads to serve. */
static Tensor *repeat_heads(Graph *g, Tensor *x)
{
    AUTO_FREE int32_t *sources = allocate(x->rows, HEADS * sizeof *sources);
    for (int i = 0; i < x->rows * HEADS; i++) {
        sources[i] = i / (HEADS / KEY_HEADS);
    }
    return gather_patches(g, x, KEY_HEADS, sources, x->rows, HEADS);
}

static void a_group_sees_what_repeated_heads_would(void **state)
{
    Graph *g = *state;
    const Sequences *all = sequences_new(g, 3, (int32_t[]){5, 1, 80}, NULL);
    AttentionPattern pattern = {all, all, .causal = true};
    Tensor *q = wave(g, all->rows, HEADS * SIZE, 1);
    KeyValues kv = {wave(g, all->rows, KEY_HEADS * SIZE, 2),
                    wave(g, all->rows, KEY_HEADS * SIZE, 3)};
    KeyValues repeated = {repeat_heads(g, kv.keys), repeat_heads(g, kv.values)};
    assert_memory_equal(attention(g, q, kv, HEADS, pattern, 0)->data,
                        attention(g, q, repeated, HEADS, pattern, 0)->data, tensor_bytes(q));
}

typedef struct Operands {
    const Sequences *sequences;
    Tensor *q;
    KeyValues kv;
    LayerNorm norm;
} Operands;

static Operands operands_of(Graph *g, const Sequences *sequences)
{
    int rows = sequences->rows;
    return (Operands){sequences,
                      wave(g, rows, HEADS * SIZE, 1),
                      {wave(g, rows, KEY_HEADS * SIZE, 4), wave(g, rows, KEY_HEADS * SIZE, 3)},
                      rms_of(g, SIZE)};
}

static Tensor *self_attention(Graph *g, const void *operands)
{
    const Operands *o = operands;
    Scope scope = scope_open(g);
    Rotations turns = rotations(g, o->sequences, NULL, SIZE, (Frequencies){10});
    Tensor *q = rotary(g, layer_norm(g, &o->norm, o->q), turns);
    KeyValues kv = {rotary(g, o->kv.keys, turns), o->kv.values};
    AttentionPattern pattern = {o->sequences, o->sequences, .causal = true};
    return scope_close(g, scope, attention(g, q, kv, HEADS, pattern, 0));
}

static void attention_has_the_right_gradients(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, sequences_new(g, 2, (int32_t[]){4, 2}, NULL));
    assert_gradients(g, self_attention, &o,
                     (Tensor *[]){o.q, o.kv.keys, o.kv.values, o.norm.weight, NULL});
}

static void the_last_rows_continue_a_cache(void **state)
{
    Graph *g = *state;
    g->recording = false;
    Operands o = operands_of(g, one_sequence(g, 9));
    Tensor *whole = self_attention(g, &o);
    KeyValues cache = {
        rotary(g, o.kv.keys, rotations(g, o.sequences, NULL, SIZE, (Frequencies){10})),
        o.kv.values};
    const int32_t last[] = {6, 7, 8};
    for (int count = 1; count <= 3; count++) {
        AttentionPattern pattern = {one_sequence(g, count), o.sequences, .causal = true};
        Tensor *q = layer_norm(g, &o.norm, gather_rows(g, o.q, last + 3 - count, count));
        q = rotary(g, q, rotations(g, pattern.queries, pattern.keys, SIZE, (Frequencies){10}));
        check_floats(attention(g, q, cache, HEADS, pattern, 0)->data,
                     gather_rows(g, whole, last + 3 - count, count)->data, tensor_elements(q),
                     __FILE__, __LINE__);
    }
}

/* The last op reads swiglu's output in its backward pass, and swiglu the norm's. */
static Tensor *feed_forward(Graph *g, const void *operands)
{
    const Operands *o = operands;
    Scope scope = scope_open(g);
    Tensor *h = swiglu(g, o->kv.keys, layer_norm(g, &o->norm, o->kv.values));
    return scope_close(g, scope, activate(g, h, ACTIVATION_TANH, 0, NULL));
}

static void swiglu_has_the_right_gradients(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, one_sequence(g, 3));
    o.norm = rms_of(g, KEY_HEADS * SIZE);
    assert_gradients(g, feed_forward, &o,
                     (Tensor *[]){o.kv.keys, o.kv.values, o.norm.weight, NULL});
    o = operands_of(g, o.sequences);
    o.kv.values->trains = o.norm.weight->trains = false;
    assert_gradients(g, feed_forward, &o, (Tensor *[]){o.kv.keys, NULL});
}

static void outputs_are_not_kept(void **state)
{
    Graph *g = *state;
    Operands o = operands_of(g, one_sequence(g, 3));
    Scope scope = scope_open(g);
    Tensor *normal = layer_norm(g, &o.norm, o.kv.keys);
    Tensor *turned = rotary(g, normal, rotations(g, o.sequences, NULL, SIZE, (Frequencies){BASE}));
    Tensor *gated = swiglu(g, turned, o.kv.values);
    scope_close(g, scope, activate(g, gated, ACTIVATION_TANH, 0, NULL));
    assert_true(normal->saves > 0 && turned->saves > 0 && gated->saves > 0);
    assert_true(!normal->data && !turned->data && !gated->data);
}

static void operands_that_do_not_fit_name_the_op(void **state)
{
    Graph *g = *state;
    const Sequences *three = one_sequence(g, 3);
    Operands o = operands_of(g, three);
    layer_norm(g, &o.norm, wave(g, 3, SIZE + 1, 1));
    assert_refused(g, "layer_norm");
    layer_norm(g, &o.norm, wave(g, 3, SIZE - 1, 1));
    assert_refused(g, "layer_norm");
    rotations(g, three, NULL, 5, (Frequencies){BASE});
    assert_refused(g, "head_size");
    rotations(g, three, one_sequence(g, 2), SIZE, (Frequencies){BASE});
    assert_refused(g, "lengths");
    rotary(g, o.q, rotations(g, three, NULL, 10, (Frequencies){BASE}));
    assert_refused(g, "rotary");
    rotary(g, o.q, rotations(g, one_sequence(g, 2), NULL, SIZE, (Frequencies){BASE}));
    assert_refused(g, "rotary");
    swiglu(g, o.q, o.kv.keys);
    assert_refused(g, "swiglu");
    const int widths[] = {SIZE / 2, 3 * SIZE, 2 * HEADS * SIZE, 0};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        KeyValues kv = {wave(g, 3, widths[i], 1), wave(g, 3, widths[i], 2)};
        attention(g, o.q, kv, HEADS, (AttentionPattern){three, three}, 0);
        assert_refused(g, "heads_fit");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(rms_norm_gives_transformers_values),
        ON_BOTH(rotary_gives_transformers_values),
        ON_BOTH(swiglu_gives_pytorchs_values),
        ON_BOTH(a_group_sees_what_repeated_heads_would),
        ON_BOTH(attention_has_the_right_gradients),
        ON_BOTH(the_last_rows_continue_a_cache),
        ON_BOTH(swiglu_has_the_right_gradients),
        WITH_GRAPH(outputs_are_not_kept),
        WITH_GRAPH(operands_that_do_not_fit_name_the_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
