#include "formats/mindspeed.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/path.h"
#include "formats/tensor_file.h"

enum { LONGEST_TRACKER = 4096 };

static const char TRACKER[] = "latest_checkpointed_iteration.txt";

/* The second is written first and the metadata last, so that it shows a save that was cut off. */
static bool is_iteration(const char *folder)
{
    return folder_has(folder, DCP_METADATA) || folder_has(folder, "extra_state");
}

bool mindspeed_recognises(const char *path)
{
    return folder_has(path, TRACKER) || is_iteration(path);
}

/* The caller frees it. */
static char *latest_iteration(const char *folder, Error *error)
{
    AUTO_FREE char *tracker = path_join(folder, TRACKER);
    AUTO(buffer_free) Buffer contents = {0};
    buffer_append_string(&contents, "");
    if (!file_read(tracker, LONGEST_TRACKER, &contents, error)) {
        return NULL;
    }
    const char *word = string_trim(contents.data);
    bool release = string_equal(word, "release");
    int64_t number = 0;
    if (!release && (!parse_integer(word, &number) || number < 0)) {
        error_set(error, "%s holds neither the number of an iteration nor \"release\"", tracker);
        return NULL;
    }
    AUTO_FREE char *name = release ? string_copy(word) : string_format("iter_%07" PRId64, number);
    if (!folder_has(folder, name)) {
        error_set(error, "%s stands for %s, which is not beside it", tracker, name);
        return NULL;
    }
    return path_join(folder, name);
}

char *mindspeed_find_weights(const char *folder, Error *error)
{
    AUTO_FREE char *iteration =
        folder_has(folder, TRACKER) ? latest_iteration(folder, error) : string_copy(folder);
    if (iteration && !folder_has(iteration, DCP_METADATA)) {
        error_set(error,
                  "%s has no " DCP_METADATA
                  ": its saving was cut off, or it was copied without that hidden file",
                  iteration);
        return NULL;
    }
    return iteration ? path_join(iteration, DCP_METADATA) : NULL;
}
