/* Byte strings: owned copies, a growing buffer, lists, and strict number parsing. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* The caller frees these three. */
__attribute__((returns_nonnull)) char *string_copy(const char *text);
__attribute__((returns_nonnull)) char *string_slice(const char *text, size_t length);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *string_format(const char *format, ...);

/* NULL equals only NULL. */
bool string_equal(const char *a, const char *b);
bool string_starts_with(const char *text, const char *prefix);
bool string_ends_with(const char *text, const char *suffix);

/* Cuts ASCII white space from both ends, in place, and returns the new start. */
char *string_trim(char *text);

/* True only if all of `text` is one finite decimal number. */
bool parse_integer(const char *text, int64_t *value);
bool parse_real(const char *text, double *value);

/* The shortest text that reads back as `value`. The caller frees it. */
char *format_real(double value);

/* Bytes that grow. All zeros is empty; after any append, `data` is terminated. */
typedef struct Buffer {
    char *data;
    size_t length;
    size_t capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_append_string(Buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(Buffer *buffer, const char *format, ...);
/* Hands the text to the caller, and leaves the buffer empty. */
__attribute__((returns_nonnull)) char *buffer_take(Buffer *buffer);
void buffer_free(Buffer *buffer);

/* A list that owns its strings. */
typedef ARRAY(char *) Strings;

/* Appends a copy. */
void strings_add(Strings *list, const char *text);
bool strings_contain(const Strings *list, const char *text);
/* By their bytes. */
void strings_sort(Strings *list);
void strings_free(Strings *list);
