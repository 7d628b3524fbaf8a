/* torch's distributed checkpoints. The pickle .metadata has each tensor's shape, and says where in
 * the ranks' .distcp files its pieces lie. Each piece is a whole file of torch.save. */
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/string_map.h"
#include "formats/confined.h"
#include "formats/pickle.h"
#include "formats/tensor_table.h"

/* MindSpeed-MM and most others save {"model": ..., "optimizer": ...}, which torch flattens. */
static const char PREFIX[] = "model.";

/* Every two pieces of a tensor are compared. */
enum { MAX_PIECES = 4096 };

typedef struct Scan {
    char *folder;
    TensorTable *table;
    size_t first;     /* of this checkpoint's entries in the table */
    StringMap places; /* from a tensor's name to its entry, counted from that */
    Strings *paths;
    StringMap files;  /* from a file's name to its place in `paths` */
    const char *open; /* the path of `file`, or NULL */
    Extent file;
} Scan;

static void close_file(Scan *scan)
{
    if (TAKE(scan->open)) {
        close(scan->file.descriptor);
    }
}

static void scan_free(Scan *scan)
{
    close_file(scan);
    free(scan->folder);
    string_map_free(&scan->places);
    string_map_free(&scan->files);
}

static const Pickle *attribute(const Pickle *object, const char *name, PickleKind kind)
{
    const Pickle *value = pickle_member(object ? object->state : NULL, name);
    return pickle_is(value, kind) ? value : NULL;
}

/* A torch.Size, which is made from a tuple. */
static bool read_size(const Pickle *size, Shape *shape)
{
    const Pickle *list = size && size->arguments->count == 1 ? size->arguments->items[0] : NULL;
    if (!pickle_is(list, PICKLE_LIST) || list->count > SHAPE_MAX_RANK) {
        return false;
    }
    shape->rank = (int)list->count;
    for (int axis = 0; axis < shape->rank; axis++) {
        const Pickle *count = list->items[axis];
        if (count->kind != PICKLE_INTEGER || count->integer < 0) {
            return false;
        }
        shape->sizes[axis] = count->integer;
    }
    return true;
}

static bool is_countable(const Shape *shape)
{
    int64_t bytes = sizeof(double);
    bool overflow = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        overflow |= __builtin_mul_overflow(bytes, MAX(shape->sizes[axis], 1), &bytes);
    }
    return !overflow;
}

/* The tensor's name within the model, or NULL. */
static const char *name_in_model(const Pickle *key)
{
    bool named = pickle_is(key, PICKLE_STRING) && string_starts_with(key->text, PREFIX) &&
                 strnlen(key->text, MAX_NAME_BYTES) < MAX_NAME_BYTES;
    return named ? key->text + strlen(PREFIX) : NULL;
}

static bool declare_tensors(Scan *scan, const char *path, const Pickle *tensors, Error *error)
{
    TensorTable *table = scan->table;
    for (size_t i = 0; i < tensors->count; i += 2) {
        const char *name = name_in_model(tensors->items[i]);
        const Pickle *facts = tensors->items[i + 1];
        if (!name || (facts->kind == PICKLE_OBJECT &&
                      string_ends_with(facts->text, ".BytesStorageMetadata"))) {
            continue;
        }
        TensorEntry entry = {.path = path, .in_pieces = true};
        if (!read_size(attribute(facts, "size", PICKLE_OBJECT), &entry.tensor.shape) ||
            !is_countable(&entry.tensor.shape)) {
            return FAIL(error, "tensor %s: its shape is corrupt, or has more than %d axes", name,
                        SHAPE_MAX_RANK);
        }
        if (scan->places.count == MAX_TENSORS) {
            return FAIL(error, "it has more than %d tensors", MAX_TENSORS);
        }
        size_t place = string_map_number(&scan->places, name, strlen(name));
        if (scan->first + place != table->entries.count) {
            return FAIL(error, "it lists tensor %s twice", name);
        }
        entry.tensor.name = arena_text(&table->arena, name);
        array_push(&table->entries, entry);
    }
    return scan->places.count > 0 ||
           FAIL(error, "it has no tensors whose names begin with \"%s\"", PREFIX);
}

/* A large job writes more files than a process may keep open. */
static bool open_file(Scan *scan, const char *name, Error *error)
{
    if (!path_is_confined(name)) {
        return FAIL(error, "the file \"%s\" is not within the checkpoint's folder", name);
    }
    int32_t place = string_map_get(&scan->files, name, strlen(name));
    if (place < 0) {
        place = (int32_t)scan->paths->count;
        string_map_set(&scan->files, name, strlen(name), place);
        array_push(scan->paths, path_join(scan->folder, name));
    }
    const char *path = scan->paths->items[place];
    if (path != scan->open) {
        close_file(scan);
        scan->open = extent_open(path, &scan->file, error) ? path : NULL;
    }
    return scan->open != NULL;
}

static bool read_piece(Scan *scan, const Pickle *storage, TensorEntry *part, Error *error)
{
    const Pickle *name = attribute(storage, "relative_path", PICKLE_STRING);
    const Pickle *offset = attribute(storage, "offset", PICKLE_INTEGER);
    const Pickle *length = attribute(storage, "length", PICKLE_INTEGER);
    const Pickle *transforms = attribute(storage, "transform_descriptors", PICKLE_LIST);
    if (!name || !offset || !length || offset->integer < 0 || length->integer < 0) {
        return FAIL(error, "the place of a piece is corrupt");
    }
    if (transforms && transforms->count) {
        return FAIL(error, "it is compressed or otherwise encoded, which is not supported");
    }
    if (!open_file(scan, name->text, error)) {
        return false;
    }
    if (!extent_holds(scan->file, offset->integer, length->integer)) {
        return FAIL(error, "%s is cut short", scan->open);
    }
    part->path = scan->open;
    Extent bytes = extent_part(scan->file, offset->integer, length->integer);
    return torch_scan_one(bytes, scan->table, part, error) || FAIL_WITHIN(error, "%s", scan->open);
}

static bool lies_within(const TensorPiece *piece, const Shape *whole)
{
    const Shape *shape = &piece->part.tensor.shape;
    bool within = shape->rank == whole->rank && piece->corner.rank == whole->rank;
    for (int axis = 0; within && axis < whole->rank; axis++) {
        within = piece->corner.sizes[axis] <= whole->sizes[axis] - shape->sizes[axis];
    }
    return within;
}

static bool overlap(const TensorPiece *a, const TensorPiece *b)
{
    bool meet = true;
    for (int axis = 0; meet && axis < a->corner.rank; axis++) {
        int64_t distance = b->corner.sizes[axis] - a->corner.sizes[axis];
        meet = distance < a->part.tensor.shape.sizes[axis] &&
               -distance < b->part.tensor.shape.sizes[axis];
    }
    return meet;
}

static bool add_piece(Scan *scan, TensorEntry *entry, const Pickle *index, const Pickle *storage,
                      Error *error)
{
    TensorPiece *piece = arena_allocate(&scan->table->arena, 1, sizeof *piece);
    if (!read_piece(scan, storage, &piece->part, error)) {
        return false;
    }
    /* A rank's share of a short tensor may be empty. */
    if (shape_elements(&piece->part.tensor.shape) == 0) {
        return true;
    }
    if (!read_size(attribute(index, "offset", PICKLE_OBJECT), &piece->corner) ||
        !lies_within(piece, &entry->tensor.shape)) {
        return FAIL(error, "a piece in %s does not lie within its shape", piece->part.path);
    }
    if (entry->pieces && piece->part.tensor.dtype != entry->tensor.dtype) {
        return FAIL(error, "its pieces are of several types");
    }
    size_t count = 1;
    for (const TensorPiece *other = entry->pieces; other; other = other->next) {
        if (overlap(piece, other)) {
            return FAIL(error, "its pieces overlap");
        }
        if (++count > MAX_PIECES) {
            return FAIL(error, "it has more than %d pieces", MAX_PIECES);
        }
    }
    piece->next = entry->pieces;
    entry->pieces = piece;
    entry->tensor.dtype = piece->part.tensor.dtype;
    return true;
}

static bool add_pieces(Scan *scan, const Pickle *storages, Error *error)
{
    for (size_t i = 0; i < storages->count; i += 2) {
        const Pickle *index = storages->items[i];
        const char *name = name_in_model(attribute(index, "fqn", PICKLE_STRING));
        int32_t place = name ? string_map_get(&scan->places, name, strlen(name)) : -1;
        if (place >= 0 && !add_piece(scan, &scan->table->entries.items[scan->first + place], index,
                                     storages->items[i + 1], error)) {
            return FAIL_WITHIN(error, "tensor %s", name);
        }
    }
    return true;
}

/* The pieces lie within it and apart, so it is enough to count. */
static bool check_whole(const TensorEntry *entry, Error *error)
{
    size_t held = 0;
    for (const TensorPiece *piece = entry->pieces; piece; piece = piece->next) {
        held += shape_elements(&piece->part.tensor.shape);
    }
    size_t elements = shape_elements(&entry->tensor.shape);
    return held == elements || FAIL(error, "tensor %s: only %zu of its %zu elements are stored",
                                    entry->tensor.name, held, elements);
}

bool dcp_scan(const char *path, Extent metadata, TensorTable *table, Strings *paths, Error *error)
{
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(metadata, &(uint64_t){0}, &arena, NULL, error);
    if (!root) {
        return false;
    }
    const Pickle *tensors = attribute(root, "state_dict_metadata", PICKLE_DICT);
    const Pickle *storages = attribute(root, "storage_data", PICKLE_DICT);
    if (!tensors || !storages) {
        return FAIL(error, "not the metadata of torch's distributed checkpoint");
    }
    AUTO(scan_free)
    Scan scan = {
        .folder = path_parent(path), .table = table, .first = table->entries.count, .paths = paths};
    bool ok = declare_tensors(&scan, path, tensors, error) && add_pieces(&scan, storages, error);
    for (size_t i = scan.first; ok && i < table->entries.count; i++) {
        ok = check_whole(&table->entries.items[i], error);
    }
    return ok;
}
