/* No piece spans two words, so the trainer is given each word once, with its count. Its memory then
 * follows the number of different words, and no sentence is too long for it. */
#include "text/vocabulary_parts.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "text/rewrites.h"
#include "text/unicode.h"

enum {
    LONGEST_WORD = 512,     /* characters; a longer run is cut, as BPE counts places in 16 bits */
    MOST_LETTERS = 4 << 20, /* in all the different words; the trainer takes 100 bytes for each */
    MARK = 0x2581,
    RESERVED = 0x2585, /* the trainer skips a line that holds it */
    THREADS = 4,       /* fixed, since it orders unigram's sums */
};

typedef struct Word {
    const char *text;
    int64_t count;
    int letters;
    bool needed; /* it was the first to hold some character */
} Word;

typedef struct Census {
    ARRAY(Word) words;
    StringMap places;
    bool *seen;        /* by code point */
    Buffer characters; /* those of the words */
    int least_size;    /* they, the word mark and the unknown piece */
    bool has_reserved;
} Census;

static void census_free(Census *census)
{
    free(census->words.items);
    string_map_free(&census->places);
    free(census->seen);
    buffer_free(&census->characters);
}

static void count_word(Census *census, const char *text, size_t length)
{
    int32_t place = string_map_get(&census->places, text, length);
    if (place >= 0 && (size_t)place < census->words.count) {
        census->words.items[place].count++;
        return;
    }
    Word word = {string_map_set(&census->places, text, length, (int32_t)census->words.count), 1};
    for (const char *at = word.text; *at; word.letters++) {
        int32_t point = unicode_next(&at);
        if (!census->seen[point]) {
            census->seen[point] = word.needed = true;
            unicode_append(&census->characters, point);
            census->least_size++;
        }
    }
    array_push(&census->words, word);
}

static bool parts_words(int32_t point)
{
    return unicode_is_separator(point) || point == MARK || point == RESERVED;
}

static void count_text(Census *census, const char *text)
{
    while (*text) {
        const char *start = text;
        for (int i = 0; i < LONGEST_WORD && *text && !parts_words(unicode_peek(text)); i++) {
            /* The trainer would take "<unk>" out of a word, but the encoder spells it. */
            if (unicode_next(&text) == '<' && string_starts_with(text, "unk>")) {
                break;
            }
        }
        if (text > start) {
            count_word(census, start, (size_t)(text - start));
        } else if (unicode_next(&text) == RESERVED && !census->has_reserved) {
            census->has_reserved = true;
            census->least_size++;
        }
    }
}

/* The count that a word has in a sample of one in `stride`, or 0. A word rarer than that is taken
 * as often as it is frequent, and then stands for the others. */
static int64_t sampled_count(const Census *census, size_t place, int64_t stride)
{
    const Word *word = &census->words.items[place];
    if ((int64_t)place % stride < word->count) {
        return MAX(word->count, stride);
    }
    return word->needed ? word->count : 0;
}

static int64_t choose_stride(const Census *census)
{
    for (int64_t stride = 1;; stride += CEIL_DIV(stride, 4)) {
        int64_t letters = 0;
        for (size_t i = 0; i < census->words.count; i++) {
            const Word *word = &census->words.items[i];
            letters += !word->needed && sampled_count(census, i, stride) ? word->letters : 0;
        }
        if (letters <= MOST_LETTERS) {
            return stride;
        }
    }
}

static char *list_words(const Census *census)
{
    int64_t stride = choose_stride(census);
    if (stride > 1) {
        notice("the texts hold %zu different words, so the pieces are chosen from a sample of the "
               "rare ones; every character is still covered",
               census->words.count);
    }
    Buffer lines = {0};
    for (size_t i = 0; i < census->words.count; i++) {
        const Word *word = &census->words.items[i];
        int64_t count = sampled_count(census, i, stride);
        /* Unigram considers only strings that it sees go on in two ways. A word that is written
         * twice does so: with a space, and with the end of the line. */
        int64_t pairs = word->count > 1 ? count / 2 : 0;
        if (pairs) {
            buffer_printf(&lines, "%s %s\t%" PRId64 "\n", word->text, word->text, pairs);
        }
        if (count > 2 * pairs) {
            buffer_printf(&lines, "%s\t%" PRId64 "\n", word->text, count - 2 * pairs);
        }
    }
    return buffer_take(&lines);
}

/* Replaces the model by one of at most `size` pieces. */
static bool train(const Census *census, const char *lines, const char *type, int size,
                  PieceModel *model, Error *error)
{
    /* Coverage is summed in single precision, and reaches 1 before the rarest characters of a large
     * corpus. Required ones are counted first, which leaves the frequent word mark for last. */
    AUTO_FREE char *flags = string_format(
        "model_type %s vocab_size %d hard_vocab_limit false character_coverage 1 required_chars %s "
        "bos_id -1 eos_id -1 normalization_rule_name identity input_format tsv "
        "max_sentence_length %d num_threads %d",
        type, size - census->has_reserved, census->characters.data, 16 * LONGEST_WORD, THREADS);
    AUTO(buffer_free) Buffer bytes = {0};
    piece_model_free(model);
    if (!segmenter_train(flags, lines, &bytes, error) ||
        !piece_model_read(model, bytes.data, bytes.length, error)) {
        return FAIL_WITHIN(error, "cannot train a tokenizer");
    }
    if (census->has_reserved) {
        piece_model_add_character(model, RESERVED);
    }
    rewrites_of_white_space(&model->rewrites);
    return true;
}

static bool train_exactly(const Census *census, const char *type, int size, PieceModel *model,
                          Error *error)
{
    if (!census->words.count) {
        return FAIL(error, "there is no text to train a tokenizer on");
    }
    if (size < census->least_size) {
        return FAIL_USAGE(error,
                          "%d pieces are too few for the characters of these texts; ask for at "
                          "least %d",
                          size, census->least_size);
    }
    /* What unigram finds depends on what it is asked for, so a size is tried before it is named. */
    AUTO_FREE char *lines = list_words(census);
    int tried = size;
    while (train(census, lines, type, tried, model, error)) {
        if ((int)model->pieces.count == tried) {
            return tried == size ||
                   FAIL_USAGE(error, "%d pieces are too many for these texts; ask for at most %d",
                              size, tried);
        }
        tried = (int)model->pieces.count;
    }
    return false;
}

Vocabulary *vocabulary_train(const char *type, int size, const char *const *texts, size_t count,
                             Error *error)
{
    bool characters = string_equal(type, "char");
    if (!characters && !string_equal(type, "bpe") && !string_equal(type, "unigram")) {
        error_set_usage(error, "a tokenizer's type is bpe, unigram or char, not \"%s\"", type);
        return NULL;
    }
    AUTO(census_free) Census census = {.seen = allocate(CODE_POINTS, 1), .least_size = 2};
    for (size_t i = 0; i < count; i++) {
        count_text(&census, texts[i]);
    }
    AUTO(piece_model_free) PieceModel model = {0};
    return train_exactly(&census, type, characters ? census.least_size : size, &model, error)
               ? vocabulary_of_model(&model, error)
               : NULL;
}
