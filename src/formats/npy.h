/* NumPy's arrays of numbers, with one to three axes. Errors do not name the path. */
#pragma once

#include "formats/matrix.h"
#include "formats/tensor_file.h"
#include "formats/zip.h"

/* Writes floats of any shape, atomically. Its errors do name the path. */
bool npy_write(const char *path, const Shape *shape, const float *values, Error *error);

/* Both fill an empty matrix, which the caller frees even after a failure. */
bool npy_read(Extent file, StoredMatrix *matrix, Error *error);
/* The array that numpy.savez or numpy.savez_compressed stored under `key`. */
bool npz_read(const Zip *zip, const char *key, StoredMatrix *matrix, Error *error);
