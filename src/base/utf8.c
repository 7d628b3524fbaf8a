#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

enum { LONGEST_SEQUENCE = 4 };

/* 0 if the text does not start with a whole character. */
static size_t character_length(const char *text, size_t length)
{
    utf8proc_int32_t character;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, length, &character);
    return MAX(size, 0);
}

size_t utf8_ascii_length(const char *text, size_t length)
{
    size_t ascii = 0;
    for (uint64_t bytes; ascii + sizeof bytes <= length; ascii += sizeof bytes) {
        memcpy(&bytes, text + ascii, sizeof bytes);
        if (bytes & 0x8080808080808080) {
            break;
        }
    }
    while (ascii < length && !(text[ascii] & 0x80)) {
        ascii++;
    }
    return ascii;
}

size_t utf8_valid_length(const char *text, size_t length)
{
    size_t valid = 0;
    while (valid < length) {
        size_t size = text[valid] & 0x80 ? character_length(text + valid, length - valid)
                                         : utf8_ascii_length(text + valid, length - valid);
        if (!size) {
            break;
        }
        valid += size;
    }
    return valid;
}

bool utf8_valid(const char *text, size_t length)
{
    return utf8_valid_length(text, length) == length;
}

/* One U+FFFD stands for the longest run that more bytes could have made into a character. */
static size_t broken_length(const char *text, size_t length)
{
    size_t size = MIN(length, (size_t)LONGEST_SEQUENCE - 1);
    for (; size > 1; size--) {
        char completed[LONGEST_SEQUENCE];
        memset(completed, 0x80, sizeof completed);
        memcpy(completed, text, size);
        if (character_length(completed, sizeof completed) > size) {
            break;
        }
    }
    return size;
}

void utf8_append_repaired(Buffer *buffer, const char *text, size_t length)
{
    for (size_t done = 0; done < length;) {
        size_t valid = utf8_valid_length(text + done, length - done);
        buffer_append(buffer, text + done, valid);
        done += valid;
        if (done < length) {
            buffer_append_string(buffer, "\xEF\xBF\xBD");
            done += broken_length(text + done, length - done);
        }
    }
}

char *utf8_repair(const char *text, size_t length)
{
    Buffer repaired = {0};
    utf8_append_repaired(&repaired, text, length);
    return buffer_take(&repaired);
}

size_t utf8_mark_length(const char *text)
{
    return string_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}
