#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"

enum { PIECE_BYTES = 1 << 18 };

/* Begins the name of a folder that is making way for another. */
#define REPLACED_PREFIX ".replaced-"

static bool stream(const char *path, size_t limit, FilePiece *take, void *context, Error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return FAIL_ERRNO(error, "%s", path);
    }
    AUTO_FREE char *piece = reallocate(NULL, PIECE_BYTES, 1);
    size_t total = 0;
    bool ok = true;
    while (ok && !feof(file)) {
        size_t size = fread(piece, 1, PIECE_BYTES, file);
        total += size;
        if (ferror(file)) {
            ok = FAIL_ERRNO(error, "%s", path);
        } else if (total > limit) {
            ok = FAIL(error, "%s: larger than the limit of %zu bytes", path, limit);
        } else {
            take(context, piece, size);
        }
    }
    fclose(file);
    return ok;
}

bool file_stream(const char *path, FilePiece *take, void *context, Error *error)
{
    return stream(path, SIZE_MAX, take, context, error);
}

static void append_piece(void *buffer, const void *bytes, size_t size)
{
    buffer_append(buffer, bytes, size);
}

bool file_read(const char *path, size_t limit, Buffer *contents, Error *error)
{
    return stream(path, limit, append_piece, contents, error);
}

/* Makes a new name last, or sets errno. Some folders cannot be synced at all, which is no failure.
 */
static bool sync_parent(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    int descriptor = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno == EACCES;
    }
    int failure = fsync(descriptor) == 0 ? 0 : errno;
    close(descriptor);
    errno = failure;
    return !failure || failure == EINVAL || failure == ENOTSUP;
}

struct Output {
    FILE *file;
    char *path;
    char *temporary; /* NULL when the path is written in place */
    int failure;     /* the first errno */
    char *cause;     /* or its writer's own message */
    FilePiece *watcher;
    void *watcher_context;
};

static void output_free(Output *output)
{
    free(output->path);
    free(output->temporary);
    free(output->cause);
    free(output);
}

Output *output_open(const char *path, Error *error)
{
    Output *output = allocate(1, sizeof *output);
    output->path = string_copy(path);
    /* A rename would replace a link, a pipe or /dev/stdout rather than write to it. */
    struct stat status;
    if (lstat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        output->temporary = string_format("%s.partial", path);
    }
    output->file = fopen(output->temporary ? output->temporary : path, "wbe");
    if (!output->file) {
        error_set_errno(error, "cannot write %s", path);
        output_free(output);
        return NULL;
    }
    return output;
}

static void keep_failure(Output *output, bool failed)
{
    if (failed && !output->failure) {
        output->failure = errno ? errno : EIO;
    }
}

void output_watch(Output *output, FilePiece *take, void *context)
{
    output->watcher = take;
    output->watcher_context = context;
}

void output_write(Output *output, const void *bytes, size_t size)
{
    if (output->watcher) {
        output->watcher(output->watcher_context, bytes, size);
    }
    if (size && !output->failure) {
        keep_failure(output, fwrite(bytes, 1, size, output->file) != size);
    }
}

void output_fail(Output *output, const Error *cause)
{
    if (!output->failure) {
        output->failure = EIO;
        output->cause = string_copy(cause->message);
    }
}

bool output_has_failed(const Output *output)
{
    return output->failure != 0;
}

bool output_commit(Output *output, Error *error)
{
    keep_failure(output, fflush(output->file) != 0);
    keep_failure(output, output->temporary && fsync(fileno(output->file)) != 0);
    keep_failure(output, fclose(output->file) != 0);
    if (output->temporary) {
        keep_failure(output, !output->failure && rename(output->temporary, output->path) != 0);
        if (output->failure) {
            unlink(output->temporary);
        }
        keep_failure(output, !output->failure && !sync_parent(output->path));
    }
    errno = output->failure;
    bool ok = output->cause
                  ? FAIL(error, "cannot write %s: %s", output->path, output->cause)
                  : !output->failure || FAIL_ERRNO(error, "cannot write %s", output->path);
    output_free(output);
    return ok;
}

void output_abandon(Output *output)
{
    fclose(output->file);
    if (output->temporary) {
        unlink(output->temporary);
    }
    output_free(output);
}

bool file_write(const char *path, const void *bytes, size_t size, Error *error)
{
    Output *output = output_open(path, error);
    if (!output) {
        return false;
    }
    output_write(output, bytes, size);
    return output_commit(output, error);
}

static void write_piece(void *output, const void *bytes, size_t size)
{
    output_write(output, bytes, size);
}

bool file_copy(const char *from, const char *to, Error *error)
{
    Output *output = output_open(to, error);
    if (!output) {
        return false;
    }
    if (!file_stream(from, write_piece, output, error)) {
        output_abandon(output);
        return false;
    }
    return output_commit(output, error);
}

bool folder_make(const char *path, Error *error)
{
    if (path_is_folder(path)) {
        return true;
    }
    AUTO_FREE char *parent = path_parent(path);
    if (!string_equal(parent, path) && !folder_make(parent, error)) {
        return false;
    }
    bool made = mkdir(path, 0777) == 0 || (errno == EEXIST && path_is_folder(path));
    return (made && sync_parent(path)) || FAIL_ERRNO(error, "cannot make the folder %s", path);
}

bool folder_list(const char *path, Strings *names, Error *error)
{
    DIR *folder = opendir(path);
    if (!folder) {
        return FAIL_ERRNO(error, "%s", path);
    }
    for (struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, "..")) {
            strings_add(names, entry->d_name);
        }
    }
    bool ok = !errno || FAIL_ERRNO(error, "%s", path);
    closedir(folder);
    strings_sort(names);
    return ok;
}

/* For file systems that cannot exchange two names, such as NFS. */
static bool replace_in_two_steps(const char *from, const char *to, Error *error)
{
    AUTO_FREE char *parent = path_parent(to);
    AUTO_FREE char *old = string_format("%s/" REPLACED_PREFIX "%s", parent, path_name(to));
    if (!tree_remove(old, error)) {
        return false;
    }
    if ((rename(to, old) != 0 && errno != ENOENT) || rename(from, to) != 0 || !sync_parent(to)) {
        error_set_errno(error, "cannot move %s to %s", from, to);
        Error ignored;
        folder_mend(parent, &ignored);
        return false;
    }
    return tree_remove(old, error);
}

bool folder_replace(const char *from, const char *to, Error *error)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) != 0) {
        return replace_in_two_steps(from, to, error);
    }
    return (sync_parent(to) || FAIL_ERRNO(error, "cannot move %s to %s", from, to)) &&
           tree_remove(from, error);
}

bool folder_mend(const char *parent, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    bool ok = !path_is_folder(parent) || folder_list(parent, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        if (!string_starts_with(names.items[i], REPLACED_PREFIX)) {
            continue;
        }
        AUTO_FREE char *old = path_join(parent, names.items[i]);
        AUTO_FREE char *place = path_join(parent, names.items[i] + strlen(REPLACED_PREFIX));
        ok = path_exists(place)
                 ? tree_remove(old, error)
                 : rename(old, place) == 0 || FAIL_ERRNO(error, "cannot move %s to %s", old, place);
    }
    return ok;
}

bool tree_move_new(const char *from, const char *to, Error *error)
{
    /* Over a file, a plain rename would win; where there is no other kind, a look must do. */
    bool plain = path_is_folder(from);
    bool moved = !plain && renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0;
    if (plain || (!moved && errno != EEXIST && !path_exists(to))) {
        moved = rename(from, to) == 0;
    }
    return (moved && sync_parent(to)) || FAIL_ERRNO(error, "cannot move %s to %s", from, to);
}

static bool link_entry(const char *from, const char *to, Error *error)
{
    struct stat status;
    if (lstat(from, &status) == 0 && S_ISDIR(status.st_mode)) {
        return folder_make(to, error) && folder_link(from, to, error);
    }
    if (link(from, to) != 0) {
        return file_copy(from, to, error);
    }
    return sync_parent(to) || FAIL_ERRNO(error, "cannot write %s", to);
}

bool folder_link(const char *from, const char *to, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_list(from, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *source = path_join(from, names.items[i]);
        AUTO_FREE char *target = path_join(to, names.items[i]);
        bool merges = path_is_folder(source) && path_is_folder(target);
        ok = merges ? folder_link(source, target, error)
                    : path_exists(target) || link_entry(source, target, error);
    }
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

bool tree_remove(const char *path, Error *error)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT) {
        return FAIL_ERRNO(error, "cannot remove %s", path);
    }
    return true;
}
