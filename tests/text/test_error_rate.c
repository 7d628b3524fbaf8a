#include "cases.h"
#include "text/error_rate.h"

static void assert_edits(const Edits *edits, json_object *expected)
{
    int64_t counts[] = {edits->length, edits->substitutions, edits->deletions, edits->insertions};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_int_equal(counts[i], json_object_get_int(json_object_array_get_idx(expected, i)));
    }
    assert_near(error_rate(edits), json_object_get_double(json_object_array_get_idx(expected, 4)),
                0);
}

static void counts_equal_jiwers(void **state)
{
    (void)state;
    AUTO_JSON json_object *cases = read_cases("score");
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        Score score = {0};
        score_add(&score, case_text(cases, i, 0), case_text(cases, i, 1));
        assert_edits(&score.words, case_field(cases, i, 2));
        assert_edits(&score.characters, case_field(cases, i, 3));
    }
}

static void empty_references_count_insertions(void **state)
{
    (void)state;
    Score score = {0};
    score_add(&score, "", "");
    assert_near(error_rate(&score.words), 0, 0);
    score_add(&score, " ", "thank you");
    assert_near(error_rate(&score.words), 2, 0);
    assert_near(error_rate(&score.characters), 9, 0);
    score_add(&score, "one two three four", "one two three four");
    assert_near(error_rate(&score.words), 0.5, 0);
    assert_int_equal(score.utterances, 3);
}

static void an_hour_of_speech_is_scored(void **state)
{
    (void)state;
    enum { WORDS = 10000 };
    AUTO(buffer_free) Buffer reference = {0};
    AUTO(buffer_free) Buffer hypothesis = {0};
    for (int i = 0; i < WORDS; i++) {
        buffer_printf(&reference, "%05d ", i);
        if (i % 100 != 50) {
            buffer_printf(&hypothesis, "%04d%c ", i / 10, i % 100 == 0 ? 'x' : '0' + i % 10);
        }
    }
    Score score = {0};
    score_add(&score, reference.data, hypothesis.data);
    assert_memory_equal(&score.words, (&(Edits){WORDS, 100, 100, 0}), sizeof(Edits));
    assert_memory_equal(&score.characters, (&(Edits){6 * WORDS - 1, 100, 600, 0}), sizeof(Edits));
}

static void the_mixed_rate_counts_han_characters_and_other_words(void **state)
{
    (void)state;
    const struct {
        const char *reference;
        const char *hypothesis;
        Edits edits;
    } cases[] = {
        {"我想用iphone打call", "我 想用 ipad 打 call 吧", {6, 1, 0, 1}},
        {"今天 天气 很好", "今天天气好", {6, 0, 1, 0}},
        {"new york的\u3000天", "newyork的天", {4, 1, 1, 0}},
        {"二〇二四年𠮷野", "2024年吉野", {7, 2, 3, 0}},
        {"コーヒーを飲む", "コヒーをのむ", {7, 1, 1, 0}},
        {"葛\U000E0100城", "葛城", {2, 1, 0, 0}},
        {"안녕 하세요 don't", "안녕하세요 don't", {3, 1, 1, 0}},
        {"", "你好 ok", {0, 0, 0, 3}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Score score = {0};
        score_add(&score, cases[i].reference, cases[i].hypothesis);
        assert_memory_equal(&score.mixed, &cases[i].edits, sizeof(Edits));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_equal_jiwers),
        cmocka_unit_test(empty_references_count_insertions),
        cmocka_unit_test(an_hour_of_speech_is_scored),
        cmocka_unit_test(the_mixed_rate_counts_han_characters_and_other_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
