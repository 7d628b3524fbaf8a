#include "fuzz/bundle.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/path.h"
#include "formats/confined.h"
#include "formats/tar.h"
#include "formats/zip.h"
#include "fuzz/fuzz.h"

enum { MOST_FILES = 64, LONGEST_NAME = 200 };

static const char BEFORE_NAME[] = "\n==> ";
static const char AFTER_NAME[] = " <==\n";

bool bundle_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wbe");
    if (file) {
        EXPECT(!size || fwrite(bytes, 1, size, file) == size);
        EXPECT(fclose(file) == 0);
    }
    return file;
}

Buffer bundle_read(const char *path)
{
    Error ignored;
    Buffer contents = {0};
    buffer_append_string(&contents, "");
    file_read(path, SIZE_MAX, &contents, &ignored);
    return contents;
}

static bool write_member(const char *path, const char *bytes, size_t size)
{
    Error ignored;
    AUTO_FREE char *folder = path_parent(path);
    if (!folder_make(folder, &ignored)) {
        return false;
    }
    if (!string_ends_with(path, ".gz") || (size && bytes[0] == '\x1f')) {
        return bundle_write(path, bytes, size);
    }
    gzFile file = gzopen(path, "wb1e");
    if (file) {
        gzfwrite(bytes, 1, size, file);
        EXPECT(gzclose(file) == Z_OK);
    }
    return file;
}

typedef struct Members {
    Strings names;
    ARRAY(Buffer) contents;
} Members;

static void members_free(Members *members)
{
    for (size_t i = 0; i < members->contents.count; i++) {
        buffer_free(&members->contents.items[i]);
    }
    free(members->contents.items);
    strings_free(&members->names);
}

/* Adds the files at or under `path`, named without its first `skipped` bytes. */
static void collect(const char *path, size_t skipped, Members *members)
{
    Error not_a_folder;
    AUTO(strings_free) Strings names = {0};
    if (!folder_list(path, &names, &not_a_folder)) {
        strings_add(&members->names, path + skipped);
        array_push(&members->contents, bundle_read(path));
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        collect(inner, skipped, members);
    }
}

static void write_contents(void *members, size_t index, Output *output)
{
    const Buffer *contents = &((Members *)members)->contents.items[index];
    output_write(output, contents->data, contents->length);
}

static void write_tar(Members *members, Output *output)
{
    for (size_t i = 0; i < members->names.count; i++) {
        tar_begin_member(output, members->names.items[i], members->contents.items[i].length);
        write_contents(members, i, output);
        tar_end_member(output, members->contents.items[i].length);
    }
    tar_finish(output);
}

static void write_zip(Members *members, Output *output)
{
    ZipMembers list = {0};
    for (size_t i = 0; i < members->names.count; i++) {
        array_push(&list, (ZipMember){members->names.items[i], members->contents.items[i].length});
    }
    Error error;
    EXPECT(zip_write(output, &list, write_contents, members, &error));
    free(list.items);
}

/* The innermost first. */
static void pack_folders(const char *path)
{
    Error error;
    AUTO(strings_free) Strings names = {0};
    if (!folder_list(path, &names, &error)) {
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        pack_folders(inner);
    }
    bool tar = string_ends_with(path, ".tar") || string_ends_with(path, ".nemo");
    bool zip = string_ends_with(path, ".pt") || string_ends_with(path, ".ckpt") ||
               string_ends_with(path, ".bin") || string_ends_with(path, ".npz");
    if (!tar && !zip) {
        return;
    }
    AUTO(members_free) Members members = {0};
    collect(path, strlen(path) + 1, &members);
    EXPECT(tree_remove(path, &error));
    Output *output = output_open(path, &error);
    if (output) {
        (tar ? write_tar : write_zip)(&members, output);
        EXPECT(output_commit(output, &error));
    }
}

static const char *find(const char *start, const char *end, const char *text)
{
    return memmem(start, end - start, text, strlen(text));
}

void bundle_unpack(const Buffer *input, const char *only, Strings *names)
{
    const char *end = input->data + input->length;
    if (!string_starts_with(input->data, BEFORE_NAME + 1)) {
        EXPECT(bundle_write(only, input->data, input->length));
        strings_add(names, only);
        return;
    }
    const char *start = input->data + strlen(BEFORE_NAME + 1);
    for (int count = 0; start && count < MOST_FILES; count++) {
        const char *after = find(start, end, AFTER_NAME);
        if (!after) {
            break;
        }
        AUTO_FREE char *name = string_slice(start, after - start);
        const char *body = after + strlen(AFTER_NAME);
        const char *next = find(body, end, BEFORE_NAME);
        if (strlen(name) <= LONGEST_NAME && path_is_confined(name) &&
            write_member(name, body, (next ? next : end) - body)) {
            name[strcspn(name, "/")] = '\0';
            if (!strings_contain(names, name)) {
                strings_add(names, name);
            }
        }
        start = next ? next + strlen(BEFORE_NAME) : NULL;
    }
    pack_folders(".");
}
