#include "text/unicode.h"

#include <string.h>

static bool is_continuation(char byte)
{
    return (byte & 0xC0) == 0x80;
}

int32_t unicode_next(const char **text)
{
    int32_t point = 0;
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)*text,
                                             (utf8proc_ssize_t)strnlen(*text, 4), &point);
    *text += size < 0 ? 1 : size;
    return size < 0 ? REPLACEMENT_CHARACTER : MAX(point, 0);
}

int32_t unicode_peek(const char *text)
{
    return unicode_next(&text);
}

int32_t unicode_previous(const char *start, const char **text)
{
    if (*text == start) {
        return 0;
    }
    do {
        (*text)--;
    } while (*text > start && is_continuation(**text));
    return unicode_peek(*text);
}

void unicode_append(Buffer *buffer, int32_t point)
{
    utf8proc_uint8_t bytes[4];
    buffer_append(buffer, bytes, (size_t)utf8proc_encode_char(point, bytes));
}

Character unicode_character(int32_t point)
{
    Character character = {0};
    utf8proc_encode_char(point, (utf8proc_uint8_t *)character.text);
    return character;
}

bool unicode_is_single(const char *text)
{
    return unicode_next(&text) && !*text;
}

char *unicode_transform(const char *text, utf8proc_option_t options)
{
    Buffer result = {0};
    while (*text) {
        /* utf8proc loses this vowel after a Hangul syllable. Nothing composes with it. */
        const char *vowel = strstr(text + 1, "\u11A7");
        size_t length = vowel ? (size_t)(vowel - text) : strlen(text);
        AUTO_FREE utf8proc_uint8_t *part = NULL;
        if (utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, &part, options) <
            0) {
            abort(); /* valid text fails only when the host is out of memory */
        }
        buffer_append_string(&result, (const char *)part);
        text += length;
    }
    return buffer_take(&result);
}

static bool is_case_ignorable(int32_t point)
{
    static const int32_t inside_words[] = {'\'',   '.',    ':',    0x00B7, 0x0387, 0x055F,
                                           0x05F4, 0x2018, 0x2019, 0x2024, 0x2027, 0xFE13,
                                           0xFE52, 0xFE55, 0xFF07, 0xFF0E, 0xFF1A};
    for (size_t i = 0; i < COUNT_OF(inside_words); i++) {
        if (point == inside_words[i]) {
            return true;
        }
    }
    return strstr("Mn Me Cf Lm Sk", utf8proc_category_string(point)) != NULL;
}

static bool is_cased(int32_t point)
{
    return strstr("Lu Ll Lt", utf8proc_category_string(point)) || point == U'ª' || point == U'º' ||
           utf8proc_tolower(point) != utf8proc_toupper(point);
}

char *unicode_lower(const char *text)
{
    Buffer lower = {0};
    bool after_cased = false;
    while (*text) {
        int32_t point = unicode_next(&text);
        if (point == U'Σ' && after_cased) {
            const char *rest = text;
            while (is_case_ignorable(unicode_peek(rest))) {
                unicode_next(&rest);
            }
            unicode_append(&lower, is_cased(unicode_peek(rest)) ? U'σ' : U'ς');
        } else if (point == U'İ') {
            buffer_append_string(&lower, "i\u0307");
        } else {
            unicode_append(&lower, utf8proc_tolower(point));
        }
        if (!is_case_ignorable(point)) {
            after_cased = is_cased(point);
        }
    }
    return buffer_take(&lower);
}

char unicode_class(int32_t point)
{
    return utf8proc_category_string(point)[0];
}

bool unicode_is_joiner(int32_t point)
{
    return point == 0x200C || point == 0x200D;
}

bool unicode_is_space(int32_t point)
{
    return (point >= '\t' && point <= '\r') || point == 0x85 || unicode_class(point) == 'Z';
}

bool unicode_is_separator(int32_t point)
{
    return unicode_is_space(point) || (point >= 0x1C && point <= 0x1F);
}

int unicode_digit(int32_t point)
{
    /* Unicode promises that digits come in runs of ten, from zero up. */
    int run = 0;
    while (utf8proc_category(point - run) == UTF8PROC_CATEGORY_ND) {
        run++;
    }
    return run ? (run - 1) % 10 : -1;
}

void unicode_split(const char *text, Strings *words)
{
    while (*text) {
        const char *start = text;
        while (*text && !unicode_is_separator(unicode_peek(text))) {
            unicode_next(&text);
        }
        if (text > start) {
            array_push(words, string_slice(start, (size_t)(text - start)));
        }
        unicode_next(&text);
    }
}

bool unicode_is_han_or_kana(int32_t point)
{
    static const int32_t RANGES[][2] = {
        {0x3005, 0x3007},   /* the marks of repetition and closing, and zero */
        {0x3021, 0x3029},   /* Suzhou numerals */
        {0x3041, 0x3096},   /* hiragana */
        {0x309D, 0x309F},   /* its marks of repetition */
        {0x30A1, 0x30FA},   /* katakana */
        {0x30FC, 0x30FF},   /* its marks of length and repetition */
        {0x31F0, 0x31FF},   /* small katakana */
        {0x3400, 0x4DBF},   /* extension A */
        {0x4E00, 0x9FFF},   /* the unified ideographs */
        {0xF900, 0xFAFF},   /* compatibility ideographs */
        {0xFF66, 0xFF9F},   /* half-width katakana */
        {0x20000, 0x3FFFF}, /* the two ideographic planes */
    };
    for (size_t i = 0; i < COUNT_OF(RANGES) && point >= RANGES[i][0]; i++) {
        if (point <= RANGES[i][1]) {
            return true;
        }
    }
    return false;
}
