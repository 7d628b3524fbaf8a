#include "asr_train/aside.h"

#include <stdio.h>

#include "base/files.h"
#include "base/path.h"

void aside_free(Aside *aside)
{
    free(TAKE(aside->folder));
}

/* The caller frees the path. */
static char *make_room(Aside *aside, const char *name, Error *error)
{
    for (int number = 1; !aside->folder; number++) {
        AUTO_FREE char *folder = string_format("%s/set-aside/%d", aside->run, number);
        aside->folder = path_exists(folder) ? NULL : TAKE(folder);
    }
    AUTO_FREE char *path = path_join(aside->folder, name);
    AUTO_FREE char *parent = path_parent(path);
    return folder_make(parent, error) ? TAKE(path) : NULL;
}

bool aside_move(Aside *aside, const char *name, Error *error)
{
    AUTO_FREE char *from = path_join(aside->run, name);
    if (!path_exists(from)) {
        return true;
    }
    AUTO_FREE char *to = make_room(aside, name, error);
    return to && (rename(from, to) == 0 || FAIL_ERRNO(error, "cannot move %s to %s", from, to));
}

bool aside_copy(Aside *aside, const char *name, Error *error)
{
    AUTO_FREE char *from = path_join(aside->run, name);
    if (!path_exists(from)) {
        return true;
    }
    AUTO_FREE char *to = make_room(aside, name, error);
    return to && file_copy(from, to, error);
}
