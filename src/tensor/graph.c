#include "tensor/graph.h"

#include <stdio.h>
#include <string.h>

#include "base/variadic.h"

#define TOTALS_BYTES (GRAPH_TOTALS * sizeof(double))

Graph *graph_new(Device *device)
{
    Graph *g = allocate(1, sizeof *g);
    g->device = device;
    g->totals = graph_take(g, TOTALS_BYTES);
    graph_zero(g, g->totals, TOTALS_BYTES);
    return g;
}

void graph_free(Graph *g)
{
    if (!g) {
        return;
    }
    graph_reset(g);
    pool_return(g->device->pool, g->totals);
    free(g->tensors.items);
    free(g->scoped.items);
    free(g->tape.items);
    free(g);
}

void graph_reset(Graph *g)
{
    for (size_t i = 0; i < g->tensors.count; i++) {
        pool_return(g->device->pool, g->tensors.items[i]->data);
        pool_return(g->device->pool, g->tensors.items[i]->gradient);
    }
    size_t lists = (g->tensors.count + g->tape.count) * sizeof(void *);
    g->host_peak = MAX(g->host_peak, g->arena.bytes + lists);
    g->tensors.count = 0;
    g->scoped.count = 0;
    g->tape.count = 0;
    g->site = 0;
    arena_free(&g->arena);
}

void graph_fail(Graph *g, const char *format, ...)
{
    if (g->failed) {
        return;
    }
    g->failed = true;
    FORMAT_VARIADIC(g->error.message, sizeof g->error.message, format);
}

bool graph_check(const Graph *g, Error *error)
{
    if (g->failed) {
        *error = g->error;
    }
    return device_check(g->device, error) && !g->failed;
}

bool launch_begin(Graph *g, const char *op, const char *kernel)
{
    if (g->failed || g->device->rehearsing) {
        return false;
    }
    profile_begin(g->device->profile, op, kernel);
    return true;
}

void launch_end(Graph *g, const GemmArgs *product)
{
    profile_end(g->device->profile);
    if (product) {
        graph_credit(g, 2.0 * product->c.rows * product->c.cols * gemm_depth(product));
    }
    ranks_poll(g->ranks);
}

void graph_credit(Graph *g, double flops)
{
    if (!g->failed && !g->device->rehearsing && !g->replaying) {
        g->flops += flops;
        profile_credit(g->device->profile, flops);
    }
}

bool graph_in_step(Graph *g)
{
    g->failed = g->failed || !device_check(g->device, &g->error);
    return !g->failed && !g->device->rehearsing;
}

void *graph_take(Graph *g, size_t bytes)
{
    void *memory = g->failed ? NULL : pool_take(g->device->pool, bytes);
    if (!memory) {
        graph_fail(g, "out of memory on %s: %zu MiB are in use and %zu MiB more were needed",
                   g->device->backend.description, pool_bytes_in_use(g->device->pool) >> 20,
                   CEIL_DIV(bytes, (size_t)1 << 20));
    }
    return memory;
}

void graph_zero(Graph *g, void *memory, size_t bytes)
{
    if (!g->failed) {
        device_zero(g->device, memory, bytes);
    }
}

static void upload(Graph *g, void *to, const void *from, size_t bytes)
{
    if (!g->failed) {
        device_upload(g->device, to, from, bytes);
    }
}

void graph_download(Graph *g, void *to, const void *from, size_t bytes)
{
    if (g->failed) {
        memset(to, 0, bytes);
    } else {
        device_download(g->device, to, from, bytes);
        g->failed = !device_check(g->device, &g->error);
    }
}

void graph_collect(Graph *g, double totals[GRAPH_TOTALS])
{
    graph_download(g, totals, g->totals, TOTALS_BYTES);
    graph_zero(g, g->totals, TOTALS_BYTES);
}

static Tensor *adopt(Graph *g, size_t bytes, bool scoped)
{
    Tensor *tensor = arena_allocate(&g->arena, 1, sizeof *tensor);
    tensor->data = graph_take(g, bytes);
    tensor->in_scope = true;
    array_push(&g->tensors, tensor);
    if (scoped) {
        array_push(&g->scoped, tensor);
    }
    return tensor;
}

Tensor *tensor_new_as(Graph *g, DType dtype, int rows, int cols)
{
    Tensor *tensor = adopt(g, (size_t)rows * (size_t)cols * dtype_size(dtype), true);
    tensor->rows = rows;
    tensor->cols = cols;
    tensor->stride = cols;
    tensor->dtype = dtype;
    return tensor;
}

Tensor *tensor_new(Graph *g, int rows, int cols)
{
    return tensor_new_as(g, DTYPE_F32, rows, cols);
}

DType branch_type(const Graph *g)
{
    return g->device->backend.precision;
}

Tensor *tensor_hold(Graph *g, int rows, int cols)
{
    size_t bytes = (size_t)rows * (size_t)cols * sizeof(float);
    Tensor *tensor = allocate(1, sizeof *tensor);
    *tensor = (Tensor){graph_take(g, bytes), rows, cols, cols, DTYPE_F32};
    graph_zero(g, tensor->data, bytes);
    return tensor;
}

void tensor_release(Graph *g, Tensor *tensor)
{
    if (tensor) {
        pool_return(g->device->pool, tensor->data);
        free(tensor);
    }
}

void tensor_write(Graph *g, Tensor *tensor, int first, int count, const float *values)
{
    REQUIRE(g, first + count <= tensor->rows && tensor->stride == tensor->cols);
    REQUIRE(g, tensor->dtype == DTYPE_F32);
    size_t bytes = (size_t)count * (size_t)tensor->cols * sizeof *values;
    upload(g, matrix_rows(matrix_of(tensor), first, count).data, values, bytes);
}

void *graph_scratch(Graph *g, size_t bytes)
{
    return adopt(g, bytes, true)->data;
}

static const void *copy_table(Graph *g, const void *table, size_t bytes, bool scoped)
{
    void *copy = adopt(g, bytes, scoped)->data;
    upload(g, copy, table, bytes);
    return copy;
}

const void *graph_constant(Graph *g, const void *table, size_t bytes)
{
    return copy_table(g, table, bytes, !g->recording);
}

const void *graph_lasting_constant(Graph *g, const void *table, size_t bytes)
{
    return copy_table(g, table, bytes, false);
}

Scope scope_open(Graph *g)
{
    return (Scope){g->scoped.count};
}

Tensor *scope_close(Graph *g, Scope scope, Tensor *result)
{
    size_t kept = scope.start;
    for (size_t i = scope.start; i < g->scoped.count; i++) {
        Tensor *tensor = g->scoped.items[i];
        if (tensor == result) {
            g->scoped.items[kept++] = tensor;
        } else {
            tensor->in_scope = false;
            tensor_free_if_unused(g, tensor);
        }
    }
    g->scoped.count = kept;
    return result;
}

void tensor_free_if_unused(Graph *g, Tensor *tensor)
{
    if (!tensor->parameter && !tensor->in_scope && (tensor->saves == 0 || tensor->maker)) {
        pool_return(g->device->pool, TAKE(tensor->data));
    }
}
