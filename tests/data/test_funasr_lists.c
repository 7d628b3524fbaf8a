/* FunASR's hints, and its lists of manifests. Single quotes below stand for double ones. */
#include "data/expect.h"

#include <string.h>

#include "data/hints.h"

#define CLIP "<|startofspeech|>!a.wav<|endofspeech|>"
#define USER(content) "{'role': 'user', 'content': '" content "'}"
#define ANSWER "{'role': 'assistant', 'content': 'x'}"
#define CHAT "'messages': [" USER(CLIP) ", " ANSWER "]"

static const char *manifest(const char *name, const char *text)
{
    AUTO_FREE char *json = string_copy(text);
    for (char *at = strchr(json, '\''); at; at = strchr(at, '\'')) {
        *at = '"';
    }
    return scratch_file(name, json);
}

static Corpus read_rows(const char *text, size_t count)
{
    Corpus corpus = {0};
    Error error;
    assert_ok(read_corpus(&corpus, manifest("m.jsonl", text), &error), &error);
    assert_int_equal(corpus.utterances.count, count);
    return corpus;
}

static void tags_are_read_under_any_names_of_the_audio(void **state)
{
    (void)state;
    AUTO(corpus_free)
    Corpus corpus = read_rows(
        "{'source': 'a', 'target': 'x', 'text_language': '<|zh|>', 'emo_target': '<|SAD|>', "
        "'event_target': '<|BGM|>', 'with_or_wo_itn': '<|woitn|>'}\n"
        "{'source': 'a', 'target': 'x', 'emo_target': null, 'hotwords': []}\n"
        "{'audio': 'a', 'text': 'x', 'hotwords': 'one'}\n"
        "{'audio': 'a', 'text': 'x', 'hotwords': 'two'}\n"
        "{'audio': 'b', 'text': 'y', 'hotwords': 'two'}\n",
        5);
    const Utterance *rows = corpus.utterances.items;
    assert_string_equal(rows[0].language, "<|zh|>");
    assert_string_equal(rows[0].hints->emotion, "<|SAD|>");
    assert_string_equal(rows[0].hints->event, "<|BGM|>");
    assert_string_equal(rows[0].hints->text_form, "<|woitn|>");
    assert_null(rows[0].hints->before);
    assert_null(rows[1].hints);
    assert_string_equal(rows[2].hints->hot_words, "one");
    assert_string_equal(rows[3].hints->hot_words, "two");
    assert_ptr_equal(rows[3].hints, rows[4].hints);
}

static void a_chat_keeps_its_prompt_and_outlasts_its_corpus(void **state)
{
    (void)state;
    Corpus corpus =
        read_rows("{'messages': [{'role': 'system', 'content': 'Help.'}, " USER(
                      "Write: " CLIP " now") ", " ANSWER "], 'hotwords': ['New York', '魔搭'], "
                                             "'hist_context': 'earlier', 'one_pass_result': 'ex'}\n"
                                             "{" CHAT ", 'hotwords': 'a', 'asr_hotwords': ['b']}\n",
                  2);
    AUTO(corpus_free) Corpus keeper = {0};
    uint32_t checksum = hints_checksum(0, corpus.utterances.items[0].hints);
    const Hints *full = corpus_keep_row(&keeper, &corpus.utterances.items[0]).hints;
    const Hints *bare = corpus_keep_row(&keeper, &corpus.utterances.items[1]).hints;
    corpus_free(&corpus);
    assert_string_equal(full->system, "Help.");
    assert_string_equal(full->before, "Write: ");
    assert_string_equal(full->after, " now");
    assert_string_equal(full->hot_words, "New York, 魔搭");
    assert_string_equal(full->history, "earlier");
    assert_string_equal(full->first_pass, "ex");
    assert_null(full->fault);
    assert_int_equal(hints_checksum(0, full), checksum);
    assert_null(bare->system);
    assert_string_equal(bare->before, "");
    assert_string_equal(bare->hot_words, "b");
    assert_int_not_equal(hints_checksum(0, &(Hints){.before = "a"}),
                         hints_checksum(0, &(Hints){.after = "a"}));
}

static void what_cannot_be_followed_is_a_fault_of_the_hints_alone(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"{'messages': [" USER("Hello") ", " USER(CLIP) ", " ANSWER "]}", "must have one turn"},
        {"{'audio': 'a', 'messages': [" USER("<audio>") ", " ANSWER "]}", "must hold one <|start"},
        {"{'audio': 'a', 'text': 'x', 'messages': [" USER(CLIP CLIP) "]}", "must hold one <|start"},
        {"{'messages': [" USER(
             CLIP) ", {'role': 'assistant', 'content': 'x', 'prev_content': ''}]}",
         "prev_content"},
        {"{'messages': [{'role': 'System', 'content': 'Help.'}, " USER(CLIP) ", " ANSWER "]}",
         "role is \"System\""},
        {"{" CHAT ", 'hotwords': ['a', 1]}", "item 2 of \"hotwords\""},
        {"{'source': 'a', 'target': 'x', 'emo_target': 3}", "emo_target"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(corpus_free) Corpus corpus = read_rows(cases[i][0], 1);
        assert_contains(corpus.utterances.items[0].hints->fault, cases[i][1]);
    }
}

static const char *five_manifests(void)
{
    for (int i = 0; i < 5; i++) {
        AUTO_FREE char *name = string_format("parts/%d.jsonl", i);
        AUTO_FREE char *rows = string_format(
            "{'source': 'a', 'target': '%d'}\n{'source': 'b', 'target': '%d'}\n", i, i);
        manifest(name, rows);
    }
    AUTO_FREE char *text =
        string_format("parts/0.jsonl\r\n\n parts/1.jsonl \n%s\nparts\\3.jsonl\nparts/4.jsonl",
                      scratch_path("parts/2.jsonl"));
    return scratch_file("train.list", text);
}

static void expect_texts(const char *path, const char *expected)
{
    AUTO(corpus_free) Corpus corpus = {0};
    Error error;
    assert_ok(read_corpus(&corpus, path, &error), &error);
    AUTO(buffer_free) Buffer texts = {0};
    buffer_append_string(&texts, "");
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        buffer_append_string(&texts, corpus.utterances.items[i].text);
    }
    assert_string_equal(texts.data, expected);
}

static void a_list_of_manifests_is_split_by_whole_files(void **state)
{
    (void)state;
    const char *path = five_manifests();
    expect_texts(path, "0011223344");
    assert_string_equal(notices, "");
    const char *const quarters[] = {"0011", "2233", "44", ""};
    for (size_t i = 0; i < COUNT_OF(quarters); i++) {
        options.split = (Sieve){i, COUNT_OF(quarters)};
        expect_texts(path, quarters[i]);
        assert_contains(notices, "fill only 3 of the 4");
    }
    options.split = (Sieve){1, 2};
    AUTO_FREE char *joined = string_format("%s,%s", path, scratch_path("parts/0.jsonl"));
    expect_texts(joined, "33440");
}

static void a_list_of_manifests_names_its_faults(void **state)
{
    (void)state;
    five_manifests();
    expect_file_refused(scratch_file("l", "parts/0.jsonl\ngone.jsonl\n"), "l:2: there is no list");
    expect_file_refused(scratch_file("self.json", "self.json\n"), "cannot be named in another");
    manifest("bad.jsonl", "{'source': 'a', 'target': 'x'}\n{'source': 'a'}\n");
    expect_complaint(scratch_file("l", "bad.jsonl"), "bad.jsonl:2: the row has no text");
    expect_file(scratch_file("l", "a.wav,see notes.json\n"), "1 a.wav<see notes.json>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_are_read_under_any_names_of_the_audio),
        cmocka_unit_test(a_chat_keeps_its_prompt_and_outlasts_its_corpus),
        cmocka_unit_test(what_cannot_be_followed_is_a_fault_of_the_hints_alone),
        cmocka_unit_test_teardown(a_list_of_manifests_is_split_by_whole_files, forget_options),
        cmocka_unit_test(a_list_of_manifests_names_its_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
