/* A tiny SenseVoiceSmall against what FunASR computed for it. */
#include <math.h>

#include "models/funasr/sensevoice.h"
#include "models/results.h"
#include "models/rig.h"

#define FOLDER FIXTURES "/funasr/sensevoice"

static void open_rig(Rig *rig, const char *back_end, const char *options)
{
    rig_open_on(rig, back_end, FOLDER, FOLDER "/rows.jsonl", options);
    Error error;
    rig->expected = json_read_object(FOLDER "/expected.json", &error);
    assert_ok(rig->expected, &error);
}

static json_object *expected_of(const Rig *rig, int row, const char *key)
{
    return json_member(json_object_array_get_idx(json_member(rig->expected, "rows"), row), key);
}

static Results pass_on(Rig *rig, const Example *examples, int count)
{
    Results results = {0};
    results_add_pass(&results, rig->model, rig->g, examples, count);
    Error error;
    assert_ok(graph_check(rig->g, &error), &error);
    graph_reset(rig->g);
    parameters_drop_gradients(&rig->model->parameters);
    return results;
}

/* The query "auto" has a gradient only if it was asked. */
static bool is_withheld(Rig *rig, const Example *example)
{
    AUTO(results_free) Results results = pass_on(rig, example, 1);
    size_t first_gradient = 1 + LOSS_KINDS;
    assert_string_equal(results.tensors.items[first_gradient].name, "gradient.embed.weight");
    return results.values.items[first_gradient][QUERY_AUTO] != 0;
}

static void check_pass(const char *back_end, const char *options)
{
    Rig rig;
    open_rig(&rig, back_end, options);
    for (int i = 0; i < rig.count; i++) {
        bool wanted = json_object_get_boolean(expected_of(&rig, i, "withheld"));
        while (is_withheld(&rig, &rig.examples[i]) != wanted) {
            assert_true(++rig.examples[i].key < 100);
        }
    }
    AUTO(results_free) Results ours = pass_on(&rig, rig.examples, rig.count);
    assert_int_equal(ours.tensors.count, 1 + LOSS_KINDS + rig.model->parameters.list.count);
    for (size_t i = 0; i < ours.tensors.count; i++) {
        const StoredTensor *tensor = &ours.tensors.items[i];
        size_t count = shape_elements(&tensor->shape);
        AUTO_FREE float *theirs = read_values(FOLDER "/pass.safetensors", tensor->name);
        assert_non_null(theirs);
        double gap = 0;
        for (size_t j = 0; j < count; j++) {
            gap = hypot(gap, ours.values.items[i][j] - theirs[j]);
        }
        if (!(gap <= (tensor->shape.rank ? 1e-3 : 1e-4) * norm_of(theirs, count))) {
            fail_msg("%s is off by %g of %g", tensor->name, gap, norm_of(theirs, count));
        }
    }
    rig_close(&rig);
}

static void a_pass_is_funasrs(void **state)
{
    check_pass(*state, "");
    check_pass(*state, "recompute=on");
}

static void a_fifth_of_the_languages_are_withheld(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    Example *shortest = &rig.examples[1];
    int withheld = 0;
    for (shortest->key = 0; shortest->key < 500; shortest->key++) {
        withheld += is_withheld(&rig, shortest);
    }
    assert_in_range(withheld, 100 - 27, 100 + 27); /* three deviations */
    rig_close(&rig);
}

static void transcripts_and_tags_are_funasrs(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    Transcript transcripts[CLIPS] = {0};
    Error error;
    assert_ok(
        sensevoice_transcribe(rig.model, rig.g, rig.examples, rig.count, NULL, transcripts, &error),
        &error);
    for (int i = 0; i < rig.count; i++) {
        AUTO_FREE char *text = transcript_text(&transcripts[i]);
        const Tags *tags = &transcripts[i].tags;
        const char *const pairs[][2] = {{"text", text},
                                        {"language", tags->language},
                                        {"emotion", tags->emotion},
                                        {"event", tags->event}};
        for (size_t j = 0; j < COUNT_OF(pairs); j++) {
            assert_string_equal(pairs[j][1],
                                json_object_get_string(expected_of(&rig, i, pairs[j][0])));
        }
        transcript_free(&transcripts[i]);
    }
    rig_close(&rig);
}

static void a_row_without_labels_is_transcribed_and_adds_no_loss(void **state)
{
    Rig rig;
    open_rig(&rig, *state, "");
    rig_assert_labels_are_optional(&rig);
    rig_close(&rig);
}

static void a_script_tells_a_language(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"做 data 分析", "zh"},
                                           {"東京へ", "ja"},
                                           {"서울 KTX", "ko"},
                                           {"a café", "en"},
                                           {"123", "zh"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(sensevoice_language_by_script(cases[i][0]), cases[i][1]);
    }
}

static void pieces_are_joined_with_spaces_but_in_chinese(void **state)
{
    (void)state;
    static const char *const texts[] = {"", "你好。", "世界", "hello", "there", "", "안녕"};
    static const char *const events[] = {"BGM", "Speech", "Cry"};
    AUTO(transcript_free) Transcript whole = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO(transcript_free) Transcript piece = {.tagged = true, .tags.event = events[MIN(i, 2)]};
        transcript_add(&piece, 1, 2, texts[i]);
        transcript_join(&whole, &piece, 10 * (double)i);
    }
    AUTO_FREE char *text = transcript_text(&whole);
    assert_string_equal(text, "你好。世界 hello there 안녕");
    assert_string_equal(whole.tags.event, "Speech");
    assert_string_equal(whole.segments.items[1].tags.event, "Cry");
    assert_near(whole.segments.items[1].start, 21, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACK_ENDS(a_pass_is_funasrs),
        ON_BOTH_BACK_ENDS(transcripts_and_tags_are_funasrs),
        ON("cpu", a_fifth_of_the_languages_are_withheld),
        ON("cpu", a_row_without_labels_is_transcribed_and_adds_no_loss),
        cmocka_unit_test(a_script_tells_a_language),
        cmocka_unit_test(pieces_are_joined_with_spaces_but_in_chinese),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
