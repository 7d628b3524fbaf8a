#include "formats/cmvn_file.h"

#include <math.h>
#include <string.h>

#include "base/files.h"
#include "formats/feature_files.h"
#include "formats/hdf5.h"
#include "formats/kaldi_archive.h"

struct CmvnFile {
    char *path;
    StoredMatrix global;
    KaldiArchive archive;
    bool in_hdf5;
    Hdf5Files hdf5;
};

static bool find_moments(const StoredMatrix *sums, StoredMatrix *moments, Error *error)
{
    if (!matrix_check_plain(sums, error)) {
        return false;
    }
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
        AUTO(matrix_free) StoredMatrix moments = {0};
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

CmvnFile *cmvn_file_of_sums(const char *name, json_object *sums, Error *error)
{
    CmvnFile *file = allocate(1, sizeof *file);
    file->path = string_copy(name);
    AUTO(matrix_free) StoredMatrix moments = {0};
    if (!cmvn_sums_from_json(sums, &file->global, error) ||
        !find_moments(&file->global, &moments, error)) {
        error_prefix(error, "%s", name);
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

bool cmvn_file_moments(CmvnFile *file, const char *key, StoredMatrix *moments, Error *error)
{
    if (cmvn_file_is_global(file)) {
        return find_moments(&file->global, moments, error) || FAIL_WITHIN(error, "%s", file->path);
    }
    AUTO(matrix_free) StoredMatrix read = {0};
    int32_t place = string_map_get(&file->archive.places, key, strlen(key));
    if (!file->in_hdf5 && place < 0) {
        return FAIL(error, "%s: no statistics for %s", file->path, key);
    }
    if (file->in_hdf5 && !hdf5_read_matrix(&file->hdf5, file->path, key, &read, error)) {
        return false;
    }
    const StoredMatrix *sums = file->in_hdf5 ? &read : &file->archive.matrices.items[place];
    return find_moments(sums, moments, error) || FAIL_WITHIN(error, "%s: %s", file->path, key);
}

json_object *cmvn_sums_to_json(const StoredMatrix *sums)
{
    json_object *rows = json_object_new_array();
    const double *value = sums->values;
    for (size_t i = 0; i < sums->rows; i++) {
        json_object *row = json_object_new_array();
        for (size_t column = 0; column < sums->columns; column++) {
            json_object_array_add(row, json_object_new_double(*value++));
        }
        json_object_array_add(rows, row);
    }
    return rows;
}

bool cmvn_sums_from_json(json_object *rows, StoredMatrix *sums, Error *error)
{
    size_t columns = json_length(rows) ? json_length(json_object_array_get_idx(rows, 0)) : 0;
    bool ok = matrix_check_size(json_length(rows), columns, error);
    *sums = ok ? matrix_new(json_length(rows), columns) : (StoredMatrix){0};
    for (size_t i = 0; ok && i < sums->rows * columns; i++) {
        json_object *row = json_object_array_get_idx(rows, i / columns);
        json_object *value =
            json_length(row) == columns ? json_object_array_get_idx(row, i % columns) : NULL;
        ok = json_object_is_type(value, json_type_double);
        sums->values[i] = json_object_get_double(value);
    }
    return ok || FAIL(error, "expected the path of a file of statistics");
}

bool cmvn_sums_write(const char *path, const StoredMatrix *sums, Error *error)
{
    static const char BINARY_DOUBLES[] = {0, 'B', 'D', 'M', ' '};
    AUTO(buffer_free) Buffer bytes = {0};
    buffer_append(&bytes, BINARY_DOUBLES, sizeof BINARY_DOUBLES);
    int32_t sizes[] = {(int32_t)sums->rows, (int32_t)sums->columns};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buffer_append(&bytes, &(char){sizeof sizes[i]}, 1);
        buffer_append(&bytes, &sizes[i], sizeof sizes[i]);
    }
    buffer_append(&bytes, sums->values, sums->rows * sums->columns * sizeof *sums->values);
    return file_write(path, bytes.data, bytes.length, error);
}
