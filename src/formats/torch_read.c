/* torch.save writes a pickle in which each tensor is a view of a storage, and the storages' bytes
 * apart: as the members ROOT/data/KEY of a zip, or before torch 1.6, in a row after the pickle. */
#include "formats/torch_file.h"

#include <string.h>

#include "formats/checksum.h"
#include "formats/tensor_table.h"

/* A view that repeats elements can outgrow its storage, and its reader allocates for its shape. */
enum { MAX_REPEATED_ELEMENTS = 1 << 24 };

static const char OLD_MAGIC[] = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

typedef struct TorchFile {
    Extent file;
    Arena *arena;
    const Pickle *object;
    Pickle storage_ids; /* in the old form */
    Zip zip;
    const char *root; /* the zip's folder, with its slash; NULL in the old form */
    bool has_checksums;
    uint64_t position; /* in the old form, after what has been read */
    StringMap keys;    /* from a storage's key to its place in `storages` */
    ARRAY(TensorStorage *) storages;
} TorchFile;

typedef struct StorageId {
    const char *type;
    const char *key;
    int64_t count;
} StorageId;

static void torch_file_free(TorchFile *torch)
{
    zip_free(&torch->zip);
    string_map_free(&torch->keys);
    free(torch->storages.items);
}

bool torch_recognises(Extent file)
{
    return extent_matches(file, 0, ZIP_MAGIC) || extent_matches(file, 0, OLD_MAGIC);
}

const char *torch_storage_name(DType dtype)
{
    static const char *const names[] = {
        [DTYPE_F32] = "FloatStorage", [DTYPE_BF16] = "BFloat16Storage",
        [DTYPE_F16] = "HalfStorage",  [DTYPE_I32] = "IntStorage",
        [DTYPE_I64] = "LongStorage",  [DTYPE_F64] = "DoubleStorage",
    };
    return names[dtype];
}

static const ZipMember *find_member(const TorchFile *torch, const char *folder, const char *name)
{
    AUTO_FREE char *path = string_format("%s%s%s", torch->root, folder, name);
    return zip_find(&torch->zip, path);
}

static bool read_zip_form(TorchFile *torch, Error *error)
{
    if (!zip_read(torch->file, &torch->zip, error)) {
        return false;
    }
    const char *first = torch->zip.members.count ? torch->zip.members.items[0].name : "";
    const char *slash = strchr(first, '/');
    torch->root = arena_string(torch->arena, first, slash ? slash + 1 - first : 0);
    const ZipMember *pickle = find_member(torch, "", "data.pkl");
    if (!pickle) {
        return FAIL(error, "a zip file, but not torch's: it has no data.pkl");
    }
    Extent bytes;
    const ZipMember *order = find_member(torch, "", "byteorder");
    if (order && !zip_locate(&torch->zip, order, &bytes, error)) {
        return false;
    }
    if (order && !extent_matches(bytes, 0, "little")) {
        return FAIL(error, "its byte order is not little-endian");
    }
    /* torch can be told to leave all the checksums zero. */
    torch->has_checksums = pickle->checksum != 0;
    if (!zip_locate(&torch->zip, pickle, &bytes, error)) {
        return false;
    }
    if (torch->has_checksums && !checksum_verify(bytes, pickle->checksum, error)) {
        return FAIL_WITHIN(error, "%s", pickle->name);
    }
    torch->object = pickle_read(bytes, &(uint64_t){0}, torch->arena, NULL, error);
    return torch->object;
}

/* The magic number is followed by a version, facts about the machine, and the object. */
static bool read_old_form(TorchFile *torch, Error *error)
{
    torch->position = strlen(OLD_MAGIC);
    for (int i = 0; i < 3; i++) {
        torch->object =
            pickle_read(torch->file, &torch->position, torch->arena, &torch->storage_ids, error);
        if (!torch->object) {
            return false;
        }
    }
    return true;
}

static bool read_object(TorchFile *torch, Error *error)
{
    return extent_matches(torch->file, 0, OLD_MAGIC) ? read_old_form(torch, error)
                                                     : read_zip_form(torch, error);
}

const Pickle *torch_read_object(Extent file, Arena *arena, Error *error)
{
    AUTO(torch_file_free) TorchFile torch = {.file = file, .arena = arena};
    return read_object(&torch, error) ? torch.object : NULL;
}

static bool read_count(const Pickle *value, int64_t *count)
{
    *count = value->kind == PICKLE_INTEGER ? value->integer : -1;
    return *count >= 0;
}

static bool is_name(const Pickle *value, PickleKind kind)
{
    return value->kind == kind && strnlen(value->text, MAX_NAME_BYTES) < MAX_NAME_BYTES;
}

/* ("storage", type, key, device, count), and in the old form a view, which is always None. */
static bool read_storage_id(const Pickle *value, StorageId *id)
{
    const Pickle *list = value->kind == PICKLE_PERSISTENT ? value->arguments : NULL;
    if (!pickle_is(list, PICKLE_LIST) || list->count < 5 ||
        !is_name(list->items[1], PICKLE_GLOBAL) || !is_name(list->items[2], PICKLE_STRING) ||
        (list->count > 5 && list->items[5]->kind != PICKLE_NONE)) {
        return false;
    }
    *id = (StorageId){.type = list->items[1]->text, .key = list->items[2]->text};
    return read_count(list->items[4], &id->count);
}

static bool is_storage_type(const char *type, const char *name)
{
    AUTO_FREE char *on_host = string_format("torch.%s", name);
    AUTO_FREE char *on_device = string_format("torch.cuda.%s", name);
    return string_equal(type, on_host) || string_equal(type, on_device);
}

static bool find_dtype(const char *type, DType *dtype)
{
    for (*dtype = DTYPE_F32; *dtype <= DTYPE_F64; ++*dtype) {
        if (is_storage_type(type, torch_storage_name(*dtype))) {
            return true;
        }
    }
    return false;
}

/* 0 if it is unknown. The old form must step over storages that are no weights, too. */
static int32_t element_bytes(const char *type)
{
    DType dtype;
    if (find_dtype(type, &dtype)) {
        return (int32_t)dtype_size(dtype);
    }
    if (is_storage_type(type, "ShortStorage")) {
        return 2;
    }
    return is_storage_type(type, "ByteStorage") || is_storage_type(type, "CharStorage") ||
           is_storage_type(type, "BoolStorage");
}

static TensorStorage *add_storage(TorchFile *torch, TensorTable *table, const char *key)
{
    TensorStorage *storage = arena_allocate(&table->arena, 1, sizeof *storage);
    string_map_set(&torch->keys, key, strlen(key), (int32_t)torch->storages.count);
    array_push(&torch->storages, storage);
    return storage;
}

/* The old form ends with a list of keys, and then each one's count and elements. Only the ids in
 * the object say how wide those are. */
static bool place_old_storages(TorchFile *torch, TensorTable *table, Error *error)
{
    AUTO(string_map_free) StringMap widths = {0};
    for (size_t i = 0; i < torch->storage_ids.count; i++) {
        StorageId id;
        if (read_storage_id(torch->storage_ids.items[i], &id)) {
            string_map_set(&widths, id.key, strlen(id.key), element_bytes(id.type));
        }
    }
    const Pickle *keys = pickle_read(torch->file, &torch->position, torch->arena, NULL, error);
    for (size_t i = 0; keys && i < keys->count; i++) {
        const char *key = keys->items[i]->kind == PICKLE_STRING ? keys->items[i]->text : "";
        int32_t width = string_map_get(&widths, key, strlen(key));
        if (width <= 0) {
            return FAIL(error, "the storage \"%s\" has no known type", key);
        }
        uint64_t count;
        if (!extent_read(torch->file, torch->position, &count, sizeof count, error)) {
            return false;
        }
        torch->position += sizeof count;
        if (count > (torch->file.size - torch->position) / width) {
            return FAIL(error, "cut short");
        }
        add_storage(torch, table, key)->bytes =
            extent_part(torch->file, torch->position, count * width);
        torch->position += count * width;
    }
    return keys;
}

static TensorStorage *find_storage(TorchFile *torch, TensorTable *table, const char *key,
                                   Error *error)
{
    int32_t place = string_map_get(&torch->keys, key, strlen(key));
    if (place >= 0) {
        return torch->storages.items[place];
    }
    const ZipMember *member = torch->root ? find_member(torch, "data/", key) : NULL;
    if (!member) {
        error_set(error, "its storage \"%s\" is missing", key);
        return NULL;
    }
    TensorStorage *storage = add_storage(torch, table, key);
    storage->checksum = member->checksum;
    storage->unverified = torch->has_checksums;
    return zip_locate(&torch->zip, member, &storage->bytes, error) ? storage : NULL;
}

static bool read_counts(const Pickle *list, int64_t *counts)
{
    bool ok = list->kind == PICKLE_LIST && list->count <= SHAPE_MAX_RANK;
    for (size_t i = 0; ok && i < list->count; i++) {
        ok = read_count(list->items[i], &counts[i]);
    }
    return ok;
}

/* Checks that the view stays within `stored` elements, and sets its span. */
static bool measure_view(TensorEntry *entry, int64_t stored, Error *error)
{
    const Shape *shape = &entry->tensor.shape;
    int64_t elements = 1;
    int64_t span = 1;
    bool overflow = false;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t size = shape->sizes[axis];
        int64_t reach;
        entry->strided |= size > 1 && entry->strides[axis] != elements;
        overflow |= __builtin_mul_overflow(MAX(size - 1, 0), entry->strides[axis], &reach);
        overflow |= __builtin_add_overflow(span, reach, &span);
        overflow |= __builtin_mul_overflow(elements, size, &elements);
    }
    if (!overflow && !elements) {
        *entry = (TensorEntry){entry->tensor, entry->path, entry->storage};
        return true;
    }
    if (overflow || span > stored - entry->first || elements > MAX(stored, MAX_REPEATED_ELEMENTS)) {
        AUTO_FREE char *text = shape_text(shape);
        return FAIL(error, "the shape %s does not fit its storage", text);
    }
    entry->span = span;
    return true;
}

static bool is_made_by(const Pickle *value, const char *function, size_t arguments)
{
    return value->kind == PICKLE_OBJECT && string_equal(value->text, function) &&
           value->arguments->count >= arguments && !value->state && !value->count;
}

static bool refuse(const Pickle *value, const char *expected, Error *error)
{
    if (value->kind == PICKLE_OBJECT || value->kind == PICKLE_GLOBAL) {
        return FAIL(error, "not a plain %s: it needs %s, and no code in a file is run", expected,
                    value->text);
    }
    return FAIL(error, "not a %s", expected);
}

static bool read_tensor(TorchFile *torch, TensorTable *table, const Pickle *value,
                        TensorEntry *entry, Error *error)
{
    if (is_made_by(value, "torch._utils._rebuild_parameter", 1)) {
        value = value->arguments->items[0];
    }
    if (!is_made_by(value, "torch._utils._rebuild_tensor_v2", 6)) {
        return refuse(value, "tensor", error);
    }
    /* (storage, offset, sizes, strides, requires_grad, hooks, and perhaps marks) */
    Pickle *const *parts = value->arguments->items;
    if (value->arguments->count > 6 && parts[6]->count) {
        return FAIL(error, "it is a negated or conjugated view");
    }
    StorageId id;
    if (!read_storage_id(parts[0], &id)) {
        return refuse(parts[0], "storage", error);
    }
    if (!find_dtype(id.type, &entry->tensor.dtype)) {
        return FAIL(error, "its type is %s; only f16, bf16, f32, f64, i32 and i64 can be read",
                    id.type);
    }
    if (!read_count(parts[1], &entry->first) || !read_counts(parts[2], entry->tensor.shape.sizes) ||
        !read_counts(parts[3], entry->strides) || parts[2]->count != parts[3]->count) {
        return FAIL(error, "its layout is corrupt, or has more than %d axes", SHAPE_MAX_RANK);
    }
    entry->tensor.shape.rank = (int)parts[2]->count;
    entry->storage = find_storage(torch, table, id.key, error);
    if (!entry->storage) {
        return false;
    }
    if (entry->storage->bytes.size / dtype_size(entry->tensor.dtype) != (uint64_t)id.count) {
        return FAIL(error, "its storage \"%s\" has the wrong size", id.key);
    }
    return measure_view(entry, id.count, error);
}

static bool read_with_storages(TorchFile *torch, TensorTable *table, Error *error)
{
    return read_object(torch, error) && (torch->root || place_old_storages(torch, table, error));
}

bool torch_scan_one(Extent file, TensorTable *table, TensorEntry *entry, Error *error)
{
    if (!torch_recognises(file)) {
        return FAIL(error, "not a tensor of torch.save");
    }
    AUTO(arena_free) Arena arena = {0};
    AUTO(torch_file_free) TorchFile torch = {.file = file, .arena = &arena};
    return read_with_storages(&torch, table, error) &&
           read_tensor(&torch, table, torch.object, entry, error);
}

bool torch_scan(const char *path, Extent file, TensorTable *table, Error *error)
{
    AUTO(arena_free) Arena arena = {0};
    AUTO(torch_file_free) TorchFile torch = {.file = file, .arena = &arena};
    if (!read_with_storages(&torch, table, error)) {
        return false;
    }
    const Pickle *weights = pickle_member(torch.object, "state_dict");
    weights = weights ? weights : pickle_member(torch.object, "model_state_dict");
    const Pickle *model = pickle_member(torch.object, "model"); /* as in ESPnet's snapshots */
    if (!weights && pickle_is(model, PICKLE_DICT)) {
        weights = model;
    }
    weights = weights ? weights : torch.object;
    if (weights->kind != PICKLE_DICT) {
        return refuse(weights, "state dict", error);
    }
    if (weights->count / 2 > MAX_TENSORS) {
        return FAIL(error, "it has more than %d tensors", MAX_TENSORS);
    }
    for (size_t i = 0; i < weights->count; i += 2) {
        const Pickle *name = weights->items[i];
        if (!is_name(name, PICKLE_STRING)) {
            return FAIL(error, "not a state dict: a key is no name of under %d bytes",
                        MAX_NAME_BYTES);
        }
        TensorEntry entry = {.path = path};
        entry.tensor.name = arena_text(&table->arena, name->text);
        if (!read_tensor(&torch, table, weights->items[i + 1], &entry, error)) {
            return FAIL_WITHIN(error, "tensor %s", name->text);
        }
        array_push(&table->entries, entry);
    }
    return true;
}
