#include "asr_train/snapshot.h"

/* Placeholder. */
bool snapshot_resume(const char *path, const Settings *settings, bool *weights_only, Error *error)
{
    (void)settings;
    *weights_only = false;
    return FAIL(error, "%s: snapshots cannot be read yet", path);
}
