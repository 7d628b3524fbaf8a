/* What ESPnet reads from good files is compared in test_preprocess.c, with or without steps. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "audio/features.h"
#include "base/files.h"
#include "formats/damage.h"
#include "formats/hdf5.h"
#include "support/support.h"

static Error error;

static bool load_into(const char *filetype, const char *feat, Features *features)
{
    FeatureFiles *files = feature_files_new();
    bool ok = features_load(files, feat, filetype, features, &error);
    feature_files_free(files);
    return ok;
}

static bool load(const char *filetype, const char *feat)
{
    AUTO(features_free) Features features = {0};
    return load_into(filetype, feat, &features);
}

static const char *bytes_file(const char *bytes, size_t size)
{
    const char *path = scratch_path("bytes");
    assert_ok(file_write(path, bytes, size, &error), &error);
    return path;
}

#define BYTES(literal) bytes_file(literal, sizeof(literal) - 1)

static void wrong_requests_are_named(void **state)
{
    (void)state;
    static const char *const CASES[][3] = {
        {"mat", "gunzip -c a.gz | ", "runs no pipeline"},
        {"sound", "| sox a.wav -", "runs no pipeline"},
        {"pt", "feats.ark", "\"pt\" is none of mat,"},
        {"mat", "missing.ark:5", "missing.ark: No such file"},
        {"mat", "feats.ark:7", "feats.ark: offset 7: no Kaldi matrix begins here"},
        {"mat", "feats.ark:999999", "offset 999999: cut short"},
        {"mat", "feats.ark:6[0:23]", "offset 6: [0:23] is no range within a matrix of 20 by 6"},
        {"mat", "feats.ark:6[,0:6]", "is no range"},
        {"mat", "feats.ark:6[3:2]", "is no range"},
        {"mat", "feats.ark:6[-2:-1]", "is no range"},
        {"mat", "feats.ark:6[0:2:0]", "is no range"},
        {"mat", "speech.flac", "sound lies here"},
        {"scp", "feats.scp", "needs PATH:KEY"},
        {"scp", "feats.scp:b", "feats.scp: no line for b"},
        {"npy", "feats.ark", "feats.ark: not a NumPy array"},
        {"npz", "feats.npz:b", "feats.npz: b: the file has no such array"},
        {"hdf5", "feats.ark:a", "feats.ark: cannot be opened as HDF5: file signature not found"},
        {"hdf5", "feats.h5:b", "feats.h5: b: cannot open the dataset"},
        {"hdf5", "feats.h5:unwritten", "never written"},
        {"hdf5", "feats.h5:huge", "over the limit"},
        {"hdf5", "sounds.flac.h5:speech", "is the filetype sound.hdf5?"},
        {"sound.hdf5", "feats.h5:plain", "is the filetype hdf5?"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_fails(load(CASES[i][0], CASES[i][1]), &error, CASES[i][2]);
    }
}

static void false_headers_and_values_are_named(void **state)
{
    (void)state;
    assert_fails(load(NULL, BYTES("\0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f")), &error, "limit");
    assert_fails(load(NULL, BYTES("\0BFM \4\0\0\x10\0\4\x50\0\0\0")), &error,
                 "offset 0: cut short: the matrix needs 335544320 more bytes, and 0 are left");
    assert_fails(load(NULL, BYTES("\0BFM \4\xff\xff\xff\xff\4\1\0\0\0")), &error, "-1 by 1");
    assert_fails(load(NULL, BYTES("\0BFM \4\0\0\0\0\4\0\0\0\0")), &error, "empty");
    assert_fails(load(NULL, BYTES("\0BFV \4\2\0\0\0\0\0\0\0\0\0\xc0\x7f")), &error,
                 "row 1, column 0 is not a finite number");
    assert_fails(load(NULL, BYTES("[\n1 2\n3 ]")), &error, "row 1 has 1 number,");
    assert_fails(load(NULL, BYTES("[\n1 2\n3 4,5 ]")), &error, "\"4,5\" is no finite number");
    assert_fails(load(NULL, BYTES("[\n1 2\n3 4")), &error, "no \"]\"");
    assert_fails(load(NULL, BYTES("[]")), &error, "empty");
    assert_fails(load("npy", BYTES("\x93NUMPY\1\0\x35\0"
                                   "{'descr': '<b1', 'fortran_order': False, 'shape': ()}")),
                 &error, "type '<b1'");
}

static void lists_may_come_from_windows(void **state)
{
    (void)state;
    const char *path = scratch_file("a.scp", "\xEF\xBB\xBFx\tfeats.ark:6[1:2] \r\n\r\ny cat a |");
    AUTO_FREE char *good = string_format("%s:x", path);
    AUTO_FREE char *piped = string_format("%s:y", path);
    AUTO(features_free) Features features = {0};
    assert_ok(load_into("scp", good, &features), &error);
    assert_int_equal(features.shape.rows, 2);
    assert_fails(load("scp", piped), &error, "a.scp:3: \"cat a |\": Stapes runs no pipeline");
    scratch_file("a.scp", "x a\nx b\n");
    assert_fails(load("scp", good), &error, "a.scp:2: x is also on line 1");
    scratch_file("a.scp", "x\n");
    assert_fails(load("scp", good), &error, "a.scp:1: nothing follows x");
}

static void text_rows_may_end_in_any_way(void **state)
{
    (void)state;
    static const char *const TEXTS[] = {" [\n1 2\n3 4 ]", " [\r\n1 2\r\n3 4 ]", " [\r1 2\r3 4 ]"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        AUTO(features_free) Features features = {0};
        assert_ok(load_into(NULL, scratch_file("text", TEXTS[i]), &features), &error);
        assert_int_equal(features.shape.rows, 2);
        assert_memory_equal(features.values, ((float[]){1, 2, 3, 4}), 4 * sizeof(float));
    }
}

static const char *damaged_type;
static const char *damaged_key;

static bool load_damaged(const char *path, Features *features)
{
    AUTO_FREE char *feat = string_format("%s%s", path, damaged_key);
    bool ok = load_into(damaged_type, feat, features);
    if (!ok) {
        assert_contains(error.message, path);
    }
    return ok;
}

static void expect_failure(const char *path)
{
    AUTO(features_free) Features features = {0};
    assert_false(load_damaged(path, &features));
}

static void a_cut_file_is_refused(void **state)
{
    (void)state;
    static const char *const CASES[][3] = {{"mat", "one.mat", ""},
                                           {"npy", "feats.npy", ""},
                                           {"npz", "packed.npz", ":f8"},
                                           {"hdf5", "feats.h5", ":plain"}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        damaged_type = CASES[i][0];
        damaged_key = CASES[i][2];
        damage_by_cuts(CASES[i][1], i < 2 ? 1 : 97, expect_failure);
    }
}

static Features whole;

static bool same(const Features *a, const Features *b)
{
    return a->shape.rows == b->shape.rows && a->shape.columns == b->shape.columns &&
           memcmp(a->values, b->values, feature_floats(a->shape) * sizeof(float)) == 0;
}

static void expect_failure_or_truth(const char *path)
{
    AUTO(features_free) Features features = {0};
    assert_true(!load_damaged(path, &features) || same(&features, &whole));
}

static void a_flipped_bit_in_an_npz_is_never_believed(void **state)
{
    (void)state;
    assert_ok(load_into("npy", "feats.npy", &whole), &error);
    damaged_type = "npz";
    damaged_key = ":a";
    damage_by_flips("feats.npz", 1, expect_failure_or_truth);
    damaged_key = ":fortran";
    damage_by_flips("packed.npz", 3, expect_failure_or_truth);
    features_free(&whole);
}

/* Gives NULL if every read was right. The spellings of a path outnumber the open HDF5 files. */
static void *read_many(void *files)
{
    static const char *const CASES[][2] = {{"scp", "feats.scp:float"},
                                           {"npz", "packed.npz:fortran"},
                                           {"hdf5", "feats.h5:group/packed"}};
    AUTO(buffer_free) Buffer folder = {0};
    for (size_t i = 0; i < COUNT_OF(CASES) * (HDF5_MOST_OPEN + 8); i++) {
        const char *const *request = CASES[i % COUNT_OF(CASES)];
        buffer_append_string(&folder, "./");
        AUTO_FREE char *feat = string_format("%s%s", folder.data, request[1]);
        AUTO(features_free) Features features = {0};
        if (!features_load(files, feat, request[0], &features, &(Error){0}) ||
            !same(&features, &whole)) {
            return files;
        }
    }
    return NULL;
}

static void threads_share_the_files(void **state)
{
    (void)state;
    assert_ok(load_into("npy", "feats.npy", &whole), &error);
    FeatureFiles *files = feature_files_new();
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, read_many, files), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
    feature_files_free(files);
    features_free(&whole);
}

static int count_printing(int64_t stack, void *calls)
{
    (void)stack;
    ++*(int *)calls;
    return 0;
}

static void a_hosts_way_of_printing_hdf5_errors_stays(void **state)
{
    (void)state;
    void *library = dlopen("libhdf5_serial.so", RTLD_NOW);
    if (!library) {
        skip();
    }
    int (*set_printer)(int64_t, void *, void *) = dlsym(library, "H5Eset_auto2");
    int64_t (*open_file)(const char *, unsigned, int64_t) = dlsym(library, "H5Fopen");
    int calls = 0;
    set_printer(0, count_printing, &calls);
    assert_false(load("hdf5", "feats.h5:b"));
    assert_int_equal(calls, 0);
    assert_true(open_file("missing.h5", 0, 0) < 0);
    assert_int_equal(calls, 1);
    set_printer(0, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_requests_are_named),
        cmocka_unit_test(false_headers_and_values_are_named),
        cmocka_unit_test(lists_may_come_from_windows),
        cmocka_unit_test(text_rows_may_end_in_any_way),
        cmocka_unit_test(a_cut_file_is_refused),
        cmocka_unit_test(a_flipped_bit_in_an_npz_is_never_believed),
        cmocka_unit_test(threads_share_the_files),
        cmocka_unit_test(a_hosts_way_of_printing_hdf5_errors_stays),
    };
    return chdir(FIXTURES "/espnet/features") || cmocka_run_group_tests(tests, NULL, NULL);
}
