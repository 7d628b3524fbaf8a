#include "base/log.h"
#include "base/random.h"
#include "cases.h"
#include "text/normalizer.h"
#include "text/unicode.h"

static Normalizer *open_normalizer(const char *name, const char *folder)
{
    Error error = {0};
    Normalizer *normalizer = normalizer_new(name, folder, &error);
    assert_ok(normalizer != NULL, &error);
    return normalizer;
}

static void assert_gives(const char *name, const char *text, const char *expected)
{
    Normalizer *normalizer = open_normalizer(name, NULL);
    AUTO_FREE char *result = normalize(normalizer, text);
    normalizer_free(normalizer);
    assert_string_equal(result, expected);
}

static void basic_folds_case_and_punctuation(void **state)
{
    (void)state;
    assert_gives("none", " As, it IS ", " As, it IS ");
    assert_gives("basic", "  Hello,\tWORLD\u00A0! ", "hello world");
    assert_gives("basic", "E\u0301TE\u0301 Straße ΟΔΟΣ οδος", "été strasse οδοσ οδοσ");
    assert_gives("basic", "'Don’t' l'eau dogs' well-known", "don't l'eau dogs well known");
    assert_gives("basic", "a [b] (c) <d> $5 ❤\uFE0F", "a b c d 5");
    assert_gives("basic", "\uFEFFco\u00ADop\u200F", "coop");
    assert_gives("basic", "a\xFF", "a\uFFFD");
    assert_gives("basic", "?!", "");
}

static void marks_and_joiners_stay_in_their_words(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "हिन्दी में किताबें पढ़ो",  "น้ำ ที่นี่ เย็น",
        "мой ёж за\u0301мок", "ˈtʰɪŋkɚ n\u0329 t\u0361ʃaː ma˥˩ ɑ˞ kʼa",
        "می\u200Cروم",        "അവന്\u200D വന്നു",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_gives("basic", texts[i], texts[i]);
    }
}

static void languages_add_their_rules(void **state)
{
    (void)state;
    assert_gives("fa", "\u064A\u0643 \u0649\u200C\u0647\u061F", "\u06CC\u06A9 \u06CC\u200C\u0647");
    assert_gives("ar", "\u064A\u0643", "\u064A\u0643");
    assert_gives("tr", "ISPARTA İzmir I\u0307zmir", "ısparta izmir izmir");
    assert_gives("az", "BAKI İki", "bakı iki");
    assert_gives("fr", "Ici", "ici");
}

static void assert_settles(const Normalizer *normalizer, const char *text)
{
    AUTO_FREE char *once = normalize(normalizer, text);
    AUTO_FREE char *twice = normalize(normalizer, once);
    assert_string_equal(twice, once);
}

static void twice_equals_once(void **state)
{
    (void)state;
    static const int32_t ranges[][2] = {
        {0x20, 0x7F},     {0x27, 0x28},   {0x80, 0x250},     {0x300, 0x370},   {0x345, 0x346},
        {0x370, 0x400},   {0x620, 0x660}, {0x900, 0xFFF},    {0x1100, 0x1200}, {0x1E00, 0x2000},
        {0x2000, 0x2070}, {0x01, 0xD800}, {0xE000, 0x20000},
    };
    static const char *const names[] = {"basic", "fa", "tr"};
    Random random = {.key = 1};
    for (size_t name = 0; name < COUNT_OF(names); name++) {
        Normalizer *normalizer = open_normalizer(names[name], NULL);
        for (int round = 0; round < 30000; round++) {
            AUTO(buffer_free) Buffer text = {0};
            for (int i = 0; i < 12; i++) {
                const int32_t *range = ranges[random_below(&random, COUNT_OF(ranges))];
                unicode_append(&text, range[0] + random_below(&random, range[1] - range[0]));
            }
            assert_settles(normalizer, text.data);
        }
        normalizer_free(normalizer);
    }
}

static void english_equals_transformers(void **state)
{
    (void)state;
    AUTO_JSON json_object *cases = read_cases("english");
    Normalizer *normalizer = open_normalizer("english", FIXTURES "/text/tokenizer");
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        AUTO_FREE char *result = normalize(normalizer, case_text(cases, i, 0));
        assert_string_equal(result, case_text(cases, i, 1));
    }
    normalizer_free(normalizer);
}

static void check_notice(const char *line)
{
    assert_contains(line, "normalizer.json");
    function_called();
}

static void missing_spellings_get_a_notice(void **state)
{
    (void)state;
    log_set_sink((LogSink){.notice = check_notice});
    expect_function_call(check_notice);
    assert_gives("english", "Two colours", "2 colours");
    log_set_sink((LogSink){0});
}

static void bad_requests_are_named(void **state)
{
    (void)state;
    Error error = {0};
    assert_fails(normalizer_new("English", NULL, &error), &error, "unknown normalizer 'English'");
    assert_true(error.usage);
    scratch_file("model/normalizer.json", "{\"colour\": 1}");
    assert_fails(normalizer_new("english", scratch_path("model"), &error), &error,
                 "normalizer.json: the spelling of 'colour'");
}

static void chinese_loses_its_spaces_and_wide_forms(void **state)
{
    (void)state;
    const char *text = "你好，世界！　我 用 ＩＰｈｏｎｅ　１５ Pro “打” call。";
    assert_gives("chinese", text, "你好世界我用iphone 15 pro打call");
    assert_gives("basic", text, "你好 世界 我 用 ｉｐｈｏｎｅ １５ pro 打 call");
    /* The codes keep the words of a corpus that marks them. */
    assert_gives("zh", "今天 天气，很好", "今天 天气 很好");
    assert_gives("ja", "今日 は ＯＫ", "今日 は ｏｋ");
    assert_gives("japanese", "はい、コーヒー・ゼリー です。", "はいコーヒーゼリーです");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(basic_folds_case_and_punctuation),
        cmocka_unit_test(marks_and_joiners_stay_in_their_words),
        cmocka_unit_test(languages_add_their_rules),
        cmocka_unit_test(twice_equals_once),
        cmocka_unit_test(english_equals_transformers),
        cmocka_unit_test(missing_spellings_get_a_notice),
        cmocka_unit_test(bad_requests_are_named),
        cmocka_unit_test(chinese_loses_its_spaces_and_wide_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
