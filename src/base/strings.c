#include "base/strings.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char ASCII_SPACE[] = " \t\n\v\f\r";

char *string_copy(const char *text)
{
    return string_slice(text, strlen(text));
}

char *string_slice(const char *text, size_t length)
{
    char *copy = allocate(length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

static void reserve(Buffer *buffer, size_t extra)
{
    buffer->data = array_grow(buffer->data, &buffer->capacity, buffer->length + extra + 1, 1);
}

static void append_formatted(Buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int needed = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t length = MAX(needed, 0);
    reserve(buffer, length);
    vsnprintf(buffer->data + buffer->length, length + 1, format, arguments);
    buffer->length += length;
}

char *string_format(const char *format, ...)
{
    Buffer buffer = {0};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&buffer, format, arguments);
    va_end(arguments);
    return buffer.data;
}

bool string_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool string_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return tail <= length && strcmp(text + length - tail, suffix) == 0;
}

char *string_trim(char *text)
{
    text += strspn(text, ASCII_SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(ASCII_SPACE, text[length - 1])) {
        length--;
    }
    text[length] = '\0';
    return text;
}

static bool made_of(const char *text, const char *characters)
{
    return text[0] && !text[strspn(text, characters)];
}

bool parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return made_of(text, "+-0123456789") && !*end && errno == 0;
}

bool parse_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return made_of(text, "+-0123456789.eE") && !*end && isfinite(*value);
}

char *format_real(double value)
{
    char text[40];
    /* Never fewer digits than stand before the point, or 30 would be written as 3e+01. */
    int whole_digits = fabs(value) >= 1 && fabs(value) < 1e15 ? (int)log10(fabs(value)) + 1 : 1;
    for (int digits = whole_digits;; digits++) {
        snprintf(text, sizeof text, "%.*g", MIN(digits, 17), value);
        if (digits >= 17 || strtod(text, NULL) == value) {
            return string_copy(text);
        }
    }
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    reserve(buffer, length);
    if (length) {
        memcpy(buffer->data + buffer->length, bytes, length);
    }
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_append_string(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(buffer, format, arguments);
    va_end(arguments);
}

char *buffer_take(Buffer *buffer)
{
    buffer_append(buffer, "", 0);
    char *text = buffer->data;
    *buffer = (Buffer){0};
    return text;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

void strings_add(Strings *list, const char *text)
{
    array_push(list, string_copy(text));
}

bool strings_contain(const Strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0) {
            return true;
        }
    }
    return false;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(Strings *list)
{
    if (list->count) {
        qsort(list->items, list->count, sizeof *list->items, by_bytes);
    }
}

void strings_free(Strings *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i]);
    }
    free(list->items);
    *list = (Strings){0};
}
