#include "ops/attention.h"

#include <math.h>
#include <string.h>

#include "ops/pointwise.h"
#include "ops/slices.h"
#include "tensor/tape.h"

typedef struct AttentionOp {
    Tensor *q;
    KeyValues kv;
    int heads;
    AttentionPattern pattern;
    Dropout dropout;
    RelativePositions positions; /* all NULL in plain attention */
    int most_distance;
    Tensor *y;
    Tensor *log_sums;
    double flops; /* of the forward pass */
} AttentionOp;

static Reach reach_of(AttentionPattern pattern)
{
    return pattern.causal ? (Reach){.chunk = 1, .back = -1, .ahead = 0} : pattern.reach;
}

/* Each key that a query sees takes part in two products, and in a third with relative terms. */
static double count_flops(const AttentionOp *op)
{
    AttentionPattern pattern = op->pattern;
    double pairs = 0;
    for (int i = 0; i < MIN(pattern.queries->count, pattern.keys->count); i++) {
        int keys = pattern.keys->lengths[i];
        for (int position = keys - pattern.queries->lengths[i]; position < keys; position++) {
            KeyRange seen = keys_in_reach(reach_of(pattern), position, keys);
            pairs += seen.end - seen.begin;
        }
    }
    return 2 * pairs * op->q->cols * (op->positions.table ? 3 : 2);
}

static AttentionArgs attention_args(Graph *g, const AttentionOp *op, bool backward)
{
    int head_size = op->q->cols / op->heads;
    AttentionArgs args = {
        .q = matrix_of(op->q),
        .k = matrix_of(op->kv.keys),
        .v = matrix_of(op->kv.values),
        .y = matrix_of(op->y),
        .queries = op->pattern.queries->spans,
        .keys = op->pattern.keys->spans,
        .heads = op->heads,
        .scale = 1 / sqrtf((float)head_size),
        .reach = reach_of(op->pattern),
        .relative = {matrix_of(op->positions.table), op->most_distance,
                     matrix_of(op->positions.content_bias), matrix_of(op->positions.position_bias),
                     op->positions.wraps},
        .dropout = op->dropout,
        .log_sums = data_of(op->log_sums),
    };
    const Backend *backend = &g->device->backend;
    size_t bytes = backend->kernels.attention_workspace(backend->stream, &args, backward);
    args.workspace = graph_scratch(g, bytes);
    return args;
}

static void attention_backward(Graph *g, const void *state)
{
    const AttentionOp *op = state;
    AttentionBackwardArgs args = {.dy = gradient_of(op->y)};
    args.dq = gradient_target(g, op->q);
    args.dk = gradient_target(g, op->kv.keys);
    args.dv = gradient_target(g, op->kv.values);
    args.dtable = gradient_target(g, op->positions.table);
    args.dcontent_bias = gradient_target(g, op->positions.content_bias);
    args.dposition_bias = gradient_target(g, op->positions.position_bias);
    args.forward = attention_args(g, op, true);
    LAUNCH(g, attention_backward, &args);
    int gradients = trains(op->q) + trains(op->kv.keys) + trains(op->kv.values);
    graph_credit(g, op->flops * (gradients + 1) / 2);
}

static bool every_query_has_keys(AttentionPattern pattern)
{
    bool limited = reach_of(pattern).chunk > 0;
    for (int i = 0; i < pattern.queries->count; i++) {
        if (pattern.keys->lengths[i] < (limited ? pattern.queries->lengths[i] : 1)) {
            return false;
        }
    }
    return true;
}

static bool heads_fit(int width, int key_width, int heads)
{
    bool grouped = 0 < key_width && key_width < width && width % key_width == 0 &&
                   heads % (width / key_width) == 0;
    return width % heads == 0 && (key_width == width || grouped);
}

static void record_attention(Graph *g, const AttentionOp *op)
{
    KeyValues kv = op->kv;
    RelativePositions positions = op->positions;
    REQUIRE(g, op->pattern.keys->packed && op->pattern.keys->rows == kv.keys->rows);
    REQUIRE(g, op->q != kv.keys && op->q != kv.values && kv.keys != kv.values);
    REQUIRE(g, !positions.table ||
                   (positions.content_bias->parameter && positions.position_bias->parameter));
    Node *node = tape_record(g, op->y, attention_backward, op, sizeof *op);
    node_save(node, op->q);
    node_save(node, kv.keys);
    node_save(node, kv.values);
    node_save(node, positions.table);
    node_save(node, op->y);
    node_save(node, op->log_sums);
}

static Tensor *run_attention(Graph *g, AttentionOp op)
{
    Tensor *q = op.q;
    KeyValues kv = op.kv;
    AttentionPattern pattern = op.pattern;
    int heads = op.heads;
    REQUIRE(g, heads_fit(q->cols, kv.keys->cols, heads) && kv.values->cols == kv.keys->cols);
    REQUIRE(g, pattern.queries->packed && pattern.queries->rows == q->rows);
    REQUIRE(g, pattern.keys->rows <= kv.keys->rows && kv.values->rows == kv.keys->rows);
    REQUIRE(g, pattern.causal ? pattern.reach.chunk == 0 : pattern.reach.chunk >= 0);
    REQUIRE(g, pattern.keys->count == pattern.queries->count && every_query_has_keys(pattern));
    bool recorded =
        g->recording &&
        (trains(q) || trains(kv.keys) || trains(kv.values) || trains(op.positions.table) ||
         trains(op.positions.content_bias) || trains(op.positions.position_bias));

    Scope scope = scope_open(g);
    op.y = tensor_new_as(g, q->dtype, q->rows, q->cols);
    op.log_sums = recorded ? tensor_new(g, q->rows, heads) : NULL;
    AttentionArgs args = attention_args(g, &op, false);
    LAUNCH(g, attention, &args);
    op.flops = count_flops(&op);
    graph_credit(g, op.flops);
    if (recorded) {
        record_attention(g, &op);
    }
    return scope_close(g, scope, op.y);
}

Tensor *attention(Graph *g, Tensor *q, KeyValues kv, int heads, AttentionPattern pattern,
                  float dropout_rate)
{
    return run_attention(g, (AttentionOp){q, kv, heads, pattern, next_dropout(g, dropout_rate)});
}

Distances attention_distances(AttentionPattern pattern)
{
    /* The last query of any sequence meets its own key. */
    int most = 0;
    int least = 0;
    for (int i = 0; i < MIN(pattern.queries->count, pattern.keys->count); i++) {
        int keys = pattern.keys->lengths[i];
        for (int position = keys - pattern.queries->lengths[i]; position < keys; position++) {
            KeyRange seen = keys_in_reach(reach_of(pattern), position, keys);
            most = MAX(most, position - seen.begin);
            least = MIN(least, position - (seen.end - 1));
        }
    }
    return (Distances){most, most - least + 1};
}

static bool has_shape(const Tensor *tensor, int rows, int cols)
{
    return tensor->rows == rows && tensor->cols == cols;
}

static bool is_square(AttentionPattern pattern)
{
    return pattern.queries == pattern.keys && reach_of(pattern).chunk == 0;
}

Tensor *relative_attention(Graph *g, Tensor *q, KeyValues kv, RelativePositions positions,
                           int heads, AttentionPattern pattern, float dropout_rate)
{
    if (!positions.table) {
        return attention(g, q, kv, heads, pattern, dropout_rate);
    }
    Distances distances = attention_distances(pattern);
    int rows = positions.wraps ? pattern.keys->spans.longest : distances.count;
    REQUIRE(g, has_shape(positions.table, rows, q->cols) && kv.keys->cols == q->cols);
    REQUIRE(g, !positions.wraps || is_square(pattern));
    REQUIRE(g, has_shape(positions.content_bias, heads, q->cols / heads));
    REQUIRE(g, has_shape(positions.position_bias, heads, q->cols / heads));
    return run_attention(g, (AttentionOp){q, kv, heads, pattern, next_dropout(g, dropout_rate),
                                          positions, distances.most});
}

/* Values with which column i of each head's result is its weight for key `first` + i. */
static Tensor *picking_values(Graph *g, const Tensor *keys, int size, int first)
{
    AUTO_FREE float *ones = allocate(tensor_elements(keys), sizeof *ones);
    for (int key = first; key < MIN(first + size, keys->rows); key++) {
        for (int col = key - first; col < keys->cols; col += size) {
            ones[(size_t)key * keys->cols + col] = 1;
        }
    }
    Tensor *values = tensor_new(g, keys->rows, keys->cols);
    tensor_write(g, values, 0, keys->rows, ones);
    return values;
}

void attention_weights(Graph *g, Tensor *q, Tensor *keys, RelativePositions positions, int heads,
                       AttentionPattern pattern, float *weights)
{
    REQUIRE(g, pattern.keys->count == 1 && pattern.keys->rows == keys->rows);
    int size = q->cols / heads;
    AUTO_FREE float *picked = allocate(tensor_elements(q), sizeof *picked);
    for (int first = 0; first < keys->rows; first += size) {
        Scope scope = scope_open(g);
        KeyValues kv = {keys, picking_values(g, keys, size, first)};
        Tensor *y = tensor_new(g, q->rows, q->cols);
        store_slice(g, y, 0, relative_attention(g, q, kv, positions, heads, pattern, 0));
        graph_download(g, picked, y->data, tensor_bytes(y));
        scope_close(g, scope, NULL);
        for (size_t head = 0; head < (size_t)heads; head++) {
            for (size_t query = 0; query < (size_t)q->rows; query++) {
                memcpy(weights + (head * q->rows + query) * keys->rows + first,
                       picked + query * q->cols + head * size,
                       MIN(size, keys->rows - first) * sizeof *picked);
            }
        }
    }
}
