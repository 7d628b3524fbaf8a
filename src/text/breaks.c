#include "text/breaks.h"

#include <string.h>

#include "text/unicode.h"

/* Vowels that Thai and Lao write first, and the signs that stack Khmer's and Burmese consonants. */
static const char LEADING[] = "เแโใไເແໂໃໄ\u17D2\u1039";
/* Letters that only finish a syllable, in Japanese, Thai and Lao. */
static const char TRAILING[] = "ー々ぁぃぅぇぉっゃゅょァィゥェォッャュョะาๅະາ";
/* With those of Chinese, Arabic, Urdu, Devanagari, Armenian, Ethiopic, Burmese, Khmer and Tibetan.
 */
static const char SENTENCE_ENDS[] = ".?!…。？！\u061F\u06D4।॥։።။។།";
static const char CLAUSE_ENDS[] = ",;:—，、；：\u060C\u061B";

enum { LONGEST_TITLE = 4 }; /* "Mrs." */

static bool is_among(int32_t point, const char *characters)
{
    return point && strstr(characters, unicode_character(point).text);
}

bool script_spaces_phrases(int32_t point)
{
    return (point >= 0x0E00 && point <= 0x109F) || (point >= 0x1780 && point <= 0x17FF);
}

static bool is_unspaced_letter(int32_t point)
{
    return unicode_is_han_or_kana(point) ||
           (script_spaces_phrases(point) && unicode_class(point) != 'N');
}

static bool opens(int32_t point)
{
    utf8proc_category_t category = utf8proc_category(point);
    return category == UTF8PROC_CATEGORY_PS || category == UTF8PROC_CATEGORY_PI ||
           is_among(point, "¿¡");
}

static bool closes(int32_t point)
{
    return unicode_class(point) == 'P' && !opens(point);
}

static bool is_wide_mark(int32_t point)
{
    return unicode_class(point) == 'P' && utf8proc_charwidth(point) == 2;
}

bool breaks_without_space(int32_t letter, int32_t before, int32_t after)
{
    return (is_unspaced_letter(letter) || is_unspaced_letter(after) || is_wide_mark(before) ||
            is_wide_mark(after)) &&
           utf8proc_grapheme_break(before, after) && !opens(before) && !closes(after) &&
           !is_among(before, LEADING) && !is_among(after, TRAILING);
}

static bool is_abbreviation(const char *word, const char *next)
{
    bool title = utf8proc_isupper(unicode_peek(word)) && strlen(word) <= LONGEST_TITLE;
    return title || utf8proc_islower(unicode_peek(next));
}

Break break_between(const char *word, const char *next)
{
    const char *rest = next;
    if (closes(unicode_next(&rest)) && !*rest) { /* as French sets off its ? and » */
        return BREAK_BEFORE_MARK;
    }
    const char *end = word + strlen(word);
    for (int32_t point; closes(point = unicode_previous(word, &end));) {
        if (is_among(point, SENTENCE_ENDS)) {
            return point == '.' && is_abbreviation(word, next) ? BREAK_WORD : BREAK_SENTENCE;
        }
        if (is_among(point, CLAUSE_ENDS)) {
            return BREAK_CLAUSE;
        }
    }
    return BREAK_WORD;
}
