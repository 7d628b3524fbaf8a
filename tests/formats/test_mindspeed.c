/* Every tensor of the fixtures counts up from 0, however it was split. */
#include "formats/mindspeed.h"

#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "counting.h"
#include "formats/tensor_file.h"
#include "support/support.h"

#define SHARDED FIXTURES "/formats/mindspeed/sharded"
#define WHOLE FIXTURES "/formats/mindspeed/whole"
#define TRACKER "copy/latest_checkpointed_iteration.txt"
#define METADATA "copy/iter_0000020/.metadata"
#define SHARD "copy/iter_0000020/__1_0.distcp"

enum { FIXTURE_TENSORS = 6 };

static Error error;

static TensorFile *open_folder(const char *folder)
{
    AUTO_FREE char *path = mindspeed_find_weights(folder, &error);
    return path ? tensor_file_open(path, &error) : NULL;
}

static bool read_all(const char *folder, bool counting)
{
    return read_and_close(open_folder(folder), counting ? FIXTURE_TENSORS : 0, &error);
}

static void pieces_are_joined_and_the_optimizer_is_left_out(void **state)
{
    (void)state;
    const char *const folders[] = {SHARDED, SHARDED "/iter_0000020", WHOLE, WHOLE "/release"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        assert_true(mindspeed_recognises(folders[i]));
        assert_ok(read_all(folders[i], true), &error);
        TensorFile *file = open_folder(folders[i]);
        const StoredTensor *rows = tensor_file_find(file, "llm.rows");
        assert_true(rows->dtype == DTYPE_BF16 && shape_equal(&rows->shape, &(Shape){2, {5, 3}}));
        uint16_t raw[15];
        assert_ok(tensor_file_read_raw(file, rows, raw, &error), &error);
        assert_int_equal(raw[14], 0x4160);
        tensor_file_close(file);
    }
    assert_false(mindspeed_recognises(FIXTURES "/formats"));
}

/* The files are written by renaming, which leaves the fixtures that they link to alone. */
static const char *fresh_copy(void)
{
    const char *copy = scratch_path("copy");
    assert_ok(tree_remove(copy, &error) && folder_make(copy, &error) &&
                  folder_link(SHARDED, copy, &error),
              &error);
    return copy;
}

static Buffer contents_of(const char *name)
{
    Buffer contents = {0};
    assert_ok(file_read(scratch_path(name), SIZE_MAX, &contents, &error), &error);
    return contents;
}

static void rewrite(const char *name, const char *bytes, size_t size)
{
    assert_ok(tree_remove(scratch_path(name), &error) &&
                  file_write(scratch_path(name), bytes, size, &error),
              &error);
}

static void missing_parts_are_named(void **state)
{
    (void)state;
    const char *copy = fresh_copy();
    rewrite(TRACKER, " 20\r\n", 5);
    assert_ok(read_all(copy, true), &error);
    rewrite(TRACKER, "21", 2);
    assert_fails(read_all(copy, true), &error, "stands for iter_0000021, which is not beside it");
    rewrite(TRACKER, "", 0);
    assert_fails(read_all(copy, true), &error, "holds neither the number of an iteration");

    fresh_copy();
    AUTO(buffer_free) Buffer shard = contents_of(SHARD);
    rewrite(SHARD, shard.data, 100);
    assert_fails(read_all(copy, true), &error, "__1_0.distcp is cut short");
    assert_ok(tree_remove(scratch_path(SHARD), &error), &error);
    assert_fails(read_all(copy, true), &error, "__1_0.distcp: No such file");
    assert_ok(tree_remove(scratch_path(METADATA), &error), &error);
    assert_true(mindspeed_recognises(scratch_path("copy/iter_0000020")));
    assert_fails(read_all(copy, true), &error, "has no .metadata");
}

static void expect_edit_refused(const char *name, const char *from, const char *to, size_t size,
                                const char *part)
{
    const char *copy = fresh_copy();
    AUTO(buffer_free) Buffer file = contents_of(name);
    char *at = memmem(file.data, file.length, from, size);
    assert_non_null(at);
    memcpy(at, to, size);
    rewrite(name, file.data, file.length);
    assert_fails(read_all(copy, false), &error, part);
}

/* K and a byte is a number, and \x86 makes a pair. */
static void pieces_must_fill_their_tensor_exactly(void **state)
{
    (void)state;
    expect_edit_refused(METADATA, "K\5K\3\x86", "K\6K\3\x86", 5, "only 15 of its 18 elements");
    expect_edit_refused(METADATA, "K\5K\3\x86", "K\4K\3\x86", 5, "does not lie within its shape");
    expect_edit_refused(METADATA, "__1_0.distcp", "../_0.distcp", 12, "not within the checkpoint");
    expect_edit_refused(METADATA, "storage_data", "storage_dada", 12, "not the metadata");

    const char *copy = fresh_copy();
    AUTO(buffer_free) Buffer file = contents_of(METADATA);
    for (char *at; (at = memmem(file.data, file.length, "K\3K\0\x86", 5));) {
        at[1] = 2;
    }
    rewrite(METADATA, file.data, file.length);
    assert_fails(read_all(copy, false), &error, "tensor llm.rows: its pieces overlap");
}

static void a_changed_value_fails_its_checksum(void **state)
{
    (void)state;
    /* 0 and 1 and 2, in bf16. */
    expect_edit_refused("copy/iter_0000020/__0_1.distcp", "\0\0\x80\x3f\0\x40",
                        "\0\0\x80\x3f\0\x41", 6, "checksum");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_are_joined_and_the_optimizer_is_left_out),
        cmocka_unit_test(missing_parts_are_named),
        cmocka_unit_test(pieces_must_fill_their_tensor_exactly),
        cmocka_unit_test(a_changed_value_fails_its_checksum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
