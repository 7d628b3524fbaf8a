#include "formats/nemo_archive.h"

#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "formats/confined.h"
#include "formats/nemo_config.h"
#include "formats/tar.h"
#include "formats/tensor_table.h"
#include "formats/torch_file.h"

enum { MAX_ARTIFACT_BYTES = 1 << 30, UUID_DIGITS = 32 };

static const char REFERENCE[] = "nemo:";
static const char USUAL_NAME[] = "model.nemo";

static void artifacts_free(Artifacts *artifacts)
{
    for (size_t i = 0; i < artifacts->count; i++) {
        free(artifacts->items[i].name);
        buffer_free(&artifacts->items[i].bytes);
    }
    free(artifacts->items);
    *artifacts = (Artifacts){0};
}

void nemo_archive_free(NemoArchive *archive)
{
    json_object_put(archive->config);
    artifacts_free(&archive->artifacts);
    tensor_file_close(archive->weights);
    *archive = (NemoArchive){0};
}

/* What follows the random prefix that NeMo gives an artifact, or NULL if it has none. */
static const char *after_uuid(const char *name)
{
    bool prefixed = strspn(name, "0123456789abcdef") == UUID_DIGITS && name[UUID_DIGITS] == '_';
    return prefixed ? name + UUID_DIGITS + 1 : NULL;
}

static const char *referenced_name(const char *reference)
{
    return path_name(reference +
                     (string_starts_with(reference, REFERENCE) ? strlen(REFERENCE) : 0));
}

const Artifact *nemo_archive_find(const NemoArchive *archive, const char *reference)
{
    const char *name = referenced_name(reference);
    const Artifact *renamed = NULL;
    size_t candidates = 0;
    /* Of two members with one name, unpacking would leave the later. */
    for (size_t i = archive->artifacts.count; i-- > 0;) {
        const Artifact *artifact = &archive->artifacts.items[i];
        if (string_equal(artifact->name, name)) {
            return artifact;
        }
        if (string_equal(after_uuid(artifact->name), name)) {
            renamed = artifact;
            candidates++;
        }
    }
    /* A checkpoint still names the file from which the artifact beside it was made. */
    return candidates == 1 && !string_starts_with(reference, REFERENCE) ? renamed : NULL;
}

/* `*room` is what the artifacts may still take. */
static bool add_artifact(Artifacts *artifacts, const char *name, Extent bytes, size_t *room,
                         Error *error)
{
    if (bytes.size > *room) {
        return FAIL(error, "with %s, its artifacts exceed %d MiB", name, MAX_ARTIFACT_BYTES >> 20);
    }
    *room -= bytes.size;
    array_push(artifacts, ((Artifact){string_copy(name)}));
    return extent_load(bytes, bytes.size, &artifacts->items[artifacts->count - 1].bytes, error);
}

/* Nothing is unpacked here, but NeMo writes neither, and whoever unpacks the file is at risk. */
static bool check_names(const Tar *tar, Error *error)
{
    if (tar_first_link(tar)) {
        return FAIL(error, "its member %s is a link, and a model may hold only files",
                    tar_first_link(tar));
    }
    for (size_t i = 0; i < tar_count(tar); i++) {
        if (!path_is_confined(tar_at(tar, i)->name)) {
            return FAIL(error, "its member %s has a path that may lead out of the archive",
                        tar_at(tar, i)->name);
        }
    }
    return true;
}

static bool read_tar_artifacts(const Tar *tar, Artifacts *artifacts, Error *error)
{
    size_t room = MAX_ARTIFACT_BYTES;
    for (size_t i = 0; i < tar_count(tar); i++) {
        const TarMember *member = tar_at(tar, i);
        const char *name = path_name(member->name);
        if (!string_equal(name, NEMO_CONFIG_NAME) && !string_equal(name, NEMO_WEIGHTS_NAME) &&
            !add_artifact(artifacts, name, tar_extent(tar, member), &room, error)) {
            return false;
        }
    }
    return true;
}

static bool find_member(const Tar *tar, const char *name, Extent *bytes, Error *error)
{
    const TarMember *member = tar_find(tar, name);
    if (!member) {
        return FAIL(error, "not a NeMo model: it holds no %s", name);
    }
    *bytes = tar_extent(tar, member);
    return true;
}

/* This and read_unpacked leave alone a configuration or weights that the archive already has. */
static bool read_members(const char *path, const Tar *tar, NemoArchive *archive, Error *error)
{
    Extent config;
    Extent weights;
    AUTO(buffer_free) Buffer yaml = {0};
    if (!check_names(tar, error) || !find_member(tar, NEMO_CONFIG_NAME, &config, error) ||
        !find_member(tar, NEMO_WEIGHTS_NAME, &weights, error) ||
        !extent_load(config, NEMO_MAX_CONFIG_BYTES, &yaml, error) ||
        !read_tar_artifacts(tar, &archive->artifacts, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    if (!archive->config) {
        AUTO_FREE char *name = string_format("%s: " NEMO_CONFIG_NAME, path);
        archive->config = nemo_config_parse(name, &yaml, error);
    }
    if (archive->config && !archive->weights) {
        archive->weights = tensor_file_open_within(path, weights, error);
    }
    return archive->config && archive->weights;
}

static bool read_packed(const char *path, NemoArchive *archive, Error *error)
{
    Tar *tar = tar_open(path, error);
    bool ok = tar && read_members(path, tar, archive, error);
    tar_close(tar);
    return ok;
}

/* Whether a string anywhere in the value starts with `prefix` and names the file. */
static bool mentions(json_object *value, const char *prefix, const char *name)
{
    if (json_object_is_type(value, json_type_string)) {
        const char *text = json_object_get_string(value);
        return string_starts_with(text, prefix) && string_equal(referenced_name(text), name);
    }
    if (json_object_is_type(value, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC (value, member) {
            if (mentions(member.val, prefix, name)) {
                return true;
            }
        }
    }
    return false;
}

/* A folder may hold much else, such as a corpus. The oldest models use three fixed names. */
static bool is_artifact(json_object *config, const char *name)
{
    return after_uuid(name) || mentions(config, REFERENCE, name) ||
           mentions(json_member(config, "tokenizer"), "", name) ||
           string_equal(name, "tokenizer.model") || string_equal(name, "tokenizer.vocab") ||
           string_equal(name, "vocab.txt");
}

static bool read_loose_artifacts(const char *folder, NemoArchive *archive, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    size_t room = MAX_ARTIFACT_BYTES;
    bool ok = folder_list(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        if (!is_artifact(archive->config, names.items[i]) || path_is_folder(path)) {
            continue;
        }
        Extent file;
        if (!extent_open(path, &file, error)) {
            return false;
        }
        ok = add_artifact(&archive->artifacts, names.items[i], file, &room, error) ||
             FAIL_WITHIN(error, "%s", folder);
        close(file.descriptor);
    }
    return ok;
}

static bool read_yaml(const char *path, NemoArchive *archive, Error *error)
{
    AUTO(buffer_free) Buffer yaml = {0};
    if (file_read(path, NEMO_MAX_CONFIG_BYTES, &yaml, error)) {
        archive->config = nemo_config_parse(path, &yaml, error);
    }
    return archive->config;
}

static bool read_unpacked(const char *folder, NemoArchive *archive, Error *error)
{
    AUTO_FREE char *config = path_join(folder, NEMO_CONFIG_NAME);
    AUTO_FREE char *weights = path_join(folder, NEMO_WEIGHTS_NAME);
    if (!archive->config && !read_yaml(config, archive, error)) {
        return false;
    }
    if (!archive->weights) {
        archive->weights = tensor_file_open(weights, error);
    }
    return archive->weights && read_loose_artifacts(folder, archive, error);
}

/* Lists the folder's .nemo files, or only `preferred` if that is among them. */
static bool list_packed(const char *folder, const char *preferred, Strings *packed, Error *error)
{
    if (folder_has(folder, preferred)) {
        strings_add(packed, preferred);
        return true;
    }
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_list(folder, &names, error);
    for (size_t i = 0; i < names.count; i++) {
        if (string_ends_with(names.items[i], ".nemo") && names.items[i][0] != '.') {
            strings_add(packed, names.items[i]);
        }
    }
    return ok;
}

static bool read_folder(const char *folder, NemoArchive *archive, Error *error)
{
    AUTO(strings_free) Strings packed = {0};
    if (!list_packed(folder, USUAL_NAME, &packed, error)) {
        return false;
    }
    if (packed.count == 1) {
        AUTO_FREE char *path = path_join(folder, packed.items[0]);
        return read_packed(path, archive, error);
    }
    if (folder_has(folder, NEMO_CONFIG_NAME)) {
        return read_unpacked(folder, archive, error);
    }
    if (packed.count) {
        return FAIL(error, "%s: holds %zu .nemo files, such as %s and %s; name the one to use",
                    folder, packed.count, packed.items[0], packed.items[1]);
    }
    return FAIL(error, "%s: holds no .nemo file and no " NEMO_CONFIG_NAME, folder);
}

static bool read_checkpoint(const char *path, NemoArchive *archive, Error *error)
{
    archive->weights = tensor_file_open(path, error);
    if (!archive->weights || !nemo_config_from_checkpoint(path, &archive->config, error)) {
        return false;
    }
    /* NeMo writes NAME--METRICS.ckpt beside NAME.nemo, and keeps older ones as NAME-v1.nemo. */
    AUTO_FREE char *stem = path_stem(path);
    char *dashes = strstr(stem, "--");
    if (dashes) {
        *dashes = '\0';
    }
    AUTO_FREE char *own = string_format("%s.nemo", stem);
    AUTO_FREE char *folder = path_parent(path);
    AUTO(strings_free) Strings packed = {0};
    if (!list_packed(folder, own, &packed, error)) {
        return false;
    }
    bool unpacked = folder_has(folder, NEMO_CONFIG_NAME);
    if (packed.count == 1 && !(unpacked && string_equal(path_name(path), NEMO_WEIGHTS_NAME))) {
        AUTO_FREE char *beside = path_join(folder, packed.items[0]);
        return read_packed(beside, archive, error);
    }
    if (!archive->config && !unpacked) {
        return FAIL(error,
                    "%s: holds no configuration; put the model's " NEMO_CONFIG_NAME
                    ", or just one .nemo file, beside it",
                    path);
    }
    return read_unpacked(folder, archive, error);
}

typedef enum Kind { KIND_UNKNOWN, KIND_PACKED, KIND_YAML, KIND_CHECKPOINT } Kind;

/* Contents come first: in the hub's cache, a file's own name is a hash. */
static Kind kind_of_file(const char *path)
{
    Error ignored;
    Extent file;
    if (extent_open(path, &file, &ignored)) {
        Kind kind = torch_recognises(file) ? KIND_CHECKPOINT
                    : tar_recognises(file) ? KIND_PACKED
                                           : KIND_UNKNOWN;
        close(file.descriptor);
        if (kind != KIND_UNKNOWN) {
            return kind;
        }
    }
    if (string_ends_with(path, ".yaml") || string_ends_with(path, ".yml")) {
        return KIND_YAML;
    }
    if (string_ends_with(path, ".ckpt")) {
        return KIND_CHECKPOINT;
    }
    return string_ends_with(path, ".nemo") ? KIND_PACKED : KIND_UNKNOWN;
}

bool nemo_archive_recognises(const char *path)
{
    if (!path_is_folder(path)) {
        /* Hugging Face's weights are torch's files too. */
        return kind_of_file(path) != KIND_UNKNOWN && !string_ends_with(path, ".bin");
    }
    Error ignored;
    AUTO(strings_free) Strings packed = {0};
    return folder_has(path, NEMO_CONFIG_NAME) ||
           (list_packed(path, USUAL_NAME, &packed, &ignored) && packed.count);
}

bool nemo_archive_read(const char *path, NemoArchive *archive, Error *error)
{
    *archive = (NemoArchive){0};
    if (path_is_folder(path)) {
        return read_folder(path, archive, error);
    }
    Kind kind = kind_of_file(path);
    if (kind == KIND_YAML) {
        AUTO_FREE char *folder = path_parent(path);
        bool unpacked = string_equal(path_name(path), NEMO_CONFIG_NAME);
        return read_yaml(path, archive, error) &&
               (!unpacked || read_loose_artifacts(folder, archive, error));
    }
    return kind == KIND_CHECKPOINT ? read_checkpoint(path, archive, error)
                                   : read_packed(path, archive, error);
}
