#include "models/coverage.h"

#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "text/unicode.h"

enum { EXAMPLE_BYTES = 80 };

/* Declared durations are rounded, and the decoded audio has the last word. */
#define DURATION_SLACK 0.05

#define ADVICE "; --extend-vocab adds them, and --tokenizer bpe:N makes a new vocabulary"

/* Without the spaces. Each character has one byte that continues none. */
static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (size_t i = 0, length = strlen(text); i < length; i++) {
        count += (text[i] != ' ') & ((text[i] & 0xC0) != 0x80);
    }
    return count;
}

static void note_letters(Coverage *coverage, const char *text)
{
    Alphabet *alphabet = &coverage->alphabet;
    size_t known = alphabet->letters.count;
    alphabet_add(alphabet, text + strspn(text, coverage->ascii), 0);
    for (; known < alphabet->letters.count; known++) {
        int32_t point = alphabet->letters.items[known].point;
        if (point < 0x80) {
            coverage->ascii[strlen(coverage->ascii)] = (char)point;
        }
    }
}

void coverage_free(Coverage *coverage)
{
    alphabet_free(&coverage->alphabet);
    buffer_free(&coverage->examples);
    *coverage = (Coverage){0};
}

static void note_row(Coverage *coverage, const char *text, const Admission *admission)
{
    const char *unknown = admission->unknown.length ? admission->unknown.data : "";
    note_letters(coverage, text);
    coverage->characters += count_characters(text);
    coverage->unknown += count_characters(unknown);
    coverage->rows += unknown[0] != '\0';
    while (*unknown && coverage->examples.length < EXAMPLE_BYTES) {
        Character character = unicode_character(unicode_next(&unknown));
        if (!coverage->examples.data || !strstr(coverage->examples.data, character.text)) {
            buffer_printf(&coverage->examples, " %s", character.text);
        }
    }
}

static bool encode_word(const void *vocabulary, const char *word, Tokens *tokens, Buffer *unknown)
{
    vocabulary_encode(vocabulary, word, tokens, unknown);
    return true;
}

/* SentencePiece starts each text with the mark of a new word. */
static bool spell(const void *vocabulary, const char *character, Tokens *tokens, Buffer *unknown)
{
    size_t first = tokens->count;
    vocabulary_encode(vocabulary, character, tokens, unknown);
    if (tokens->count > first + 1 &&
        string_equal(vocabulary_piece(vocabulary, tokens->items[first]), "▁")) {
        int32_t *mark = tokens->items + first;
        memmove(mark, mark + 1, (--tokens->count - first) * sizeof *mark);
    }
    return true;
}

/* Quick, and may give more tokens than there are. */
static void estimate_tokens(Admission *admission, const Vocabulary *vocabulary, const char *text)
{
    WordEncoder encoder = {encode_word, spell, vocabulary};
    word_cache_encode(&admission->words, &encoder, text, &admission->tokens, &admission->unknown);
}

static void find_tokens(Admission *admission, const Vocabulary *vocabulary, const char *text)
{
    admission->tokens.count = 0;
    admission->unknown.length = 0;
    buffer_append_string(&admission->unknown, "");
    vocabulary_encode(vocabulary, text, &admission->tokens, &admission->unknown);
}

/* Nearly every row fits with room to spare, which its words show without the vocabulary's help. */
Verdict coverage_admit(Coverage *coverage, const Model *model, const Vocabulary *vocabulary,
                       LabelCheck *fits, const Utterance *utterance, Admission *admission,
                       Error *cause)
{
    double seconds = utterance->seconds + (admission->final ? 0 : DURATION_SLACK);
    size_t samples = (size_t)llround(seconds * model->sample_rate);
    int features = model->family->feature_shape(model, samples).frames;
    if (!admission->final) {
        estimate_tokens(admission, vocabulary, utterance->text);
    }
    if (admission->final || !fits(model, &admission->tokens, features, cause)) {
        find_tokens(admission, vocabulary, utterance->text);
        if (!fits(model, &admission->tokens, features, cause)) {
            return ROW_TOO_MANY_TOKENS;
        }
    }
    coverage->family = model->family;
    note_row(coverage, utterance->text, admission);
    return ROW_USABLE;
}

static void warn_of_rewrites(const Alphabet *alphabet, const Vocabulary *vocabulary)
{
    AUTO(buffer_free) Buffer each_once = {0};
    for (size_t i = 0; i < alphabet->letters.count; i++) {
        unicode_append(&each_once, alphabet->letters.items[i].point);
    }
    vocabulary_warn_of_rewrites(vocabulary, &(const char *){each_once.data},
                                each_once.data ? 1 : 0);
}

static bool check_unknown(const Coverage *coverage, const char *fate, Error *error)
{
    if (coverage->rows == 0) {
        return true;
    }
    error_set(error,
              "the vocabulary lacks %zu of the %zu characters in the training text, in %s, "
              "such as%s%s",
              coverage->unknown, coverage->characters, counted(coverage->rows, "row").text,
              coverage->examples.data ? coverage->examples.data : " white space",
              family_takes(coverage->family, "tokenizer") ? ADVICE : "");
    if (2 * coverage->unknown > coverage->characters) {
        return false;
    }
    notice("warning: %s. As it is, they are %s", error->message, fate);
    return true;
}

bool coverage_judge(Coverage *coverage, const Vocabulary *vocabulary, const char *fate,
                    Error *error)
{
    warn_of_rewrites(&coverage->alphabet, vocabulary);
    bool ok = check_unknown(coverage, fate, error);
    coverage_free(coverage);
    return ok;
}
