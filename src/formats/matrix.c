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

bool matrix_check_axes(int count, uint64_t sizes[2], Error *error)
{
    if (count < 1 || count > 2) {
        return FAIL(error, "the array has %d axes; only a vector or one channel's matrix is read",
                    count);
    }
    if (count == 1) {
        sizes[1] = 1;
    }
    return matrix_check_size(sizes[0], sizes[1], error);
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
