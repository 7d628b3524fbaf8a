/* Kaldi's statistics for normalising features. Each is a matrix of two rows: the columns' sums
 * followed by the number of frames, and then their sums of squares. */
#pragma once

#include "formats/json.h"
#include "formats/matrix.h"

typedef struct CmvnFile CmvnFile;

/* The types mat and npy hold one matrix for all; ark and hdf5 hold one for each speaker or
 * utterance. Errors name the path. cmvn_file_close accepts NULL. */
CmvnFile *cmvn_file_open(const char *path, const char *filetype, Error *error);
/* The same for global statistics that lie in no file. */
CmvnFile *cmvn_file_of_sums(const char *name, json_object *sums, Error *error);
void cmvn_file_close(CmvnFile *file);

/* The sums as a list of rows, and back into an empty matrix, which the caller frees even after a
 * failure. */
json_object *cmvn_sums_to_json(const StoredMatrix *sums);
bool cmvn_sums_from_json(json_object *rows, StoredMatrix *sums, Error *error);
/* As Kaldi's compute-cmvn-stats writes global ones: the type mat. */
bool cmvn_sums_write(const char *path, const StoredMatrix *sums, Error *error);

bool cmvn_file_is_global(const CmvnFile *file);

/* Fills an empty matrix with a row of means and a row of deviations. A global file ignores the key.
 * Many threads may call this at once. */
bool cmvn_file_moments(CmvnFile *file, const char *key, StoredMatrix *moments, Error *error);
