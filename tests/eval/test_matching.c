#include "eval/matching.h"
#include "support/support.h"

static Voices voices_of(const char *first, const char *second)
{
    return (Voices){{string_copy(first), second ? string_copy(second) : NULL}, second ? 2 : 1};
}

static Matching match(void **state, const char *said, const char *also_said, const char *heard,
                      const char *also_heard)
{
    AUTO(voices_free) Voices references = voices_of(said, also_said);
    AUTO(voices_free) Voices transcripts = voices_of(heard, also_heard);
    return matching_of(*state, &references, &transcripts);
}

static void assert_edits(Edits edits, int errors, int length)
{
    assert_int_equal(edits_count(&edits), errors);
    assert_int_equal(edits.length, length);
}

static void two_transcripts_take_the_better_pairing(void **state)
{
    AUTO(matching_free) Matching matching = match(state, "one two", "six", "Six!", "one too");
    Score score = matching_score(&matching);
    assert_int_equal(score.utterances, 1);
    assert_edits(score.words, 1, 3);
    assert_edits(score.characters, 1, 10);
    assert_edits(matching_letters(*state, &matching), 1, 9);
    assert_string_equal(matching.heard[matching_partner(&matching, UNIT_WORDS, 1)], "Six!");
}

static void each_unit_has_a_pairing_of_its_own(void **state)
{
    AUTO(matching_free) Matching matching = match(state, "a bbbb", "c dddd", "a dddx", "c bbbx");
    assert_int_equal(matching_partner(&matching, UNIT_WORDS, 0), 0);
    assert_int_equal(matching_partner(&matching, UNIT_CHARACTERS, 0), 1);
    assert_edits(matching_score(&matching).words, 2, 4);
    assert_edits(matching_score(&matching).characters, 4, 12);
}

static void the_characters_settle_a_tie_of_words(void **state)
{
    AUTO(matching_free) Matching matching = match(state, "cat", "dog", "dig", "cut");
    assert_int_equal(matching_partner(&matching, UNIT_WORDS, 0), 1);
}

static void a_voice_without_a_reference_is_inserted(void **state)
{
    AUTO(matching_free) Matching matching = match(state, "one two", NULL, "six", "one two");
    Score score = matching_score(&matching);
    assert_edits(score.words, 1, 2);
    assert_int_equal(score.words.insertions, 1);
}

/* The short reference has fewer edits, and the long one the lower rate. */
static void one_transcript_is_scored_in_three_ways(void **state)
{
    AUTO(matching_free) Matching matching = match(state, "x", "a b c d e f", "a b", NULL);
    assert_edits(matching_score(&matching).words, 2 + 4, 7);
    AUTO(voices_free) Voices said = voices_of("x", "a b c d e f");
    LoneScores scores = {0};
    lone_scores_add(&scores, *state, &said, "a b");
    assert_edits(scores.closer.words, 4, 6);
    assert_edits(scores.other_deleted.words, 4 + 1, 7);
}

static int open_normalizer(void **state)
{
    Error error;
    *state = normalizer_new("basic", NULL, &error);
    return *state == NULL;
}

static int close_normalizer(void **state)
{
    normalizer_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_transcripts_take_the_better_pairing),
        cmocka_unit_test(each_unit_has_a_pairing_of_its_own),
        cmocka_unit_test(the_characters_settle_a_tie_of_words),
        cmocka_unit_test(a_voice_without_a_reference_is_inserted),
        cmocka_unit_test(one_transcript_is_scored_in_three_ways),
    };
    return cmocka_run_group_tests(tests, open_normalizer, close_normalizer);
}
