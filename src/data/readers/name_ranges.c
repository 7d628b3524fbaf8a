#include "data/readers/name_ranges.h"

#include <string.h>

#include "base/path.h"

enum { MOST_NAMES = 1000000, MOST_DIGITS = 9 };

static const char *const BRACKETS[][2] = {
    {"{", "}"}, {"(", ")"}, {"[", "]"}, {"<", ">"}, {"_OP_", "_CL_"}};

typedef struct Range {
    const char *start; /* of its opening bracket */
    const char *rest;  /* what follows its closing one */
    long first;
    long last;
    int width;
} Range;

static bool skip(const char **text, const char *prefix)
{
    bool found = string_starts_with(*text, prefix);
    *text += found ? strlen(prefix) : 0;
    return found;
}

static bool read_number(const char **text, long *number, int *width)
{
    int digits = (int)strspn(*text, "0123456789");
    *number = strtol(*text, NULL, 10);
    if (digits > 1 && **text == '0') {
        *width = MAX(*width, digits);
    }
    *text += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

static bool find_range(const char *text, Range *range)
{
    for (; *text; text++) {
        for (size_t i = 0; i < COUNT_OF(BRACKETS); i++) {
            *range = (Range){.start = text, .rest = text};
            const char **at = &range->rest;
            if (skip(at, BRACKETS[i][0]) && read_number(at, &range->first, &range->width) &&
                skip(at, "..") && read_number(at, &range->last, &range->width) &&
                skip(at, BRACKETS[i][1])) {
                return true;
            }
        }
    }
    return false;
}

static long range_count(const Range *range)
{
    return labs(range->last - range->first) + 1;
}

/* The last range changes fastest. */
static char *name_at(const char *pattern, long index, long count)
{
    Buffer name = {0};
    for (Range range; find_range(pattern, &range); pattern = range.rest) {
        count /= range_count(&range);
        long step = index / count;
        index %= count;
        buffer_append(&name, pattern, range.start - pattern);
        buffer_printf(&name, "%0*ld", range.width,
                      range.first + (range.last < range.first ? -step : step));
    }
    buffer_append_string(&name, pattern);
    return buffer_take(&name);
}

bool name_ranges_expand(const char *pattern, Strings *names, Error *error)
{
    if (path_exists(pattern)) {
        strings_add(names, pattern);
        return true;
    }
    long count = 1;
    for (Range range = {.rest = pattern}; find_range(range.rest, &range);) {
        count *= range_count(&range);
        if (count > MOST_NAMES) {
            return FAIL(error, "%s: the pattern stands for more than %d files", pattern,
                        MOST_NAMES);
        }
    }
    for (long i = 0; i < count; i++) {
        array_push(names, name_at(pattern, i, count));
    }
    return true;
}
