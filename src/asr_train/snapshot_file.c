/* A snapshot is the zip of a checkpoint's state dict, with the pickle wrapped in {"model": ...},
 * and with the checkpoint's other files as further members, which torch passes over. */
#include "asr_train/snapshot_file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "formats/checksum.h"
#include "formats/zip.h"
#include "models/checkpoint_format.h"
#include "models/espnet/family.h"
#include "train/checkpoint.h"

#define PICKLE_MEMBER "archive/data.pkl"
#define CHECKPOINT_MEMBERS "archive/checkpoint/"

enum { PIECE_BYTES = 1 << 20, MOST_STATE_BYTES = 1 << 30 };

typedef struct Text {
    const char *bytes;
    size_t length;
} Text;

#define TEXT(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

/* What a pickle has around the instructions that make the state dict. */
typedef struct Wrapping {
    Text before;
    Text after;
} Wrapping;

static const Wrapping BARE = {TEXT("\x80\2"), TEXT(".")};
static const Wrapping AS_MODEL = {TEXT("\x80\2}X\5\0\0\0model"), TEXT("s.")};

typedef struct Archive {
    Extent file;
    Zip zip; /* empty if the file is no zip */
} Archive;

typedef struct Part {
    Extent bytes;
    Wrapping wrapping;
} Part;

/* A zip that is put together from parts of other files. */
typedef struct Assembly {
    ZipMembers members;
    ARRAY(Part) parts;
    Strings names;
    ARRAY(int) descriptors;
    bool failed;
    Error cause;
} Assembly;

char *snapshot_epoch_path(const char *folder, int64_t epoch)
{
    return string_format("%s/" SNAPSHOT_PREFIX "ep.%" PRId64, folder, epoch);
}

char *snapshot_step_path(const char *folder, int64_t step)
{
    return string_format("%s/" SNAPSHOT_PREFIX "iter.%" PRId64, folder, step);
}

static void archive_close(Archive *archive)
{
    zip_free(&archive->zip);
    if (archive->file.descriptor >= 0) {
        close(archive->file.descriptor);
    }
}

#define AUTO_ARCHIVE(name) AUTO(archive_close) Archive name = {.file.descriptor = -1}

static bool archive_open(Archive *archive, const char *path, Error *error)
{
    Extent file;
    if (!extent_open(path, &file, error)) {
        return false;
    }
    archive->file = file;
    return !extent_matches(file, 0, ZIP_MAGIC) || zip_read(file, &archive->zip, error) ||
           FAIL_WITHIN(error, "%s", path);
}

static bool locate_sound(const Archive *archive, const ZipMember *member, Extent *bytes,
                         Error *error)
{
    return (zip_locate(&archive->zip, member, bytes, error) &&
            checksum_verify(*bytes, member->checksum, error)) ||
           FAIL_WITHIN(error, "%s", member->name);
}

static bool pour(Extent bytes, Output *output, Error *error)
{
    AUTO_FREE char *piece = allocate(MIN(bytes.size, PIECE_BYTES), 1);
    for (uint64_t at = 0; at < bytes.size && !output_has_failed(output); at += PIECE_BYTES) {
        size_t size = MIN(bytes.size - at, PIECE_BYTES);
        if (!extent_read(bytes, at, piece, size, error)) {
            return false;
        }
        output_write(output, piece, size);
    }
    return true;
}

static bool end_output(Output *output, bool whole, Error *error)
{
    if (whole || output_has_failed(output)) {
        return output_commit(output, error);
    }
    output_abandon(output);
    return false;
}

static void assembly_free(Assembly *assembly)
{
    for (size_t i = 0; i < assembly->descriptors.count; i++) {
        close(assembly->descriptors.items[i]);
    }
    free(assembly->descriptors.items);
    free(assembly->members.items);
    free(assembly->parts.items);
    strings_free(&assembly->names);
}

static void add_part(Assembly *assembly, const char *folder, const char *name, Part part)
{
    char *path = string_format("%s%s", folder, name);
    uint64_t size = part.wrapping.before.length + part.bytes.size + part.wrapping.after.length;
    array_push(&assembly->names, path);
    array_push(&assembly->members, (ZipMember){path, size});
    array_push(&assembly->parts, part);
}

static bool add_weights(Assembly *assembly, const Archive *archive, Wrapping from, Wrapping to,
                        Error *error)
{
    size_t around = from.before.length + from.after.length;
    const ZipMember *pickle = zip_find(&archive->zip, PICKLE_MEMBER);
    if (!pickle || pickle->size < around) {
        return FAIL(error, "it has no state dict");
    }
    for (size_t i = 0; i < archive->zip.members.count; i++) {
        const ZipMember *member = &archive->zip.members.items[i];
        Part part = {0};
        if (string_starts_with(member->name, CHECKPOINT_MEMBERS)) {
            continue;
        }
        if (!locate_sound(archive, member, &part.bytes, error)) {
            return false;
        }
        if (member == pickle) {
            part = (Part){extent_part(part.bytes, from.before.length, pickle->size - around), to};
        }
        add_part(assembly, "", member->name, part);
    }
    return true;
}

static void write_text(Output *output, Text text)
{
    if (text.length) {
        output_write(output, text.bytes, text.length);
    }
}

static void write_part(void *context, size_t index, Output *output)
{
    Assembly *assembly = context;
    const Part *part = &assembly->parts.items[index];
    write_text(output, part->wrapping.before);
    assembly->failed |= !pour(part->bytes, output, &assembly->cause);
    write_text(output, part->wrapping.after);
}

static bool assemble(Assembly *assembly, const char *path, Error *error)
{
    Output *output = output_open(path, error);
    if (!output) {
        return false;
    }
    bool whole = zip_write(output, &assembly->members, write_part, assembly, error);
    if (assembly->failed) {
        whole = FAIL(error, "cannot read the parts of %s: %s", path, assembly->cause.message);
    }
    return end_output(output, whole, error);
}

bool snapshot_write(const char *checkpoint, const char *path, Error *error)
{
    AUTO_FREE char *weights = path_join(checkpoint, ESPNET_WEIGHTS);
    AUTO_ARCHIVE(archive);
    AUTO(assembly_free) Assembly assembly = {0};
    AUTO(strings_free) Strings names = {0};
    if (!archive_open(&archive, weights, error) || !checkpoint_list(checkpoint, &names, error)) {
        return false;
    }
    if (!add_weights(&assembly, &archive, BARE, AS_MODEL, error)) {
        return FAIL_WITHIN(error, "%s", weights);
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *source = path_join(checkpoint, names.items[i]);
        Part part = {0};
        if (string_equal(names.items[i], ESPNET_WEIGHTS)) {
            continue;
        }
        if (!extent_open(source, &part.bytes, error)) {
            return false;
        }
        array_push(&assembly.descriptors, part.bytes.descriptor);
        add_part(&assembly, CHECKPOINT_MEMBERS, names.items[i], part);
    }
    return assemble(&assembly, path, error);
}

/* NULL after a failure. */
static json_object *read_json(const Archive *archive, const ZipMember *member, Error *error)
{
    Extent bytes;
    AUTO(buffer_free) Buffer text = {0};
    bool read = locate_sound(archive, member, &bytes, error) &&
                extent_load(bytes, MOST_STATE_BYTES, &text, error);
    return read ? json_parse(text.data, text.length, error) : NULL;
}

/* A damaged manifest is left to the checkpoint's own check. */
static bool check_format(const Archive *archive, const char *path, Error *error)
{
    const ZipMember *member = zip_find(&archive->zip, CHECKPOINT_MEMBERS CHECKPOINT_MANIFEST);
    Error unread;
    AUTO_JSON json_object *manifest = member ? read_json(archive, member, &unread) : NULL;
    return checkpoint_check_format(manifest, path, error);
}

bool snapshot_read_state(const char *path, RunState *state, bool *ours, Error *error)
{
    AUTO_ARCHIVE(archive);
    if (!archive_open(&archive, path, error) || !check_format(&archive, path, error)) {
        return false;
    }
    const ZipMember *member = zip_find(&archive.zip, CHECKPOINT_MEMBERS CHECKPOINT_STATE);
    *ours = member != NULL;
    if (!member) {
        return true;
    }
    AUTO_JSON json_object *json = read_json(&archive, member, error);
    return (json && state_from_json(state, json, error)) || FAIL_WITHIN(error, "%s", path);
}

int64_t snapshot_step_within(const char *path, const RunState *run)
{
    AUTO(state_free) RunState state = {0};
    bool ours = false;
    Error ignored;
    bool read = snapshot_read_state(path, &state, &ours, &ignored) && ours;
    return read && state_has_passed(run, &state) ? state.step : -1;
}

bool snapshot_has_scored(const RunState *state, const Regimen *regimen, int64_t step)
{
    return !regimen->return_to_best || regimen->eps_decay == 0 || !state_is_setback(state, step);
}

char *snapshot_find(const char *folder, const RunState *run, const Validation *validation)
{
    AUTO_FREE char *path = validation->epochs ? snapshot_epoch_path(folder, validation->epochs)
                                              : snapshot_step_path(folder, validation->step);
    return snapshot_step_within(path, run) == validation->step ? TAKE(path) : NULL;
}

bool snapshot_extract_weights(const char *path, const char *to, Error *error)
{
    AUTO_ARCHIVE(archive);
    AUTO(assembly_free) Assembly assembly = {0};
    return archive_open(&archive, path, error) &&
           (add_weights(&assembly, &archive, AS_MODEL, BARE, error) ||
            FAIL_WITHIN(error, "%s", path)) &&
           assemble(&assembly, to, error);
}

bool snapshot_extract(const char *path, const char *folder, Error *error)
{
    AUTO_ARCHIVE(archive);
    AUTO_FREE char *weights = path_join(folder, ESPNET_WEIGHTS);
    bool ok = archive_open(&archive, path, error) && folder_make(folder, error) &&
              snapshot_extract_weights(path, weights, error);
    for (size_t i = 0; ok && i < archive.zip.members.count; i++) {
        const ZipMember *member = &archive.zip.members.items[i];
        if (!string_starts_with(member->name, CHECKPOINT_MEMBERS)) {
            continue;
        }
        Extent bytes;
        if (!locate_sound(&archive, member, &bytes, error)) {
            return FAIL_WITHIN(error, "%s", path);
        }
        AUTO_FREE char *target = path_join(folder, path_name(member->name));
        Output *output = output_open(target, error);
        ok = output && end_output(output, pour(bytes, output, error), error);
    }
    return ok;
}
