#include "formats/torch_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "counting.h"
#include "damage.h"
#include "formats/omegaconf.h"
#include "support/support.h"

#define ZIP_FORM FIXTURES "/formats/counting.pt"
#define OLD_FORM FIXTURES "/formats/counting_old.pt"
#define BYTES(text) text, sizeof(text) - 1

enum { FIXTURE_TENSORS = 12 };

static Error error;

/* Whether the file can be read. With `counting`, each of its tensors must then count up. */
static bool read_all(const char *path, bool counting)
{
    return read_and_close(tensor_file_open(path, &error), counting ? FIXTURE_TENSORS : 0, &error);
}

static void every_type_and_view_is_read_in_both_forms(void **state)
{
    (void)state;
    const char *paths[] = {ZIP_FORM, OLD_FORM};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_ok(read_all(paths[i], true), &error);
        TensorFile *file = tensor_file_open(paths[i], &error);
        for (DType dtype = DTYPE_F32; dtype <= DTYPE_F64; dtype++) {
            assert_int_equal(tensor_file_find(file, dtype_name(dtype))->dtype, dtype);
        }
        assert_int_equal(tensor_file_find(file, "scalar")->shape.rank, 0);
        const StoredTensor *transposed = tensor_file_find(file, "transposed");
        assert_true(shape_equal(&transposed->shape, &(Shape){2, {2, 3}}));
        uint16_t halves[6];
        assert_ok(tensor_file_read_raw(file, transposed, halves, &error), &error);
        assert_memory_equal(halves, ((uint16_t[]){0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500}), 12);
        tensor_file_close(file);
    }
}

static void is_refused(const char *path)
{
    assert_fails(read_all(path, false), &error, path);
}

static void is_refused_or_right(const char *path)
{
    if (!read_all(path, true)) {
        assert_contains(error.message, path);
    }
}

/* The old form has no checksums, so every flip reaches the pickle's reader. */
static void is_refused_or_readable(const char *path)
{
    if (!read_all(path, false)) {
        assert_contains(error.message, path);
    }
}

static void damage_is_found(void **state)
{
    (void)state;
    damage_by_cuts(ZIP_FORM, 1, is_refused);
    damage_by_cuts(OLD_FORM, 1, is_refused);
    damage_by_flips(ZIP_FORM, 1, is_refused_or_right);
    damage_by_flips(OLD_FORM, 1, is_refused_or_readable);
}

/* As JSON, which the caller frees, or NULL. */
static char *unpickle(const char *bytes, size_t size)
{
    Extent file = {memfd_create("pickle", MFD_CLOEXEC), 0, size};
    assert_int_equal(write(file.descriptor, bytes, size), size);
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(file, &(uint64_t){0}, &arena, NULL, &error);
    close(file.descriptor);
    AUTO_JSON json_object *config = root ? omegaconf_from_pickle(root, &error) : NULL;
    return config ? json_line(config) : NULL;
}

static void numbers_keep_their_signs(void **state)
{
    (void)state;
    AUTO_FREE char *line = unpickle(BYTES("\x80\2}U\1a(K\xffM\xff\xffJ\xfe\xff\xff\xff\x8a\0"
                                          "\x8a\5\0\0\0\0\x80G\xbf\xf8\0\0\0\0\0\0\x88Nts."));
    assert_ok(line, &error);
    assert_string_equal(line, "{\"a\": [255, 65535, -2, 0, -549755813888, -1.5, true, null]}");
}

static void malformed_pickles_are_refused(void **state)
{
    (void)state;
    const struct {
        const char *bytes;
        size_t size;
        const char *cause;
    } cases[] = {
        {BYTES("."), "is corrupt"},
        {BYTES("}"), "is cut short"},
        {BYTES("Nt."), "is corrupt"},
        {BYTES("}(Nu."), "is corrupt"},
        {BYTES("N(NNu."), "is corrupt"},
        {BYTES("N(\x85."), "is corrupt"},
        {BYTES("h\0."), "is corrupt"},
        {BYTES("Nr\xff\xff\xff\xff."), "is corrupt"},
        {BYTES("NN\x93."), "is corrupt"},
        {BYTES("X\xff\xff\xff\xff."), "is cut short"},
        {BYTES("\x96\xff\xff\xff\xff\xff\xff\xff\xff."), "is cut short"},
        {BYTES("\xff."), "unknown instruction"},
        {BYTES("}q\0Nh\0s."), "too deep"},
        {BYTES("}Ncsome\nThing\n)Rs."), "needs some.Thing"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(unpickle(cases[i].bytes, cases[i].size), &error, cases[i].cause);
    }
}

static void depth_and_sharing_are_bounded(void **state)
{
    (void)state;
    AUTO(buffer_free) Buffer deep = {0};
    AUTO(buffer_free) Buffer doubling = {0};
    for (int i = 0; i < 200000; i++) {
        buffer_append_string(&deep, i ? "\x85" : "N");
    }
    for (int i = 0; i < 60; i++) {
        buffer_append_string(&doubling, i ? "q\1h\1\x86" : "N");
    }
    buffer_append_string(&deep, ".");
    buffer_append_string(&doubling, ".");
    assert_fails(unpickle(deep.data, deep.length), &error, "too large or too deep");
    assert_fails(unpickle(doubling.data, doubling.length), &error, "too large or too deep");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_and_view_is_read_in_both_forms),
        cmocka_unit_test(damage_is_found),
        cmocka_unit_test(numbers_keep_their_signs),
        cmocka_unit_test(malformed_pickles_are_refused),
        cmocka_unit_test(depth_and_sharing_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
