#include "data/dictionary.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "data/readers/lines.h"

bool dictionary_read(const char *path, Strings *tokens, Error *error)
{
    Lines *lines = lines_open(path, NULL, error);
    if (!lines) {
        return false;
    }
    strings_add(tokens, "<blank>");
    bool noticed = false;
    for (const char *line; (line = lines_filled(lines)); lines_skip(lines, 1)) {
        size_t length = strcspn(line, " \t");
        AUTO_FREE char *rest = string_copy(line + length);
        int64_t number;
        if (!noticed && parse_integer(string_trim(rest), &number) &&
            number != (int64_t)tokens->count) {
            notice("%s:%d: %.*s is numbered %" PRId64 ", but its place makes it token %zu", path,
                   lines_number(lines), (int)length, line, number, tokens->count);
            noticed = true;
        }
        array_push(tokens, string_slice(line, length));
    }
    strings_add(tokens, "<eos>");
    return lines_close(lines, error) &&
           (tokens->count > 2 || FAIL(error, "%s: the dictionary is empty", path));
}
