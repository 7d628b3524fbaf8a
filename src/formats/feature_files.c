#include "formats/feature_files.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "formats/hdf5.h"
#include "formats/kaldi_archive.h"
#include "formats/kaldi_list.h"
#include "formats/npy.h"

/* What finds a key in one file. Once made it never changes, so it is read without the lock. It
 * keeps no descriptor, since a corpus may have a file for each utterance. */
typedef struct Index {
    KaldiList list;
    Zip zip;
} Index;

typedef bool IndexReader(const char *path, Index *index, Error *error);

struct FeatureFiles {
    pthread_mutex_t lock;
    ARRAY(Index *) indexes;
    StringMap lists; /* these two from a path to its place in `indexes` */
    StringMap zips;
    Hdf5Files hdf5;
};

FeatureFiles *feature_files_new(void)
{
    FeatureFiles *files = allocate(1, sizeof *files);
    pthread_mutex_init(&files->lock, NULL);
    return files;
}

static void index_free(Index *index)
{
    kaldi_list_free(&index->list);
    zip_free(&index->zip);
    free(index);
}

void feature_files_free(FeatureFiles *files)
{
    if (files) {
        for (size_t i = 0; i < files->indexes.count; i++) {
            index_free(files->indexes.items[i]);
        }
        free(files->indexes.items);
        string_map_free(&files->lists);
        string_map_free(&files->zips);
        hdf5_close(&files->hdf5);
        pthread_mutex_destroy(&files->lock);
        free(files);
    }
}

static const Index *find_index(FeatureFiles *files, StringMap *known, const char *path,
                               IndexReader *read, Error *error)
{
    pthread_mutex_lock(&files->lock);
    int32_t place = string_map_get(known, path, strlen(path));
    Index *index = place >= 0 ? files->indexes.items[place] : allocate(1, sizeof *index);
    if (place < 0 && read(path, index, error)) {
        string_map_set(known, path, strlen(path), (int32_t)files->indexes.count);
        array_push(&files->indexes, index);
    } else if (place < 0) {
        index_free(TAKE(index));
    }
    pthread_mutex_unlock(&files->lock);
    return index;
}

static bool index_list(const char *path, Index *index, Error *error)
{
    return kaldi_list_read(path, &index->list, error);
}

static bool index_zip(const char *path, Index *index, Error *error)
{
    Extent file;
    if (!extent_open(path, &file, error)) {
        return false;
    }
    bool ok = zip_read(file, &index->zip, error);
    close(file.descriptor);
    return ok || FAIL_WITHIN(error, "%s", path);
}

static bool read_scp(FeatureFiles *files, const char *path, const char *key, StoredMatrix *matrix,
                     Error *error)
{
    const Index *index = find_index(files, &files->lists, path, index_list, error);
    const KaldiLine *line = index ? kaldi_list_find(&index->list, key, error) : NULL;
    return line && (kaldi_place_read(line->value, matrix, error) ||
                    FAIL_WITHIN(error, "%s:%d", path, line->number));
}

static bool read_npz(FeatureFiles *files, const char *path, const char *key, StoredMatrix *matrix,
                     Error *error)
{
    const Index *index = find_index(files, &files->zips, path, index_zip, error);
    if (!index) {
        return false;
    }
    Zip zip = index->zip;
    if (!extent_open(path, &zip.file, error)) {
        return false;
    }
    bool ok = npz_read(&zip, key, matrix, error);
    close(zip.file.descriptor);
    return ok || FAIL_WITHIN(error, "%s: %s", path, key);
}

static bool read_hdf5(FeatureFiles *files, const char *path, const char *key, StoredMatrix *matrix,
                      Error *error)
{
    return hdf5_read_matrix(&files->hdf5, path, key, matrix, error);
}

static bool read_npy(const char *path, StoredMatrix *matrix, Error *error)
{
    Extent file;
    if (!extent_open(path, &file, error)) {
        return false;
    }
    bool ok = npy_read(file, matrix, error);
    close(file.descriptor);
    return ok || FAIL_WITHIN(error, "%s", path);
}

/* The path, which the caller frees. As in ESPnet, the first colon ends it. */
static char *split_key(const char *feat, const char *filetype, const char **key, Error *error)
{
    const char *colon = strchr(feat, ':');
    if (!colon) {
        error_set(error, "%s: the filetype %s needs PATH:KEY", feat, filetype);
        return NULL;
    }
    *key = colon + 1;
    return string_slice(feat, colon - feat);
}

bool filetype_is_sound(const char *filetype)
{
    return string_equal(filetype, "sound") || string_equal(filetype, "sound.hdf5");
}

bool feature_files_read(FeatureFiles *files, const char *feat, const char *filetype,
                        StoredMatrix *matrix, Error *error)
{
    static const struct {
        const char *filetype;
        bool (*read)(FeatureFiles *, const char *path, const char *key, StoredMatrix *, Error *);
    } KEYED[] = {{"scp", read_scp}, {"npz", read_npz}, {"hdf5", read_hdf5}};

    if (!kaldi_check_not_piped(feat, error)) {
        return false;
    }
    if (!filetype || string_equal(filetype, "mat") || string_equal(filetype, "vec")) {
        return kaldi_place_read(feat, matrix, error);
    }
    if (string_equal(filetype, "npy")) {
        return read_npy(feat, matrix, error);
    }
    for (size_t i = 0; i < COUNT_OF(KEYED); i++) {
        if (string_equal(filetype, KEYED[i].filetype)) {
            const char *key = NULL;
            AUTO_FREE char *path = split_key(feat, filetype, &key, error);
            return path && KEYED[i].read(files, path, key, matrix, error);
        }
    }
    return FAIL(error,
                "%s: the filetype \"%s\" is none of mat, vec, scp, npy, npz, hdf5, sound and "
                "sound.hdf5",
                feat, filetype);
}

char *feature_files_find_sound(FeatureFiles *files, const char *feat, const char *filetype,
                               TarMember *member, Error *error)
{
    *member = (TarMember){0};
    if (!kaldi_check_not_piped(feat, error)) {
        return NULL;
    }
    if (string_equal(filetype, "sound")) {
        return string_copy(feat);
    }
    AUTO_FREE char *path = split_key(feat, filetype, &member->name, error);
    bool found = path && hdf5_find_bytes(&files->hdf5, path, member->name, &member->offset,
                                         &member->size, error);
    return found ? TAKE(path) : NULL;
}
