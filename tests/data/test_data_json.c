#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "data/data_json.h"
#include "data/dictionary.h"
#include "support/support.h"

/* Here an apostrophe stands for a double quote. */
#define INPUT "'input': [{'feat': 'a.ark:9', 'shape': [7, 83]}]"
#define ONE(members) "{'utts': {\n'u1': {" members "}}}"

static const char WHOLE[] =
    "\xEF\xBB\xBF{'note': {'utts': {'x': 1}}, 'utts': {\r\n"
    "  'z}\\',\\\\': {'category': 'far', 'utt2spk': 'ann', 'input': [\n"
    "      {'feat': 'a.h5:z', 'filetype': 'sound.hdf5', 'shape': [160, 2, 5]},\n"
    "      {'feat': 'b.wav', 'filetype': 'sound', 'shape': [320]}],\n"
    "    'output': [{'shape': [3, 30], 'text': 'caf\\u00e9 ]', 'tokenid': ' 4  29 1 '},\n"
    "               {'shape': [0, 30], 'tokenid': ''}]},\n"
    "  'utts': {" INPUT "}\n"
    "}, 'after': [{}]}\n";

static bool read_text(const char *text, size_t length, DataJson *data, Error *error)
{
    AUTO_FREE char *json = string_slice(text, length);
    for (char *quote; (quote = strchr(json, '\''));) {
        *quote = '"';
    }
    const char *path = scratch_file("data.json", json);
    bool ok = data_json_read(path, data, error);
    assert_int_equal(remove(path), 0); /* replacing a file is slow on some file systems */
    return ok;
}

static void every_field_is_read_in_the_files_order(void **state)
{
    (void)state;
    AUTO(data_json_free) DataJson data = {0};
    Error error;
    assert_ok(read_text(WHOLE, strlen(WHOLE), &data, &error), &error);
    assert_int_equal(data.utterances.count, 2);
    const DataUtterance *first = &data.utterances.items[0];
    assert_string_equal(first->id, "z}\",\\");
    assert_string_equal(first->speaker, "ann");
    assert_int_equal(first->input_count, 2);
    assert_string_equal(first->inputs[0].feat, "a.h5:z");
    assert_string_equal(first->inputs[0].filetype, "sound.hdf5");
    assert_memory_equal(first->inputs[0].shape, ((int[]){160, 2, 5}), 3 * sizeof(int));
    assert_int_equal(first->inputs[1].axes, 1);
    assert_memory_equal(first->inputs[1].shape, ((int[]){320, 1, 1}), 3 * sizeof(int));
    assert_int_equal(first->output_count, 2);
    assert_int_equal(first->outputs[0].token_count, 3);
    assert_memory_equal(first->outputs[0].tokens, ((int32_t[]){4, 29, 1}), 3 * sizeof(int32_t));
    assert_string_equal(first->outputs[0].text, "caf\xC3\xA9 ]");
    assert_int_equal(first->outputs[1].token_count, 0);
    assert_null(first->outputs[1].text);
    assert_string_equal(first->category, "far");
    assert_int_equal(first->outputs[0].length, 3);
    assert_int_equal(first->outputs[0].classes, 30);

    const DataUtterance *second = first + 1;
    assert_int_equal(second->line, 7);
    assert_string_equal(second->inputs[0].filetype, "mat");
    assert_int_equal(second->output_count, 0);
    assert_null(second->speaker);
    assert_null(second->category);
    assert_int_equal(second->inputs[0].shape[0], 7);
    assert_int_equal(second->inputs[0].shape[1], 83);
}

static void faults_name_the_line_the_utterance_and_the_cause(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {ONE(""), "data.json:2: utterance u1: it has no \"input\""},
        {ONE("'input': {}"), "u1: \"input\" must be a list"},
        {ONE("'input': [{'shape': [1]}]"), "u1: input 1: \"feat\" is missing"},
        {ONE("'input': [{'feat': 'a'}]"), "u1: input 1: \"shape\" is missing"},
        {ONE("'input': [{'feat': 'a', 'shape': [-1, 2]}]"), "up to 3 sizes, not [-1, 2]"},
        {ONE("'input': [{'feat': 'a', 'shape': [1, 2, 3, 4]}]"), "up to 3 sizes"},
        {ONE("'input': [{'feat': 'a', 'shape': [1.5]}]"), "not [1.5]"},
        {ONE(INPUT ", 'output': [{'shape': [1, 5]}]"), "output 1: \"tokenid\" is missing"},
        {ONE(INPUT ", 'output': [{'shape': [1], 'tokenid': '1'}]"), "a list of 2 sizes"},
        {ONE(INPUT ", 'output': [{'shape': [1, 5], 'tokenid': '5'}]"), "holds 5, but"},
        {ONE(INPUT ", 'output': [{'shape': [1, 5], 'tokenid': '0'}]"), "from 1 to 4"},
        {ONE(INPUT ", 'output': [{'shape': [1, 5], 'tokenid': '1,2'}]"), "holds 1,2"},
        {ONE(INPUT ", 'utt2spk': 3"), "u1: \"utt2spk\" must be a string"},
        {ONE(INPUT " 'x': 1"), "data.json:2: utterance u1: invalid JSON"},
        {ONE(INPUT ", 'x': '\xFF'"), "u1: invalid JSON: not UTF-8"},
        {ONE("'x\n': 1"), "u1: invalid JSON: a string is never closed"},
        {ONE(INPUT "},\n'u1': {" INPUT), "data.json:3: utterance u1: the id is already on line 2"},
        {"{'utts': {'u1': {" INPUT "},\n}}", "data.json:2: invalid JSON: expected an utterance"},
        {"{'utts': {'u1': {" INPUT "}, 'u2': {'inp", "utterance u2: the file is cut short"},
        {"{'utts': {'u1': {" INPUT "}]}", "data.json: invalid JSON"},
        {"{'utts': {}, 'utts': {}}", "\"utts\" comes twice"},
        {"{'utts': { }}", "data.json: \"utts\" is empty"},
        {"{'utts': []}", "expected an object \"utts\""},
        {"{'audio_filepath': 'a.wav'}", "expected an object \"utts\""},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        DataJson data = {0};
        Error error;
        assert_fails(read_text(CASES[i][0], strlen(CASES[i][0]), &data, &error), &error,
                     CASES[i][1]);
        assert_int_equal(data.utterances.count, 0);
    }
}

static void a_file_cut_anywhere_is_refused(void **state)
{
    (void)state;
    for (size_t length = 0; length < strlen(WHOLE) - 1; length++) {
        DataJson data = {0};
        Error error;
        assert_fails(read_text(WHOLE, length, &data, &error), &error, "data.json");
    }
}

static char noticed[512];

static void remember(const char *line)
{
    snprintf(noticed, sizeof noticed, "%s", line);
}

static void a_dictionarys_order_gives_the_ids(void **state)
{
    (void)state;
    log_set_sink((LogSink){remember});
    Error error;
    AUTO(strings_free) Strings tokens = {0};
    const char *path = scratch_file("units.txt", "<unk> 1\r\n<space> 2\n\xE2\x96\x81z 3\n7\n\n");
    assert_ok(dictionary_read(path, &tokens, &error), &error);
    const char *wanted[] = {"<blank>", "<unk>", "<space>", "\xE2\x96\x81z", "7", "<eos>"};
    assert_int_equal(tokens.count, COUNT_OF(wanted));
    for (size_t i = 0; i < tokens.count; i++) {
        assert_string_equal(tokens.items[i], wanted[i]);
    }
    assert_string_equal(noticed, "");

    strings_free(&tokens);
    assert_ok(dictionary_read(scratch_file("gap.txt", "a 1\nb 3\nc 4\n"), &tokens, &error), &error);
    assert_contains(noticed, "gap.txt:2: b is numbered 3, but its place makes it token 2");
    strings_free(&tokens);
    assert_fails(dictionary_read(scratch_file("none.txt", "\n"), &tokens, &error), &error,
                 "none.txt: the dictionary is empty");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_read_in_the_files_order),
        cmocka_unit_test(faults_name_the_line_the_utterance_and_the_cause),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(a_dictionarys_order_gives_the_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
