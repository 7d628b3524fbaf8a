/* Datasets of HDF5 files. libhdf5 is loaded when the first is read, so only those who have such
 * files need it. Any thread may call, and one at a time is let in. Errors name the path and key. */
#pragma once

#include "formats/matrix.h"

enum { HDF5_MOST_OPEN = 64 };

/* The files that were read last, kept open. All zeros is empty. */
typedef struct Hdf5Files {
    struct {
        char *path;
        int64_t handle;
    } open[HDF5_MOST_OPEN];
    size_t opened;
} Hdf5Files;

void hdf5_close(Hdf5Files *files);

/* Fills an empty matrix, which the caller frees even after a failure. */
bool hdf5_read_matrix(Hdf5Files *files, const char *path, const char *key, StoredMatrix *matrix,
                      Error *error);

/* Where in the file lie the bytes of a dataset that holds another file whole. */
bool hdf5_find_bytes(Hdf5Files *files, const char *path, const char *key, uint64_t *offset,
                     uint64_t *size, Error *error);
