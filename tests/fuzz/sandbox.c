#include "fuzz/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "base/path.h"
#include "fuzz/fuzz.h"

static char *root;
static const char *findings;
static int outside;    /* the working directory before */
static int first_free; /* descriptor */
static bool entered;

static void remove_root(void)
{
    Error ignored;
    entered = false;
    tree_remove(root, &ignored);
}

void sandbox_open(const char *artifact_prefix)
{
    const char *temporary = getenv("TMPDIR");
    AUTO_FREE char *folder = path_join(temporary ? temporary : "/tmp", "stapes-fuzz-XXXXXX");
    EXPECT(mkdtemp(folder));
    root = realpath(folder, NULL);
    EXPECT(root);
    atexit(remove_root);
    findings = artifact_prefix;
    outside = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    clearenv();
    static const char *const places[] = {"HOME", "PATH", "TMPDIR", "HF_HUB_CACHE"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        setenv(places[i], root, true);
    }
    setenv("HF_HUB_OFFLINE", "1", true);
}

static int next_descriptor(void)
{
    int descriptor = dup(outside);
    close(descriptor);
    return descriptor;
}

void sandbox_enter(void)
{
    first_free = next_descriptor();
    EXPECT(chdir(root) == 0);
    entered = true;
}

void sandbox_leave(void)
{
    EXPECT(next_descriptor() == first_free);
    Error error;
    AUTO(strings_free) Strings names = {0};
    EXPECT(folder_list(".", &names, &error));
    for (size_t i = 0; i < names.count; i++) {
        EXPECT(tree_remove(names.items[i], &error));
    }
    entered = false;
    EXPECT(fchdir(outside) == 0);
}

/* By its spelling, which is enough: the only links here are the hub cache's, to its own files. */
static bool is_inside(const char *path)
{
    if (path[0] == '/') {
        size_t length = strlen(root);
        if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/')) {
            return false;
        }
        path += length;
    }
    for (int depth = 0; *(path += strspn(path, "/"));) {
        size_t length = strcspn(path, "/");
        bool dots = length <= 2 && strspn(path, ".") == length;
        depth += dots ? 1 - (int)length : 1;
        if (depth < 0) {
            return false;
        }
        path += length;
    }
    return true;
}

static bool may_read(const char *path)
{
    if (entered && !is_inside(path)) {
        errno = ENOENT;
        return false;
    }
    return true;
}

static bool may_write(const char *path)
{
    EXPECT(may_read(path));
    return true;
}

#define WRAP(Type, name, parameters, arguments, allowed, otherwise) \
    Type __real_##name parameters;                                  \
    Type __wrap_##name parameters;                                  \
    Type __wrap_##name parameters                                   \
    {                                                               \
        return (allowed) ? __real_##name arguments : (otherwise);   \
    }

static bool may_open(const char *path, const char *mode)
{
    if (mode[0] == 'r') {
        return may_read(path);
    }
    bool finding =
        findings && string_starts_with(path, findings) && !strchr(path + strlen(findings), '/');
    return finding || may_write(path);
}

typedef int Visit(const char *path, const struct stat *status, int kind, struct FTW *walk);

/* clang-format off */
WRAP(int, access, (const char *path, int mode), (path, mode), may_read(path), -1)
WRAP(int, stat, (const char *path, struct stat *status), (path, status), may_read(path), -1)
WRAP(int, lstat, (const char *path, struct stat *status), (path, status), may_read(path), -1)
WRAP(char *, realpath, (const char *path, char *real), (path, real), may_read(path), NULL)
WRAP(DIR *, opendir, (const char *path), (path), may_read(path), NULL)
WRAP(int, nftw, (const char *path, Visit *visit, int most, int flags), (path, visit, most, flags),
     may_read(path), -1)
WRAP(FILE *, fopen, (const char *path, const char *mode), (path, mode), may_open(path, mode), NULL)
WRAP(gzFile, gzopen, (const char *path, const char *mode), (path, mode), may_open(path, mode), NULL)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), may_write(path), -1)
WRAP(int, unlink, (const char *path), (path), may_write(path), -1)
WRAP(int, symlink, (const char *target, const char *path), (target, path), may_write(path), -1)
WRAP(int, rename, (const char *from, const char *to), (from, to),
     may_write(from) && may_write(to), -1)
WRAP(int, posix_spawnp, (pid_t *id, const char *name, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *how, char *const *words, char *const *variables),
     (id, name, actions, how, words, variables), !entered, ENOENT)
/* A library's own calls, such as libhdf5's, would not come here. */
WRAP(void *, dlopen, (const char *name, int flags), (name, flags), !entered, NULL)
/* Nothing in the sandbox has to last. */
WRAP(int, fsync, (int descriptor), (descriptor), !entered, 0)
/* clang-format on */

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...);

int __wrap_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    bool allowed = (flags & O_ACCMODE) == O_RDONLY ? may_read(path) : may_write(path);
    return allowed ? __real_open(path, flags, mode) : -1;
}
