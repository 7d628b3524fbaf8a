#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/memory.h"

struct Pattern {
    pcre2_code *code;
    pcre2_match_context *context;
};

Pattern *pattern_new(const char *expression)
{
    int status = 0;
    PCRE2_SIZE offset = 0;
    Pattern *pattern = allocate(1, sizeof *pattern);
    pattern->code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                                  PCRE2_UTF | PCRE2_UCP, &status, &offset, NULL);
    pattern->context = pcre2_match_context_create(NULL);
    if (!pattern->code || !pattern->context) {
        abort();
    }
    /* Stepping back over a long run of spaces counts against this limit, a character at a time. */
    pcre2_set_match_limit(pattern->context, UINT32_MAX);
    return pattern;
}

void pattern_free(Pattern *pattern)
{
    if (pattern) {
        pcre2_code_free(pattern->code);
        pcre2_match_context_free(pattern->context);
        free(pattern);
    }
}

bool pattern_find(const Pattern *pattern, const char *text, size_t length, size_t from, Span *match)
{
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    /* Checking the text on every call would make a walk over it quadratic. */
    int status = pcre2_match(pattern->code, (PCRE2_SPTR)text, length, from, PCRE2_NO_UTF_CHECK,
                             data, pattern->context);
    if (status >= 0) {
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(data);
        *match = (Span){bounds[0], bounds[1]};
    } else if (status != PCRE2_ERROR_NOMATCH) {
        abort();
    }
    pcre2_match_data_free(data);
    return status >= 0;
}

void pattern_replace(const Pattern *pattern, const char *replacement, char **text)
{
    uint32_t options =
        PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_NO_UTF_CHECK;
    size_t length = strlen(*text);
    PCRE2_SIZE size = length + 1;
    char *result = NULL;
    int status = PCRE2_ERROR_NOMEMORY;
    /* A first try that lacks room reports the size that the second needs. */
    for (int attempt = 0; attempt < 2 && status == PCRE2_ERROR_NOMEMORY; attempt++) {
        result = reallocate(result, size, 1);
        status = pcre2_substitute(pattern->code, (PCRE2_SPTR)*text, length, 0, options, NULL, NULL,
                                  (PCRE2_SPTR)replacement, PCRE2_ZERO_TERMINATED,
                                  (PCRE2_UCHAR *)result, &size);
    }
    if (status < 0) {
        abort();
    }
    free(*text);
    *text = result;
}
