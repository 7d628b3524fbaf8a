#include "text/normalizer.h"

#include "text/english.h"
#include "text/languages.h"
#include "text/unicode.h"

enum { WIDE_FIRST = 0xFF01, WIDE_LAST = 0xFF5E };

struct Normalizer {
    bool folds;
    bool unspaced;        /* "chinese" and "japanese" */
    const char *language; /* may be NULL */
    English *english;     /* may be NULL */
};

/* Applied to composed text, before its case is folded. */
static const struct {
    const char *language;
    int32_t from;
    int32_t to;
} letter_rules[] = {
    {"az", U'I', U'ı'},     /* dotless stays dotless */
    {"az", U'İ', U'i'},     /* and dotted stays dotted */
    {"fa", 0x0643, 0x06A9}, /* Arabic kaf to keheh */
    {"fa", 0x0649, 0x06CC}, /* alef maksura to Farsi yeh */
    {"fa", 0x064A, 0x06CC}, /* Arabic yeh to Farsi yeh */
    {"tr", U'I', U'ı'},     /* as in Azerbaijani */
    {"tr", U'İ', U'i'},
};

Normalizer *normalizer_new(const char *name, const char *model_folder, Error *error)
{
    AUTO_FREE Normalizer *normalizer = allocate(1, sizeof *normalizer);
    if (string_equal(name, "english")) {
        normalizer->english = english_new(model_folder, error);
        return normalizer->english ? TAKE(normalizer) : NULL;
    }
    normalizer->folds = !string_equal(name, "none");
    normalizer->unspaced = string_equal(name, "chinese") || string_equal(name, "japanese");
    if (normalizer->folds && !normalizer->unspaced && !string_equal(name, "basic")) {
        /* Codes only: as a language's name, "English" would quietly mean "basic". */
        if (!language_name(name)) {
            error_set_usage(error,
                            "unknown normalizer '%s': use none, basic, english, chinese, japanese "
                            "or a language code such as fa",
                            name);
            return NULL;
        }
        normalizer->language = language_code(name);
    }
    return TAKE(normalizer);
}

void normalizer_free(Normalizer *normalizer)
{
    if (normalizer) {
        english_free(normalizer->english);
        free(normalizer);
    }
}

/* Soft hyphens, direction marks and the like would keep a letter from composing with its mark. */
static char *drop_invisible(const char *text)
{
    Buffer visible = {0};
    while (*text) {
        int32_t point = unicode_next(&text);
        if (utf8proc_category(point) != UTF8PROC_CATEGORY_CF || unicode_is_joiner(point)) {
            unicode_append(&visible, point);
        }
    }
    return buffer_take(&visible);
}

/* Full-width Latin letters, digits and signs become ASCII. */
static int32_t narrow(int32_t point)
{
    return point >= WIDE_FIRST && point <= WIDE_LAST ? point - WIDE_FIRST + '!' : point;
}

static char *apply_letter_rules(const Normalizer *normalizer, const char *text)
{
    const char *language = normalizer->language;
    Buffer result = {0};
    while (*text) {
        int32_t point = unicode_next(&text);
        point = normalizer->unspaced ? narrow(point) : point;
        for (size_t i = 0; i < COUNT_OF(letter_rules); i++) {
            if (point == letter_rules[i].from && string_equal(language, letter_rules[i].language)) {
                point = letter_rules[i].to;
            }
        }
        unicode_append(&result, point);
    }
    return buffer_take(&result);
}

static bool belongs_to_word(int32_t point, bool in_word, int32_t next)
{
    if (point == '\'') {
        return in_word && unicode_class(next) == 'L';
    }
    switch (unicode_class(point)) {
    case 'M':
        return in_word;
    case 'S':
        /* IPA's tone letters and rhotic hook are classed as symbols. A character that could not be
         * decoded stays too, so that it counts as an error. */
        return (point >= 0x02B0 && point <= 0x02FF) || point == REPLACEMENT_CHARACTER;
    case 'P':
    case 'Z':
        return false;
    default:
        return unicode_is_joiner(point) ? in_word
                                        : utf8proc_category(point) != UTF8PROC_CATEGORY_CC;
    }
}

/* With `closes_up`, no space stands beside a Han character or a kana. */
static char *keep_words(const char *text, bool closes_up)
{
    Buffer words = {0};
    int32_t last = 0; /* that was kept */
    bool in_word = false;
    while (*text) {
        int32_t point = unicode_next(&text);
        point = point == U'’' ? '\'' : point;
        bool belongs = belongs_to_word(point, in_word, unicode_peek(text));
        bool closed = closes_up && (unicode_is_han_or_kana(last) || unicode_is_han_or_kana(point));
        if (belongs && !in_word && last && !closed) {
            buffer_append_string(&words, " ");
        }
        if (belongs) {
            unicode_append(&words, point);
            last = point;
        }
        in_word = belongs;
    }
    return buffer_take(&words);
}

char *normalize(const Normalizer *normalizer, const char *text)
{
    if (normalizer->english) {
        return english_normalize(normalizer->english, text);
    }
    if (!normalizer->folds) {
        return string_copy(text);
    }
    AUTO_FREE char *visible = drop_invisible(text);
    AUTO_FREE char *composed = unicode_transform(visible, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    AUTO_FREE char *local = apply_letter_rules(normalizer, composed);
    AUTO_FREE char *folded =
        unicode_transform(local, UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
    return keep_words(folded, normalizer->unspaced);
}
