#include "survey/spelling.h"

#include <stdio.h>
#include <string.h>

#include "text/unicode.h"

enum { LONGEST_QUOTE = 60 };

static const struct {
    int32_t point;
    const char *name;
} INVISIBLE_NAMES[] = {
    {0x0009, "tab"},
    {0x000A, "line feed"},
    {0x000D, "carriage return"},
    {0x001B, "escape"},
    {0x00A0, "no-break space"},
    {0x00AD, "soft hyphen"},
    {0x061C, "Arabic letter mark"},
    {0x200B, "zero width space"},
    {0x200C, "zero width non-joiner"},
    {0x200D, "zero width joiner"},
    {0x200E, "left-to-right mark"},
    {0x200F, "right-to-left mark"},
    {0x202F, "narrow no-break space"},
    {0x2060, "word joiner"},
    {0x3000, "ideographic space"},
    {0xFEFF, "byte order mark"},
};

static bool within(int32_t point, int32_t first, int32_t last)
{
    return point >= first && point <= last;
}

/* NULL for a character that can be seen. */
static const char *invisible_kind(int32_t point)
{
    switch (utf8proc_category(point)) {
    case UTF8PROC_CATEGORY_CC:
        return "control character";
    case UTF8PROC_CATEGORY_CO:
        return "private use";
    case UTF8PROC_CATEGORY_CF:
        return "format character";
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
        return point == ' ' ? NULL : "unusual space";
    default:
        return utf8proc_get_property(point)->ignorable ? "invisible" : NULL;
    }
}

bool character_is_invisible(int32_t point)
{
    return invisible_kind(point) != NULL;
}

Label character_glyph(int32_t point)
{
    Label label;
    if (point == ' ' || character_is_invisible(point)) {
        snprintf(label.text, sizeof label.text, "U+%04X", point);
    } else {
        snprintf(label.text, sizeof label.text, "%s%s", unicode_class(point) == 'M' ? "◌" : "",
                 unicode_character(point).text);
    }
    return label;
}

Label character_label(int32_t point)
{
    const char *name = point == ' ' ? "space" : invisible_kind(point);
    for (size_t i = 0; i < COUNT_OF(INVISIBLE_NAMES); i++) {
        name = INVISIBLE_NAMES[i].point == point ? INVISIBLE_NAMES[i].name : name;
    }
    Label label;
    if (name) {
        snprintf(label.text, sizeof label.text, "U+%04X (%s)", point, name);
    } else {
        snprintf(label.text, sizeof label.text, "%.8s (U+%04X)", character_glyph(point).text,
                 point);
    }
    return label;
}

static bool is_word_part(int32_t point)
{
    return unicode_class(point) == 'L' || unicode_class(point) == 'M';
}

bool spelling_invisible(const char *text, Error *fault)
{
    for (int32_t before = 0, point = 0; *text; before = point) {
        point = unicode_next(&text);
        /* Arabic, the scripts of India and of South-East Asia, and Mongolian. */
        bool spelling =
            unicode_is_joiner(point) && within(before, 0x0600, 0x18AF) && is_word_part(before);
        if (character_is_invisible(point) && !spelling) {
            error_set(fault, "the text holds %s", character_label(point).text);
            return true;
        }
    }
    return false;
}

bool spelling_uncomposed(const char *text, Error *fault)
{
    AUTO_FREE char *whole = unicode_transform(text, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    for (const char *composed = whole; *text;) {
        int32_t point = unicode_next(&text);
        int32_t wanted = unicode_next(&composed);
        if (point != wanted) {
            int32_t next = unicode_peek(text);
            bool marked = unicode_class(next) == 'M';
            error_set(fault, "the text has %s%s%s where NFC has %s", character_label(point).text,
                      marked ? " + " : "", marked ? character_label(next).text : "",
                      character_label(wanted).text);
            return true;
        }
    }
    return false;
}

/* What the bytes that continue a character become. */
#define TAIL "[\\x{80}-\\x{BF}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"

Pattern *spelling_mojibake_pattern(void)
{
    /* One such pair is often sound, as in the German Gruß“, so most need a second sign. */
    return pattern_new("\\x{FFFD}|ï»¿|â€" TAIL "?|(?<!\\p{Lu})[ÂÃ]" TAIL "|[ÂÃ]" TAIL
                       "(?=\\p{L})|(?<=\\p{Ll})[ÄÅ]" TAIL "|(?:[Â-ß]" TAIL "){2}|(?:[à-ï]" TAIL
                       "{2}){2}");
}

bool spelling_mojibake(const Pattern *pattern, const char *text, Error *fault)
{
    Span match;
    if (!pattern_find(pattern, text, strlen(text), 0, &match)) {
        return false;
    }
    AUTO(buffer_free) Buffer points = {0};
    for (const char *at = text + match.start; at < text + match.end;) {
        buffer_printf(&points, " %s", character_label(unicode_next(&at)).text);
    }
    error_set(fault, "the text holds%s, which %s", points.data,
              unicode_peek(text + match.start) == REPLACEMENT_CHARACTER
                  ? "stands for bytes that were lost"
                  : "looks like UTF-8 that was read as Windows-1252");
    return true;
}

typedef enum Script { LATIN, CYRILLIC, GREEK, SCRIPT_COUNT } Script;

static const struct {
    const char *name;
    const char *shared_shapes; /* its letters that another of the three has too */
} SCRIPTS[SCRIPT_COUNT] = {
    [LATIN] = {"Latin", "aceijopsxyëïABCEHIJKMNOPSTXYZËÏ"},
    [CYRILLIC] = {"Cyrillic", "асеіјорѕхуёїәАВСЕНІЈКМОРЅТХУЁЇ"},
    [GREEK] = {"Greek", "ονΑΒΕΗΙΚΜΝΟΡΤΧΥΖ"},
};

/* SCRIPT_COUNT for anything but a letter of the three. */
static Script script_of(int32_t point)
{
    if (unicode_class(point) != 'L') {
        return SCRIPT_COUNT;
    }
    if (within(point, 'A', 'z') || within(point, 0xC0, 0x2AF) || within(point, 0x1E00, 0x1EFF)) {
        return LATIN;
    }
    if (within(point, 0x370, 0x3FF) || within(point, 0x1F00, 0x1FFF)) {
        return GREEK;
    }
    return within(point, 0x400, 0x52F) ? CYRILLIC : SCRIPT_COUNT;
}

/* A word's letters of one script. */
typedef struct Share {
    size_t count;
    int32_t first;
    bool distinct; /* one of them has a shape of its own */
} Share;

/* The smaller share that could pass for the other script, or SCRIPT_COUNT. */
static Script stray_script(const Share *shares)
{
    size_t letters = shares[LATIN].count + shares[CYRILLIC].count + shares[GREEK].count;
    Script stray = SCRIPT_COUNT;
    for (Script script = 0; script < SCRIPT_COUNT; script++) {
        size_t count = shares[script].count;
        if (count > 0 && count < letters && !shares[script].distinct &&
            (stray == SCRIPT_COUNT || count < shares[stray].count)) {
            stray = script;
        }
    }
    return stray;
}

bool spelling_mixed_scripts(const char *text, Error *fault)
{
    for (; *text; unicode_next(&text)) {
        const char *word = text;
        Share shares[SCRIPT_COUNT] = {0};
        while (is_word_part(unicode_peek(text))) {
            int32_t point = unicode_next(&text);
            Script script = script_of(point);
            if (script != SCRIPT_COUNT) {
                Share *share = &shares[script];
                share->first = share->count++ ? share->first : point;
                share->distinct = share->distinct || !strstr(SCRIPTS[script].shared_shapes,
                                                             unicode_character(point).text);
            }
        }
        Script stray = stray_script(shares);
        if (stray != SCRIPT_COUNT) {
            while (text - word > LONGEST_QUOTE) {
                unicode_previous(word, &text);
            }
            error_set(fault, "the word \"%.*s\" holds the %s %s", (int)(text - word), word,
                      SCRIPTS[stray].name, character_label(shares[stray].first).text);
            return true;
        }
    }
    return false;
}

/* Two runs of characters that look the same, each with the languages that use it alone. */
typedef struct Twins {
    int32_t first[2];
    int length;
    const char *languages[2];
} Twins;

static const Twins TWINS[] = {
    {{0x064A, 0x06CC}, 1, {"ar", "fa ur"}},    /* Arabic and Persian yeh */
    {{0x0649, 0x06CC}, 1, {"ar", "fa ur"}},    /* alef maksura and Persian yeh */
    {{0x0643, 0x06A9}, 1, {"ar", "fa ur"}},    /* kaf and keheh */
    {{0x0660, 0x06F0}, 10, {"ar", "fa ur"}},   /* digits */
    {{0x015E, 0x0218}, 2, {"tr az tk", "ro"}}, /* s with a cedilla and with a comma */
    {{0x0162, 0x021A}, 2, {"", "ro"}},         /* t likewise */
    {{0x00D0, 0x0110}, 1, {"is fo", "vi hr"}}, /* eth and d with a stroke */
    {{0x00B5, 0x03BC}, 1},                     /* micro and mu */
    {{0x2019, '\''}, 1},
    {{0x02BC, '\''}, 1},
    {{0x00B4, '\''}, 1},
    {{'`', '\''}, 1},
    {{0x2010, '-'}, 1},
    {{0x2011, '-'}, 1},
};

static size_t count_run(const Alphabet *corpus, const Twins *twins, int side)
{
    size_t count = 0;
    for (int i = 0; i < twins->length; i++) {
        count += alphabet_count(corpus, twins->first[side] + i);
    }
    return count;
}

/* The side that is out of place, or -1. */
static int odd_side(const Alphabet *corpus, const Twins *twins, const char *language)
{
    if (language && twins->languages[0]) {
        if (strstr(twins->languages[0], language)) {
            return 1;
        }
        return strstr(twins->languages[1], language) ? 0 : -1;
    }
    size_t counts[] = {count_run(corpus, twins, 0), count_run(corpus, twins, 1)};
    return counts[0] && counts[1] ? counts[0] > counts[1] : -1;
}

static bool find_twin(const Alphabet *corpus, const char *language, const char *text, Error *fault)
{
    for (const Twins *twins = TWINS; twins < TWINS + COUNT_OF(TWINS); twins++) {
        int side = odd_side(corpus, twins, language);
        for (int i = 0; side >= 0 && i < twins->length; i++) {
            int32_t odd = twins->first[side] + i;
            int32_t usual = twins->first[!side] + i;
            if (alphabet_count(corpus, odd) && strstr(text, unicode_character(odd).text)) {
                error_set(fault, "the text has %s, and %s %s", character_label(odd).text,
                          language && twins->languages[0] ? "its language is written with"
                                                          : "the set more often has",
                          character_label(usual).text);
                return true;
            }
        }
    }
    return false;
}

/* Kangxi radicals; Latin ligatures and Arabic's shaped letters; full-width letters and digits and
 * half-width kana; mathematical letters. Ligatures for whole words, from U+FDF0, are meant. */
static bool is_presentation_form(int32_t point)
{
    bool letter_or_digit = unicode_class(point) == 'L' || unicode_class(point) == 'N';
    return within(point, 0x2F00, 0x2FD5) ||
           (letter_or_digit && (within(point, 0xFB00, 0xFDEF) || within(point, 0xFE70, 0xFFDC) ||
                                within(point, 0x1D400, 0x1D7FF)));
}

bool spelling_look_alike(const Alphabet *corpus, const char *language, const char *text,
                         Error *fault)
{
    for (const char *at = text; *at;) {
        int32_t point = unicode_next(&at);
        if (is_presentation_form(point)) {
            AUTO_FREE char *plain = unicode_transform(unicode_character(point).text,
                                                      UTF8PROC_COMPOSE | UTF8PROC_COMPAT);
            error_set(fault, "the text has %s, a form of \"%s\"", character_label(point).text,
                      plain);
            return true;
        }
    }
    return find_twin(corpus, language, text, fault);
}

/* A Chinese character or a Hangul block is a syllable, a kana or an Ethiopic sign a short one, and
 * a digit a word. The marks of India's scripts are vowels. */
static double spoken_length_of(int32_t point)
{
    switch (unicode_class(point)) {
    case 'L':
        if (within(point, 0x3040, 0x30FF) || within(point, 0x1200, 0x139F)) {
            return 2;
        }
        return within(point, 0x3400, 0xD7A3) || point >= 0x20000 ? 3 : 1;
    case 'M':
        return within(point, 0x0900, 0x0DFF) ? 1 : 0;
    case 'N':
        return 3;
    default:
        return 0;
    }
}

double spelling_spoken_length(const char *text)
{
    double length = 0;
    while (*text) {
        length += spoken_length_of(unicode_next(&text));
    }
    return length;
}
