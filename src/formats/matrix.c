#include "formats/matrix.h"

#include <inttypes.h>

#include "base/memory.h"

bool matrix_check_size(uint64_t rows, uint64_t columns, Error *error)
{
    if (rows == 0 || columns == 0) {
        return FAIL(error, "the matrix is empty: %" PRIu64 " by %" PRIu64, rows, columns);
    }
    if (rows > MATRIX_MOST_NUMBERS / columns) {
        return FAIL(error, "a matrix of %" PRIu64 " by %" PRIu64 " is over the limit of %d numbers",
                    rows, columns, MATRIX_MOST_NUMBERS);
    }
    return true;
}

bool matrix_set_axes(StoredMatrix *matrix, int count, const uint64_t *sizes, Error *error)
{
    if (count < 1 || count > 3) {
        return FAIL(error, "the array has %d axes, and not from 1 to 3", count);
    }
    matrix->rows = sizes[0];
    matrix->channels = count == 3 ? sizes[1] : 0;
    matrix->columns = count > 1 ? sizes[count - 1] : 1;
    return matrix_check_size(matrix->rows, matrix->columns, error) &&
           (count < 3 || matrix_check_size(matrix->rows * matrix->columns, sizes[1], error));
}

size_t matrix_numbers(const StoredMatrix *matrix)
{
    return matrix->rows * MAX(matrix->channels, 1) * matrix->columns * (matrix->is_complex ? 2 : 1);
}

bool matrix_check_plain(const StoredMatrix *matrix, Error *error)
{
    return (!matrix->channels && !matrix->is_complex) ||
           FAIL(error, "the array has %s, where a real matrix is needed",
                matrix->channels ? "3 axes" : "complex numbers");
}

StoredMatrix matrix_new(size_t rows, size_t columns)
{
    return (StoredMatrix){rows, columns, allocate(rows * columns, sizeof(double))};
}

void matrix_free(StoredMatrix *matrix)
{
    free(matrix->values);
    *matrix = (StoredMatrix){0};
}
