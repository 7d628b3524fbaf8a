/* The targets for src/text, and for the checks of spelling. */
#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "base/utf8.h"
#include "fuzz/bundle.h"
#include "fuzz/fuzz.h"
#include "survey/spelling.h"
#include "text/bpe.h"
#include "text/error_rate.h"
#include "text/languages.h"
#include "text/normalizer.h"
#include "text/vocabulary.h"

static Error error;

static bool is_valid(const char *text)
{
    return utf8_valid(text, strlen(text));
}

static Tokens first_tokens(int size)
{
    Tokens tokens = {0};
    for (int32_t token = 0; token < MIN(size, 500); token++) {
        array_push(&tokens, token);
    }
    return tokens;
}

static void expect_below(const Tokens *tokens, int size)
{
    for (size_t i = 0; i < tokens->count; i++) {
        EXPECT(tokens->items[i] >= 0 && tokens->items[i] < size);
    }
}

static void use_bpe(const Bpe *bpe, const char *text)
{
    AUTO(tokens_free) Tokens tokens = first_tokens(bpe_size(bpe));
    fuzz_passed(bpe_encode(bpe, text, &tokens, &error), &error);
    BpePart parts[] = {{text, true}, {text, false}};
    fuzz_passed(bpe_encode_parts(bpe, parts, COUNT_OF(parts), &tokens, &error), &error);
    expect_below(&tokens, bpe_size(bpe));
    AUTO_FREE char *markup = bpe_decode_markup(bpe, tokens.items, tokens.count, false);
    EXPECT(is_valid(markup));
    AUTO_FREE char *decoded = bpe_decode(bpe, tokens.items, tokens.count);
    EXPECT(is_valid(decoded));
    EXPECT(folder_make("saved", &error) || path_exists("saved"));
    fuzz_passed(bpe_save(bpe, "saved", &error), &error);
}

static void use_pieces(const Vocabulary *vocabulary, const char *text)
{
    AUTO(tokens_free) Tokens tokens = first_tokens(vocabulary_size(vocabulary));
    AUTO(buffer_free) Buffer unknown = {0};
    vocabulary_encode(vocabulary, text, &tokens, &unknown);
    expect_below(&tokens, vocabulary_size(vocabulary));
    AUTO_FREE char *decoded = vocabulary_decode(vocabulary, tokens.items, tokens.count);
    EXPECT(is_valid(decoded));
    AUTO(buffer_free) Buffer files = {0};
    for (int file = 0; file < TOKENIZER_FILES; file++) {
        vocabulary_file(vocabulary, file, &files);
    }
}

/* Hugging Face's files or SentencePiece's, and a file "text" to cut with them. */
void fuzz_tokenizer(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "tokenizer.model", &names);
    AUTO(buffer_free) Buffer given = bundle_read("text");
    buffer_append_string(&given, " the cat's  thé 中文 می\u200Cروم 42\n");
    AUTO_FREE char *text = utf8_repair(given.data, strlen(given.data));

    Bpe *bpe = bpe_load(".", &error);
    if (fuzz_passed(bpe, &error)) {
        use_bpe(bpe, text);
    }
    bpe_free(bpe);

    Vocabulary *pieces = vocabulary_load(".", &error);
    if (fuzz_passed(pieces, &error)) {
        use_pieces(pieces, text);
        Vocabulary *extended = vocabulary_extend(pieces, NULL, &(const char *){text}, 1, &error);
        if (fuzz_passed(extended, &error)) {
            use_pieces(extended, text);
        }
        vocabulary_free(extended);
    }
    vocabulary_free(pieces);
}

static void use_normalizer(const Normalizer *normalizer, bool settles, const char *text)
{
    AUTO_FREE char *once = normalize(normalizer, text);
    EXPECT(is_valid(once));
    if (settles) {
        AUTO_FREE char *twice = normalize(normalizer, once);
        EXPECT(string_equal(once, twice));
    }
    Score score = {0};
    score_add(&score, once, text);
    EXPECT(score.words.deletions + score.words.substitutions <= score.words.length);
}

static void check_spelling(const char *text)
{
    static Pattern *mojibake;
    mojibake = mojibake ? mojibake : spelling_mojibake_pattern();
    AUTO(alphabet_free) Alphabet alphabet = {0};
    alphabet_add(&alphabet, text, 0);
    fuzz_passed(!spelling_invisible(text, &error), &error);
    fuzz_passed(!spelling_uncomposed(text, &error), &error);
    fuzz_passed(!spelling_mojibake(mojibake, text, &error), &error);
    fuzz_passed(!spelling_mixed_scripts(text, &error), &error);
    fuzz_passed(!spelling_look_alike(&alphabet, strlen(text) % 2 ? "fa" : NULL, text, &error),
                &error);
    EXPECT(spelling_spoken_length(text) >= 0);
}

/* A text for each normaliser; or a file "text" with the English one's normalizer.json. */
void fuzz_text(const Buffer *input)
{
    static const char *const kinds[] = {"english", "basic", "fa", "tr"};
    static Normalizer *normalizers[COUNT_OF(kinds)]; /* slow to make, so kept */
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "text", &names);
    AUTO(buffer_free) Buffer given = bundle_read("text");
    AUTO_FREE char *text = utf8_repair(given.data, strlen(given.data));
    language_code(text);
    check_spelling(text);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        normalizers[i] = normalizers[i] ? normalizers[i] : normalizer_new(kinds[i], NULL, &error);
        use_normalizer(normalizers[i], i > 0, text);
    }
    if (path_exists("normalizer.json")) {
        Normalizer *spelling = normalizer_new("english", ".", &error);
        if (fuzz_passed(spelling, &error)) {
            use_normalizer(spelling, false, text);
        }
        normalizer_free(spelling);
    }
}
