/* ESPnet's n-best lists, as tests/parity/espnet/make_search_fixtures.py stored them. */
#include "beam_case.h"
#include "support/support.h"

enum { VOCABULARY = 8, FRAMES = 9 };

typedef struct Table {
    BeamScorer scorer;
    json_object *scores;
} Table;

static char *digits_of(const Tokens *tokens)
{
    Buffer digits = {0};
    for (size_t i = 0; i < tokens->count; i++) {
        buffer_printf(&digits, "%d", tokens->items[i]);
    }
    return buffer_take(&digits);
}

static bool look_up(void *context, const BeamStep *step, Error *error)
{
    const Table *table = context;
    for (int row = 0; row < step->count; row++) {
        AUTO_FREE char *prefix = digits_of(step->rows[row].tokens);
        json_object *stored = json_member(table->scores, prefix);
        if (!stored) {
            return FAIL(error, "the search strayed to \"%s\"", prefix);
        }
        AUTO_FREE float *scores = case_floats(stored);
        beam_offer(&table->scorer, step, row, scores, scores + VOCABULARY);
    }
    return true;
}

static void assert_searches(const char *kind)
{
    Error error;
    AUTO_JSON json_object *models = json_read_object(FIXTURES "/espnet/search.json", &error);
    assert_ok(models, &error);
    json_object *model = json_member(models, kind);
    AUTO_FREE float *ctc = case_floats(json_member(model, "ctc"));
    Table table = {{&table, look_up, VOCABULARY, VOCABULARY - 1}, json_member(model, "scores")};
    json_object *searches = json_member(model, "searches");
    assert_true(json_object_array_length(searches) >= 12);
    for (size_t i = 0; i < json_object_array_length(searches); i++) {
        json_object *search = json_object_array_get_idx(searches, i);
        BeamRules rules = case_rules(json_member(search, "rules"));
        AUTO(nbest_free) NBest found = {0};
        BeamUtterance utterance = {FRAMES, &(BeamHead){ctc, FRAMES, 1}, 1};
        assert_ok(beam_search(&rules, &table.scorer, &utterance, 1, &found, &error), &error);
        json_object *wanted = json_member(search, "nbest");
        assert_int_equal(found.count, json_object_array_length(wanted));
        for (size_t n = 0; n < found.count; n++) {
            json_object *pair = json_object_array_get_idx(wanted, n);
            AUTO_FREE char *digits = digits_of(&found.items[n].tokens);
            assert_string_equal(digits, json_object_get_string(json_object_array_get_idx(pair, 1)));
            /* The stored scores have four decimals. */
            assert_near(found.items[n].score,
                        json_object_get_double(json_object_array_get_idx(pair, 0)), 1e-3);
        }
    }
}

static void the_searches_of_an_rnn_model(void **state)
{
    (void)state;
    assert_searches("rnn");
}

static void the_searches_of_a_transformer(void **state)
{
    (void)state;
    assert_searches("transformer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_searches_of_an_rnn_model),
        cmocka_unit_test(the_searches_of_a_transformer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
