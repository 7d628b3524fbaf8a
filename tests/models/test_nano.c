/* A tiny Fun-ASR-Nano against what FunASR computed for it, and what freezing its parts spares. */
#include <math.h>

#include "models/funasr/nano.h"
#include "models/results.h"
#include "models/rig.h"

#define FOLDER FIXTURES "/funasr/nano"

static void open_rig(Rig *rig, const char *back_end, const char *options)
{
    rig_open_on(rig, back_end, FOLDER, FOLDER "/rows.jsonl", options);
    Error error;
    rig->expected = json_read_object(FOLDER "/expected.json", &error);
    assert_ok(rig->expected, &error);
}

static json_object *expected_of(const Rig *rig, const char *key, int row)
{
    return json_object_array_get_idx(json_member(rig->expected, key), row);
}

static Results pass_with(const char *back_end, const char *options)
{
    Rig rig;
    open_rig(&rig, back_end, options);
    Results results = {0};
    results_add_pass(&results, rig.model, rig.g, rig.examples, rig.count);
    Error error;
    assert_ok(graph_check(rig.g, &error), &error);
    rig_close(&rig);
    return results;
}

static void chats_have_funasrs_tokens(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    for (int i = 0; i < rig.count; i++) {
        json_object *theirs = expected_of(&rig, "tokens", i);
        const Tokens *ours = &rig.examples[i].labels;
        assert_int_equal(ours->count, json_object_array_length(theirs));
        for (size_t t = 0; t < ours->count; t++) {
            assert_int_equal(ours->items[t],
                             json_object_get_int(json_object_array_get_idx(theirs, t)));
        }
    }
    rig_close(&rig);
}

/* Returns how many gradients there are. The keys' biases have none but for rounding. */
static size_t check_pass(const char *back_end, const char *options)
{
    AUTO(results_free) Results ours = pass_with(back_end, options);
    AUTO_FREE float *loss = read_values(FOLDER "/pass.safetensors", "loss");
    assert_near(ours.values.items[0][0], *loss, 1e-4 * *loss);
    size_t first = 1 + NANO_LOSSES;
    double whole = 0;
    for (size_t i = first; i < ours.tensors.count; i++) {
        size_t count = shape_elements(&ours.tensors.items[i].shape);
        whole = hypot(whole, norm_of(ours.values.items[i], count));
    }
    for (size_t i = first; i < ours.tensors.count; i++) {
        const StoredTensor *tensor = &ours.tensors.items[i];
        size_t count = shape_elements(&tensor->shape);
        AUTO_FREE float *theirs = read_values(FOLDER "/pass.safetensors", tensor->name);
        assert_non_null(theirs);
        double gap = 0;
        for (size_t j = 0; j < count; j++) {
            gap = hypot(gap, ours.values.items[i][j] - theirs[j]);
        }
        if (!(gap <= 1e-3 * norm_of(theirs, count) + 1e-6 * whole)) {
            fail_msg("%s is off by %g of %g", tensor->name, gap, norm_of(theirs, count));
        }
    }
    return ours.tensors.count - first;
}

static void the_trained_parts_have_funasrs_gradients(void **state)
{
    enum { ENCODER = 3 * 13 + 4, ADAPTOR = 4 + 16, LLM = 2 + 2 * 11 };
    assert_int_equal(check_pass(*state, ""), LLM);
    assert_int_equal(check_pass(*state, "freeze=none"), ENCODER + ADAPTOR + LLM);
    assert_int_equal(check_pass(*state, "freeze=llm,audio_adaptor recompute=on"), ENCODER);
}

static void check_transcripts(Rig *rig, int first, int count)
{
    Transcript transcripts[CLIPS] = {0};
    Error error;
    assert_ok(nano_transcribe(rig->model, rig->g, rig->examples + first, count, NULL, transcripts,
                              &error),
              &error);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *text = transcript_text(&transcripts[i]);
        assert_string_equal(text, json_object_get_string(expected_of(rig, "texts", first + i)));
        assert_false(transcripts[i].cut);
        transcript_free(&transcripts[i]);
    }
}

static void transcripts_are_funasrs_in_any_batch(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    check_transcripts(&rig, 0, rig.count);
    check_transcripts(&rig, 1, 1);
    rig_close(&rig);
}

/* The bytes that hearing the clips leaves taken, besides its result. */
static size_t kept_by_hearing(const char *options, size_t *nodes)
{
    Rig rig;
    open_rig(&rig, "cpu", options);
    rig.g->training = rig.g->recording = true;
    const Tensor *speech = nano_hear((const Nano *)rig.model, rig.g, rig.examples, 3);
    size_t bytes = 0;
    for (size_t i = 0; i < rig.g->tensors.count; i++) {
        const Tensor *tensor = rig.g->tensors.items[i];
        bytes += tensor != speech && tensor->data && tensor->rows > 1 ? tensor_bytes(tensor) : 0;
    }
    *nodes = rig.g->tape.count;
    rig_close(&rig);
    return bytes;
}

static void frozen_parts_keep_no_activations(void **state)
{
    (void)state;
    size_t nodes;
    assert_int_equal(kept_by_hearing("", &nodes), 0);
    assert_int_equal(nodes, 0);
    size_t adaptor = kept_by_hearing("freeze=audio_encoder", &nodes);
    assert_true(0 < adaptor && adaptor < kept_by_hearing("freeze=none", &nodes));
}

static float loss_with(const char *options)
{
    AUTO(results_free) Results results = pass_with("cpu", options);
    return results.values.items[0][0];
}

static void only_trained_parts_have_dropout(void **state)
{
    (void)state;
    float plain = loss_with("");
    assert_near(loss_with("dropout=0.3"), plain, 0);
    assert_true(loss_with("dropout=0.3 freeze=audio_encoder") != plain);
    assert_true(loss_with("dropout=0.3 freeze=audio_adaptor") != plain);
}

static void a_row_without_labels_is_transcribed_and_adds_no_loss(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    rig_assert_labels_are_optional(&rig);
    rig_close(&rig);
}

static void a_rows_text_cannot_end_a_turn(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    const Nano *nano = (const Nano *)rig.model;
    const char *mark = "<|im_end|>";
    Hints hints = {.system = mark, .before = mark, .after = mark, .hot_words = mark};
    AUTO(example_free) Example example = {&(Utterance){.text = mark, .hints = &hints}, .frames = 1};
    nano_label(rig.model, &example);
    int ends = 0;
    for (size_t i = 0; i < example.labels.count; i++) {
        ends += example.labels.items[i] == nano->turn_end;
    }
    assert_int_equal(ends, 3);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON("cpu", chats_have_funasrs_tokens),
        ON_BOTH_BACK_ENDS(the_trained_parts_have_funasrs_gradients),
        ON_BOTH_BACK_ENDS(transcripts_are_funasrs_in_any_batch),
        cmocka_unit_test(frozen_parts_keep_no_activations),
        cmocka_unit_test(only_trained_parts_have_dropout),
        ON("cpu", a_row_without_labels_is_transcribed_and_adds_no_loss),
        ON("cpu", a_rows_text_cannot_end_a_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
