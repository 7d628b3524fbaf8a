#include "formats/tensor_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "formats/confined.h"
#include "formats/json.h"
#include "formats/tensor_table.h"
#include "formats/torch_file.h"

enum { MAX_SHARDS = 1000 }; /* each stays open */

struct TensorFile {
    Strings paths;
    ARRAY(int) descriptors; /* kept open, so that a file replaced meanwhile is still read whole */
    TensorTable table;      /* sorted by name */
};

size_t shape_elements(const Shape *shape)
{
    size_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        elements *= (size_t)shape->sizes[axis];
    }
    return elements;
}

bool shape_equal(const Shape *a, const Shape *b)
{
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes) == 0;
}

char *shape_text(const Shape *shape)
{
    Buffer text = {0};
    buffer_append_string(&text, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        buffer_printf(&text, "%s%" PRId64, axis ? ", " : "", shape->sizes[axis]);
    }
    buffer_append_string(&text, "]");
    return buffer_take(&text);
}

/* Takes over the descriptor. */
static bool add_extent(TensorFile *file, const char *path, Extent part, Error *error)
{
    array_push(&file->descriptors, part.descriptor);
    strings_add(&file->paths, path);
    path = file->paths.items[file->paths.count - 1];
    bool ok;
    if (string_equal(path_name(path), DCP_METADATA)) {
        ok = dcp_scan(path, part, &file->table, &file->paths, error);
    } else {
        ok = torch_recognises(part) ? torch_scan(path, part, &file->table, error)
                                    : safetensors_scan(path, part, &file->table, error);
    }
    return ok || FAIL_WITHIN(error, "%s", path);
}

static bool add_part(TensorFile *file, const char *path, Error *error)
{
    Extent part;
    return extent_open(path, &part, error) && add_extent(file, path, part, error);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const TensorEntry *)a)->tensor.name, ((const TensorEntry *)b)->tensor.name);
}

static bool sort_entries(TensorFile *file, Error *error)
{
    TensorEntry *entries = file->table.entries.items;
    qsort(entries, file->table.entries.count, sizeof *entries, by_name);
    for (size_t i = 1; i < file->table.entries.count; i++) {
        if (by_name(&entries[i - 1], &entries[i]) == 0) {
            return FAIL(error, "%s: tensor %s is also in %s", entries[i].path,
                        entries[i].tensor.name, entries[i - 1].path);
        }
    }
    return true;
}

static const TensorEntry *find_entry(const TensorFile *file, const char *name)
{
    TensorEntry key = {.tensor.name = name};
    return bsearch(&key, file->table.entries.items, file->table.entries.count, sizeof key, by_name);
}

static bool list_shards(json_object *weight_map, Strings *shards, Error *error)
{
    if (json_object_is_type(weight_map, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC (weight_map, member) {
            const char *shard = "";
            if (!json_get_string(weight_map, member.key, &shard, error)) {
                return false;
            }
            if (!path_is_confined(shard)) {
                return FAIL(error, "the shard \"%s\" is not within the index's folder", shard);
            }
            if (!strings_contain(shards, shard)) {
                strings_add(shards, shard);
            }
            if (shards->count > MAX_SHARDS) {
                return FAIL(error, "it names more than %d shards", MAX_SHARDS);
            }
        }
    }
    if (!shards->count) {
        return FAIL(error, "no \"weight_map\" from tensors to shards");
    }
    strings_sort(shards);
    return true;
}

static bool add_shards(TensorFile *file, const char *index_path, Error *error)
{
    AUTO_JSON json_object *index = json_read_object(index_path, error);
    if (!index) {
        return false;
    }
    json_object *weight_map = json_member(index, "weight_map");
    AUTO(strings_free) Strings shards = {0};
    if (!list_shards(weight_map, &shards, error)) {
        return FAIL_WITHIN(error, "%s", index_path);
    }
    AUTO_FREE char *folder = path_parent(index_path);
    for (size_t i = 0; i < shards.count; i++) {
        AUTO_FREE char *path = path_join(folder, shards.items[i]);
        if (!add_part(file, path, error)) {
            return false;
        }
    }
    if (!sort_entries(file, error)) {
        return false;
    }
    json_object_iter member;
    json_object_object_foreachC (weight_map, member) {
        AUTO_FREE char *path = path_join(folder, json_object_get_string(member.val));
        const TensorEntry *entry = find_entry(file, member.key);
        if (!entry || !string_equal(entry->path, path)) {
            return FAIL(error, "%s: lacks tensor %s, which the index puts there", path, member.key);
        }
    }
    return true;
}

static TensorFile *new_file(void)
{
    TensorFile *file = allocate(1, sizeof *file);
    /* qsort and bsearch may not be given a null pointer, even for no entries. */
    array_reserve(&file->table.entries, 1);
    return file;
}

TensorFile *tensor_file_open(const char *path, Error *error)
{
    TensorFile *file = new_file();
    bool ok = string_ends_with(path, ".index.json")
                  ? add_shards(file, path, error)
                  : add_part(file, path, error) && sort_entries(file, error);
    if (!ok) {
        tensor_file_close(file);
        return NULL;
    }
    return file;
}

TensorFile *tensor_file_open_within(const char *path, Extent weights, Error *error)
{
    weights.descriptor = fcntl(weights.descriptor, F_DUPFD_CLOEXEC, 0);
    if (weights.descriptor < 0) {
        error_set_errno(error, "%s", path);
        return NULL;
    }
    TensorFile *file = new_file();
    if (!add_extent(file, path, weights, error) || !sort_entries(file, error)) {
        tensor_file_close(file);
        return NULL;
    }
    return file;
}

void tensor_file_close(TensorFile *file)
{
    if (!file) {
        return;
    }
    for (size_t i = 0; i < file->descriptors.count; i++) {
        close(file->descriptors.items[i]);
    }
    free(file->descriptors.items);
    free(file->table.entries.items);
    arena_free(&file->table.arena);
    strings_free(&file->paths);
    free(file);
}

bool tensor_file_rename(TensorFile *file, char *(*rename)(const char *name), Error *error)
{
    TensorTable *table = &file->table;
    size_t kept = 0;
    for (size_t i = 0; i < table->entries.count; i++) {
        TensorEntry entry = table->entries.items[i];
        AUTO_FREE char *name = rename(entry.tensor.name);
        if (name) {
            entry.tensor.name = arena_text(&table->arena, name);
            table->entries.items[kept++] = entry;
        }
    }
    table->entries.count = kept;
    return sort_entries(file, error);
}

size_t tensor_file_count(const TensorFile *file)
{
    return file->table.entries.count;
}

const StoredTensor *tensor_file_at(const TensorFile *file, size_t index)
{
    return &file->table.entries.items[index].tensor;
}

const StoredTensor *tensor_file_find(const TensorFile *file, const char *name)
{
    const TensorEntry *entry = find_entry(file, name);
    return entry ? &entry->tensor : NULL;
}

const Strings *tensor_file_paths(const TensorFile *file)
{
    return &file->paths;
}

static bool read_tensor(const TensorFile *file, const char *name, bool as_f32, void *values,
                        Error *error)
{
    const TensorEntry *entry = find_entry(file, name);
    if (!entry) {
        return FAIL(error, "%s: no tensor %s", file->paths.items[0], name);
    }
    return tensor_entry_read(entry, as_f32, values, error) ||
           FAIL_WITHIN(error, "%s: tensor %s", entry->path, name);
}

bool tensor_file_read(const TensorFile *file, const StoredTensor *tensor, float *values,
                      Error *error)
{
    return read_tensor(file, tensor->name, true, values, error);
}

bool tensor_file_read_raw(const TensorFile *file, const StoredTensor *tensor, void *bytes,
                          Error *error)
{
    return read_tensor(file, tensor->name, false, bytes, error);
}
