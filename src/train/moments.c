#include "train/moments.h"

#include <string.h>

#include "base/string_map.h"
#include "formats/safetensors.h"
#include "models/weights.h"

enum { VALUES_PER_PIECE = 1 << 18 };

static const Shape ONE_NUMBER = {1, {1}};

typedef struct Piece {
    const Moment *moment;
    Portion portion;
} Piece;

typedef struct Saving {
    Device *device;
    ARRAY(Piece) pieces;
    ARRAY(StoredTensor) tensors;
    Strings names;
} Saving;

static bool is_whole(Piece piece)
{
    return !piece.moment->one_number &&
           piece.portion.count == tensor_elements(&piece.moment->parameter->tensor);
}

static void write_piece(void *context, size_t index, Output *output)
{
    const Saving *saving = context;
    Piece piece = saving->pieces.items[index];
    const float *from = piece.moment->buffer + piece.portion.offset;
    if (is_whole(piece)) {
        weights_write_values(piece.moment->parameter, from, output);
        return;
    }
    AUTO_FREE float *values = reallocate(NULL, VALUES_PER_PIECE, sizeof *values);
    for (size_t done = 0; done < piece.portion.count; done += VALUES_PER_PIECE) {
        size_t bytes = MIN(piece.portion.count - done, (size_t)VALUES_PER_PIECE) * sizeof *values;
        device_download(saving->device, values, from + done, bytes);
        output_write(output, values, bytes);
    }
}

static void add_share(Saving *saving, const Moment *moment)
{
    Piece piece = {moment, parameter_share(moment->parameter)};
    if (piece.portion.count == 0 || (moment->one_number && piece.portion.first > 0)) {
        return;
    }
    StoredTensor tensor = {moment->name, weights_shape(moment->parameter), DTYPE_F32};
    if (moment->one_number) {
        piece.portion = (Portion){.count = 1};
        tensor.shape = ONE_NUMBER;
    } else if (!is_whole(piece)) {
        char *name = string_format("%s@%zu", moment->name, piece.portion.first);
        array_push(&saving->names, name);
        tensor = (StoredTensor){name, {1, {(int64_t)piece.portion.count}}, DTYPE_F32};
    }
    array_push(&saving->pieces, piece);
    array_push(&saving->tensors, tensor);
}

bool moments_save(const Optimizer *optimizer, const char *path, Error *error)
{
    Saving saving = {optimizer->parameters->device};
    for (size_t i = 0; i < optimizer->moments.count; i++) {
        add_share(&saving, &optimizer->moments.items[i]);
    }
    bool ok = safetensors_write(path, saving.tensors.items, saving.tensors.count, write_piece,
                                &saving, error);
    free(saving.pieces.items);
    free(saving.tensors.items);
    strings_free(&saving.names);
    return ok;
}

typedef struct Loading {
    const Optimizer *optimizer;
    StringMap numbers; /* of the moments, by their names */
    size_t *found;     /* how many of each one's own elements */
} Loading;

static Portion own_part(const Moment *moment)
{
    return moment->one_number ? (Portion){.count = 1} : parameter_own(moment->parameter);
}

static bool load_tensor(Loading *loading, const TensorFile *file, const StoredTensor *stored,
                        Error *error)
{
    size_t length = strcspn(stored->name, "@");
    int32_t number = string_map_get(&loading->numbers, stored->name, length);
    int64_t first = 0;
    if (number < 0 || (stored->name[length] &&
                       (!parse_integer(stored->name + length + 1, &first) || first < 0))) {
        return FAIL(error, "the tensor %s is no moment of a trained parameter", stored->name);
    }
    const Moment *moment = &loading->optimizer->moments.items[number];
    bool in_our_layout = stored->name[length] || moment->one_number;
    Shape shape = moment->one_number ? ONE_NUMBER : weights_shape(moment->parameter);
    if (!stored->name[length] && !weights_check_shape(stored, moment->name, shape, error)) {
        return false;
    }
    Portion own = own_part(moment);
    size_t begin = MAX(own.first, (size_t)first);
    size_t end = MIN(own.first + own.count, (size_t)first + shape_elements(&stored->shape));
    if (begin >= end) {
        return true;
    }
    AUTO_FREE float *values = weights_read(file, stored, error);
    if (values && in_our_layout) {
        device_upload(loading->optimizer->parameters->device,
                      moment->buffer + own.offset + (begin - own.first), values + (begin - first),
                      (end - begin) * sizeof *values);
    } else if (values) {
        parameter_store(moment->parameter, moment->buffer, values);
    }
    loading->found[number] += end - begin;
    return values != NULL;
}

static bool load_file(Loading *loading, const char *path, Error *error)
{
    TensorFile *file = tensor_file_open(path, error);
    if (!file) {
        return false;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < tensor_file_count(file); i++) {
        ok = load_tensor(loading, file, tensor_file_at(file, i), error) ||
             FAIL_WITHIN(error, "%s", path);
    }
    tensor_file_close(file);
    return ok;
}

bool moments_load(Optimizer *optimizer, const Strings *paths, Error *error)
{
    const Moment *moments = optimizer->moments.items;
    size_t count = optimizer->moments.count;
    Loading loading = {optimizer, .found = allocate(count, sizeof(size_t))};
    for (size_t i = 0; i < count; i++) {
        string_map_number(&loading.numbers, moments[i].name, strlen(moments[i].name));
    }
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        ok = load_file(&loading, paths->items[i], error);
    }
    for (size_t i = 0; ok && i < count; i++) {
        ok = loading.found[i] == own_part(&moments[i]).count ||
             FAIL(error, "the tensor %s is missing from the optimiser's files, or not in them once",
                  moments[i].name);
    }
    string_map_free(&loading.numbers);
    free(loading.found);
    return ok;
}
