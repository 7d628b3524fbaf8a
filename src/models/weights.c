#include "models/weights.h"

#include <math.h>
#include <string.h>

#include "base/string_map.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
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

bool weights_load(Model *model, Error *error)
{
    const Parameters *set = &model->parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (parameter->block->fresh || parameter_own(parameter).count == 0) {
            continue;
        }
        AUTO_FREE float *values = weights_read(model->weights, find(model, parameter), error);
        if (!values || !check_ties(model, parameter, values, error)) {
            return false;
        }
        if (parameter->spec.per_token && model->growth.count > 0) {
            values = grow(values, parameter, model->growth);
        }
        parameter_store(parameter, NULL, values);
    }
    return true;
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

/* In pieces, because a run saves when its memory is at the peak. */
void weights_write_values(const Parameter *parameter, const float *from, Output *output)
{
    const Tensor *tensor = &parameter->tensor;
    int piece_rows = CEIL_DIV(VALUES_PER_PIECE, tensor->cols);
    AUTO_FREE float *values = reallocate(NULL, (size_t)piece_rows * tensor->cols, sizeof *values);
    for (int first = 0; first < tensor->rows; first += piece_rows) {
        int rows = MIN(piece_rows, tensor->rows - first);
        parameter_download(parameter->block->set->device, parameter, values,
                           from + (size_t)first * tensor->cols, rows);
        output_write(output, values, (size_t)rows * tensor->cols * sizeof *values);
    }
}

/* A block that could not be gathered has failed the graph. */
static void write_parameter(const Parameter *parameter, Output *output)
{
    exchange_borrow(parameter->block->set->exchange, parameter->block);
    if (parameter->tensor.data) {
        weights_write_values(parameter, parameter->tensor.data, output);
    }
}

static void write_listed(void *parameters, size_t index, Output *output)
{
    write_parameter(((const Parameters *)parameters)->list.items[index], output);
}

bool weights_save(const Parameters *parameters, const char *path, Error *error)
{
    size_t count = parameters->list.count;
    AUTO_FREE StoredTensor *tensors = allocate(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++) {
        const Parameter *parameter = parameters->list.items[i];
        tensors[i] = (StoredTensor){parameter->name, weights_shape(parameter), DTYPE_F32};
    }
    return safetensors_write(path, tensors, count, write_listed, (void *)parameters, error);
}

ModelTensors weights_list(const Model *model)
{
    const Parameters *set = &model->parameters;
    ModelTensors tensors = {
        model, allocate(2 * set->list.count + model->companions.count, sizeof(StoredTensor))};
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        tensors.list[tensors.count++] =
            (StoredTensor){parameter->name, weights_shape(parameter), DTYPE_F32};
    }
    for (size_t i = 0; i < model->companions.count; i++) {
        tensors.list[tensors.count++] = model->companions.items[i].stored;
    }
    for (size_t i = 0; i < set->list.count; i++) {
        if (set->list.items[i]->spec.alias) {
            tensors.list[tensors.count++] = (StoredTensor){
                set->list.items[i]->spec.alias, tensors.list[i].shape, DTYPE_F32, &tensors.list[i]};
        }
    }
    return tensors;
}

void weights_write(void *tensors, size_t index, Output *output)
{
    const Model *model = ((const ModelTensors *)tensors)->model;
    const Parameters *set = &model->parameters;
    const StoredTensor *list = ((const ModelTensors *)tensors)->list;
    index = list[index].tied_to ? (size_t)(list[index].tied_to - list) : index;
    const Companion *companion =
        index < set->list.count ? NULL : &model->companions.items[index - set->list.count];
    if (!companion || companion->twin) {
        write_parameter(companion ? companion->twin : set->list.items[index], output);
    } else if (trains(companion->counted)) {
        int64_t passes = *(const int64_t *)companion->values + model->passes;
        output_write(output, &passes, sizeof passes);
    } else {
        const StoredTensor *stored = &companion->stored;
        output_write(output, companion->values,
                     shape_elements(&stored->shape) * dtype_size(stored->dtype));
    }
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
