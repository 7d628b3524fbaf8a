#include "ops/movement.h"

#include "tensor/tape.h"

Matrix by_band(Matrix matrix, int bands)
{
    if (bands <= 1) {
        return matrix;
    }
    int cols = matrix.cols / bands;
    return (Matrix){matrix.data, matrix.rows * bands, cols, cols, matrix.dtype};
}

void put_matrix(Graph *g, Gradient target, Matrix value)
{
    if (target.matrix.data) {
        AddArgs args = {target.add ? target.matrix : (Matrix){0}, value, target.matrix, 1};
        LAUNCH(g, add, &args);
    }
}

typedef struct GatherOp {
    Tensor *x;
    int bands;
    Tensor *y;
    int taps;
    int count; /* of sources */
    const int32_t *sources;
    const int32_t *device_sources;
} GatherOp;

static void gather_forward(Graph *g, const void *state)
{
    const GatherOp *op = state;
    GatherRowsArgs args = {.x = by_band(matrix_of(op->x), op->bands),
                           .y = {by_band(matrix_of(op->y), op->taps)},
                           .count = op->count,
                           .sources = op->device_sources};
    LAUNCH(g, gather_rows, &args);
}

/* Lists the readers of each row of x, by a counting sort, so that its gradient has one owner. */
static void gather_backward(Graph *g, const void *state)
{
    const GatherOp *op = state;
    int rows = op->x->rows * op->bands;
    AUTO_FREE int32_t *places = allocate(rows, sizeof *places);
    for (int i = 0; i < op->count; i++) {
        if (op->sources[i] >= 0) {
            places[op->sources[i]]++;
        }
    }
    Gradient dx = gradient_target(g, op->x);
    dx.matrix = by_band(dx.matrix, op->bands);
    AUTO_FREE int32_t *targets = allocate(rows, sizeof *targets);
    AUTO_FREE int32_t *starts = allocate((size_t)rows + 1, sizeof *starts);
    int count = 0;
    for (int row = 0; row < rows; row++) {
        /* A row that nobody read needs its zeros only if the gradient is being overwritten. */
        if (places[row] > 0 || !dx.add) {
            targets[count] = row;
            starts[count + 1] = starts[count] + places[row];
            places[row] = starts[count++];
        }
    }
    AUTO_FREE int32_t *readers = allocate(starts[count], sizeof *readers);
    for (int i = 0; i < op->count; i++) {
        if (op->sources[i] >= 0) {
            readers[places[op->sources[i]]++] = i;
        }
    }
    GatherRowsArgs args = {.x = by_band(gradient_of(op->y), op->taps), .y = dx, .count = count};
    args.targets = graph_constant(g, targets, count * sizeof *targets);
    args.starts = graph_constant(g, starts, (count + 1) * sizeof *starts);
    args.sources = graph_constant(g, readers, starts[count] * sizeof *readers);
    LAUNCH(g, gather_rows, &args);
}

static bool all_below(const int32_t *indices, int count, int limit)
{
    for (int i = 0; i < count; i++) {
        if (indices[i] >= limit) {
            return false;
        }
    }
    return true;
}

Tensor *gather_patches(Graph *g, Tensor *x, int bands, const int32_t *sources, int count, int taps)
{
    Tensor *y = tensor_new_as(g, x->dtype, count, taps * (x->cols / bands));
    GatherOp op = {x, bands, y, taps, count * taps};
    REQUIRE(g, bands == 1 || (x->cols % bands == 0 && x->stride == x->cols));
    REQUIRE(g, all_below(sources, op.count, x->rows * bands));
    op.device_sources = graph_constant(g, sources, op.count * sizeof *sources);
    gather_forward(g, &op);

    if (g->recording && trains(x)) {
        op.sources = arena_copy(&g->arena, sources, op.count * sizeof *sources);
        Node *node = tape_record(g, op.y, gather_backward, &op, sizeof op);
        if (op.count > x->rows * bands) { /* then x is the smaller one to keep */
            node_save(node, x);
            node_offer_remake(node, gather_forward);
        }
    }
    return op.y;
}

Tensor *gather_rows(Graph *g, Tensor *x, const int32_t *sources, int count)
{
    if (!x->parameter || x->dtype == DTYPE_F32) {
        return gather_patches(g, x, 1, sources, count, 1);
    }
    REQUIRE(g, !trains(x) && all_below(sources, count, x->rows));
    Tensor *y = tensor_new(g, count, x->cols);
    WidenArgs args = {matrix_of(x), matrix_of(y),
                      graph_constant(g, sources, count * sizeof *sources)};
    LAUNCH(g, widen, &args);
    return y;
}

Tensor *gather_fixed_rows(Graph *g, Tensor *x, const int32_t *sources, int count)
{
    bool recording = g->recording;
    g->recording = false;
    Tensor *y = gather_rows(g, x, sources, count);
    g->recording = recording;
    return y;
}

void store_rows(Graph *g, Tensor *store, const int32_t *targets, const Tensor *x)
{
    REQUIRE(g, !g->recording && store->cols == x->cols && all_below(targets, x->rows, store->rows));
    AUTO_FREE int32_t *sources = allocate(x->rows, sizeof *sources);
    for (int i = 0; i < x->rows; i++) {
        sources[i] = i;
    }
    GatherRowsArgs args = {.x = matrix_of(x), .y = {matrix_of(store)}, .count = x->rows};
    args.targets = graph_constant(g, targets, x->rows * sizeof *targets);
    args.sources = graph_constant(g, sources, x->rows * sizeof *sources);
    LAUNCH(g, gather_rows, &args);
}
