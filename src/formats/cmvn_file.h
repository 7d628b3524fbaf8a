/* Kaldi's statistics for normalising features. Each is a matrix of two rows: the columns' sums
 * followed by the number of frames, and then their sums of squares. */
#pragma once

#include "formats/matrix.h"

typedef struct CmvnFile CmvnFile;

/* The types mat and npy hold one matrix for all; ark and hdf5 hold one for each speaker or
 * utterance. Errors name the path. cmvn_file_close accepts NULL. */
CmvnFile *cmvn_file_open(const char *path, const char *filetype, Error *error);
void cmvn_file_close(CmvnFile *file);

bool cmvn_file_is_global(const CmvnFile *file);

/* Fills an empty matrix with a row of means and a row of deviations. A global file ignores the key.
 * Many threads may call this at once. */
bool cmvn_file_moments(CmvnFile *file, const char *key, Matrix *moments, Error *error);
