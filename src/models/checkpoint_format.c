#include "models/checkpoint_format.h"

#include "base/path.h"

bool checkpoint_check_format(json_object *manifest, const char *holder, Error *error)
{
    int format = json_object_get_int(json_member(manifest, "format"));
    return format <= FORMAT_NEWEST ||
           FAIL(error, "%s has format %d, and this Stapes reads up to %d; use a newer one", holder,
                format, FORMAT_NEWEST);
}

bool checkpoint_check_folder(const char *path, Error *error)
{
    AUTO_FREE char *file = path_join(path, CHECKPOINT_MANIFEST);
    Error unread;
    AUTO_JSON json_object *manifest = json_read_object(file, &unread);
    return checkpoint_check_format(manifest, path, error);
}
