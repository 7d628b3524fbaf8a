#include "text/error_rate.h"

#include "base/string_map.h"
#include "text/edit_distance.h"
#include "text/unicode.h"

enum { IDEOGRAPHIC_SPACE = 0x3000 };

/* Of one text. */
typedef struct Symbols {
    StringMap *alphabet; /* numbers them, and those of the other text too */
    Tokens numbers;
    ARRAY(Snippet) places;
} Symbols;

static void symbols_free(Symbols *symbols)
{
    tokens_free(&symbols->numbers);
    free(symbols->places.items);
}

/* Cuts the text from `start` to `end` into symbols. */
typedef void Splitter(const char *start, const char *end, Symbols *symbols);

static void split_characters(const char *start, const char *end, Symbols *symbols)
{
    while (start < end) {
        const char *at = start;
        int32_t point = unicode_next(&start);
        array_push(&symbols->numbers, string_map_number(symbols->alphabet, &point, sizeof point));
        array_push(&symbols->places, (Snippet){at, (size_t)(start - at)});
    }
}

static const char *skip_separators(const char *text, int *count)
{
    for (*count = 0; unicode_is_separator(unicode_peek(text)); (*count)++) {
        unicode_next(&text);
    }
    return text;
}

static void take_whole(const char *start, const char *end, Symbols *symbols)
{
    size_t length = (size_t)(end - start);
    array_push(&symbols->numbers, string_map_number(symbols->alphabet, start, length));
    array_push(&symbols->places, (Snippet){start, length});
}

/* As in jiwer, a word ends at a space or at a run of white space, but not at a lone tab or a lone
 * no-break space. */
static void for_each_word(Splitter *take, const char *start, const char *end, Symbols *symbols)
{
    const char *at = start;
    while (start < end) {
        int count = 0;
        const char *after = skip_separators(at, &count);
        if (at == end || *at == ' ' || count > 1) {
            take(start, at, symbols);
            start = after;
            at = after;
        } else {
            unicode_next(&at);
        }
    }
}

static void split_words(const char *start, const char *end, Symbols *symbols)
{
    for_each_word(take_whole, start, end, symbols);
}

static bool continues_word(int32_t point)
{
    return !unicode_is_han_or_kana(point) && point != IDEOGRAPHIC_SPACE;
}

/* A mark stays with its character. Chinese has a wide space, which is no part of any token. */
static void split_word(const char *start, const char *end, Symbols *symbols)
{
    while (start < end) {
        const char *at = start;
        int32_t first = unicode_next(&at);
        bool alone = unicode_is_han_or_kana(first);
        bool space = unicode_is_separator(first);
        while (
            at < end && !space &&
            (alone ? unicode_class(unicode_peek(at)) == 'M' : continues_word(unicode_peek(at)))) {
            unicode_next(&at);
        }
        if (!space) {
            take_whole(start, at, symbols);
        }
        start = at;
    }
}

static void split_mixed(const char *start, const char *end, Symbols *symbols)
{
    for_each_word(split_word, start, end, symbols);
}

static void split_trimmed(Splitter *split, const char *text, Symbols *symbols)
{
    int count = 0;
    const char *start = skip_separators(text, &count);
    const char *end = start;
    for (const char *at = start; *at;) {
        if (!unicode_is_separator(unicode_next(&at))) {
            end = at;
        }
    }
    split(start, end, symbols);
}

static void compare(Splitter *split, const char *reference, const char *hypothesis, Edits *edits)
{
    AUTO(string_map_free) StringMap alphabet = {0};
    AUTO(symbols_free) Symbols expected = {&alphabet};
    AUTO(symbols_free) Symbols heard = {&alphabet};
    split_trimmed(split, reference, &expected);
    split_trimmed(split, hypothesis, &heard);
    edits_add(edits, &expected.numbers, &heard.numbers, alphabet.count);
}

Pairings pair_texts(Unit unit, const char *reference, const char *hypothesis)
{
    static Splitter *const SPLITTERS[UNIT_COUNT] = {split_words, split_characters, split_mixed};
    AUTO(string_map_free) StringMap alphabet = {0};
    AUTO(symbols_free) Symbols expected = {&alphabet};
    AUTO(symbols_free) Symbols heard = {&alphabet};
    split_trimmed(SPLITTERS[unit], reference, &expected);
    split_trimmed(SPLITTERS[unit], hypothesis, &heard);
    EditScript script = {0};
    edits_list(&script, &expected.numbers, &heard.numbers, alphabet.count);
    Pairings pairings = {0};
    for (size_t i = 0, left = 0, right = 0; i < script.count; i++) {
        Pairing pairing = {script.items[i], {""}, {""}};
        if (pairing.edit != EDIT_INSERTION && left < expected.places.count) {
            pairing.expected = expected.places.items[left++];
        }
        if (pairing.edit != EDIT_DELETION && right < heard.places.count) {
            pairing.heard = heard.places.items[right++];
        }
        array_push(&pairings, pairing);
    }
    free(script.items);
    return pairings;
}

void pairings_free(Pairings *pairings)
{
    free(pairings->items);
    *pairings = (Pairings){0};
}

static int64_t count_han_or_kana(const char *text)
{
    int64_t count = 0;
    while (*text) {
        count += unicode_is_han_or_kana(unicode_next(&text));
    }
    return count;
}

void score_add(Score *score, const char *reference, const char *hypothesis)
{
    score->utterances++;
    score->han_or_kana += count_han_or_kana(reference);
    compare(split_words, reference, hypothesis, &score->words);
    compare(split_mixed, reference, hypothesis, &score->mixed);
    compare(split_characters, reference, hypothesis, &score->characters);
}

static void split_letters(const char *start, const char *end, Symbols *symbols)
{
    while (start < end) {
        const char *letter = start;
        if (unicode_next(&start) != ' ') {
            take_whole(letter, start, symbols);
        }
    }
}

Edits edits_without_spaces(const char *reference, const char *hypothesis)
{
    Edits edits = {0};
    compare(split_letters, reference, hypothesis, &edits);
    return edits;
}

void edits_join(Edits *edits, const Edits *other)
{
    edits->length += other->length;
    edits->substitutions += other->substitutions;
    edits->deletions += other->deletions;
    edits->insertions += other->insertions;
}

void score_join(Score *score, const Score *other)
{
    score->utterances += other->utterances;
    edits_join(&score->words, &other->words);
    edits_join(&score->characters, &other->characters);
    edits_join(&score->mixed, &other->mixed);
    score->han_or_kana += other->han_or_kana;
}

bool score_lacks_words(const Score *score)
{
    return score->han_or_kana > 0 && 10 * score->han_or_kana >= score->mixed.length;
}

const Edits *score_edits(const Score *score, Unit unit)
{
    return unit == UNIT_WORDS   ? &score->words
           : unit == UNIT_MIXED ? &score->mixed
                                : &score->characters;
}

int64_t edits_count(const Edits *edits)
{
    return edits->substitutions + edits->deletions + edits->insertions;
}

double error_rate(const Edits *edits)
{
    return (double)edits_count(edits) / (double)MAX(edits->length, 1);
}
