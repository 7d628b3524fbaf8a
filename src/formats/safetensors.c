/* A safetensors file is the length of a JSON header, the header, and the tensors end to end. */
#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "formats/json.h"
#include "formats/tensor_table.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 };

static const char METADATA[] = "__metadata__";
static const char *const TYPE_NAMES[] = {
    [DTYPE_F32] = "F32", [DTYPE_BF16] = "BF16", [DTYPE_F16] = "F16"};

/* Says what a file is instead, judging by its first bytes. */
static const char *describe_stranger(const char *start)
{
    if (string_starts_with(start, "version https://git-lfs")) {
        return "a Git LFS pointer, not the weights; run \"git lfs pull\" in that folder";
    }
    return start[0] == '<' ? "a web page, not the weights"
                           : "not a safetensors file, nor one of torch's";
}

static json_object *read_header(Extent file, uint64_t *data_start, Error *error)
{
    char start[32] = {0};
    if (!extent_read(file, 0, start, MIN(file.size, sizeof start - 1), error)) {
        return NULL;
    }
    uint64_t length;
    memcpy(&length, start, LENGTH_BYTES);
    if (file.size > LENGTH_BYTES ? start[LENGTH_BYTES] != '{' : length > MAX_HEADER_BYTES) {
        error_set(error, "%s", describe_stranger(start));
        return NULL;
    }
    if (length > MAX_HEADER_BYTES) {
        error_set(error, "its header claims %" PRIu64 " bytes, and the limit is %d", length,
                  MAX_HEADER_BYTES);
        return NULL;
    }
    *data_start = LENGTH_BYTES + length;
    if (*data_start > file.size) {
        error_set(error, "cut short: its %" PRIu64 " bytes end within the header", file.size);
        return NULL;
    }
    AUTO_FREE char *text = allocate(length, 1);
    if (!extent_read(file, LENGTH_BYTES, text, length, error)) {
        return NULL;
    }
    json_object *header = json_parse(text, length, error);
    if (!header) {
        error_prefix(error, "corrupt header");
    }
    return header;
}

/* Reads a list of at most `limit` sizes and returns their number, or -1. */
static int read_sizes(json_object *list, int64_t *sizes, size_t limit)
{
    if (!json_object_is_type(list, json_type_array) || json_object_array_length(list) > limit) {
        return -1;
    }
    int count = (int)json_object_array_length(list);
    for (int i = 0; i < count; i++) {
        json_object *item = json_object_array_get_idx(list, i);
        sizes[i] = json_object_get_int64(item);
        if (!json_object_is_type(item, json_type_int) || sizes[i] < 0) {
            return -1;
        }
    }
    return count;
}

static bool read_dtype(json_object *description, DType *dtype, Error *error)
{
    const char *name = "missing";
    if (!json_get_string(description, "dtype", &name, error)) {
        return false;
    }
    for (*dtype = DTYPE_F32; *dtype < COUNT_OF(TYPE_NAMES); ++*dtype) {
        if (string_equal(name, TYPE_NAMES[*dtype])) {
            return true;
        }
    }
    return FAIL(error, "its dtype is %s; only F32, F16 and BF16 can be read", name);
}

static bool read_description(json_object *description, Extent data, TensorEntry *entry,
                             Error *error)
{
    Shape *shape = &entry->tensor.shape;
    if (!read_dtype(description, &entry->tensor.dtype, error)) {
        return false;
    }
    shape->rank = read_sizes(json_member(description, "shape"), shape->sizes, SHAPE_MAX_RANK);
    if (shape->rank < 0) {
        return FAIL(error, "\"shape\" must be a list of at most %d sizes", SHAPE_MAX_RANK);
    }
    int64_t range[2];
    if (read_sizes(json_member(description, "data_offsets"), range, 2) != 2) {
        return FAIL(error, "\"data_offsets\" must be a start and an end");
    }
    int64_t bytes = (int64_t)dtype_size(entry->tensor.dtype);
    bool overflow = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        overflow |= __builtin_mul_overflow(bytes, shape->sizes[axis], &bytes);
    }
    if (overflow || bytes != range[1] - range[0]) {
        AUTO_FREE char *text = shape_text(shape);
        return FAIL(error, "the shape %s does not match its %" PRId64 " bytes", text,
                    range[1] - range[0]);
    }
    entry->storage->bytes = extent_part(data, range[0], bytes);
    entry->span = (int64_t)shape_elements(shape);
    return true;
}

static int by_position(const void *first, const void *second)
{
    Extent a = ((const TensorEntry *)first)->storage->bytes;
    Extent b = ((const TensorEntry *)second)->storage->bytes;
    if (a.start != b.start) {
        return a.start < b.start ? -1 : 1;
    }
    return (a.size > b.size) - (a.size < b.size);
}

static bool check_layout(TensorEntry *entries, size_t count, uint64_t data_start,
                         uint64_t file_bytes, Error *error)
{
    qsort(entries, count, sizeof *entries, by_position);
    uint64_t end = data_start;
    for (size_t i = 0; i < count; i++) {
        Extent bytes = entries[i].storage->bytes;
        if (bytes.start != end) {
            return FAIL(error, "corrupt header: tensor %s %s", entries[i].tensor.name,
                        bytes.start < end ? "overlaps another" : "follows a gap");
        }
        end += bytes.size;
    }
    if (end != file_bytes) {
        return FAIL(error, "%s: it has %" PRIu64 " bytes, and its header describes %" PRIu64,
                    end > file_bytes ? "cut short" : "too long", file_bytes, end);
    }
    return true;
}

bool safetensors_scan(const char *path, Extent file, TensorTable *table, Error *error)
{
    uint64_t data_start;
    AUTO_JSON json_object *header = read_header(file, &data_start, error);
    if (!header) {
        return false;
    }
    if (json_object_object_length(header) > MAX_TENSORS) {
        return FAIL(error, "it has more than %d tensors", MAX_TENSORS);
    }
    Extent data = extent_part(file, data_start, file.size - data_start);
    size_t first = table->entries.count;
    json_object_iter member;
    json_object_object_foreachC (header, member) {
        if (string_equal(member.key, METADATA)) {
            continue;
        }
        TensorEntry entry = {.path = path};
        entry.storage = arena_allocate(&table->arena, 1, sizeof *entry.storage);
        entry.tensor.name = arena_text(&table->arena, member.key);
        if (!read_description(member.val, data, &entry, error)) {
            return FAIL_WITHIN(error, "tensor %s", member.key);
        }
        array_push(&table->entries, entry);
    }
    return check_layout(table->entries.items + first, table->entries.count - first, data.start,
                        data.start + data.size, error);
}

static json_object *new_sizes(const int64_t *sizes, int count)
{
    json_object *list = json_object_new_array();
    for (int i = 0; i < count; i++) {
        json_object_array_add(list, json_object_new_int64(sizes[i]));
    }
    return list;
}

static bool compose_header(const StoredTensor *tensors, size_t count, Buffer *text, Error *error)
{
    AUTO_JSON json_object *header = json_object_new_object();
    json_object *metadata = json_object_new_object();
    json_set_string(metadata, "format", "pt");
    json_object_object_add(header, METADATA, metadata);
    int64_t range[2] = {0, 0};
    for (size_t i = 0; i < count; i++) {
        const Shape *shape = &tensors[i].shape;
        if (json_member(header, tensors[i].name)) {
            return FAIL(error, "the name %s is used twice", tensors[i].name);
        }
        range[0] = range[1];
        range[1] += (int64_t)(shape_elements(shape) * dtype_size(tensors[i].dtype));
        json_object *description = json_object_new_object();
        json_set_string(description, "dtype", TYPE_NAMES[tensors[i].dtype]);
        json_object_object_add(description, "shape", new_sizes(shape->sizes, shape->rank));
        json_object_object_add(description, "data_offsets", new_sizes(range, 2));
        json_object_object_add(header, tensors[i].name, description);
    }
    buffer_append_string(text,
                         json_object_to_json_string_ext(header, JSON_C_TO_STRING_NOSLASHESCAPE));
    /* Readers that map the file need the data aligned. */
    while (text->length % LENGTH_BYTES) {
        buffer_append_string(text, " ");
    }
    return true;
}

bool safetensors_write(const char *path, const StoredTensor *tensors, size_t count,
                       TensorValues *write, void *context, Error *error)
{
    AUTO(buffer_free) Buffer header = {0};
    if (!compose_header(tensors, count, &header, error)) {
        return FAIL_WITHIN(error, "cannot write %s", path);
    }
    Output *output = output_open(path, error);
    if (!output) {
        return false;
    }
    uint64_t length = header.length;
    output_write(output, &length, sizeof length);
    output_write(output, header.data, header.length);
    for (size_t i = 0; i < count; i++) {
        write(context, i, output);
    }
    return output_commit(output, error);
}
