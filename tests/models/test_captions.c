#include <string.h>

#include "base/random.h"
#include "data/corpus.h"
#include "models/captions.h"
#include "support/support.h"
#include "text/unicode.h"

static void assert_cues(const Transcript *transcript, double seconds, const char *expected)
{
    AUTO(captions_free) CueList cues = captions_of(transcript, seconds);
    Buffer listed = {0};
    for (size_t i = 0; i < cues.count; i++) {
        const Cue *cue = &cues.items[i];
        buffer_printf(&listed, "[%d %s %d]", (int)cue->start, cue->text, (int)cue->end);
    }
    AUTO_FREE char *text = buffer_take(&listed);
    assert_string_equal(text, expected);
}

/* Each word, and each "_" of silence, takes `pace` seconds. */
static Transcript spoken(const char *text, double pace, bool spaced)
{
    AUTO(strings_free) Strings words = {0};
    unicode_split(text, &words);
    Transcript transcript = {.timing = TIMING_WORDS};
    for (size_t i = 0; i < words.count; i++) {
        if (!string_equal(words.items[i], "_")) {
            array_push(&transcript.words, (TimedWord){pace * (double)i, pace * (double)(i + 1),
                                                      string_copy(words.items[i]), spaced});
        }
    }
    return transcript;
}

static void cues_end_at_pauses_and_sentences_and_within_the_limits(void **state)
{
    (void)state;
    static const struct {
        const char *words;
        double pace;
        const char *cues;
    } CASES[] = {
        {"_", 0.4, ""},
        {"a _ b _ _ c _ _ _ d", 0.4, "[0 a b 1500][2000 c 3000][3600 d 4600]"},
        {"Mr. Lee left. \"Why?\" Ask e.g. him", 0.4,
         "[0 Mr. Lee left. 1200][1200 \"Why?\" 1600][1600 Ask e.g. him 3100]"},
        {"quoi _ _ ? چرا؟ بله", 0.4, "[0 quoi ? 1600][1600 چرا؟ 2000][2000 بله 3000]"},
        {"a b c d e f g h", 1, "[0 a b c d 4000][4000 e f g h 8300]"},
        {"a b c, d e f g h", 1, "[0 a b c, 3000][3000 d e f g h 8300]"},
        {"extraordinarily uncharacteristic misunderstandings notwithstanding "
         "incomprehensibilities counterrevolutionaries",
         0.5,
         "[0 extraordinarily uncharacteristic misunderstandings 1500]"
         "[1500 notwithstanding incomprehensibilities counterrevolutionaries 3300]"},
        {"What? What? What?", 0.05, "[0 What? What? 100][100 What? 1100]"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(transcript_free) Transcript transcript = spoken(CASES[i].words, CASES[i].pace, true);
        assert_cues(&transcript, 100, CASES[i].cues);
    }
}

static void text_without_spaces_is_cut_to_one_line(void **state)
{
    (void)state;
    AUTO(transcript_free)
    Transcript transcript =
        spoken("一二 三四 五六 七八 九十， 一二 三四 五六 七八 九十 百。 千", 0.2, false);
    assert_cues(
        &transcript, 2.4,
        "[0 一二三四五六七八九十， 1000][1000 一二三四五六七八九十百。 2200][2200 千 2400]");
}

static void segments_become_cues_that_can_be_shown(void **state)
{
    (void)state;
    AUTO(transcript_free) Transcript transcript = {0};
    transcript_add(&transcript, 0, 20, "One. Two.");
    transcript_add(&transcript, 19, 19, "overlaps");
    transcript_add(&transcript, 18, 21, "goes back");
    transcript_add(&transcript, 22, 23, "\u2028");
    transcript_add(&transcript, 30, 31, "is late");
    assert_cues(&transcript, 30,
                "[0 One. Two. 19000][19000 overlaps goes back 21000][29900 is late 30000]");
}

static void files_have_even_lines_and_long_hours(void **state)
{
    (void)state;
    Cue cues[] = {{5, 61020, "It was the best of times, it was the worst of times"},
                  {360000000, 360003599, "R & D <3 --> x"}};
    AUTO_FREE char *srt = subtitles_write(SUBTITLES_SRT, cues, 2);
    assert_string_equal(srt, "1\n00:00:00,005 --> 00:01:01,020\n"
                             "It was the best of times,\nit was the worst of times\n\n"
                             "2\n100:00:00,000 --> 100:00:03,599\nR & D <\u20603 --\u2060> x\n\n");
    AUTO_FREE char *vtt = subtitles_write(SUBTITLES_VTT, cues + 1, 1);
    assert_string_equal(vtt,
                        "WEBVTT\n\n100:00:00.000 --> 100:00:03.599\nR &amp; D &lt;3 --&gt; x\n\n");
}

static char *awkward_text(Random *random)
{
    static const char *const PARTS[] = {
        "<",   ">",    "&", "amp;", "#65;",   "-",      "-->",    "{",     "}",   "\\",  "N",
        "i",   "/",    "7", ":",    "00:01",  "NOTE x", "WEBVTT", "a b",   "- >", "<i>", "{\\an8}",
        "1 2", "سلام", ".", ",",    "\u2060", "\u202B", "&lrm;",  "-> it", "好"};
    Buffer text = {0};
    for (size_t parts = 1 + random_below(random, 4) * random_below(random, 9); parts-- > 0;) {
        buffer_append_string(&text, PARTS[random_below(random, COUNT_OF(PARTS))]);
    }
    return buffer_take(&text);
}

static void our_reader_gets_back_any_text(void **state)
{
    (void)state;
    Random random = {.key = 4};
    AUTO(captions_free) CueList cues = {0};
    for (int64_t i = 0; i < 5000; i++) {
        array_push(&cues, (Cue){100 * i, 100 * (i + 1), awkward_text(&random)});
    }
    for (SubtitleFormat format = SUBTITLES_SRT; format <= SUBTITLES_VTT; format++) {
        AUTO_FREE char *content = subtitles_write(format, cues.items, cues.count);
        scratch_file("a.wav", "");
        const char *path = scratch_file(format == SUBTITLES_SRT ? "a.srt" : "a.vtt", content);
        AUTO(corpus_free) Corpus corpus = {0};
        Error error;
        assert_ok(corpus_read_all(&corpus, (char **)&path, 1, &(CorpusOptions){0}, &error), &error);
        for (size_t i = 0; i < MIN(cues.count, corpus.utterances.count); i++) {
            const Utterance *row = &corpus.utterances.items[i];
            assert_string_equal(row->text, cues.items[i].text);
            assert_near(row->audio.offset, (double)cues.items[i].start / 1000, 1e-9);
        }
        assert_int_equal(corpus.utterances.count, cues.count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cues_end_at_pauses_and_sentences_and_within_the_limits),
        cmocka_unit_test(text_without_spaces_is_cut_to_one_line),
        cmocka_unit_test(segments_become_cues_that_can_be_shown),
        cmocka_unit_test(files_have_even_lines_and_long_hours),
        cmocka_unit_test(our_reader_gets_back_any_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
