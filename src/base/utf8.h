/* Checking and mending UTF-8. A zero byte is a character like any other. */
#pragma once

#include "base/strings.h"

/* How many bytes at the start are valid: `length` if all are. */
size_t utf8_valid_length(const char *text, size_t length);

/* The length of the longest start that is ASCII. */
size_t utf8_ascii_length(const char *text, size_t length);
bool utf8_valid(const char *text, size_t length);

/* Appends the text with U+FFFD for each broken sequence, as Python's errors="replace" does. */
void utf8_append_repaired(Buffer *buffer, const char *text, size_t length);

/* The same as a terminated copy, which the caller frees. */
__attribute__((returns_nonnull)) char *utf8_repair(const char *text, size_t length);

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
/* The length of the byte-order mark that begins terminated text, or 0. */
size_t utf8_mark_length(const char *text);
