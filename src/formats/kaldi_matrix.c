#include "formats/kaldi_matrix.h"

#include <inttypes.h>
#include <string.h>

#include "base/counted.h"
#include "formats/npy.h"

enum { TEXT_PIECE_BYTES = 1 << 14, MOST_TEXT_BYTES = 1 << 28 };

#define SPACES " \t\r\n"

typedef struct Cursor {
    Extent file;
    uint64_t at;
} Cursor;

/* A compressed matrix's codes stand for equal steps from `lowest` over `range`. */
typedef struct CompressedHeader {
    float lowest;
    float range;
    int32_t rows;
    int32_t columns;
} CompressedHeader;

static bool check_room(const Cursor *cursor, uint64_t size, Error *error)
{
    return extent_holds(cursor->file, cursor->at, size) ||
           FAIL(error,
                "cut short: the matrix needs %" PRIu64 " more bytes, and %" PRIu64 " are left",
                size, cursor->file.size - cursor->at);
}

static bool take(Cursor *cursor, void *bytes, size_t size, Error *error)
{
    if (!check_room(cursor, size, error) ||
        !extent_read(cursor->file, cursor->at, bytes, size, error)) {
        return false;
    }
    cursor->at += size;
    return true;
}

/* Allocates only what the file holds. The caller frees it. */
static void *take_block(Cursor *cursor, size_t size, Error *error)
{
    if (!check_room(cursor, size, error)) {
        return NULL;
    }
    AUTO_FREE void *block = allocate(size, 1);
    return take(cursor, block, size, error) ? TAKE(block) : NULL;
}

static bool skip(Cursor *cursor, const char *text)
{
    bool found = extent_matches(cursor->file, cursor->at, text);
    cursor->at += found ? strlen(text) : 0;
    return found;
}

/* A number follows a byte that gives its width. */
static bool take_size(Cursor *cursor, int32_t *size, Error *error)
{
    uint8_t width;
    return take(cursor, &width, 1, error) && take(cursor, size, sizeof *size, error) &&
           (width == sizeof *size || FAIL(error, "the matrix's header is damaged"));
}

static bool check_size(int32_t rows, int32_t columns, Error *error)
{
    if (rows < 0 || columns < 0) {
        return FAIL(error, "the matrix's header is damaged: it gives %d by %d", rows, columns);
    }
    return matrix_check_size(rows, columns, error);
}

static bool read_plain(Cursor *cursor, size_t width, bool vector, StoredMatrix *matrix,
                       Error *error)
{
    int32_t rows;
    int32_t columns = 1;
    if (!take_size(cursor, &rows, error) || (!vector && !take_size(cursor, &columns, error)) ||
        !check_size(rows, columns, error)) {
        return false;
    }
    size_t count = (size_t)rows * columns;
    AUTO_FREE void *block = take_block(cursor, count * width, error);
    if (!block) {
        return false;
    }
    *matrix = matrix_new(rows, columns);
    for (size_t i = 0; i < count; i++) {
        matrix->values[i] = width == sizeof(float) ? ((float *)block)[i] : ((double *)block)[i];
    }
    return true;
}

static bool take_header(Cursor *cursor, CompressedHeader *header, Error *error)
{
    return take(cursor, header, sizeof *header, error) &&
           check_size(header->rows, header->columns, error);
}

/* In single precision and in kaldiio's order, which gives its values to the bit. */
static float decode(const CompressedHeader *header, float code, float highest_code)
{
    return header->lowest + code * header->range / highest_code;
}

/* CM2 and CM3: a code of two bytes or of one for each number. */
static bool read_codes(Cursor *cursor, size_t width, StoredMatrix *matrix, Error *error)
{
    CompressedHeader header;
    if (!take_header(cursor, &header, error)) {
        return false;
    }
    size_t count = (size_t)header.rows * header.columns;
    AUTO_FREE void *codes = take_block(cursor, count * width, error);
    if (!codes) {
        return false;
    }
    *matrix = matrix_new(header.rows, header.columns);
    for (size_t i = 0; i < count; i++) {
        matrix->values[i] = width == 1 ? decode(&header, ((uint8_t *)codes)[i], UINT8_MAX)
                                       : decode(&header, ((uint16_t *)codes)[i], UINT16_MAX);
    }
    return true;
}

/* Codes 0, 64, 192 and 255 stand for a column's least value, its quartiles and its greatest. */
static float between_marks(const float marks[4], float code)
{
    if (code <= 64) {
        return marks[0] + (marks[1] - marks[0]) * code * (1 / 64.0f);
    }
    if (code <= 192) {
        return marks[1] + (marks[2] - marks[1]) * (code - 64) * (1 / 128.0f);
    }
    return marks[2] + (marks[3] - marks[2]) * (code - 192) * (1 / 63.0f);
}

/* CM: every column's four marks, and then every column's codes. */
static bool read_columns(Cursor *cursor, StoredMatrix *matrix, Error *error)
{
    CompressedHeader header;
    if (!take_header(cursor, &header, error)) {
        return false;
    }
    size_t rows = header.rows;
    size_t columns = header.columns;
    AUTO_FREE uint16_t *mark_codes =
        take_block(cursor, columns * (4 * sizeof *mark_codes + rows), error);
    if (!mark_codes) {
        return false;
    }
    const uint8_t *codes = (const uint8_t *)(mark_codes + 4 * columns);
    *matrix = matrix_new(rows, columns);
    for (size_t column = 0; column < columns; column++) {
        float marks[4];
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            marks[i] = decode(&header, mark_codes[4 * column + i], UINT16_MAX);
        }
        for (size_t row = 0; row < rows; row++) {
            matrix->values[row * columns + column] = between_marks(marks, *codes++);
        }
    }
    return true;
}

static bool read_binary(Cursor *cursor, StoredMatrix *matrix, Error *error)
{
    static const char *const PLAIN[] = {"FM ", "FV ", "DM ", "DV "};
    for (size_t i = 0; i < COUNT_OF(PLAIN); i++) {
        if (skip(cursor, PLAIN[i])) {
            size_t width = PLAIN[i][0] == 'F' ? sizeof(float) : sizeof(double);
            return read_plain(cursor, width, PLAIN[i][1] == 'V', matrix, error);
        }
    }
    if (skip(cursor, "CM ")) {
        return read_columns(cursor, matrix, error);
    }
    if (skip(cursor, "CM2 ")) {
        return read_codes(cursor, sizeof(uint16_t), matrix, error);
    }
    if (skip(cursor, "CM3 ")) {
        return read_codes(cursor, sizeof(uint8_t), matrix, error);
    }
    if (skip(cursor, "\4")) {
        return FAIL(error, "whole numbers lie here, such as an alignment, and no features");
    }
    return check_room(cursor, strlen("CM2 "), error) &&
           FAIL(error, "its type is none of FM, FV, DM, DV, CM, CM2 and CM3");
}

/* The array's length comes first, after a byte that gives the length's own. */
static bool read_numpy(Cursor *cursor, StoredMatrix *matrix, Error *error)
{
    uint8_t width;
    uint64_t size = 0;
    if (!take(cursor, &width, 1, error)) {
        return false;
    }
    if (width > sizeof size) {
        return FAIL(error, "the matrix's header is damaged");
    }
    if (!take(cursor, &size, width, error) || !check_room(cursor, size, error)) {
        return false;
    }
    cursor->at += size;
    return npy_read(extent_part(cursor->file, cursor->at - size, size), matrix, error);
}

/* Takes all up to the closing bracket, and passes that too. */
static bool take_text(Cursor *cursor, Buffer *text, Error *error)
{
    AUTO_FREE char *piece = allocate(TEXT_PIECE_BYTES, 1);
    while (cursor->at < cursor->file.size && text->length < MOST_TEXT_BYTES) {
        size_t size = MIN(cursor->file.size - cursor->at, TEXT_PIECE_BYTES);
        if (!extent_read(cursor->file, cursor->at, piece, size, error)) {
            return false;
        }
        const char *end = memchr(piece, ']', size);
        size = end ? (size_t)(end - piece) : size;
        if (memchr(piece, '\0', size)) {
            return FAIL(error, "damaged: a matrix in text form holds a zero byte");
        }
        buffer_append(text, piece, size);
        cursor->at += size + (end != NULL);
        if (end) {
            return true;
        }
    }
    return FAIL(error, "cut short or over %d MiB: no \"]\" ends the matrix", MOST_TEXT_BYTES >> 20);
}

/* A matrix has a line for each row; a vector lies on one line with its brackets. */
static bool read_text(Cursor *cursor, StoredMatrix *matrix, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    if (!take_text(cursor, &text, error)) {
        return false;
    }
    const char *row_ends = strpbrk(text.data, "\r\n") ? "\r\n" : SPACES;
    size_t count = 0;
    size_t capacity = 0;
    for (char *rest = text.data, *row; (row = strsep(&rest, row_ends));) {
        size_t first = count;
        for (char *word; (word = strtok_r(row, SPACES, &row)); count++) {
            matrix->values = array_grow(matrix->values, &capacity, count + 1, sizeof(double));
            if (!parse_real(word, &matrix->values[count])) {
                return FAIL(error, "row %zu: \"%.40s\" is no finite number", matrix->rows, word);
            }
        }
        matrix->columns = first ? matrix->columns : count;
        if (count > first && count - first != matrix->columns) {
            return FAIL(error, "row %zu has %s, and row 0 has %zu", matrix->rows,
                        counted(count - first, "number").text, matrix->columns);
        }
        matrix->rows += count > first;
    }
    return matrix_check_size(matrix->rows, matrix->columns, error);
}

static bool read_any(Cursor *cursor, StoredMatrix *matrix, Error *error)
{
    char mark[2] = {0};
    if (cursor->at >= cursor->file.size) {
        return FAIL(error, "cut short: the file has only %" PRIu64 " bytes", cursor->file.size);
    }
    Cursor marked = *cursor;
    if (!take(&marked, mark, sizeof mark, error)) {
        return false;
    }
    if (mark[0] == '\0' && mark[1] == 'B') {
        *cursor = marked;
        return read_binary(cursor, matrix, error);
    }
    if (skip(cursor, "NPY")) {
        return read_numpy(cursor, matrix, error);
    }
    if (skip(cursor, "RIFF") || skip(cursor, "fLaC") || skip(cursor, "AUDIO")) {
        return FAIL(error, "sound lies here, and no matrix; use the filetype sound or sound.hdf5");
    }
    while (skip(cursor, " ") || skip(cursor, "\t") || skip(cursor, "\r") || skip(cursor, "\n")) {
    }
    if (skip(cursor, "[")) {
        return read_text(cursor, matrix, error);
    }
    return FAIL(error, "no Kaldi matrix begins here: the offset or the filetype is wrong, or the "
                       "file was written anew");
}

bool kaldi_matrix_read(Extent file, uint64_t *offset, StoredMatrix *matrix, Error *error)
{
    Cursor cursor = {file, *offset};
    if (!read_any(&cursor, matrix, error)) {
        return FAIL_WITHIN(error, "offset %" PRIu64, *offset);
    }
    *offset = cursor.at;
    return true;
}
