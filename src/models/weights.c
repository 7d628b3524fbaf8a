#include "models/weights.h"

#include <math.h>
#include <string.h>

#include "base/string_map.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "models/changes.h"
#include "tensor/exchange.h"

enum { VALUES_PER_PIECE = 1 << 18 };

Shape weights_shape(const Parameter *parameter)
{
    Shape shape = {0};
    while (shape.rank < PARAMETER_MAX_RANK && parameter->spec.shape[shape.rank]) {
        shape.sizes[shape.rank] = parameter->spec.shape[shape.rank];
        shape.rank++;
    }
    return shape;
}

static Shape stored_shape(const Model *model, const Parameter *parameter)
{
    Shape shape = weights_shape(parameter);
    shape.sizes[0] -= parameter->spec.per_token ? model->growth.count : 0;
    return shape;
}

bool weights_check_shape(const StoredTensor *stored, const char *name, Shape expected, Error *error)
{
    if (!stored) {
        return FAIL(error, "the tensor %s is missing", name);
    }
    if (shape_equal(&stored->shape, &expected)) {
        return true;
    }
    AUTO_FREE char *found = shape_text(&stored->shape);
    AUTO_FREE char *wanted = shape_text(&expected);
    return FAIL(error, "the tensor %s has the shape %s, but the configuration makes it %s",
                stored->name, found, wanted);
}

static const StoredTensor *find_alias(const Model *model, const Parameter *parameter)
{
    return parameter->spec.alias ? tensor_file_find(model->weights, parameter->spec.alias) : NULL;
}

static const StoredTensor *find(const Model *model, const Parameter *parameter)
{
    const StoredTensor *stored = tensor_file_find(model->weights, parameter->name);
    const char *prefix = model->optional_prefix;
    if (!stored && prefix && string_starts_with(parameter->name, prefix)) {
        stored = tensor_file_find(model->weights, parameter->name + strlen(prefix));
    }
    return stored ? stored : find_alias(model, parameter);
}

static void note_name(StringMap *known, const StoredTensor *stored)
{
    if (stored) {
        string_map_number(known, stored->name, strlen(stored->name));
    }
}

bool weights_check(const Model *model, Error *error)
{
    const Parameters *set = &model->parameters;
    AUTO(string_map_free) StringMap known = {0};
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        const StoredTensor *stored = find(model, parameter);
        const StoredTensor *alias = find_alias(model, parameter);
        Shape shape = stored_shape(model, parameter);
        if (!parameter->block->fresh &&
            (!weights_check_shape(stored, parameter->name, shape, error) ||
             (alias && !weights_check_shape(alias, alias->name, shape, error)))) {
            return false;
        }
        note_name(&known, stored);
        note_name(&known, alias);
    }
    for (size_t i = 0; i < model->companions.count; i++) {
        const StoredTensor *wanted = &model->companions.items[i].stored;
        if (!weights_check_shape(tensor_file_find(model->weights, wanted->name), wanted->name,
                                 wanted->shape, error)) {
            return false;
        }
        note_name(&known, wanted);
    }
    for (size_t i = 0; i < tensor_file_count(model->weights); i++) {
        const char *name = tensor_file_at(model->weights, i)->name;
        if (string_map_get(&known, name, strlen(name)) < 0) {
            return FAIL(error, "the tensor %s has no place in the model that is configured", name);
        }
    }
    return true;
}

float *weights_read(const TensorFile *file, const StoredTensor *stored, Error *error)
{
    size_t count = shape_elements(&stored->shape);
    AUTO_FREE float *values = allocate(count, sizeof *values);
    if (!tensor_file_read(file, stored, values, error)) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) {
            error_set(error, "the tensor %s holds NaN or infinity", stored->name);
            return NULL;
        }
    }
    return TAKE(values);
}

static bool check_tie(const Model *model, const StoredTensor *other, const Parameter *parameter,
                      const float *values, Error *error)
{
    if (!other || other == find(model, parameter)) {
        return true;
    }
    AUTO_FREE float *twin = weights_read(model->weights, other, error);
    return twin && (memcmp((const void *)twin, values,
                           tensor_elements(&parameter->tensor) * sizeof *twin) == 0 ||
                    FAIL(error, "the configuration ties %s to %s, but they differ", other->name,
                         parameter->name));
}

static bool check_ties(const Model *model, const Parameter *parameter, const float *values,
                       Error *error)
{
    bool ok = check_tie(model, find_alias(model, parameter), parameter, values, error);
    for (size_t i = 0; ok && i < model->companions.count; i++) {
        const Companion *companion = &model->companions.items[i];
        ok = companion->twin != parameter ||
             check_tie(model, tensor_file_find(model->weights, companion->stored.name), parameter,
                       values, error);
    }
    return ok;
}

/* A new token starts as the mean of the old ones. So does its logit, which therefore never wins. */
static float *grow(float *values, const Parameter *parameter, Growth growth)
{
    size_t count = tensor_elements(&parameter->tensor);
    size_t width = count / parameter->spec.shape[0];
    values = reallocate(values, count, sizeof *values);
    float *added = values + growth.at * width;
    size_t following = count - (growth.at + growth.count) * width;
    memmove(added + growth.count * width, added, following * sizeof *values);
    for (size_t col = 0; col < width; col++) {
        double sum = 0;
        for (int row = 0; row < growth.at; row++) {
            sum += values[row * width + col];
        }
        for (int row = 0; row < growth.count; row++) {
            added[row * width + col] = (float)(sum / growth.at);
        }
    }
    return values;
}

static DType own_type(const StoredTensor *stored)
{
    return stored && dtype_size(stored->dtype) == sizeof(uint16_t) ? stored->dtype : DTYPE_F32;
}

static void round_to(DType dtype, float *values, size_t count)
{
    uint16_t halves[1024];
    for (size_t first = 0; dtype != DTYPE_F32 && first < count; first += COUNT_OF(halves)) {
        size_t some = MIN(count - first, COUNT_OF(halves));
        dtype_dither(dtype, values + first, halves, some, first);
        dtype_to_f32(dtype, halves, values + first, some);
    }
}

static bool is_changed(const Model *model, const Parameter *parameter)
{
    return changes_replace(&model->changes, parameter) || changes_adapt(&model->changes, parameter);
}

/* The caller frees the values. */
static float *read_changed(const Model *model, const Parameter *parameter, Error *error)
{
    const Changes *changes = &model->changes;
    Shape shape = stored_shape(model, parameter);
    if (changes_replace(changes, parameter) || parameter->in_adapter) {
        return changes_read(changes, parameter->name, shape, error);
    }
    AUTO_FREE float *values = weights_read(model->weights, find(model, parameter), error);
    bool ok = values && check_ties(model, parameter, values, error) &&
              (changes->resumed || !changes_adapt(changes, parameter) ||
               changes_merge(changes, parameter, shape, values, error));
    return ok ? TAKE(values) : NULL;
}

float *weights_fetch(const Model *model, const Parameter *parameter, Error *error)
{
    float *values = read_changed(model, parameter, error);
    /* A checkpoint must give the very model that was published from it. */
    if (values && !model->changes.resumed && is_changed(model, parameter)) {
        Shape shape = stored_shape(model, parameter);
        round_to(own_type(find(model, parameter)), values, shape_elements(&shape));
    }
    bool grows = values && parameter->spec.per_token && model->growth.count > 0;
    return grows ? grow(values, parameter, model->growth) : values;
}

bool weights_load(Model *model, Error *error)
{
    const Parameters *set = &model->parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        bool fresh = parameter->block->fresh || (parameter->in_adapter && !model->changes.resumed);
        if (fresh || parameter_own(parameter).count == 0) {
            continue;
        }
        AUTO_FREE float *values = weights_fetch(model, parameter, error);
        if (!values) {
            return false;
        }
        parameter_store(parameter, NULL, values);
    }
    return true;
}

void weights_keep_types(Model *model)
{
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        Parameter *parameter = model->parameters.list.items[i];
        parameter->saved_as = own_type(find(model, parameter));
    }
}

DType weights_saved_type(const Model *model)
{
    const Parameters *set = &model->parameters;
    DType dtype = set->list.items[0]->saved_as;
    for (size_t i = 1; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        dtype = parameter->in_adapter || parameter->saved_as == dtype ? dtype : DTYPE_F32;
    }
    return dtype;
}

static void *read_companion(const TensorFile *file, const StoredTensor *wanted, Error *error)
{
    const StoredTensor *stored = tensor_file_find(file, wanted->name);
    if (!weights_check_shape(stored, wanted->name, wanted->shape, error)) {
        return NULL;
    }
    if (wanted->dtype == DTYPE_F32) {
        return weights_read(file, stored, error);
    }
    size_t count = shape_elements(&stored->shape);
    AUTO_FREE int64_t *integers = allocate(count, sizeof *integers);
    if (stored->dtype == DTYPE_I64) {
        return tensor_file_read_raw(file, stored, integers, error) ? TAKE(integers) : NULL;
    }
    /* Scripts that average or shrink a model convert its counters too. */
    AUTO_FREE float *reals = allocate(count, sizeof *reals);
    bool ok = tensor_file_read(file, stored, reals, error);
    for (size_t i = 0; i < count; i++) {
        integers[i] = fabsf(reals[i]) < 1e18f ? (int64_t)reals[i] : 0;
    }
    return ok ? TAKE(integers) : NULL;
}

void *weights_add_companion(Model *model, const char *name, Shape shape, DType dtype, Error *error)
{
    Companion companion = {{string_copy(name), shape, dtype}};
    companion.values = model->weights ? read_companion(model->weights, &companion.stored, error)
                                      : allocate(shape_elements(&shape), dtype_size(dtype));
    array_push(&model->companions, companion);
    return companion.values;
}

bool weights_add_counters(Model *model, Error *error)
{
    const Parameters *set = &model->parameters;
    const Tensor *weight = NULL;
    for (size_t i = 0; i < set->list.count; i++) {
        const char *name = set->list.items[i]->name;
        weight = string_ends_with(name, ".weight") ? &set->list.items[i]->tensor : weight;
        if (string_ends_with(name, ".running_var")) {
            int stem = (int)(strrchr(name, '.') - name);
            AUTO_FREE char *counter = string_format("%.*s.num_batches_tracked", stem, name);
            if (!weights_add_companion(model, counter, (Shape){0}, DTYPE_I64, error)) {
                return false;
            }
            model->companions.items[model->companions.count - 1].counted = weight;
        }
    }
    return true;
}

void weights_add_twin(Model *model, const char *name, const Parameter *parameter)
{
    StoredTensor stored = {string_copy(name), weights_shape(parameter), DTYPE_F32};
    array_push(&model->companions, (Companion){stored, .twin = parameter});
}

/* `first` is the place of the values in their tensor. */
static void write_as(DType dtype, const float *values, size_t count, size_t first, Output *output)
{
    if (dtype == DTYPE_F32) {
        output_write(output, values, count * sizeof *values);
        return;
    }
    uint16_t halves[8192];
    for (size_t done = 0; done < count; done += COUNT_OF(halves)) {
        size_t some = MIN(count - done, COUNT_OF(halves));
        dtype_dither(dtype, values + done, halves, some, first + done);
        output_write(output, halves, some * sizeof *halves);
    }
}

/* In pieces, because a run saves when its memory is at the peak. Without `from`, it writes zeros.
 */
static void write_from_device(const Parameter *parameter, const void *from, DType dtype,
                              Output *output)
{
    const Tensor *tensor = &parameter->tensor;
    Device *device = parameter->block->set->device;
    int piece_rows = MIN(CEIL_DIV(VALUES_PER_PIECE, tensor->cols), tensor->rows);
    AUTO_FREE float *values = allocate((size_t)piece_rows * tensor->cols, sizeof *values);
    Matrix all = {(void *)from, tensor->rows, tensor->cols, tensor->cols, tensor->dtype};
    for (int first = 0; first < tensor->rows; first += piece_rows) {
        Matrix piece = matrix_rows(all, first, MIN(piece_rows, tensor->rows - first));
        size_t count = (size_t)piece.rows * piece.cols;
        if (piece.dtype != DTYPE_F32) {
            device_download(device, values, piece.data, count * dtype_size(piece.dtype));
            output_write(output, values, count * dtype_size(piece.dtype));
            continue;
        }
        if (from) {
            parameter_download(device, parameter, values, piece.data, piece.rows);
        }
        write_as(dtype, values, count, (size_t)first * piece.cols, output);
    }
}

void weights_write_values(const Parameter *parameter, const float *from, Output *output)
{
    write_from_device(parameter, from, DTYPE_F32, output);
}

/* A block that could not be gathered has failed the graph. */
static void write_loaded(const Parameter *parameter, DType dtype, Output *output)
{
    exchange_borrow(parameter->block->set->exchange, parameter->block);
    if (parameter->tensor.data) {
        write_from_device(parameter, parameter->tensor.data, dtype, output);
    }
}

static bool write_from_file(const Model *model, const Parameter *parameter, Output *output,
                            Error *error)
{
    const StoredTensor *stored = find(model, parameter);
    size_t count = tensor_elements(&parameter->tensor);
    if (stored->dtype == parameter->saved_as && !is_changed(model, parameter)) {
        AUTO_FREE void *bytes = allocate(count, dtype_size(stored->dtype));
        if (!tensor_file_read_raw(model->weights, stored, bytes, error)) {
            return false;
        }
        output_write(output, bytes, count * dtype_size(stored->dtype));
        return true;
    }
    AUTO_FREE float *values = read_changed(model, parameter, error);
    if (values) {
        write_as(parameter->saved_as, values, count, 0, output);
    }
    return values != NULL;
}

static void write_parameter(const Model *model, const Parameter *parameter, Output *output)
{
    const Parameters *set = &model->parameters;
    Error cause;
    if (set->supply) {
        AUTO_FREE float *values = set->supply(set->supplier, parameter);
        size_t count = values ? tensor_elements(&parameter->tensor) : 0;
        write_as(parameter->saved_as, values, count, 0, output);
    } else if (!set->device) {
        if (!output_has_failed(output) && !write_from_file(model, parameter, output, &cause)) {
            output_fail(output, &cause);
        }
    } else if (model->saves_apart && parameter->tensor.trains) {
        write_from_device(parameter, NULL, parameter->saved_as, output);
    } else {
        write_loaded(parameter, parameter->saved_as, output);
    }
}

/* Counts past the adapters. */
static const Parameter *listed_parameter(const Parameters *set, size_t index)
{
    size_t place = 0;
    for (; index > 0; index--) {
        place += set->list.items[place]->adapter.up ? 3 : 1;
    }
    return set->list.items[place];
}

ModelTensors weights_list(const Model *model)
{
    const Parameters *set = &model->parameters;
    ModelTensors tensors = {
        model, allocate(2 * set->list.count + model->companions.count, sizeof(StoredTensor))};
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (!parameter->in_adapter) {
            tensors.list[tensors.count++] =
                (StoredTensor){parameter->name, weights_shape(parameter), parameter->saved_as};
        }
    }
    tensors.parameter_count = tensors.count;
    for (size_t i = 0; i < model->companions.count; i++) {
        const Companion *companion = &model->companions.items[i];
        StoredTensor stored = companion->stored;
        stored.dtype = companion->twin ? companion->twin->saved_as : stored.dtype;
        tensors.list[tensors.count++] = stored;
    }
    for (size_t i = 0; i < tensors.parameter_count; i++) {
        const StoredTensor *own = &tensors.list[i];
        const char *alias = listed_parameter(set, i)->spec.alias;
        if (alias) {
            tensors.list[tensors.count++] = (StoredTensor){alias, own->shape, own->dtype, own};
        }
    }
    return tensors;
}

void weights_write(void *tensors, size_t index, Output *output)
{
    const ModelTensors *all = tensors;
    const Model *model = all->model;
    index = all->list[index].tied_to ? (size_t)(all->list[index].tied_to - all->list) : index;
    if (index < all->parameter_count) {
        write_parameter(model, listed_parameter(&model->parameters, index), output);
        return;
    }
    const Companion *companion = &model->companions.items[index - all->parameter_count];
    if (companion->twin) {
        write_parameter(model, companion->twin, output);
    } else if (trains(companion->counted)) {
        int64_t passes = *(const int64_t *)companion->values + model->passes;
        output_write(output, &passes, sizeof passes);
    } else {
        const StoredTensor *stored = &companion->stored;
        output_write(output, companion->values,
                     shape_elements(&stored->shape) * dtype_size(stored->dtype));
    }
}

bool weights_save(const Model *model, const char *path, Error *error)
{
    ModelTensors tensors = weights_list(model);
    AUTO_FREE StoredTensor *list = tensors.list;
    return safetensors_write(path, list, tensors.parameter_count, weights_write, &tensors, error);
}

static void write_trained(void *parameters, size_t index, Output *output)
{
    write_loaded(((const Parameter **)parameters)[index], DTYPE_F32, output);
}

bool weights_save_trained(const Parameters *parameters, const char *path, Error *error)
{
    AUTO_FREE const Parameter **trained = allocate(parameters->list.count, sizeof(Parameter *));
    AUTO_FREE StoredTensor *tensors = allocate(parameters->list.count, sizeof *tensors);
    size_t count = 0;
    for (size_t i = 0; i < parameters->list.count; i++) {
        const Parameter *parameter = parameters->list.items[i];
        if (parameter->tensor.trains) {
            trained[count] = parameter;
            tensors[count++] = (StoredTensor){parameter->name, weights_shape(parameter), DTYPE_F32};
        }
    }
    return safetensors_write(path, tensors, count, write_trained, (void *)trained, error);
}

bool weights_save_for_torch(const Model *model, const char *path, Error *error)
{
    ModelTensors tensors = weights_list(model);
    AUTO_FREE StoredTensor *list = tensors.list;
    AUTO(torch_writer_free) TorchWriter writer = {0};
    Output *output =
        torch_writer_prepare(&writer, list, tensors.count, error) ? output_open(path, error) : NULL;
    if (output && !torch_write(&writer, output, weights_write, &tensors, error)) {
        output_abandon(output);
        return false;
    }
    return output && output_commit(output, error);
}
