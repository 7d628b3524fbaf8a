#include "formats/hub_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"

enum { COMMIT_LENGTH = 40, MAX_REFERENCE_BYTES = 256 };

HubCache hub_cache_locate(const char *root, const char *name)
{
    int owner = (int)strcspn(name, "/");
    AUTO_FREE char *folder = string_format("models--%.*s--%s", owner, name, name + owner + 1);
    return (HubCache){path_join(root, folder), string_format("%s/.locks/%s", root, folder)};
}

void hub_cache_free(HubCache *cache)
{
    free(cache->folder);
    free(cache->locks);
}

bool hub_is_commit(const char *text)
{
    return strspn(text, "0123456789abcdef") == COMMIT_LENGTH && !text[COMMIT_LENGTH];
}

char *hub_cache_commit(const HubCache *cache)
{
    AUTO_FREE char *path = path_join(cache->folder, "refs/main");
    AUTO(buffer_free) Buffer text = {0};
    Error ignored;
    if (!file_read(path, MAX_REFERENCE_BYTES, &text, &ignored)) {
        return NULL;
    }
    const char *commit = string_trim(text.data);
    return hub_is_commit(commit) ? string_copy(commit) : NULL;
}

bool hub_cache_set_commit(const HubCache *cache, const char *commit, Error *error)
{
    int lock = hub_cache_lock(cache, "refs", error);
    if (lock < 0) {
        return false;
    }
    AUTO_FREE char *folder = path_join(cache->folder, "refs");
    AUTO_FREE char *path = path_join(folder, "main");
    bool ok = folder_make(folder, error) && file_write(path, commit, strlen(commit), error);
    close(lock);
    return ok;
}

char *hub_cache_snapshot(const HubCache *cache, const char *commit)
{
    return string_format("%s/snapshots/%s", cache->folder, commit);
}

char *hub_cache_blob(const HubCache *cache, const char *etag)
{
    return string_format("%s/blobs/%s", cache->folder, etag);
}

static void list_within(const char *snapshot, const char *prefix, Strings *files)
{
    AUTO_FREE char *folder = path_join(snapshot, prefix);
    AUTO(strings_free) Strings names = {0};
    Error ignored;
    folder_list(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *name = path_join(prefix, names.items[i]);
        AUTO_FREE char *path = path_join(snapshot, name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
            list_within(snapshot, name, files);
        } else if (path_exists(path)) {
            strings_add(files, name);
        }
    }
}

void hub_cache_list(const HubCache *cache, const char *commit, Strings *files)
{
    AUTO_FREE char *snapshot = hub_cache_snapshot(cache, commit);
    list_within(snapshot, "", files);
}

static bool take_lock(int descriptor, const char *path)
{
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (errno != EWOULDBLOCK) {
        return false;
    }
    notice("waiting for another download, which holds %s", path);
    return TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX)) == 0;
}

int hub_cache_lock(const HubCache *cache, const char *etag, Error *error)
{
    if (!folder_make(cache->locks, error)) {
        return -1;
    }
    AUTO_FREE char *path = string_format("%s/%s.lock", cache->locks, etag);
    for (;;) {
        int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
        if (descriptor < 0) {
            error_set_errno(error, "cannot write %s", path);
            return -1;
        }
        struct stat status;
        if (!take_lock(descriptor, path) || fstat(descriptor, &status) != 0) {
            error_set_errno(error, "cannot lock %s (HF_HUB_CACHE moves the cache)", path);
            close(descriptor);
            return -1;
        }
        /* Python's locks may be removed on release, and a removed file keeps nobody out. */
        if (status.st_nlink > 0) {
            return descriptor;
        }
        close(descriptor);
    }
}

bool hub_cache_link(const HubCache *cache, const char *commit, const char *file, const char *etag,
                    Error *error)
{
    AUTO_FREE char *snapshot = hub_cache_snapshot(cache, commit);
    AUTO_FREE char *path = path_join(snapshot, file);
    AUTO_FREE char *folder = path_parent(path);
    if (!folder_make(folder, error)) {
        return false;
    }
    AUTO(buffer_free) Buffer target = {0};
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/')) {
        buffer_append_string(&target, "../");
    }
    buffer_printf(&target, "../../blobs/%s", etag);
    /* A link whose blob was deleted may still be there. */
    unlink(path);
    /* On a file system without links the snapshot holds the file itself. */
    AUTO_FREE char *blob = hub_cache_blob(cache, etag);
    return symlink(target.data, path) == 0 || rename(blob, path) == 0 ||
           FAIL_ERRNO(error, "cannot write %s", path);
}
