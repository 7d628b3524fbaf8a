#include "base/path.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"

char *path_join(const char *folder, const char *name)
{
    if (name[0] == '/' || !folder[0]) {
        return string_copy(name);
    }
    /* Without printf, which is slow for something that is done for each row of a corpus. */
    size_t length = strlen(folder);
    char *path = reallocate(NULL, length + strlen(name) + sizeof "/", 1);
    stpcpy(stpcpy(stpcpy(path, folder), folder[length - 1] == '/' ? "" : "/"), name);
    return path;
}

char *path_parent(const char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/') {
        end--;
    }
    while (end > 0 && path[end - 1] != '/') {
        end--;
    }
    while (end > 1 && path[end - 1] == '/') {
        end--;
    }
    return end ? string_slice(path, end) : string_copy(".");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_stem(const char *path)
{
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? string_slice(name, dot - name) : string_copy(name);
}

char *path_absolute(const char *path)
{
    AUTO_FREE char *working = getcwd(NULL, 0);
    AUTO_FREE char *whole = path_join(working ? working : "/", path);
    Buffer clean = {0};
    char *rest;
    for (char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (!string_equal(part, ".")) {
            buffer_printf(&clean, "/%s", part);
        }
    }
    return clean.length ? buffer_take(&clean) : string_copy("/");
}

bool path_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool folder_has(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return path_exists(path);
}

char *path_of_program(void)
{
    char *program = realpath("/proc/self/exe", NULL);
    return program ? program : string_copy("stapes");
}

/* The shared library that this code is in, or NULL if it is in the program. */
static char *path_of_library(void)
{
    Dl_info symbol;
    struct link_map *object = NULL;
    dladdr1((void *)path_of_library, &symbol, (void **)&object, RTLD_DL_LINKMAP);
    return object && object->l_name[0] ? realpath(object->l_name, NULL) : NULL;
}

char *path_of_plugin(const char *name)
{
    /* Seen from the build folder; from bin, lib or lib64; and from lib/x86_64-linux-gnu. */
    static const char *const places[] = {"", "../lib/stapes/", "../../lib/stapes/"};
    char *library = path_of_library();
    size_t count = library ? COUNT_OF(places) : COUNT_OF(places) - 1;
    AUTO_FREE char *code = library ? library : path_of_program();
    AUTO_FREE char *folder = path_parent(code);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = string_format("%s/%s%s", folder, places[i], name);
        if (path_exists(path)) {
            return TAKE(path);
        }
    }
    return NULL;
}
