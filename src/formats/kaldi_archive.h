/* Kaldi's archives, and the places in them that its lists name. Errors name the path. */
#pragma once

#include "base/memory.h"
#include "base/string_map.h"
#include "formats/matrix.h"

/* Fails for "command |" and "| command", which are never run. */
bool kaldi_check_not_piped(const char *place, Error *error);

/* A place is "PATH" or "PATH:OFFSET", and may end in a range of rows, or of rows and columns, with
 * both ends included: "[0:99]", "[0:99,0:12]", "[,0:12]". Fills an empty matrix, which the caller
 * frees even after a failure. */
bool kaldi_place_read(const char *place, StoredMatrix *matrix, Error *error);

/* All zeros is empty. */
typedef struct KaldiArchive {
    ARRAY(StoredMatrix) matrices;
    StringMap places; /* from a key to its place in `matrices` */
} KaldiArchive;

/* Every matrix, which suits a small archive. Free it even after a failure. */
bool kaldi_archive_read(const char *path, KaldiArchive *archive, Error *error);
void kaldi_archive_free(KaldiArchive *archive);
