#include <string.h>

#include "base/random.h"
#include "base/utf8.h"
#include "models/words.h"
#include "text/unicode.h"
#include "text/vocabularies.h"

static char *spell_pieces(const void *pieces, const int32_t *tokens, size_t count)
{
    AUTO(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_string(&text, ((const Strings *)pieces)->items[tokens[i]]);
    }
    return utf8_repair(text.length ? text.data : "", text.length);
}

static void assert_words(const Transcript *transcript, const char *expected)
{
    Buffer words = {0};
    for (size_t i = 0; i < transcript->words.count; i++) {
        const TimedWord *word = &transcript->words.items[i];
        buffer_printf(&words, "%s%s[%g,%g]", i > 0 && word->spaced ? " " : "", word->text,
                      word->start, word->end);
    }
    AUTO_FREE char *text = buffer_take(&words);
    assert_string_equal(text, expected);
}

/* Bars part the pieces, of which the nth lasts from second n to the next. */
static Transcript hear(const char *written, double start, double end)
{
    AUTO(strings_free) Strings pieces = {0};
    AUTO(walk_free) Walk walk = {0};
    AUTO_FREE char *copy = string_copy(written);
    for (char *rest = copy, *piece; (piece = strsep(&rest, "|")); walk.frame++) {
        strings_add(&pieces, piece);
        array_push(&walk.tokens, (int32_t)walk.frame);
        array_push(&walk.spans, (FrameSpan){walk.frame, walk.frame + 1});
    }
    Transcript transcript = {0};
    AUTO_FREE char *text = spell_pieces(&pieces, walk.tokens.items, walk.tokens.count);
    transcript_add(&transcript, start, end, text);
    words_from_walk(&transcript, &walk, (WordSource){&pieces, spell_pieces, 1});
    return transcript;
}

static void a_word_has_the_times_of_the_tokens_that_are_spoken_in_it(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {" | ", ""},
        {" he|llo| | |wor||ld| ", "hello[0,2] world[4,7]"},
        {"a b|c", "a[0,1] bc[0,2]"},
        {"¿|qu|é|?| it|'|s|,| 5|%| |—", "¿qué?[1,3] it's,[4,7] 5%[8,10] —[11,12]"},
        {"می|\u200C|روم| سلام|،", "می\u200Cروم[0,3] سلام،[3,4]"},
        {"서|울| 역", "서울[0,2] 역[2,3]"},
        {"你|好|，|世界|。", "你[0,1]好，[1,2]世界。[3,4]"},
        {"用|da|ta|，|ok|「|做|」", "用[0,1]data，[1,3]ok[4,5]「做」[6,7]"},
        {"き|ょ|う|コ|ー|ヒ|ー", "きょ[0,2]う[2,3]コー[3,5]ヒー[5,7]"},
        {"ไ|ป|ม|า|ท|ี|่", "ไป[0,2]มา[2,4]ที่[4,7]"},
        {"\xE4|\xBD|\xA0|\xE5|\xA5|\xBD| |a", "你[0,3]好[3,6] a[7,8]"},
        {"\xFF| |\xC3|\xA9| b", "\uFFFD[0,1] é[2,4] b[4,5]"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(transcript_free) Transcript transcript = hear(CASES[i][0], 0, 100);
        assert_words(&transcript, CASES[i][1]);
        assert_int_not_equal(transcript.timing, TIMING_FAILED);
    }
}

static void words_stay_within_their_segment_and_move_with_their_piece(void **state)
{
    (void)state;
    static const char *const PIECES_HEARD[] = {"你|好", "", "世|界", "a| b"};
    AUTO(transcript_free) Transcript whole = {0};
    for (size_t i = 0; i < COUNT_OF(PIECES_HEARD); i++) {
        AUTO(transcript_free) Transcript piece = hear(PIECES_HEARD[i], 0.5, 1.5);
        transcript_join(&whole, &piece, 10 * (double)i);
    }
    assert_words(&whole, "你[0.5,1]好[1,1.5]世[20.5,21]界[21,21.5] a[30.5,31] b[31,31.5]");
}

static void a_text_that_is_not_its_tokens_gets_no_times(void **state)
{
    (void)state;
    AUTO(strings_free) Strings pieces = {0};
    strings_add(&pieces, "two");
    AUTO(walk_free) Walk walk = {0};
    ctc_walk(&walk, (const int32_t[]){0}, 1, -1);
    static const char *const TEXTS[] = {"2", "deux"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        AUTO(transcript_free) Transcript piece = {.timing = TIMING_WORDS};
        AUTO(transcript_free) Transcript whole = {.timing = TIMING_WORDS};
        transcript_add(&piece, 0, 1, TEXTS[i]);
        words_from_walk(&piece, &walk, (WordSource){&pieces, spell_pieces, 1});
        transcript_join(&whole, &piece, 0);
        assert_int_equal(whole.timing, TIMING_FAILED);
    }
}

static char *spell_vocabulary(const void *vocabulary, const int32_t *tokens, size_t count)
{
    return vocabulary_decode(vocabulary, tokens, count);
}

static size_t count_words(const Vocabulary *vocabulary, const Walk *walk, size_t tokens)
{
    AUTO_FREE char *text = vocabulary_decode(vocabulary, walk->tokens.items, tokens);
    AUTO(strings_free) Strings words = {0};
    unicode_split(text, &words);
    return words.count;
}

/* The slow way to know a word's token: decode ever longer starts until the word appears. */
static void times_do_not_drift_whatever_the_tokens(void **state)
{
    (void)state;
    Random random = {.key = 3};
    for (int trial = 0; trial < 12; trial++) {
        AUTO_VOCABULARY Vocabulary *vocabulary = load(trial % 3 ? "bytes" : "unigram");
        AUTO(walk_free) Walk walk = {0};
        for (int frame = 0; frame < 300; frame++) {
            array_push(&walk.tokens, (int32_t)random_below(&random, vocabulary_size(vocabulary)));
            array_push(&walk.spans, (FrameSpan){frame, frame + 1});
        }
        AUTO(transcript_free) Transcript transcript = {0};
        AUTO_FREE char *text = vocabulary_decode(vocabulary, walk.tokens.items, walk.tokens.count);
        transcript_add(&transcript, 0, 300, text);
        words_from_walk(&transcript, &walk, (WordSource){vocabulary, spell_vocabulary, 1});
        size_t spaced = 0;
        for (size_t i = 0; i < transcript.words.count; i++) {
            const TimedWord *word = &transcript.words.items[i];
            spaced += word->spaced;
            assert_int_equal(count_words(vocabulary, &walk, (size_t)word->end), spaced);
        }
        assert_true(spaced > 5 && transcript.timing != TIMING_FAILED);
        assert_int_equal(spaced, count_words(vocabulary, &walk, walk.tokens.count));
    }
}

/* The first three frames come before the sound, as SenseVoice's answers to its queries do. */
static void a_clip_has_a_segment_from_its_first_token_to_its_last(void **state)
{
    (void)state;
    static const struct {
        int32_t best[8];
        double start;
        double end;
    } CASES[] = {
        {{1, 0, 0, 0, 2, 0, 2, 0}, 0.5, 2},
        {{1, 0, 2, 2, 0, 2, 0, 0}, 0, 1.5},
        {{0, 0, 0, 0, 0, 0, 0, 2}, 2, 2.25},
        {{1, 2, 0, 0, 0, 0, 0, 0}, 0, 0},
    };
    Strings pieces = {(char *[]){"", "", " a"}, 3};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(walk_free) Walk walk = {0};
        AUTO(transcript_free) Transcript transcript = {0};
        ctc_walk(&walk, CASES[i].best, COUNT_OF(CASES[i].best), 0);
        transcript_from_walk(&transcript, &walk, (WordSource){&pieces, spell_pieces, 0.5, 3}, 2.25);
        assert_int_equal(transcript.segments.count, 1);
        assert_near(transcript.segments.items[0].start, CASES[i].start, 0);
        assert_near(transcript.segments.items[0].end, CASES[i].end, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_word_has_the_times_of_the_tokens_that_are_spoken_in_it),
        cmocka_unit_test(words_stay_within_their_segment_and_move_with_their_piece),
        cmocka_unit_test(a_text_that_is_not_its_tokens_gets_no_times),
        cmocka_unit_test(times_do_not_drift_whatever_the_tokens),
        cmocka_unit_test(a_clip_has_a_segment_from_its_first_token_to_its_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
