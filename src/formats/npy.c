#include "formats/npy.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/files.h"

#define MAGIC "\x93NUMPY"

enum { VERSION_AT = 6, LENGTH_AT = 8, ALIGNMENT = 64 };

static const size_t MOST_BYTES = (size_t)MATRIX_MOST_NUMBERS * sizeof(double) + (1 << 20);

typedef struct Layout {
    char kind; /* f, i or u */
    int width; /* bytes of a number, or of each part of a complex one */
    bool big_endian;
    bool by_columns;
    StoredMatrix sizes;
} Layout;

/* The header is a Python dictionary. This gives what follows a key in it, or "". */
static const char *value_of(const char *header, const char *quoted_key)
{
    const char *found = strstr(header, quoted_key);
    if (!found) {
        return "";
    }
    found += strlen(quoted_key);
    return found + strspn(found, ": ");
}

static bool read_type(const char *text, Layout *layout, Error *error)
{
    static const char *const TYPES[] = {"f2'", "f4'", "f8'", "i1'", "i2'", "i4'", "i8'",
                                        "u1'", "u2'", "u4'", "u8'", "c8'", "c16'"};
    bool ordered = text[0] == '\'' && text[1] && strchr("<>|", text[1]);
    for (size_t i = 0; ordered && i < COUNT_OF(TYPES); i++) {
        if (string_starts_with(text + 2, TYPES[i])) {
            layout->big_endian = text[1] == '>';
            bool is_complex = layout->sizes.is_complex = text[2] == 'c';
            layout->kind = is_complex ? 'f' : text[2];
            layout->width = (int)strtol(text + 3, NULL, 10) / (is_complex ? 2 : 1);
            return true;
        }
    }
    return FAIL(error, "its elements are of type %.*s, not real, whole or complex numbers",
                (int)MIN(strcspn(text, ","), 20), text);
}

static bool read_sizes(const char *text, Layout *layout, Error *error)
{
    int count = 0;
    uint64_t sizes[3] = {0};
    for (text++; *text >= '0' && *text <= '9'; count++) {
        char *end;
        uint64_t size = strtoull(text, &end, 10);
        if (count < (int)COUNT_OF(sizes)) {
            sizes[count] = size;
        }
        /* Python 2 wrote an L after a long integer. */
        text = end + strspn(end, "L, ");
    }
    if (*text != ')') {
        return FAIL(error, "the shape in its header is damaged");
    }
    return matrix_set_axes(&layout->sizes, count, sizes, error);
}

static bool read_header(const Buffer *file, Layout *layout, size_t *end, Error *error)
{
    uint32_t length = 0;
    if (file->length < LENGTH_AT + sizeof length || !string_starts_with(file->data, MAGIC)) {
        return FAIL(error, "not a NumPy array, or cut short");
    }
    size_t length_bytes = file->data[VERSION_AT] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, file->data + LENGTH_AT, length_bytes);
    *end = LENGTH_AT + length_bytes + length;
    if (*end > file->length) {
        return FAIL(error, "cut short within its header");
    }
    AUTO_FREE char *header = string_slice(file->data + LENGTH_AT + length_bytes, length);
    const char *order = value_of(header, "'fortran_order'");
    const char *shape = value_of(header, "'shape'");
    layout->by_columns = string_starts_with(order, "True");
    if ((!layout->by_columns && !string_starts_with(order, "False")) || shape[0] != '(') {
        return FAIL(error, "its header is damaged");
    }
    return read_type(value_of(header, "'descr'"), layout, error) &&
           read_sizes(shape, layout, error);
}

static double number_at(const Layout *layout, const char *bytes)
{
    uint64_t bits = 0;
    int unused = 64 - 8 * layout->width;
    memcpy(&bits, bytes, layout->width);
    if (layout->big_endian) {
        bits = __builtin_bswap64(bits) >> unused;
    }
    if (layout->kind != 'f') {
        return layout->kind == 'u' ? (double)bits : (double)((int64_t)(bits << unused) >> unused);
    }
    if (layout->width == sizeof(double)) {
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    }
    float narrow;
    dtype_to_f32(layout->width == sizeof(float) ? DTYPE_F32 : DTYPE_F16, &bits, &narrow, 1);
    return narrow;
}

static void read_numbers(const Layout *layout, const char *bytes, double *values)
{
    size_t rows = layout->sizes.rows;
    size_t channels = MAX(layout->sizes.channels, 1);
    size_t columns = layout->sizes.columns;
    size_t parts = layout->sizes.is_complex ? 2 : 1;
    for (size_t line = 0; line < rows * channels; line++) {
        size_t first =
            layout->by_columns ? line % channels * rows + line / channels : line * columns;
        size_t stride = layout->by_columns ? rows * channels : 1;
        for (size_t column = 0; column < columns; column++) {
            const char *element = bytes + (first + column * stride) * parts * layout->width;
            for (size_t part = 0; part < parts; part++) {
                *values++ = number_at(layout, element + part * layout->width);
            }
        }
    }
}

static bool parse(const Buffer *file, StoredMatrix *matrix, Error *error)
{
    Layout layout = {0};
    size_t start;
    if (!read_header(file, &layout, &start, error)) {
        return false;
    }
    size_t rows = layout.sizes.rows;
    size_t numbers = matrix_numbers(&layout.sizes);
    size_t needed = numbers * layout.width;
    if (needed != file->length - start) {
        return FAIL(error, "%s: %zu by %zu numbers take %zu bytes, and %zu follow offset %zu",
                    needed > file->length - start ? "cut short" : "damaged", rows, numbers / rows,
                    needed, file->length - start, start);
    }
    *matrix = layout.sizes;
    matrix->values = allocate(numbers, sizeof *matrix->values);
    read_numbers(&layout, file->data + start, matrix->values);
    return true;
}

bool npy_read(Extent file, StoredMatrix *matrix, Error *error)
{
    AUTO(buffer_free) Buffer bytes = {0};
    return extent_load(file, MOST_BYTES, &bytes, error) && parse(&bytes, matrix, error);
}

bool npz_read(const Zip *zip, const char *key, StoredMatrix *matrix, Error *error)
{
    AUTO_FREE char *name = string_format("%s.npy", key);
    const ZipMember *member = zip_find(zip, name);
    if (!member && !(member = zip_find(zip, key))) {
        return FAIL(error, "the file has no such array");
    }
    AUTO(buffer_free) Buffer bytes = {0};
    return zip_load(zip, member, MOST_BYTES, &bytes, error) && parse(&bytes, matrix, error);
}

bool npy_write(const char *path, const Shape *shape, const float *values, Error *error)
{
    AUTO(buffer_free) Buffer header = {0};
    buffer_append_string(&header, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < shape->rank; axis++) {
        buffer_printf(&header, "%" PRId64 ", ", shape->sizes[axis]);
    }
    buffer_append_string(&header, ")}");
    size_t end = LENGTH_AT + sizeof(uint16_t) + header.length + 1;
    buffer_printf(&header, "%*s\n", (int)(ROUND_UP(end, ALIGNMENT) - end), "");

    Output *output = output_open(path, error);
    if (!output) {
        return false;
    }
    output_write(output, MAGIC "\1\0", LENGTH_AT);
    output_write(output, &(uint16_t){header.length}, sizeof(uint16_t));
    output_write(output, header.data, header.length);
    output_write(output, values, shape_elements(shape) * sizeof *values);
    return output_commit(output, error);
}
