/* The JSON of NeMo, FunASR, Lhotse and ESPnet. Single quotes below stand for double ones. */
#include "data/expect.h"
#include "data/plain_corpus.h"

#include <string.h>

static const char *manifest(const char *name, const char *text)
{
    AUTO_FREE char *json = string_copy(text);
    for (char *at = strchr(json, '\''); at; at = strchr(at, '\'')) {
        *at = '"';
    }
    return scratch_file(name, json);
}

static void nemo_rows_name_channels_speakers_and_text_files(void **state)
{
    (void)state;
    scratch_file("said.txt", "from a\r\nfile\r\n");
    const char *path = manifest(
        "m.json", "{'audio_filepath': 'a', 'text': 'x', 'channel_selector': 1, 'speaker': 7}\n"
                  "{'audio_filepath': ['a'], 'text': 'x', 'channel_selector': [0]}\n"
                  "{'audio_filepath': 'a', 'text': 'x', 'channel_selector': 'average'}\n"
                  "{'audio_filepath': 'a', 'text_filepath': 'said.txt', 'source': 'radio'}\n"
                  "{'audio_filepath': 'a', 'text': 'x', 'channel_selector': [0, 1]}\n"
                  "{'audio_filepath': 'a', 'text_filepath': 'gone.txt'}\n"
                  "{'audio_filepath': 'a', 'said': 'x'}\n"
                  "{'audio_filepath': 'a', 'text': 'x', 'offset': 1e300}\n");
    expect_file(path, "1 a<x>/7#1 2 a<x>#0 3 a<x> 4 a<from a file> bad:5 bad:6 bad:7 bad:8");
    expect_complaint(path, ":7: the row has no text under a known key; name it with --columns");
}

static const char PLAIN_ROW[] = "{'audio': 'a', 'text': 'é x', 'duration': 10.50, 'speaker': 107, "
                                "'more': 1}";

/* Reads every row that is one byte from the plain one, each after a line of `before`. */
static char *read_neighbours(const char *before)
{
    static const char *const PIECES[] = {"",    " ", "\t", "'", "\\",
                                         "\\n", ",", ":",  "{", "}",
                                         ".",   "0", "-",  "e", "99999999999999999999"};
    AUTO(buffer_free) Buffer text = {0};
    for (int at = 0; at < (int)sizeof PLAIN_ROW; at++) {
        for (size_t i = 0; (PLAIN_ROW[at] & 0xC0) != 0x80 && i < 2 * COUNT_OF(PIECES); i++) {
            bool replaces = i % 2 && PLAIN_ROW[at] > 0 && PLAIN_ROW[at] < 0x7F;
            buffer_printf(&text, "%s\n%.*s%s%s\n", before, at, PLAIN_ROW, PIECES[i / 2],
                          PLAIN_ROW + at + replaces);
        }
    }
    AUTO(corpus_free) Corpus corpus = {0};
    Error error;
    assert_ok(corpus_read(&corpus, manifest("m", text.data), &error), &error);
    assert_true(corpus.bad_rows.count > 500 && corpus.utterances.count > 2500);
    Buffer found = {0};
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        const Utterance *row = &corpus.utterances.items[i];
        buffer_printf(&found, "%d %s<%s>%a/%s\n", row->line, row->written, row->text, row->seconds,
                      row->speaker ? row->speaker : "");
    }
    for (size_t i = 0; i < corpus.bad_rows.count; i++) {
        const BadRow *row = &corpus.bad_rows.items[i];
        buffer_printf(&found, "%d %s\n", row->line, row->cause);
    }
    return buffer_take(&found);
}

/* After a row with other keys, it is json-c that reads. */
static void the_short_cut_for_plain_rows_changes_nothing(void **state)
{
    (void)state;
    AUTO_FREE char *reordered = string_format("{'more': 1, %s", PLAIN_ROW + 1);
    AUTO_FREE char *expected = read_neighbours(reordered);
    AUTO_FREE char *found = read_neighbours(PLAIN_ROW);
    assert_string_equal(found, expected);
    expect_file(manifest("m", "{'audio': 'a', 'text': 'x', '_skipme': 0}\n"
                              "{'audio': 'b', 'text': 'y', '_skipme': 1}\n"),
                "1 a<x>");
}

static void commas_join_lists_unless_they_are_in_a_name(void **state)
{
    (void)state;
    const char *first = manifest("1.json", "{'audio': 'a', 'text': 'x'}");
    AUTO_FREE char *both = string_format("%s,%s", first, scratch_file("2.csv", "b.wav,y"));
    expect_file(both, "1 a<x> 1 b.wav<y>");
    expect_file(scratch_file("1.json,more", "c.wav,z"), "1 c.wav<z>");
    expect_file_refused(scratch_path("not, here.csv"), "No such file");
}

#define SAYS(path) "{'role': 'user', 'content': 'Write: <|startofspeech|>!" path "<|endofspeech|>'}"
#define ANSWERS(text) "{'role': 'assistant', 'content': '" text "'}"

static void funasr_lengths_are_no_durations(void **state)
{
    (void)state;
    expect_file(manifest("m", "{'key': 'k', 'source': 'a.wav', 'source_len': 90, 'target': '你好', "
                              "'target_len': 2, 'text_language': '<|zh|>'}"),
                "1 a.wav<你好><|zh|>");
    const char *chats = manifest(
        "m", "{'messages': [{'role': 'system', 'content': 'Help.'}, " SAYS("a b.wav") ", " ANSWERS(
                 "one") "], 'speech_length': 198}\n"
                        "{'messages': [" SAYS("a") ", " ANSWERS("x") ", " SAYS("b") ", " ANSWERS(
                            "y") "]}\n"
                                 "{'messages': [" SAYS("a") "]}\n{'messages': [1, null]}\n");
    expect_file(chats, "1 a b.wav<one> bad:2 bad:3 bad:4");
    expect_complaint(chats, ":2: a chat must hold one clip and one answer");
}

static const char *cut(const char *channel, const char *supervisions, const char *recording)
{
    AUTO_FREE char *text = string_format(
        "{'id': 'c', 'start': 10, 'duration': 5.0, 'channel': %s, 'supervisions': [%s], "
        "'recording': {'id': 'r', %s, 'sampling_rate': 16000}, 'type': 'MonoCut'}\n",
        channel, supervisions, recording);
    return manifest("cuts.jsonl", text);
}

#define SOURCE(type, channels, source) \
    "{'type': '" type "', 'channels': [" channels "], 'source': '" source "'}"
#define MONO "'sources': [" SOURCE("file", "0", "a.wav") "]"
#define TWO_FILES \
    "'sources': [" SOURCE("file", "0", "a.wav") ", " SOURCE("file", "1, 2", "b.wav") "]"
#define SPOKEN "{'start': 1, 'duration': 2, 'text': 'x'}"

static void each_supervision_is_timed_from_its_cut(void **state)
{
    (void)state;
    const char *several = SPOKEN ", {'start': 3.5, 'duration': 1.5, 'text': ' y ', 'speaker': 's', "
                                 "'language': 'Dutch'}, {'start': 0, 'duration': 1}, "
                                 "{'start': -1, 'duration': 2, 'text': 'z'}";
    const char *path = cut("0", several, MONO);
    expect_file(path, "1 a.wav<x>~2@11+2 1 a.wav<y>Dutch/s~1.5@13.5+1.5 bad:1 bad:1");
    expect_complaint(path, "supervision 3: the supervision has no text");
    expect_complaint(path,
                     "supervision 4: the supervision from -1 s to 1 s reaches out of its cut");
    expect_complaint(cut("0", "", MONO), "no supervision");
}

static void channels_are_numbered_across_sources(void **state)
{
    (void)state;
    expect_file(cut("2", SPOKEN, TWO_FILES), "1 b.wav<x>#1~2@11+2");
    expect_file(cut("[1, 2]", SPOKEN, TWO_FILES), "1 b.wav<x>~2@11+2");
    expect_file(
        cut("[0, 1, 2]", "{'start': 0, 'duration': 1, 'text': 'x', 'channel': [1]}", TWO_FILES),
        "1 b.wav<x>#0~1@10+1");
    expect_complaint(cut("[0, 1]", SPOKEN, TWO_FILES), "neither one, nor all of one file");
    expect_complaint(cut("3", SPOKEN, TWO_FILES), "no source");
}

static void cuts_that_cannot_be_reproduced_are_named(void **state)
{
    (void)state;
    expect_file(cut("0", SPOKEN, "'sources': [" SOURCE("command", "0", "sph2pipe -c 2 a.sph") "]"),
                "1 a.sph<x>#1~2@11+2");
    expect_file(cut("0", SPOKEN, MONO ", 'transforms': [{'name': 'Resample', 'kwargs': {}}]"),
                "1 a.wav<x>~2@11+2");
    expect_complaint(cut("0", SPOKEN, MONO ", 'transforms': [{'name': 'Speed'}]"), "\"Speed\"");
    expect_complaint(cut("0", SPOKEN, "'sources': [" SOURCE("url", "0", "s3://a") "]"), "\"url\"");
    expect_complaint(cut("0", SPOKEN, "'sources': [" SOURCE("command", "0", "gunzip a") "]"),
                     "runs no pipeline");
    expect_complaint(manifest("m", "{'id': 'm', 'tracks': [], 'type': 'MixedCut'}"), "mixed");
    expect_complaint(manifest("m", "{'supervisions': [" SPOKEN "], 'type': 'MonoCut'}"),
                     "features");
}

static void files_that_are_no_corpus_are_refused_by_name(void **state)
{
    (void)state;
    expect_file_refused(manifest("m", "{\n    'utts': {\n 'a': {}}}"), "a: it has no \"input\"");
    expect_file_refused(manifest("m", "{'utts': {'a': {}}}"), "a: it has no \"input\"");
    expect_file_refused(manifest("m", "{" MONO ", 'num_samples': 1}"), "Lhotse's recordings");
    expect_file_refused(manifest("m", "{'id': 'a', 'recording_id': 'r', 'start': 0, 'text': 'x'}"),
                        "Lhotse's supervisions");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nemo_rows_name_channels_speakers_and_text_files),
        cmocka_unit_test(the_short_cut_for_plain_rows_changes_nothing),
        cmocka_unit_test(commas_join_lists_unless_they_are_in_a_name),
        cmocka_unit_test(funasr_lengths_are_no_durations),
        cmocka_unit_test(each_supervision_is_timed_from_its_cut),
        cmocka_unit_test(channels_are_numbered_across_sources),
        cmocka_unit_test(cuts_that_cannot_be_reproduced_are_named),
        cmocka_unit_test(files_that_are_no_corpus_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
