#include "backends/cases/trial.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backends/cases/guarded.h"
#include "base/variadic.h"
#include "device/poison.h"
#include "device/pool.h"

enum { GUARD_BYTES = 2 * POOL_ALIGNMENT, GUARD = 0xFF };

/* A CPU's workspaces grow with its threads. A GPU's memory costs as soon as it is committed. */
static size_t slab_bytes(const Backend *backend)
{
    return (size_t)(backend->commit ? 16 : 64) << 20;
}

bool trial_open(Trial *trial, const Backend *backend)
{
    *trial = (Trial){.stream = backend->stream, .kernels = &backend->kernels, .backend = backend};
    trial->narrow = backend->precision == DTYPE_BF16;
    trial->slab = backend->reserve(backend->stream, slab_bytes(backend));
    return trial->slab &&
           (!backend->commit || backend->commit(backend->stream, trial->slab, slab_bytes(backend)));
}

void trial_close(Trial *trial)
{
    if (trial->slab) {
        trial->backend->unreserve(trial->stream, trial->slab, slab_bytes(trial->backend));
    }
    arena_free(&trial->host);
    free(trial->buffers.items);
}

void describe(Trial *trial, const char *format, ...)
{
    FORMAT_VARIADIC(trial->title, sizeof trial->title, format);
}

int pick(int *number, int count)
{
    int choice = *number % count;
    *number /= count;
    return choice;
}

Tolerance of_products(int terms)
{
    return (Tolerance){FLT_EPSILON * (4 + 4 * sqrt(terms)), 4 * FLT_EPSILON};
}

/* Completes a buffer whose shape is given, and fills its host copy with guard bytes. */
static Guarded *add_buffer(Trial *trial, Guarded shape)
{
    Guarded *buffer = arena_copy(&trial->host, &shape, sizeof shape);
    buffer->start += GUARD_BYTES;
    buffer->size = buffer->start + buffer->rows * buffer->stride + GUARD_BYTES;
    buffer->device = trial->slab + trial->used;
    trial->used += ROUND_UP(buffer->size, POOL_ALIGNMENT);
    assert(trial->used <= slab_bytes(trial->backend));
    buffer->before = arena_allocate(&trial->host, buffer->size, 1);
    memset(buffer->before, GUARD, buffer->size);
    array_push(&trial->buffers, buffer);
    return buffer;
}

/* Returns the device address of the first row. */
static void *send(Trial *trial, const Guarded *buffer)
{
    trial->backend->upload(trial->stream, buffer->device, buffer->before, buffer->size);
    if (trial->backend->host_memory) {
        /* Guard bytes show a stray write. A sanitizer shows a stray read as well. */
        ASAN_POISON_MEMORY_REGION(buffer->device, buffer->size);
        for (int row = 0; row < buffer->rows; row++) {
            ASAN_UNPOISON_MEMORY_REGION(buffer->device + buffer->start + row * buffer->stride,
                                        buffer->row_bytes);
        }
    }
    return buffer->device + buffer->start;
}

static void write_value(const Trial *trial, DType dtype, unsigned char *bytes, float value)
{
    uint16_t rounded = trial->narrow ? dtype_to_bf16(value) : 0;
    if (dtype == DTYPE_BF16) {
        *(uint16_t *)bytes = rounded;
    } else if (trial->narrow) {
        dtype_to_f32(DTYPE_BF16, &rounded, (float *)bytes, 1);
    } else {
        *(float *)bytes = value;
    }
}

/* A NaN for `spread` leaves the guard bytes in place. */
static Matrix add_matrix(Trial *trial, Guarded shape, int rows, int cols, float spread)
{
    /* Half of all matrices are dense and aligned, as most tensors are. */
    bool awkward = random_below(&trial->random, 2) == 0;
    int stride = cols + (awkward ? 1 + (int)random_below(&trial->random, 19) : 0);
    /* A single row may be taken for a vector of floats. */
    bool narrow = trial->narrow && random_below(&trial->random, 4) > 0 && rows > 1;
    DType dtype = narrow ? trial->backend->precision : DTYPE_F32;
    size_t size = dtype_size(dtype);
    shape.fields = dtype == DTYPE_BF16 ? "b" : "f";
    shape.rows = rows;
    shape.row_bytes = cols * size;
    shape.stride = stride * size;
    shape.start = awkward ? random_below(&trial->random, 16) * size : 0;
    Guarded *buffer = add_buffer(trial, shape);
    /* Philox for every value would take longer than the kernels; this generator will do. */
    uint64_t state = random_bits(&trial->random);
    for (int row = 0; row < rows && !isnan(spread); row++) {
        unsigned char *values = buffer->before + buffer->start + row * buffer->stride;
        for (int col = 0; col < cols; col++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            write_value(trial, dtype, values + col * size,
                        (float)(spread * 0x1p-63 * (int64_t)state));
        }
    }
    return (Matrix){send(trial, buffer), rows, cols, stride, dtype};
}

Matrix input(Trial *trial, int rows, int cols, float spread)
{
    return add_matrix(trial, (Guarded){ROLE_INPUT, "an input"}, rows, cols, spread);
}

Matrix updated(Trial *trial, const char *name, int rows, int cols, float spread, Tolerance within)
{
    return add_matrix(trial, (Guarded){ROLE_OUTPUT, name, .within = within}, rows, cols, spread);
}

Matrix output(Trial *trial, const char *name, int rows, int cols, Tolerance within)
{
    return updated(trial, name, rows, cols, NAN, within);
}

Gradient gradient(Trial *trial, const char *name, int rows, int cols, bool add, Tolerance within)
{
    return (Gradient){updated(trial, name, rows, cols, add ? 1 : NAN, within), add};
}

static char *device_address(Matrix matrix, int row, int col)
{
    return (char *)matrix.data + ((size_t)row * matrix.stride + col) * dtype_size(matrix.dtype);
}

static unsigned char *host_copy(const Trial *trial, const char *address)
{
    size_t i = trial->buffers.count - 1;
    while (trial->buffers.items[i]->device > address) {
        i--;
    }
    const Guarded *buffer = trial->buffers.items[i];
    return buffer->before + (address - buffer->device);
}

float peek(const Trial *trial, Matrix matrix, int row, int col)
{
    float value;
    dtype_to_f32(matrix.dtype, host_copy(trial, device_address(matrix, row, col)), &value, 1);
    return value;
}

void poke(Trial *trial, Matrix matrix, int row, int col, float value)
{
    char *address = device_address(matrix, row, col);
    unsigned char *copy = host_copy(trial, address);
    write_value(trial, matrix.dtype, copy, value);
    trial->backend->upload(trial->stream, address, copy, dtype_size(matrix.dtype));
}

static void *add_flat(Trial *trial, Guarded shape, size_t size, const void *initial)
{
    shape.rows = 1;
    shape.row_bytes = size;
    shape.stride = size;
    Guarded *buffer = add_buffer(trial, shape);
    if (initial) {
        memcpy(buffer->before + buffer->start, initial, size);
    }
    return send(trial, buffer);
}

const void *constant(Trial *trial, const void *bytes, size_t size)
{
    return add_flat(trial, (Guarded){ROLE_INPUT, "an input"}, size, bytes);
}

void *records(Trial *trial, const char *name, const char *fields, int count, const void *initial,
              Tolerance within)
{
    size_t size = 0;
    for (const char *field = fields; *field; field++) {
        size += count * field_size(*field);
    }
    return add_flat(trial, (Guarded){ROLE_OUTPUT, name, fields, within}, size, initial);
}

void *workspace(Trial *trial, size_t size)
{
    return add_flat(trial, (Guarded){ROLE_WORKSPACE, "the workspace"}, size, NULL);
}

Spans spans_of(Trial *trial, const int32_t *lengths, int count, int gap, int *rows)
{
    int32_t *starts = arena_allocate(&trial->host, count, sizeof *starts);
    uint64_t *keys = arena_allocate(&trial->host, count, sizeof *keys);
    Spans spans = {.count = count};
    *rows = 0;
    for (int i = 0; i < count; i++) {
        starts[i] = *rows + gap;
        keys[i] = random_bits(&trial->random);
        *rows = starts[i] + lengths[i];
        spans.longest = MAX(spans.longest, lengths[i]);
    }
    spans.starts = constant(trial, starts, count * sizeof *starts);
    spans.lengths = constant(trial, lengths, count * sizeof *lengths);
    spans.keys = constant(trial, keys, count * sizeof *keys);
    return spans;
}

void trial_run(Trial *trial, Case *run_case, int number)
{
    arena_free(&trial->host);
    trial->buffers.count = 0;
    trial->used = 0;
    trial->random = (Random){.key = number};
    run_case(trial, number);
    if (trial->backend->host_memory) {
        /* A back end that queues its work must have done it while the guards are poisoned. */
        ASAN_UNPOISON_MEMORY_REGION(trial->slab, 1);
        trial->backend->download(trial->stream, &(char){0}, trial->slab, 1);
        ASAN_UNPOISON_MEMORY_REGION(trial->slab, trial->used);
    }
    for (size_t i = 0; i < trial->buffers.count; i++) {
        Guarded *buffer = trial->buffers.items[i];
        buffer->after = arena_allocate(&trial->host, buffer->size, 1);
        trial->backend->download(trial->stream, buffer->after, buffer->device, buffer->size);
    }
}
