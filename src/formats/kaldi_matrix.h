/* One matrix or vector of a Kaldi archive: binary, compressed, as text, or kaldiio's NumPy form. */
#pragma once

#include "formats/extent.h"
#include "formats/matrix.h"

/* Fills an empty matrix, which the caller frees even after a failure, from what begins at
 * `*offset`, and moves the offset past it. Errors name the offset but not the path. */
bool kaldi_matrix_read(Extent file, uint64_t *offset, StoredMatrix *matrix, Error *error);
