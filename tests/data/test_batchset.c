#include <string.h>

#include "base/strings.h"
#include "data/batchset.h"
#include "support/support.h"

enum { COUNT = 12 };
static const char *const NAMES[COUNT] = {"a", "b", "c", "d", "e", "f",
                                         "g", "h", "i", "j", "k", "l"};
static const int FRAMES[COUNT] = {50, 20, 90, 50, 10, 70, 20, 50, 30, 90, 10, 40};
static const int TOKENS[COUNT] = {3, 2, 8, 6, 1, 4, 2, 3, 7, 5, 1, 4};

/* From tests/parity/espnet/make_batchset_fixtures.py. */
static const struct {
    BatchRules rules;
    const char *batches;
} ESPNET[] = {
    {{.size = 5}, "cjfad hlibg ek"},
    {{.size = 5, .max_length_in = 50}, "cj fa dh libge k"},
    {{.size = 6, .max_length_out = 3, .shortest_first = true}, "ligbke hda jcf"},
    {{.size = 4, .max_length_in = 20, .min_size = 3}, "cjf adh lib gek"},
    {{.size = 4, .most_batches = 2}, "cjfa dhli"},
    {{.bins = 700}, "cj fad hlibgek"},
    {{.bins = 700, .shortest_first = true}, "gbke ali hd cf j"},
    {{.bins = 900, .min_size = 3}, "cjf adhlib gek"},
    {{.bins = 1800, .min_size = 5}, "cjfadhlibgek"},
    {{.frames_in = 180}, "cj fa dhl ibgek"},
    {{.frames_out = 14, .shortest_first = true}, "gbke li da fh c j"},
    {{.frames_in_out = 200, .min_size = 2, .shortest_first = true}, "igbke dal fh jc"},
};

/* The batches as words, or NULL. `categories` may be NULL. */
static char *spell(BatchRules rules, const char *const *categories, Error *error)
{
    BatchItem items[COUNT];
    for (int i = 0; i < COUNT; i++) {
        items[i] =
            (BatchItem){NAMES[i], categories ? categories[i] : NULL, FRAMES[i], 3, TOKENS[i], 10};
    }
    AUTO(batchset_free) BatchSet set = {0};
    if (!batchset_make(&rules, items, COUNT, &set, error)) {
        assert_int_equal(set.count, 0);
        return NULL;
    }
    Buffer words = {0};
    for (size_t i = 0; i < set.count; i++) {
        for (size_t j = 0; j < set.items[i].count; j++) {
            buffer_printf(&words, "%s%s", i && !j ? " " : "", NAMES[set.items[i].items[j]]);
        }
    }
    return buffer_take(&words);
}

static char *batches_of(BatchRules rules, const char *const *categories)
{
    Error error;
    char *words = spell(rules, categories, &error);
    assert_ok(words, &error);
    return words;
}

static void assert_refused(BatchRules rules, const char *const *categories, const char *part)
{
    Error error;
    AUTO_FREE char *words = spell(rules, categories, &error);
    assert_fails(words, &error, part);
}

static void the_batches_are_espnets(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(ESPNET); i++) {
        AUTO_FREE char *words = batches_of(ESPNET[i].rules, NULL);
        assert_string_equal(words, ESPNET[i].batches);
    }
}

static void categories_never_mix(void **state)
{
    (void)state;
    const char *categories[COUNT] = {"far", NULL, "", "far", "", NULL, "far"};
    AUTO_FREE char *words = batches_of((BatchRules){.size = 4}, categories);
    assert_string_equal(words, "adg jfhl ibk ce");
    assert_refused((BatchRules){.size = 4, .min_size = 4}, categories,
                   "a batch needs 4 utterances, but category far has only 3");
    assert_refused((BatchRules){.size = 4, .min_size = 3}, categories, "has only 2");
}

static void a_short_last_batch_is_filled_with_earlier_utterances(void **state)
{
    (void)state;
    for (uint64_t key = 0; key < 20; key++) {
        AUTO_FREE char *words =
            batches_of((BatchRules){.size = 5, .min_size = 4, .key = key}, NULL);
        assert_true(string_starts_with(words, "cjfad hlibg ek"));
        assert_int_equal(strlen(words), 16);
        assert_int_equal(strspn(words + 14, "cjfadhlibg"), 2);
    }
}

static void a_short_first_batch_is_not_lost(void **state)
{
    (void)state;
    AUTO_FREE char *words = batches_of((BatchRules){.frames_in = 200, .min_size = 3}, NULL);
    assert_string_equal(words, "cjf adhl ibgek");
}

static void refusals_name_the_utterance_and_the_flag(void **state)
{
    (void)state;
    assert_refused((BatchRules){.frames_in = 89}, NULL,
                   "c fits no batch: raise --batch-frames-in ");
    assert_refused((BatchRules){.frames_out = 7}, NULL,
                   "c fits no batch: raise --batch-frames-out");
    assert_refused((BatchRules){.frames_in_out = 97}, NULL, "--batch-frames-inout from 97 to 98");
    assert_refused((BatchRules){0}, NULL, "--batch-count auto needs");
    assert_refused((BatchRules){COUNT_BIN, .size = 4}, NULL, "bin needs --batch-bins");
    assert_refused((BatchRules){.size = -1}, NULL, "cannot be negative");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_batches_are_espnets),
        cmocka_unit_test(categories_never_mix),
        cmocka_unit_test(a_short_last_batch_is_filled_with_earlier_utterances),
        cmocka_unit_test(a_short_first_batch_is_not_lost),
        cmocka_unit_test(refusals_name_the_utterance_and_the_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
