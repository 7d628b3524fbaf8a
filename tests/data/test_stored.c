/* ESPnet's data.json as a corpus. */
#include <string.h>
#include <unistd.h>

#include "data/dataset.h"
#include "data/expect.h"
#include "data/stored.h"

#define INPUT(feat, type, shape) "{'feat': '" feat "', 'filetype': '" type "', 'shape': " shape "}"
#define OUTPUT(ids) "{'tokenid': '" ids "', 'shape': [2, 9], 'text': ' a b '}"
#define ROW(id, input, output) "'" id "': {'input': [" input "], 'output': [" output "]}"
#define ARK INPUT("feats.ark:6", "mat", "[20, 6]")

/* The first row is on line 4. */
static char *data_json(const char *rows)
{
    AUTO_FREE char *text = string_format("{\n \n'utts': {\n%s}}", rows);
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    return (char *)scratch_file("data.json", text);
}

static Dataset judged(const char *rows, RowRules rules)
{
    char *path = data_json(rows);
    rules.longest = 100;
    Dataset dataset = {0};
    Error error;
    assert_ok(dataset_read(&dataset, &path, 1, &rules, &error), &error);
    return dataset;
}

static void features_count_ten_milliseconds_and_sound_is_left_to_measure(void **state)
{
    (void)state;
    expect_file(data_json("'a': {'input': [" ARK "], 'utt2spk': 'ann'},\n" ROW(
                    "b", INPUT("speech.flac", "sound", "[7]"), OUTPUT("3 4"))),
                "4 feats.ark:6<>/ann~0.2 5 speech.flac<a b>");
}

static void an_input_must_say_where_it_lies(void **state)
{
    (void)state;
    expect_file_refused(data_json(ROW("a", INPUT("", "mat", "[9, 6]"), OUTPUT("1"))),
                        "\"feat\" is missing");
}

static void a_kept_row_of_a_split_outlives_its_corpus(void **state)
{
    (void)state;
    options.split = (Sieve){1, 2};
    Corpus corpus = {0};
    Error error;
    const char *path = data_json(ROW("a", ARK, OUTPUT("1")) "," ROW(
        "b", ARK "," INPUT("x", "npy", "[9, 2, 6]"), OUTPUT("3 4 5") "," OUTPUT("2")));
    assert_ok(read_corpus(&corpus, path, &error), &error);
    assert_int_equal(corpus.utterances.count, 1);
    assert_int_equal(corpus.passed, 1);
    AUTO(corpus_free) Corpus keeper = {0};
    const StoredRow *row = corpus_keep_row(&keeper, corpus.utterances.items).stored;
    corpus_free(&corpus);
    assert_string_equal(row->id, "b");
    assert_string_equal(row->inputs->feat, "feats.ark:6");
    assert_int_equal(row->outputs->length, 2);
    assert_int_equal(row->outputs->token_count, 3);
    assert_memory_equal(row->outputs->tokens, ((int32_t[]){3, 4, 5}), 3 * sizeof(int32_t));
    assert_string_equal(row->inputs[1].feat, "x");
    assert_int_equal(row->inputs[1].channels, 2);
    assert_int_equal(row->inputs[1].bins, 6);
    assert_string_equal(row->outputs[1].text, "a b");
    assert_int_equal(row->outputs[1].tokens[0], 2);
}

static void the_checksum_notices_tokens_shapes_and_ids(void **state)
{
    (void)state;
    const char *rows[] = {
        ROW("a", ARK, OUTPUT("1 2")),
        ROW("a", ARK, OUTPUT("2 1")),
        ROW("b", ARK, OUTPUT("1 2")),
        ROW("a", ARK, OUTPUT("")),
        ROW("a", INPUT("feats.ark:6", "mat", "[20, 7]"), OUTPUT("1 2")),
        ROW("a", INPUT("feats.ark:6", "mat", "[20, 2, 6]"), OUTPUT("1 2")),
        ROW("a", ARK "," ARK, OUTPUT("1 2")),
        ROW("a", ARK "," INPUT("feats.ark:6[:]", "mat", "[20, 6]"), OUTPUT("1 2")),
        ROW("a", ARK, OUTPUT("1 2") "," OUTPUT("1")),
        ROW("a", ARK, OUTPUT("1 2") "," OUTPUT("2"))};
    uint32_t checksums[COUNT_OF(rows)];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO(dataset_free) Dataset dataset = judged(rows[i], (RowRules){.training = true});
        checksums[i] = dataset.checksum;
        for (size_t before = 0; before < i; before++) {
            assert_int_not_equal(checksums[i], checksums[before]);
        }
    }
}

static void a_file_that_is_opened_has_the_last_word(void **state)
{
    (void)state;
    const char *rows = ROW("a", INPUT("feats.ark:6", "mat", "[90, 6]"), OUTPUT("1")) ",\n" //
        ROW("b", INPUT("absent.ark:6", "mat", "[20, 6]"), OUTPUT("1")) ",\n"               //
        ROW("c", INPUT("feats.h5:absent", "hdf5", "[20, 6]"), OUTPUT("1"));
    AUTO(dataset_free) Dataset trusted = judged(rows, (RowRules){.training = true});
    assert_near(trusted.seconds, 0.9 + 0.2, 1e-9);
    assert_int_equal(trusted.tally.of[ROW_MISSING_AUDIO].rows, 1);

    AUTO(dataset_free) Dataset opened = judged(rows, (RowRules){.workers = 2});
    assert_near(opened.seconds, 0.2, 1e-9);
    assert_contains(opened.gaps.first, "data.json:4: the row declares 0.90 s");
    assert_int_equal(opened.dropped.items[0].verdict, ROW_MISSING_AUDIO);
    assert_int_equal(opened.dropped.items[1].verdict, ROW_UNREADABLE_AUDIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(features_count_ten_milliseconds_and_sound_is_left_to_measure),
        cmocka_unit_test(an_input_must_say_where_it_lies),
        cmocka_unit_test_teardown(a_kept_row_of_a_split_outlives_its_corpus, forget_options),
        cmocka_unit_test(the_checksum_notices_tokens_shapes_and_ids),
        cmocka_unit_test(a_file_that_is_opened_has_the_last_word),
    };
    return chdir(FIXTURES "/espnet/features") || cmocka_run_group_tests(tests, NULL, NULL);
}
