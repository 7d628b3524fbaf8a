#include "formats/torch_file.h"

#include <string.h>

/* The zip holds the pickle, each tensor's own storage, and then these. */
static const struct {
    const char *name;
    const char *text;
} NOTES[] = {{"byteorder", "little"}, {"version", "3\n"}};

typedef struct Source {
    const TorchWriter *writer;
    TensorValues *write;
    void *context;
} Source;

static void put(Buffer *pickle, PickleCode code)
{
    buffer_append(pickle, &(uint8_t){code}, 1);
}

static void put_integer(Buffer *pickle, int64_t number)
{
    put(pickle, CODE_LONG1);
    buffer_append(pickle, &(uint8_t){sizeof number}, 1);
    buffer_append(pickle, &number, sizeof number);
}

static void put_integers(Buffer *pickle, const int64_t *numbers, int count)
{
    put(pickle, CODE_MARK);
    for (int i = 0; i < count; i++) {
        put_integer(pickle, numbers[i]);
    }
    put(pickle, CODE_TUPLE);
}

static void put_string(Buffer *pickle, const char *text)
{
    uint32_t length = strlen(text);
    put(pickle, CODE_BINUNICODE);
    buffer_append(pickle, &length, sizeof length);
    buffer_append_string(pickle, text);
}

static void put_global(Buffer *pickle, const char *module, const char *name)
{
    put(pickle, CODE_GLOBAL);
    buffer_printf(pickle, "%s\n%s\n", module, name);
}

static void put_ordered_dict(Buffer *pickle)
{
    put_global(pickle, "collections", "OrderedDict");
    put(pickle, CODE_EMPTY_TUPLE);
    put(pickle, CODE_REDUCE);
}

static void put_storage(Buffer *pickle, const StoredTensor *tensor, const char *key)
{
    put(pickle, CODE_MARK);
    put_string(pickle, "storage");
    put_global(pickle, "torch", torch_storage_name(tensor->dtype));
    put_string(pickle, key);
    put_string(pickle, "cpu");
    put_integer(pickle, (int64_t)shape_elements(&tensor->shape));
    put(pickle, CODE_TUPLE);
    put(pickle, CODE_BINPERSID);
}

static void put_tensor(Buffer *pickle, const StoredTensor *tensor, const char *key)
{
    const Shape *shape = &tensor->shape;
    int64_t strides[SHAPE_MAX_RANK] = {0};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= MAX(shape->sizes[axis], 1);
    }
    put_global(pickle, "torch._utils", "_rebuild_tensor_v2");
    put(pickle, CODE_MARK);
    put_storage(pickle, tensor, key);
    put_integer(pickle, 0);
    put_integers(pickle, shape->sizes, shape->rank);
    put_integers(pickle, strides, shape->rank);
    put(pickle, CODE_NEWFALSE); /* requires_grad */
    put_ordered_dict(pickle);   /* hooks */
    put(pickle, CODE_TUPLE);
    put(pickle, CODE_REDUCE);
}

static void add_member(TorchWriter *writer, const char *folder, const char *name, uint64_t size)
{
    AUTO_FREE char *path = string_format("archive/%s%s", folder, name);
    ZipMember member = {arena_text(&writer->names, path), size};
    array_push(&writer->members, member);
}

bool torch_writer_prepare(TorchWriter *writer, const StoredTensor *tensors, size_t count,
                          Error *error)
{
    Buffer *pickle = &writer->pickle;
    AUTO(string_map_free) StringMap names = {0};
    add_member(writer, "", "data.pkl", 0);
    put(pickle, CODE_PROTO);
    buffer_append(pickle, &(uint8_t){2}, 1);
    put_ordered_dict(pickle);
    for (size_t i = 0; i < count; i++) {
        const StoredTensor *tensor = &tensors[i];
        if ((size_t)string_map_number(&names, tensor->name, strlen(tensor->name)) != i) {
            return FAIL(error, "the name %s is used twice", tensor->name);
        }
        AUTO_FREE char *key =
            string_format("%td", (tensor->tied_to ? tensor->tied_to : tensor) - tensors);
        put_string(pickle, tensor->name);
        put_tensor(pickle, tensor, key);
        put(pickle, CODE_SETITEM);
        if (!tensor->tied_to) {
            add_member(writer, "data/", key,
                       shape_elements(&tensor->shape) * dtype_size(tensor->dtype));
            array_push(&writer->stored, i);
        }
    }
    put(pickle, CODE_STOP);
    writer->members.items[0].size = pickle->length;
    for (size_t i = 0; i < COUNT_OF(NOTES); i++) {
        add_member(writer, "", NOTES[i].name, strlen(NOTES[i].text));
    }
    writer->size = zip_measure(&writer->members);
    return true;
}

void torch_writer_free(TorchWriter *writer)
{
    buffer_free(&writer->pickle);
    free(writer->members.items);
    free(writer->stored.items);
    arena_free(&writer->names);
    *writer = (TorchWriter){0};
}

static void write_member(void *context, size_t index, Output *output)
{
    const Source *source = context;
    const TorchWriter *writer = source->writer;
    if (index == 0) {
        output_write(output, writer->pickle.data, writer->pickle.length);
    } else if (index <= writer->stored.count) {
        source->write(source->context, writer->stored.items[index - 1], output);
    } else {
        const char *text = NOTES[index - writer->stored.count - 1].text;
        output_write(output, text, strlen(text));
    }
}

bool torch_write(TorchWriter *writer, Output *output, TensorValues *write, void *context,
                 Error *error)
{
    Source source = {writer, write, context};
    return zip_write(output, &writer->members, write_member, &source, error);
}
