#include "formats/cmvn_file.h"

#include <math.h>
#include <string.h>

#include "formats/feature_files.h"
#include "formats/hdf5.h"
#include "formats/kaldi_archive.h"

struct CmvnFile {
    char *path;
    Matrix global;
    KaldiArchive archive;
    bool in_hdf5;
    Hdf5Files hdf5;
};

static bool find_moments(const Matrix *sums, Matrix *moments, Error *error)
{
    if (sums->rows != 2 || sums->columns < 2) {
        return FAIL(error, "statistics have 2 rows and a last column for the count, not %zu by %zu",
                    sums->rows, sums->columns);
    }
    for (size_t i = 0; i < 2 * sums->columns; i++) {
        if (!isfinite(sums->values[i])) {
            return FAIL(error, "the statistics hold a number that is not finite");
        }
    }
    size_t columns = sums->columns - 1;
    double frames = sums->values[columns];
    if (frames <= 0) {
        return FAIL(error, "the statistics count %g frames", frames);
    }
    *moments = matrix_new(2, columns);
    for (size_t i = 0; i < columns; i++) {
        double mean = sums->values[i] / frames;
        double variance = sums->values[sums->columns + i] / frames - mean * mean;
        moments->values[i] = mean;
        moments->values[columns + i] = sqrt(fmax(variance, 0));
    }
    return true;
}

static bool read_file(CmvnFile *file, const char *filetype, Error *error)
{
    if (string_equal(filetype, "mat") || string_equal(filetype, "npy")) {
        FeatureFiles *files = feature_files_new();
        bool ok = feature_files_read(files, file->path, filetype, &file->global, error);
        feature_files_free(files);
        AUTO(matrix_free) Matrix moments = {0};
        return ok && cmvn_file_moments(file, "", &moments, error);
    }
    if (string_equal(filetype, "ark")) {
        return kaldi_archive_read(file->path, &file->archive, error);
    }
    file->in_hdf5 = string_equal(filetype, "hdf5");
    return file->in_hdf5 || FAIL(error, "%s: the filetype \"%s\" is none of mat, npy, ark and hdf5",
                                 file->path, filetype);
}

CmvnFile *cmvn_file_open(const char *path, const char *filetype, Error *error)
{
    CmvnFile *file = allocate(1, sizeof *file);
    file->path = string_copy(path);
    if (!read_file(file, filetype, error)) {
        cmvn_file_close(file);
        return NULL;
    }
    return file;
}

void cmvn_file_close(CmvnFile *file)
{
    if (file) {
        free(file->path);
        matrix_free(&file->global);
        kaldi_archive_free(&file->archive);
        hdf5_close(&file->hdf5);
        free(file);
    }
}

bool cmvn_file_is_global(const CmvnFile *file)
{
    return file->global.rows > 0;
}

bool cmvn_file_moments(CmvnFile *file, const char *key, Matrix *moments, Error *error)
{
    if (cmvn_file_is_global(file)) {
        return find_moments(&file->global, moments, error) || FAIL_WITHIN(error, "%s", file->path);
    }
    AUTO(matrix_free) Matrix read = {0};
    int32_t place = string_map_get(&file->archive.places, key, strlen(key));
    if (!file->in_hdf5 && place < 0) {
        return FAIL(error, "%s: no statistics for %s", file->path, key);
    }
    if (file->in_hdf5 && !hdf5_read_matrix(&file->hdf5, file->path, key, &read, error)) {
        return false;
    }
    const Matrix *sums = file->in_hdf5 ? &read : &file->archive.matrices.items[place];
    return find_moments(sums, moments, error) || FAIL_WITHIN(error, "%s: %s", file->path, key);
}
