#include "formats/kaldi_archive.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "formats/kaldi_matrix.h"

/* Segments' times are rounded, so Kaldi lets a range of rows run this far past the end. */
enum { OVERSHOOT_ROWS = 3, LONGEST_KEY = 1024 };

typedef struct Range {
    size_t first;
    size_t count;
    size_t step;
} Range;

bool kaldi_check_not_piped(const char *place, Error *error)
{
    AUTO_FREE char *copy = string_copy(place);
    const char *text = string_trim(copy);
    if (string_starts_with(text, "|") || string_ends_with(text, "|")) {
        return FAIL(error, "\"%s\": Stapes runs no pipeline; write its output to a file", text);
    }
    return true;
}

/* Cuts a final range off the place. Other brackets belong to the file's name. */
static char *cut_ranges(char *place)
{
    char *open = strrchr(place, '[');
    if (!open || !string_equal(open + 1 + strspn(open + 1, "0123456789:,- "), "]")) {
        return NULL;
    }
    open[strlen(open) - 1] = '\0';
    *open = '\0';
    return open + 1;
}

static uint64_t cut_offset(char *place)
{
    char *colon = strrchr(place, ':');
    int64_t offset;
    if (!colon || !parse_integer(colon + 1, &offset) || offset < 0) {
        return 0;
    }
    *colon = '\0';
    return offset;
}

/* FIRST, FIRST:LAST or FIRST:LAST:STEP. NULL, nothing or a colon is the whole axis. */
static bool parse_range(char *text, size_t length, size_t overshoot, Range *range)
{
    text = text ? string_trim(text) : NULL;
    if (!text || !text[0] || string_equal(text, ":")) {
        *range = (Range){0, length, 1};
        return true;
    }
    int64_t numbers[] = {0, 0, 1};
    size_t count = 0;
    for (; text && count < COUNT_OF(numbers); count++) {
        if (!parse_integer(string_trim(strsep(&text, ":")), &numbers[count]) ||
            numbers[count] < 0) {
            return false;
        }
    }
    size_t first = numbers[0];
    size_t last = count == 1 ? first : (size_t)numbers[1];
    size_t step = numbers[2];
    if (text || first > last || first >= length || last >= length + overshoot || step == 0) {
        return false;
    }
    *range = (Range){first, (MIN(last, length - 1) - first) / step + 1, step};
    return true;
}

static bool keep_ranges(StoredMatrix *matrix, const char *ranges, Error *error)
{
    AUTO_FREE char *copy = string_copy(ranges);
    char *rest = copy;
    Range rows;
    Range columns;
    if (!matrix_check_plain(matrix, error)) {
        return FAIL_WITHIN(error, "[%s]", ranges);
    }
    if (!parse_range(strsep(&rest, ","), matrix->rows, OVERSHOOT_ROWS, &rows) ||
        !parse_range(rest, matrix->columns, 0, &columns)) {
        return FAIL(error, "[%s] is no range within a matrix of %zu by %zu", ranges, matrix->rows,
                    matrix->columns);
    }
    double *kept = matrix->values;
    for (size_t row = 0; row < rows.count; row++) {
        const double *from = matrix->values + (rows.first + row * rows.step) * matrix->columns;
        for (size_t column = 0; column < columns.count; column++) {
            *kept++ = from[columns.first + column * columns.step];
        }
    }
    matrix->rows = rows.count;
    matrix->columns = columns.count;
    return true;
}

bool kaldi_place_read(const char *place, StoredMatrix *matrix, Error *error)
{
    AUTO_FREE char *path = string_copy(place);
    const char *ranges = cut_ranges(path);
    uint64_t offset = cut_offset(path);
    Extent file;
    if (!kaldi_check_not_piped(place, error) || !extent_open(path, &file, error)) {
        return false;
    }
    bool ok = kaldi_matrix_read(file, &(uint64_t){offset}, matrix, error);
    close(file.descriptor);
    if (!ok) {
        return FAIL_WITHIN(error, "%s", path);
    }
    return !ranges || keep_ranges(matrix, ranges, error) ||
           FAIL_WITHIN(error, "%s: offset %" PRIu64, path, offset);
}

/* Reads a key, the space after it and its matrix, or only what white space comes first. */
static bool read_entry(Extent file, uint64_t *offset, KaldiArchive *archive, Error *error)
{
    char key[LONGEST_KEY + 1] = {0};
    if (!extent_read(file, *offset, key, MIN(file.size - *offset, LONGEST_KEY), error)) {
        return false;
    }
    if (isspace((unsigned char)key[0])) {
        ++*offset;
        return true;
    }
    size_t length = strcspn(key, " ");
    if (key[length] != ' ') {
        return FAIL(error, "offset %" PRIu64 ": no key begins here, as one would in an archive",
                    *offset);
    }
    if (string_map_get(&archive->places, key, length) >= 0) {
        return FAIL(error, "offset %" PRIu64 ": the key %.*s is repeated", *offset, (int)length,
                    key);
    }
    int32_t place = string_map_number(&archive->places, key, length);
    array_push(&archive->matrices, (StoredMatrix){0});
    *offset += length + 1;
    return kaldi_matrix_read(file, offset, &archive->matrices.items[place], error);
}

bool kaldi_archive_read(const char *path, KaldiArchive *archive, Error *error)
{
    Extent file;
    if (!kaldi_check_not_piped(path, error) || !extent_open(path, &file, error)) {
        return false;
    }
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < file.size;) {
        ok = read_entry(file, &offset, archive, error);
    }
    close(file.descriptor);
    return ok || FAIL_WITHIN(error, "%s", path);
}

void kaldi_archive_free(KaldiArchive *archive)
{
    for (size_t i = 0; i < archive->matrices.count; i++) {
        matrix_free(&archive->matrices.items[i]);
    }
    free(archive->matrices.items);
    string_map_free(&archive->places);
    *archive = (KaldiArchive){0};
}
