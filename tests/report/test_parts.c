#include <math.h>
#include <string.h>

#include "base/random.h"
#include "report/differences.h"
#include "report/html.h"
#include "report/plot.h"
#include "support/support.h"

static void assert_shown(const char *text, const char *expected)
{
    AUTO(buffer_free) Buffer html = {0};
    html_text(&html, text);
    assert_string_equal(html.data, expected);
}

static void text_stays_text(void **state)
{
    (void)state;
    assert_shown("<a b=\"c\" d='e'>&amp;", "&#60;a b=&#34;c&#34; d=&#39;e&#39;&#62;&#38;amp;");
    assert_shown("a\x1b[1m\r\x7f\xc2\x85", "a[U+001B][1m[U+000D][U+007F][U+0085]");
    assert_shown("\u202egnp\u202c \u2067a\u2069\u2029",
                 "[U+202E]gnp[U+202C] [U+2067]a[U+2069][U+2029]");
    assert_shown("caf\xe9<", "caf\ufffd&#60;");
    assert_shown("می\u200cروم\u200f\ta\nb", "می\u200cروم\u200f\ta\nb");
}

static void assert_columns(Unit unit, const char *reference, const char *hypothesis,
                           const char *expected)
{
    Error error;
    Normalizer *normalizer = normalizer_new("basic", NULL, &error);
    AUTO(differences_free)
    Differences differences = differences_between(normalizer, unit, reference, hypothesis);
    normalizer_free(normalizer);
    AUTO(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < differences.columns.count; i++) {
        Pairing column = differences.columns.items[i];
        buffer_printf(&text, "[%.*s%c%.*s]", (int)column.expected.length, column.expected.start,
                      "=~-+"[column.edit], (int)column.heard.length, column.heard.start);
    }
    assert_string_equal(text.data, expected);
}

static void columns_follow_the_script(void **state)
{
    (void)state;
    assert_columns(UNIT_WORDS, "The cat sat, on mats", "cat sit on mats too",
                   "[the-][cat=cat][sat~sit][on=on][mats=mats][+too]");
    assert_columns(UNIT_MIXED, "我用 iPhone 拍", "你用iPad拍",
                   "[我~你][用=用][iphone~ipad][拍=拍]");
    assert_columns(UNIT_CHARACTERS, "กินน้ำ", "กนน้ำ", "[กิ~ก][น=น][น้=น้][ำ=ำ]");
}

static char *draw_words(Random *random, int count)
{
    Buffer text = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&text, "%c ", 'a' + (int)random_below(random, 4));
    }
    return buffer_take(&text);
}

/* The first lengths are enough for the table to be split. */
static void an_alignment_spells_both_texts_and_has_the_scores_edits(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        Random random = {.key = seed};
        int least = seed < 2 ? 3000 : 0;
        AUTO_FREE char *reference = draw_words(&random, least + (int)random_below(&random, 90));
        AUTO_FREE char *hypothesis = draw_words(&random, least + (int)random_below(&random, 90));
        AUTO(pairings_free) Pairings columns = pair_texts(UNIT_WORDS, reference, hypothesis);
        int64_t counts[EDIT_INSERTION + 1] = {0};
        const char *expected = reference;
        const char *heard = hypothesis;
        for (size_t i = 0; i < columns.count; i++) {
            Pairing column = columns.items[i];
            counts[column.edit]++;
            assert_int_equal(column.edit == EDIT_NONE,
                             *column.expected.start == *column.heard.start);
            assert_true(column.edit == EDIT_INSERTION || column.expected.start == expected);
            assert_true(column.edit == EDIT_DELETION || column.heard.start == heard);
            expected += 2 * column.expected.length;
            heard += 2 * column.heard.length;
        }
        assert_true(!*expected && !*heard);
        Score score = {0};
        score_add(&score, reference, hypothesis);
        assert_int_equal(counts[EDIT_SUBSTITUTION], score.words.substitutions);
        assert_int_equal(counts[EDIT_DELETION], score.words.deletions);
        assert_int_equal(counts[EDIT_INSERTION], score.words.insertions);
    }
}

static void a_million_steps_make_a_small_plot_of_their_means(void **state)
{
    (void)state;
    enum { STEPS = 1000000 };
    AUTO(plot_free) Plot plot = {0};
    Series *series = plot_series(&plot, "training", HUE_OF_TRAINING, false);
    for (int step = 1; step <= STEPS; step++) {
        series_add(series, step, step % 1000 ? 3.0 * step : NAN);
    }
    int64_t count = 0;
    for (size_t i = 0; i < series->means.count; i++) {
        assert_near(series->means.items[i].values, 3 * series->means.items[i].steps, 0);
        count += series->means.items[i].count;
    }
    assert_int_equal(count, STEPS - STEPS / 1000);
    assert_in_range(series->means.count, 200, 400);
    AUTO(buffer_free) Buffer html = {0};
    plot_write(&html, &plot, (PlotFrame){"Loss", STEPS, -1, .may_be_logarithmic = true});
    assert_in_range(html.length, 2000, 8000);
    assert_contains(html.data, ">800k<");
}

static void any_values_give_a_finite_plot(void **state)
{
    (void)state;
    static const double PAIRS[][2] = {{0, 0},       {5, 5},      {-2, -1},
                                      {1e-9, 1e38}, {1e-300, 1}, {0, 1e-320}};
    for (size_t i = 0; i < 2 * COUNT_OF(PAIRS); i++) {
        AUTO(plot_free) Plot plot = {0};
        series_add(plot_series(&plot, "dev", 0, false), 0, PAIRS[i / 2][0]);
        series_add(plot_series(&plot, "dev", 0, false), 1, PAIRS[i / 2][1]);
        AUTO(buffer_free) Buffer html = {0};
        plot_write(&html, &plot, (PlotFrame){"Loss", 1, 0, .may_be_logarithmic = i % 2});
        assert_in_range(html.length, 500, 3000);
        assert_true(!strstr(html.data, "nan") && !strstr(html.data, "inf"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(columns_follow_the_script),
        cmocka_unit_test(an_alignment_spells_both_texts_and_has_the_scores_edits),
        cmocka_unit_test(a_million_steps_make_a_small_plot_of_their_means),
        cmocka_unit_test(any_values_give_a_finite_plot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
