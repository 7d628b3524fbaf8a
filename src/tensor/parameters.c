#include "tensor/parameters.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/strings.h"
#include "base/variadic.h"
#include "tensor/exchange.h"

#define ALIGNED(count) ROUND_UP(count, POOL_ALIGNMENT / sizeof(float))

void parameters_release(Parameters *set)
{
    if (!set->device) {
        return;
    }
    parameters_drop_gradients(set);
    exchange_free(TAKE(set->exchange));
    for (size_t i = 0; i < set->blocks.count; i++) {
        Block *block = set->blocks.items[i];
        for (Role role = 0; role < ROLE_COUNT; role++) {
            pool_return(set->device->pool, block->weights[role].own);
            block->weights[role] = (Flat){0};
        }
        block->trains = false;
        block_point_tensors(block);
    }
    set->device = NULL;
}

void parameters_free(Parameters *set)
{
    parameters_release(set);
    for (size_t i = 0; i < set->list.count; i++) {
        free(set->list.items[i]->name);
        free(set->list.items[i]);
    }
    for (size_t i = 0; i < set->blocks.count; i++) {
        free(set->blocks.items[i]);
    }
    free(set->list.items);
    free(set->blocks.items);
    *set = (Parameters){0};
}

Block *block_declare(Parameters *set)
{
    Block *block = allocate(1, sizeof *block);
    *block = (Block){set, (int)set->blocks.count, set->list.count};
    array_push(&set->blocks, block);
    return block;
}

Block *layer_declare(Parameters *set)
{
    Block *block = block_declare(set);
    block->passing = true;
    return block;
}

/* Takes the name over. */
static Parameter *add_parameter(Block *block, size_t place, ParameterSpec spec, char *name)
{
    int rows = spec.shape[1] ? spec.shape[0] : 1;
    int cols = spec.shape[1] ? 1 : MAX(spec.shape[0], 1);
    for (int axis = 1; axis < PARAMETER_MAX_RANK && spec.shape[axis]; axis++) {
        cols *= spec.shape[axis];
    }
    Parameter *parameter = allocate(1, sizeof *parameter);
    parameter->name = name;
    parameter->spec = spec;
    parameter->block = block;
    parameter->tensor = (Tensor){.rows = rows,
                                 .cols = cols,
                                 .stride = cols,
                                 .dtype = DTYPE_F32,
                                 .trains = !spec.fixed,
                                 .parameter = parameter};
    Parameters *set = block->set;
    array_push(&set->list, parameter);
    for (size_t i = set->list.count - 1; i > place; i--) {
        set->list.items[i] = set->list.items[i - 1];
    }
    set->list.items[place] = parameter;
    block->count++;
    for (size_t i = block->index + 1; i < set->blocks.count; i++) {
        set->blocks.items[i]->first++;
    }
    return parameter;
}

Tensor *parameter_declare(Parameters *set, ParameterSpec spec, const char *name, ...)
{
    char text[256];
    FORMAT_VARIADIC(text, sizeof text, name);
    Block *block = set->blocks.items[set->blocks.count - 1];
    return &add_parameter(block, set->list.count, spec, string_copy(text))->tensor;
}

char *adapter_name(const Parameter *weight, bool up)
{
    int module = (int)(strlen(weight->name) - strlen("weight"));
    return string_format("%.*slora_%c.weight", module, weight->name, up ? 'B' : 'A');
}

void parameter_adapt(Parameter *weight, int rank, float scale)
{
    Block *block = weight->block;
    size_t place = block->first;
    while (block->set->list.items[place] != weight) {
        place++;
    }
    int inputs = weight->tensor.cols;
    ParameterSpec down_spec = {{rank, inputs},
                               weight->spec.layout,
                               weight->spec.channels,
                               FILL_UNIFORM,
                               (float)sqrt(1.0 / inputs)};
    ParameterSpec up_spec = {{weight->tensor.rows, rank}, .fill = FILL_ZEROS};
    Parameter *down = add_parameter(block, place + 1, down_spec, adapter_name(weight, false));
    Parameter *up = add_parameter(block, place + 2, up_spec, adapter_name(weight, true));
    down->in_adapter = up->in_adapter = true;
    weight->adapter = (Adapter){&down->tensor, &up->tensor, scale};
    weight->tensor.trains = false;
}

void parameter_narrow(Parameter *parameter, DType dtype)
{
    const ParameterSpec *spec = &parameter->spec;
    if ((spec->linear || spec->table) && spec->layout == LAYOUT_PLAIN) {
        parameter->tensor.dtype = dtype;
    }
}

/* Its room in a flat buffer. */
static size_t floats_of(const Parameter *parameter)
{
    return CEIL_DIV(tensor_bytes(&parameter->tensor), sizeof(float));
}

static bool starts_with_parts(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    return length && string_starts_with(name, prefix) &&
           (prefix[length - 1] == '.' || name[length] == '.' || name[length] == '\0');
}

int parameters_freeze(Parameters *set, const char *prefix)
{
    AUTO_FREE char *qualified = string_format("model.%s", prefix);
    int matches = 0;
    for (size_t i = 0; i < set->list.count && prefix[0]; i++) {
        Parameter *parameter = set->list.items[i];
        if (starts_with_parts(parameter->name, prefix) ||
            starts_with_parts(parameter->name, qualified)) {
            parameter->tensor.trains = false;
            matches++;
        }
    }
    return matches;
}

static void lay_out(Block *block)
{
    const Parameters *set = block->set;
    for (size_t i = block->first; i < block->first + block->count; i++) {
        Parameter *parameter = set->list.items[i];
        parameter->role = parameter->tensor.trains    ? ROLE_TRAINED
                          : parameter->spec.statistic ? ROLE_STATISTIC
                                                      : ROLE_FROZEN;
        Flat *flat = &block->weights[parameter->role];
        parameter->offset = flat->count;
        flat->count += ALIGNED(floats_of(parameter));
        block->trains |= parameter->tensor.trains;
    }
    size_t ranks = ranks_count(set->ranks);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Flat *flat = &block->weights[role];
        flat->count = ALIGNED(CEIL_DIV(flat->count, ranks)) * ranks;
        /* Every rank moves the statistics, in the same way. */
        flat->sharded = set->shards > 1 && role != ROLE_STATISTIC && flat->count > 0;
    }
}

void parameters_allocate(Parameters *set, Graph *g)
{
    set->device = g->device;
    set->ranks = g->ranks;
    for (size_t i = 0; i < set->blocks.count; i++) {
        Block *block = set->blocks.items[i];
        lay_out(block);
        for (Role role = 0; role < ROLE_COUNT; role++) {
            Flat *flat = &block->weights[role];
            size_t bytes = block_own_count(block, role) * sizeof(float);
            flat->own = bytes > 0 ? graph_take(g, bytes) : NULL;
            flat->whole = flat->sharded ? NULL : flat->own;
        }
        block_point_tensors(block);
    }
    set->exchange = g->ranks ? exchange_new(g, set) : NULL;
}

size_t block_own_count(const Block *block, Role role)
{
    const Flat *flat = &block->weights[role];
    return flat->sharded ? flat->count / block->set->shards : flat->count;
}

float *block_own_gradients(const Block *block)
{
    return block->weights[ROLE_TRAINED].sharded ? block->own_gradients : block->gradients;
}

void block_point_tensors(const Block *block)
{
    for (size_t i = block->first; i < block->first + block->count; i++) {
        Parameter *parameter = block->set->list.items[i];
        float *whole = block->weights[parameter->role].whole;
        parameter->tensor.data = whole ? whole + parameter->offset : NULL;
    }
}

Portion parameter_share(const Parameter *parameter)
{
    const Flat *flat = &parameter->block->weights[parameter->role];
    const Ranks *ranks = parameter->block->set->ranks;
    size_t each = flat->count / ranks_count(ranks);
    size_t start = each * ranks_own(ranks);
    size_t begin = MAX(start, parameter->offset);
    size_t end = MIN(start + each, parameter->offset + floats_of(parameter));
    if (begin >= end) {
        return (Portion){0};
    }
    return (Portion){begin - parameter->offset, end - begin, flat->sharded ? begin - start : begin};
}

Portion parameter_own(const Parameter *parameter)
{
    return parameter->block->weights[parameter->role].sharded
               ? parameter_share(parameter)
               : (Portion){0, floats_of(parameter), parameter->offset};
}

size_t parameters_count(const Parameters *set, bool only_trained)
{
    size_t count = 0;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (only_trained ? parameter->tensor.trains
                         : !parameter->spec.statistic && !parameter->in_adapter) {
            count += tensor_elements(&parameter->tensor);
        }
    }
    return count;
}

static int input_channels(const Parameter *parameter)
{
    return parameter->spec.channels ? parameter->spec.channels : parameter->spec.shape[1];
}

/* Reads each row as a matrix of `height` rows, and transposes that. */
static void transpose_within_rows(int rows, int cols, int height, const float *from, float *to)
{
    size_t width = cols / height;
    for (size_t start = 0; start < (size_t)rows * cols; start += cols) {
        for (size_t i = 0; i < (size_t)cols; i++) {
            to[start + i % width * height + i / width] = from[start + i];
        }
    }
}

void parameter_store(const Parameter *parameter, float *buffer, const float *values)
{
    const Tensor *tensor = &parameter->tensor;
    AUTO_FREE float *ours = NULL;
    if (parameter->spec.layout == LAYOUT_CHANNELS_LAST) {
        ours = allocate(tensor_elements(tensor), sizeof *ours);
        transpose_within_rows(tensor->rows, tensor->cols, input_channels(parameter), values, ours);
    } else if (tensor->dtype != DTYPE_F32) {
        ours = allocate(floats_of(parameter), sizeof *ours);
        dtype_dither(tensor->dtype, values, (uint16_t *)ours, tensor_elements(tensor), 0);
    }
    const Block *block = parameter->block;
    Portion portion = parameter_own(parameter);
    float *to = (buffer ? buffer : block->weights[parameter->role].own) + portion.offset;
    device_upload(block->set->device, to, (ours ? ours : values) + portion.first,
                  portion.count * sizeof *values);
}

void parameter_download(Device *device, const Parameter *parameter, float *values, const void *from,
                        int rows)
{
    int cols = parameter->tensor.cols;
    size_t count = (size_t)rows * cols;
    if (parameter->spec.layout == LAYOUT_PLAIN) {
        device_download(device, values, from, count * sizeof *values);
        return;
    }
    AUTO_FREE float *ours = allocate(count, sizeof *ours);
    device_download(device, ours, from, count * sizeof *ours);
    transpose_within_rows(rows, cols, cols / input_channels(parameter), ours, values);
}

void block_take_gradients(Block *block, Graph *g)
{
    if (block->trains && !block->gradients) {
        block->gradients = graph_take(g, block->weights[ROLE_TRAINED].count * sizeof(float));
    }
}

float *parameter_gradient_memory(Graph *g, Parameter *parameter)
{
    Block *block = parameter->block;
    block_take_gradients(block, g);
    parameter->reached = true;
    return block->gradients ? block->gradients + parameter->offset : NULL;
}

void parameters_take_gradients(Parameters *set, Graph *g)
{
    for (size_t i = 0; i < set->blocks.count; i++) {
        if (set->shards <= 1 || !set->blocks.items[i]->passing) {
            block_take_gradients(set->blocks.items[i], g);
        }
    }
}

void parameters_drop_gradients(Parameters *set)
{
    for (size_t i = 0; i < set->list.count; i++) {
        set->list.items[i]->tensor.gradient = NULL;
        set->list.items[i]->reached = false;
    }
    for (size_t i = 0; i < set->blocks.count; i++) {
        pool_return(set->device->pool, TAKE(set->blocks.items[i]->gradients));
    }
}
