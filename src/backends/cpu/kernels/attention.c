/* Attention's forward pass, with a running softmax (Milakov and Gimelshein, 2018). A task takes a
 * chunk of one head's queries. It copies a tile of keys and values at a time, because rows as far
 * apart as a model is wide would evict each other, and passes the chunk's tiles over them. */
#include <float.h>
#include <string.h>

#include "backends/cpu/kernels/attention_relative.h"

enum {
    CHUNK_TILES = 8,
    TASKS_PER_THREAD = 4,
    SHIFT_SLACK = 8, /* how far a score may pass its shift, so that outputs are seldom rescaled */
};

typedef struct Forward {
    const AttentionArgs *args;
    int chunk_queries;
    int chunks; /* of the longest sequence */
} Forward;

/* A tile of queries, after the keys so far. */
typedef struct Running {
    PackedQueries queries;
    float shifts[TILE_QUERIES]; /* within SHIFT_SLACK of the largest score */
    float sums[TILE_QUERIES];   /* of 2^(score - shift) */
    Matrix outputs;             /* by query: the sum of 2^(score - shift) * value */
} Running;

static size_t forward_workspace_floats(const AttentionArgs *args)
{
    size_t width = whole_lines(head_size(args));
    size_t plain = 2 * (TILE_FLOATS + width * (TILE_KEYS + CHUNK_TILES * TILE_QUERIES));
    return plain + band_floats(args) + term_count(args) * width * CHUNK_TILES * TILE_QUERIES;
}

static void start_running(const Head *head, Running *running, int first, float **workspace)
{
    const AttentionArgs *args = head->args;
    Matrix q = query_rows(head, args->q, first, TILE_QUERIES);
    size_t floats = (size_t)whole_lines(q.cols) * TILE_QUERIES;
    float scale = args->scale * LOG2_E;
    running->outputs = by_query(carve(workspace, floats), q.cols, q.rows);
    /* The outputs' room is free until it is cleared. */
    for (int term = 0; term < term_count(args); term++) {
        Matrix biased = pack_biased(head, term_rows(head, args->q, first, term),
                                    args->relative.position_bias, running->outputs.data);
        running->queries.position[term] = pack_queries(biased, scale, carve(workspace, floats));
    }
    if (is_relative(args)) {
        q = pack_biased(head, q, args->relative.content_bias, running->outputs.data);
    }
    running->queries.content = pack_queries(q, scale, carve(workspace, floats));
    memset(running->outputs.data, 0, floats * sizeof(float));
    for (int query = 0; query < TILE_QUERIES; query++) {
        running->shifts[query] = -FLT_MAX;
        running->sums[query] = 0;
    }
}

INLINE void scale_column(Matrix matrix, int col, Vector factors)
{
    for (int row = 0; row < matrix.rows; row++) {
        store(row_of(matrix, row) + col, load(row_of(matrix, row) + col) * factors);
    }
}

/* The largest of `largest` and a column of vectors, in two chains to halve the latency. */
INLINE Vector column_largest(Matrix scores, int col, Vector largest)
{
    Vector other = load(row_of(scores, scores.rows - 1) + col);
    for (int key = 0; key + 1 < scores.rows; key += 2) {
        largest = larger(load(row_of(scores, key) + col), largest);
        other = larger(load(row_of(scores, key + 1) + col), other);
    }
    return larger(other, largest);
}

/* Replaces scores by 2^(score - shift), and brings what came before to the new shifts. */
static void weigh_scores(Running *running, Matrix scores)
{
    for (int col = 0; col < scores.cols; col += LANES) {
        Vector before = load(running->shifts + col);
        Vector largest = column_largest(scores, col, before);
        Vector shift = choose(largest > before + SHIFT_SLACK, largest, before);
        Vector sum = splat(0);
        for (int key = 0; key < scores.rows; key++) {
            Vector weight = power_of_two(load(row_of(scores, key) + col) - shift);
            store(row_of(scores, key) + col, weight);
            sum += weight;
        }
        Vector shrink = power_of_two(before - shift);
        store(running->shifts + col, shift);
        store(running->sums + col, multiply_add(load(running->sums + col), shrink, sum));
        if (any_above(shift, before)) {
            scale_column(running->outputs, col, shrink);
        }
    }
}

static void drop_weights(const Head *head, Tile tile, Matrix weights, float *factors)
{
    dropout_tile(head, tile, factors);
    for (int key = 0; key < weights.rows; key++) {
        for (int col = 0; col < weights.cols; col += LANES) {
            float *weight = row_of(weights, key) + col;
            store(weight, load(weight) * load(factors + (ptrdiff_t)key * TILE_QUERIES + col));
        }
    }
}

static void finish_running(const Head *head, const Running *running, int first)
{
    Matrix y = query_rows(head, head->args->y, first, TILE_QUERIES);
    for (int col = 0; col < running->outputs.cols; col += LANES) {
        scale_column(running->outputs, col, 1 / load(running->sums + col));
    }
    unpack_queries(running->outputs, (Gradient){y});
    for (int query = 0; query < y.rows && head->args->log_sums; query++) {
        *log_sum_of(head, first + query) =
            (float)(running->shifts[query] * M_LN2 + logf(running->sums[query]));
    }
}

static void attend_chunk(const Head *head, int first, int count, float *workspace)
{
    const AttentionArgs *args = head->args;
    int width = whole_lines(head->size);
    float *scores = carve(&workspace, TILE_FLOATS);
    float *factors = carve(&workspace, TILE_FLOATS);
    float *key_space = carve(&workspace, (size_t)TILE_KEYS * width);
    float *value_space = carve(&workspace, (size_t)TILE_KEYS * width);
    float *band_space = carve(&workspace, band_floats(args));
    int tiles = CEIL_DIV(count, TILE_QUERIES);
    Running running[CHUNK_TILES];
    for (int i = 0; i < tiles; i++) {
        start_running(head, &running[i], first + i * TILE_QUERIES, &workspace);
    }
    Lookahead ahead;
    KeyRange seen = keys_seen(head, first, count);
    for (int key = seen.begin / TILE_KEYS * TILE_KEYS; key < seen.end; key += TILE_KEYS) {
        Matrix keys = pack(key_rows(head, args->k, key, TILE_KEYS), key_space, width);
        Matrix values = pack(key_rows(head, args->v, key, TILE_KEYS), value_space, width);
        lookahead_clear(&ahead);
        if (key + TILE_KEYS < seen.end) {
            lookahead_add(&ahead, key_rows(head, args->k, key + TILE_KEYS, TILE_KEYS));
            lookahead_add(&ahead, key_rows(head, args->v, key + TILE_KEYS, TILE_KEYS));
        } else {
            lookahead_add(&ahead, query_rows(head, args->y, first, count));
        }
        for (int i = 0; i < tiles; i++) {
            Tile tile = tile_at(head, first + i * TILE_QUERIES, key);
            if (tile.keys <= 0) {
                continue;
            }
            Band bands[MOST_TERMS];
            find_bands(head, tile, band_space, bands);
            Matrix weights = score_tile(head, tile, rows_in_tile(keys, tile), &running[i].queries,
                                        bands, scores, &ahead);
            weigh_scores(&running[i], weights);
            if (args->dropout.rate > 0) {
                drop_weights(head, tile, weights, factors);
            }
            multiply(&(Product){rows_in_tile(values, tile), true, weights, running[i].outputs,
                                .add = true},
                     &ahead);
        }
    }
    for (int i = 0; i < tiles; i++) {
        finish_running(head, &running[i], first + i * TILE_QUERIES);
    }
}

static void forward_task(const void *context, int task, int thread)
{
    const Forward *forward = context;
    const AttentionArgs *args = forward->args;
    int pair = task / forward->chunks;
    Head head = head_at(args, pair / args->heads, pair % args->heads);
    int first = task % forward->chunks * forward->chunk_queries;
    if (first < head.queries && !has_lone_query(args, head.sequence)) {
        float *workspace = (float *)args->workspace + thread * forward_workspace_floats(args);
        attend_chunk(&head, first, MIN(forward->chunk_queries, head.queries - first), workspace);
    }
}

static void attention(Stream *stream, const AttentionArgs *args)
{
    if (args->q.rows == 0 || args->q.cols == 0) {
        return;
    }
    attend_lone_queries(stream, args);
    if (args->queries.longest == 1 && allows_lone_queries(args)) {
        return;
    }
    int threads =
        threads_for(stream, (double)args->q.rows * args->keys.longest * args->q.cols / LANES);
    int pairs = args->queries.count * args->heads;
    int tiles = CEIL_DIV(args->queries.longest, TILE_QUERIES);
    int chunks = MAX(CEIL_DIV(tiles, CHUNK_TILES), CEIL_DIV(threads * TASKS_PER_THREAD, pairs));
    int chunk_tiles = CEIL_DIV(tiles, chunks);
    Forward forward = {args, chunk_tiles * TILE_QUERIES, CEIL_DIV(tiles, chunk_tiles)};
    run_tasks(stream, threads, pairs * forward.chunks, forward_task, &forward);
}

static size_t attention_workspace(Stream *stream, const AttentionArgs *args, bool backward)
{
    size_t floats = backward ? backward_workspace_floats(args)
                             : MAX(forward_workspace_floats(args), lone_workspace_floats(args));
    return (floats * stream->threads + (backward ? term_sum_floats(args) : 0)) * sizeof(float);
}

void LEVELED(install_attention)(Kernels *kernels)
{
    kernels->attention_workspace = attention_workspace;
    kernels->attention = attention;
}
