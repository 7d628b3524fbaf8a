/* The numbers of the checkpoints' formats. docs/compatibility.md says how one is added. */
#pragma once

#include "formats/json.h"

#define CHECKPOINT_MANIFEST "checkpoint.json"

/* A checkpoint states the oldest format that describes it. */
enum { FORMAT_PLAIN = 1, FORMAT_LORA = 2, FORMAT_NEWEST = FORMAT_LORA };

/* Fails only on the manifest of a format that came after this version, in which any file may have
 * another meaning. `manifest` may be NULL; `holder` is the folder or the file that it is from. */
bool checkpoint_check_format(json_object *manifest, const char *holder, Error *error);

/* The same for a path that may or may not be a checkpoint. */
bool checkpoint_check_folder(const char *path, Error *error);
