/* Code points in UTF-8 text. The caller frees every `char *` result. */
#pragma once

#include <utf8proc.h>

#include "base/strings.h"

enum {
    REPLACEMENT_CHARACTER = 0xFFFD,
    CODE_POINTS = 0x110000,
};

/* Reads one code point of terminated text and steps past it, unless it is the terminator. A byte
 * that starts no whole character is U+FFFD. */
int32_t unicode_next(const char **text);

/* The code point at `text`, or 0 at the end. */
int32_t unicode_peek(const char *text);

/* Steps back over one code point of valid text and returns it; 0 when already at `start`. */
int32_t unicode_previous(const char *start, const char **text);

void unicode_append(Buffer *buffer, int32_t point);

/* One code point as terminated text. */
typedef struct Character {
    char text[5];
} Character;

Character unicode_character(int32_t point);

/* Whether the text is exactly one code point. */
bool unicode_is_single(const char *text);

/* A normal form of valid text, named by utf8proc's options. */
char *unicode_transform(const char *text, utf8proc_option_t options);

/* Valid text in lower case, with a final sigma where a word ends: Python's str.lower. */
char *unicode_lower(const char *text);

/* The first letter of the general category: 'L', 'M', 'N', 'P', 'S', 'Z' or 'C'. */
char unicode_class(int32_t point);

/* The zero-width joiner or non-joiner, which some scripts are spelled with. */
bool unicode_is_joiner(int32_t point);
/* Unicode's White_Space. */
bool unicode_is_space(int32_t point);

/* What Python takes for white space: that, and ASCII's four separators. */
bool unicode_is_separator(int32_t point);

/* A Han character or a kana: a letter of Chinese or Japanese, which no space parts from the next.
 */
bool unicode_is_han_or_kana(int32_t point);

/* The value of a decimal digit of any script, or -1. */
int unicode_digit(int32_t point);

/* Adds the runs of text between white space, as Python's str.split does. */
void unicode_split(const char *text, Strings *words);
