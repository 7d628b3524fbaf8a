/* A matrix as any of the feature files gives it. Statistics need the double precision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Of one matrix: over four hours of 80 filter banks, or two of sound at 16 kHz. */
enum { MATRIX_MOST_NUMBERS = 1 << 27 };

/* Row after row. A vector is one column. All zeros is empty. */
typedef struct StoredMatrix {
    size_t rows;
    size_t columns;
    double *values;
    size_t channels; /* if above 0, an array of three axes: [rows, channels, columns] */
    bool is_complex; /* each element is two numbers: its real part and its imaginary one */
} StoredMatrix;

/* Whether a size that a file declares is neither empty nor beyond the limit. */
bool matrix_check_size(uint64_t rows, uint64_t columns, Error *error);

/* The same for an array's `count` axes, of which `sizes` holds the first three. It sets the sizes
 * of a matrix that has no values yet. */
bool matrix_set_axes(StoredMatrix *matrix, int count, const uint64_t *sizes, Error *error);
size_t matrix_numbers(const StoredMatrix *matrix);

/* Fails for channels or complex numbers, which only an utterance's input may have. */
bool matrix_check_plain(const StoredMatrix *matrix, Error *error);

/* Of zeros, for a size that has been checked. */
StoredMatrix matrix_new(size_t rows, size_t columns);
void matrix_free(StoredMatrix *matrix);
