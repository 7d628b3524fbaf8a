/* The files that the `feat` and `filetype` of ESPnet's data.json name. audio/features.h reads them
 * all through one call, sound included.
 *
 *     mat, vec           PATH or PATH:OFFSET, perhaps with a range: see kaldi_archive.h
 *     npy, sound         PATH
 *     scp, npz, hdf5,    PATH:KEY
 *     sound.hdf5
 *
 * A relative path starts at the working directory. Errors name the file, and the offset or key. */
#pragma once

#include "formats/matrix.h"
#include "formats/tar.h"

/* Remembers the lists and directories that it has read. One serves many threads at once. */
typedef struct FeatureFiles FeatureFiles;

FeatureFiles *feature_files_new(void);
/* Accepts NULL. */
void feature_files_free(FeatureFiles *files);

bool filetype_is_sound(const char *filetype);

/* For the other types; NULL means mat. Fills an empty matrix, which the caller frees even after a
 * failure. */
bool feature_files_read(FeatureFiles *files, const char *feat, const char *filetype,
                        StoredMatrix *matrix, Error *error);

/* For the sound types: the file, which the caller frees, and for sound.hdf5 the part of it. The
 * member's name points into `feat`. */
char *feature_files_find_sound(FeatureFiles *files, const char *feat, const char *filetype,
                               TarMember *member, Error *error);
