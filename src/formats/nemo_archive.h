/* The files in which NeMo keeps a model: a configuration, torch weights, and artifacts such as a
 * tokenizer. */
#pragma once

#include "formats/json.h"
#include "formats/safetensors.h"

typedef struct Artifact {
    char *name; /* the member's, without any folder */
    Buffer bytes;
} Artifact;

typedef ARRAY(Artifact) Artifacts;

/* All zeros is empty. */
typedef struct NemoArchive {
    /* The model's own section, with every key, its references resolved, and the `cls` and `params`
     * of the oldest archives rewritten as `_target_`. A value that is still to be given is "???".
     * omegaconf.h says which references stay as text, and yaml.h how the key of `1: a` is kept. */
    json_object *config;
    Artifacts artifacts;
    TensorFile *weights; /* NULL for a YAML file */
} NemoArchive;

/* Whether nemo_archive_read is meant for this, by its name or its first bytes. A folder
 * with a config.json is Hugging Face's, unless it has a model.nemo. */
bool nemo_archive_recognises(const char *path);

/* Reads any of:
 *   - a .nemo file, tar or tar.gz, or a folder that holds model.nemo or exactly one other;
 *   - a folder that one was unpacked into;
 *   - a YAML file, either a model's own or a training one with a `model` section;
 *   - a Lightning checkpoint. Its artifacts, and its configuration if it holds none, come from the
 *     .nemo or the unpacked files beside it.
 * Free the archive even after a failure. */
bool nemo_archive_read(const char *path, NemoArchive *archive, Error *error);
void nemo_archive_free(NemoArchive *archive);

/* The artifact that a configuration's value such as "nemo:0a1b..._tokenizer.model" means, found as
 * NeMo finds it. A plain path also finds the one artifact that has its name after a UUID. NULL if
 * there is none. */
const Artifact *nemo_archive_find(const NemoArchive *archive, const char *reference);

typedef struct NemoContents {
    json_object *config;
    const Artifacts *artifacts;
    const StoredTensor *tensors; /* f32 or i64; `write` gives their bytes */
    size_t tensor_count;
    TensorValues *write;
    void *context;
} NemoContents;

/* Written atomically, in constant memory. The same contents give the same bytes. If `write` gives
 * too few bytes, which is how it can fail, nothing is kept. */
bool nemo_archive_write(const char *path, const NemoContents *contents, Error *error);
