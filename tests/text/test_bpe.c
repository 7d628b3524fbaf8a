#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "cases.h"
#include "text/bpe.h"

#define TOKENIZER FIXTURES "/text/tokenizer"
#define QWEN FIXTURES "/qwen"

static Bpe *load(const char *folder)
{
    Error error = {0};
    Bpe *bpe = bpe_load(folder, &error);
    assert_ok(bpe != NULL, &error);
    return bpe;
}

static const char *save(const Bpe *bpe, const char *name)
{
    Error error = {0};
    const char *folder = scratch_path(name);
    assert_ok(folder_make(folder, &error) && bpe_save(bpe, folder, &error), &error);
    return folder;
}

static void remove_file(const char *folder, const char *name)
{
    Error error = {0};
    AUTO_FREE char *path = path_join(folder, name);
    assert_ok(tree_remove(path, &error), &error);
}

static Tokens tokens_in(json_object *list)
{
    Tokens tokens = {0};
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        array_push(&tokens, json_object_get_int(json_object_array_get_idx(list, i)));
    }
    return tokens;
}

static void assert_encodes(const Bpe *bpe, const char *text, const int32_t *ids, size_t count)
{
    Error error = {0};
    AUTO(tokens_free) Tokens tokens = {0};
    assert_ok(bpe_encode(bpe, text, &tokens, &error), &error);
    assert_int_equal(tokens.count, count);
    assert_memory_equal(tokens.items, ids, count * sizeof *ids);
}

static void assert_equals_transformers(const char *folder)
{
    Bpe *bpe = load(folder);
    AUTO_JSON json_object *encoded = read_cases("encode");
    for (size_t i = 0; i < json_object_array_length(encoded); i++) {
        AUTO(tokens_free) Tokens ids = tokens_in(case_field(encoded, i, 1));
        assert_encodes(bpe, case_text(encoded, i, 0), ids.items, ids.count);
    }
    AUTO_JSON json_object *decoded = read_cases("decode");
    for (size_t i = 0; i < json_object_array_length(decoded); i++) {
        AUTO(tokens_free) Tokens ids = tokens_in(case_field(decoded, i, 0));
        AUTO_FREE char *text = bpe_decode(bpe, ids.items, ids.count);
        assert_string_equal(text, case_text(decoded, i, 1));
    }
    bpe_free(bpe);
}

static void either_layout_equals_transformers(void **state)
{
    (void)state;
    assert_equals_transformers(TOKENIZER);
    Bpe *bpe = load(TOKENIZER);
    const char *folder = save(bpe, "layouts");
    bpe_free(bpe);
    assert_equals_transformers(folder);
    remove_file(folder, "tokenizer.json");
    assert_equals_transformers(folder);
    remove_file(folder, "added_tokens.json");
    assert_equals_transformers(folder);
    remove_file(folder, "merges.txt");
    assert_false(bpe_in_folder(folder));
}

static void assert_encodes_parts(const Bpe *bpe, const BpePart *parts, size_t count,
                                 json_object *expected)
{
    Error error = {0};
    AUTO(tokens_free) Tokens ids = tokens_in(expected);
    AUTO(tokens_free) Tokens tokens = {0};
    assert_ok(bpe_encode_parts(bpe, parts, count, &tokens, &error), &error);
    assert_int_equal(tokens.count, ids.count);
    assert_memory_equal(tokens.items, ids.items, ids.count * sizeof *ids.items);
}

static void assert_is_qwens(const char *folder)
{
    Error error = {0};
    Bpe *bpe = load(folder);
    AUTO_JSON json_object *all = json_read_object(QWEN "/cases.json", &error);
    json_object *cases = json_member(all, "encode");
    assert_true(json_object_array_length(cases) > 0);
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        const char *text = case_text(cases, i, 0);
        assert_encodes_parts(bpe, &(BpePart){text, true}, 1, case_field(cases, i, 1));
        BpePart turn[] = {{"<|im_start|>user\n", true}, {text}, {"<|im_end|>\n", true}};
        assert_encodes_parts(bpe, turn, COUNT_OF(turn), case_field(cases, i, 2));
    }
    cases = json_member(all, "decode");
    assert_true(json_object_array_length(cases) > 0);
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        AUTO(tokens_free) Tokens ids = tokens_in(case_field(cases, i, 0));
        for (int skip = 0; skip < 2; skip++) {
            AUTO_FREE char *text = bpe_decode_markup(bpe, ids.items, ids.count, skip);
            assert_string_equal(text, case_text(cases, i, 1 + skip));
        }
    }
    bpe_free(bpe);
}

static void either_layout_of_qwens_equals_transformers(void **state)
{
    (void)state;
    assert_is_qwens(QWEN "/tokenizer");
    Bpe *bpe = load(QWEN "/tokenizer");
    const char *folder = save(bpe, "qwen");
    bpe_free(bpe);
    assert_is_qwens(folder);
    remove_file(folder, "tokenizer.json");
    assert_is_qwens(folder);
}

static void text_cannot_complete_a_control_token(void **state)
{
    (void)state;
    Error error = {0};
    Bpe *bpe = load(QWEN "/tokenizer");
    AUTO(tokens_free) Tokens tokens = {0};
    BpePart parts[] = {{"<|im_", true}, {"end|><|im_start"}, {"|>", true}};
    assert_ok(bpe_encode_parts(bpe, parts, COUNT_OF(parts), &tokens, &error), &error);
    AUTO_FREE char *text = bpe_decode(bpe, tokens.items, tokens.count);
    assert_string_equal(text, "<|im_end|><|im_start|>");
    bpe_free(bpe);
}

static void assert_same_file(const char *first, const char *second, const char *name)
{
    Error error = {0};
    AUTO_FREE char *first_path = path_join(first, name);
    AUTO_FREE char *second_path = path_join(second, name);
    AUTO(buffer_free) Buffer a = {0};
    AUTO(buffer_free) Buffer b = {0};
    assert_ok(file_read(first_path, 1 << 20, &a, &error), &error);
    assert_ok(file_read(second_path, 1 << 20, &b, &error), &error);
    assert_string_equal(a.data, b.data);
}

static void saving_again_changes_no_byte(void **state)
{
    (void)state;
    Bpe *bpe = load(TOKENIZER);
    const char *first = save(bpe, "first");
    const char *source = save(bpe, "source");
    bpe_free(bpe);
    assert_same_file(TOKENIZER, first, "normalizer.json");

    Error error = {0};
    bpe = load(source);
    assert_ok(tree_remove(source, &error), &error);
    const char *second = save(bpe, "second");
    bpe_free(bpe);
    AUTO(strings_free) Strings names = {0};
    assert_ok(folder_list(first, &names, &error), &error);
    assert_int_equal(names.count, 6);
    for (size_t i = 0; i < names.count; i++) {
        assert_same_file(first, second, names.items[i]);
    }
}

static void control_tokens_are_not_text(void **state)
{
    (void)state;
    Error error = {0};
    Bpe *bpe = load(TOKENIZER);
    int32_t end = bpe_find(bpe, "<|endoftext|>");
    assert_string_equal(bpe_added_token(bpe, end), "<|endoftext|>");
    assert_null(bpe_added_token(bpe, bpe_find(bpe, "a")));
    assert_null(bpe_added_token(bpe, bpe_size(bpe)));
    assert_int_equal(bpe_find(bpe, "<|xx|>"), -1);

    AUTO(tokens_free) Tokens tokens = {0};
    assert_ok(bpe_encode(bpe, "<|endoftext|><|0.00|>", &tokens, &error), &error);
    int32_t more[] = {end,  bpe_find(bpe, "<|0.00|>"), bpe_size(bpe),
                      -100, bpe_find(bpe, "Ā"),        bpe_find(bpe, "a")};
    for (size_t i = 0; i < COUNT_OF(more); i++) {
        array_push(&tokens, more[i]);
    }
    AUTO_FREE char *text = bpe_decode(bpe, tokens.items, tokens.count);
    assert_string_equal(text, "<|endoftext|><|0.00|>\uFFFDa");
    bpe_free(bpe);
}

/* A tokenizer in the older layout, with one file replaced. */
static const char *small_folder(const char *name, const char *contents)
{
    Error error = {0};
    assert_ok(tree_remove(scratch_path("small"), &error), &error);
    scratch_file("small/vocab.json", "{\"a\": 0, \"aa\": 1, \"Ġ\": 2, \"<|endoftext|>\": 3}");
    scratch_file("small/merges.txt", "#version: 0.2\r\na a\r\n");
    AUTO_FREE char *path = path_join("small", name);
    scratch_file(path, contents);
    return scratch_path("small");
}

static void settings_and_added_tokens_are_honoured(void **state)
{
    (void)state;
    Bpe *bpe = load(small_folder("tokenizer_config.json", "{\"add_prefix_space\": true}"));
    assert_encodes(bpe, "aaa", (int32_t[]){2, 1, 0}, 3);
    assert_encodes(bpe, " a", (int32_t[]){2, 0}, 2);
    assert_string_equal(bpe_added_token(bpe, 3), "<|endoftext|>");
    bpe_free(bpe);

    bpe = load(small_folder("added_tokens.json", "{\"café\": 5}"));
    assert_encodes(bpe, "acaféa", (int32_t[]){0, 5, 0}, 3);
    AUTO_FREE char *text = bpe_decode(bpe, (int32_t[]){5, 4, 0}, 3);
    assert_string_equal(text, "caféa");
    bpe_free(bpe);
}

static void the_older_layout_takes_its_cut_from_the_model(void **state)
{
    (void)state;
    Error error = {0};
    const char *folder = small_folder("added_tokens.json", "{\"\u00E1\": 4}");
    scratch_file("small/config.json", "{\"model_type\": \"qwen3\"}");
    Bpe *bpe = load(folder);
    assert_encodes(bpe, "a\u0301", (int32_t[]){4}, 1);
    bpe_free(bpe);
    scratch_file("small/added_tokens.json", "{\"a\u0301\": 4}");
    assert_fails(bpe_load(folder, &error), &error, "is not in NFC");
    scratch_file("small/tokenizer_config.json", "{\"add_bos_token\": true}");
    assert_fails(bpe_load(folder, &error), &error, "add_bos_token is true");
}

static void a_very_long_word_is_merged(void **state)
{
    (void)state;
    enum { LENGTH = 500000 };
    Error error = {0};
    Bpe *bpe = load(small_folder("added_tokens.json", "{}"));
    AUTO_FREE char *word = allocate(LENGTH + 1, 1);
    memset(word, 'a', LENGTH);
    AUTO(tokens_free) Tokens tokens = {0};
    assert_ok(bpe_encode(bpe, word, &tokens, &error), &error);
    assert_int_equal(tokens.count, LENGTH / 2);
    assert_fails(bpe_encode(bpe, "a\xC3", &tokens, &error), &error, "UTF-8 at byte 2");
    assert_fails(bpe_encode(bpe, "ab", &tokens, &error), &error, "no token for the byte 0x62");
    bpe_free(bpe);
}

#define WITH_MODEL(members) \
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"model\": {" members "}}"
#define WITH_STEPS(steps) \
    "{\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [" steps "]}}"

static void bad_files_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"merges.txt", "#version: 0.2\na a\na b\n", "merges.txt:3: the merge 'a b' needs"},
        {"merges.txt", "a a a", "merges.txt:1: the merge 'a a a' is not two tokens"},
        {"vocab.json", "{", "vocab.json"},
        {"vocab.json", "{}", "vocab.json: there is no table"},
        {"vocab.json", "{\"a\": 4000000000}", "the id of 'a'"},
        {"vocab.json", "{\"a\": \"0\"}", "the id of 'a'"},
        {"added_tokens.json", "{\"b\": 0}", "added_tokens.json: 'a' and 'b' both have the id 0"},
        {"added_tokens.json", "{\"a\": 9}", "'a' has two ids"},
        {"tokenizer_config.json", "{\"add_prefix_space\": 3}", "add_prefix_space"},
        {"tokenizer_config.json", "{\"split_special_tokens\": true}", "split_special_tokens"},
        {"tokenizer_config.json", "{\"added_tokens_decoder\": []}", "added_tokens_decoder"},
        {"tokenizer_config.json", "{\"added_tokens_decoder\": {\"4\": 1}}", "no content"},
        {"tokenizer.json", "{\"normalizer\": {\"type\": \"NFKC\"}}", "normalizer is {\"type\""},
        {"tokenizer.json", WITH_STEPS("{\"type\": \"Digits\"}"), "0.type is \"Digits\""},
        {"tokenizer.json",
         WITH_STEPS(
             "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": \".\"}}, "
             "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": false}"),
         "pattern is not Qwen's"},
        {"tokenizer.json", "{}", "tokenizer.json: pre_tokenizer.type is null"},
        {"tokenizer.json", WITH_MODEL("\"type\": \"Unigram\""), "model.type is \"Unigram\""},
        {"tokenizer.json", WITH_MODEL("\"dropout\": 0.1"), "model.dropout is 0.1"},
        {"tokenizer.json", WITH_MODEL("\"ignore_merges\": true"), "model.ignore_merges"},
        {"tokenizer.json", WITH_MODEL("\"vocab\": {\"a\": 0}"), "model.merges"},
        {"tokenizer.json", WITH_MODEL("\"vocab\": {\"a\": 0}, \"merges\": [[1, 2]]"), "merge 1"},
    };
    Error error = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(bpe_load(small_folder(cases[i][0], cases[i][1]), &error), &error, cases[i][2]);
    }
    AUTO_FREE char *endless = string_format("{\"%8001s\": 9}", "");
    assert_fails(bpe_load(small_folder("added_tokens.json", endless), &error), &error,
                 "token 9 is longer than 8000 bytes");
    assert_fails(bpe_load(scratch_path("nowhere"), &error), &error, "neither tokenizer.json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(either_layout_equals_transformers),
        cmocka_unit_test(either_layout_of_qwens_equals_transformers),
        cmocka_unit_test(text_cannot_complete_a_control_token),
        cmocka_unit_test(the_older_layout_takes_its_cut_from_the_model),
        cmocka_unit_test(saving_again_changes_no_byte),
        cmocka_unit_test(control_tokens_are_not_text),
        cmocka_unit_test(settings_and_added_tokens_are_honoured),
        cmocka_unit_test(a_very_long_word_is_merged),
        cmocka_unit_test(bad_files_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
