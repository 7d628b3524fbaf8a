/* Attention's backward pass, which recomputes each tile of weights from the log denominators (Dao
 * et al., 2022). With p the weights, d dropout's factors and s the scores:
 *
 *   dv = (p d)^T dy      ds = scale p (d (dy v^T) - dy . y)      dq = ds k      dk = ds^T q
 *
 * dq sums over keys, and dk and dv over queries, so a task that makes all three owns a whole head.
 * When that would leave threads idle, some tasks make dq for a range of queries and others dk and
 * dv for a range of keys. That takes seven products instead of five, and gives the same bytes.
 * A relative table's gradient sums over both queries and keys, so with one heads stay whole.
 * Heads that share their keys go to the same tasks, which take them in turn. */
#include <string.h>

#include "backends/cpu/kernels/attention_relative.h"

enum { CHUNK_TILES = 4, CHUNK_QUERIES = CHUNK_TILES * TILE_QUERIES };

typedef struct Backward {
    const AttentionBackwardArgs *args;
    int parts; /* of a head's queries, and of its keys; 1 is the whole head in one task */
    Matrix term_sums;
} Backward;

/* What one task owns: the gradients that are present, over these ranges. */
typedef struct Share {
    Head head;
    Matrix dy;
    Gradient dq;
    Gradient dk;
    Gradient dv;
    int query_begin;
    int query_end;
    int key_begin;
    int key_end;
    TermSums sums;
} Share;

typedef struct QueryTile {
    Matrix q; /* with the content bias */
    Matrix dy;
    PackedQueries packed_q; /* these three are by query */
    Matrix packed_dy;
    Matrix dq;
    PositionGradients position[MOST_TERMS];
    float log_sums[TILE_QUERIES]; /* in base 2 */
    float means[TILE_QUERIES];    /* dy . y, the weighted mean of the weights' gradients */
} QueryTile;

typedef struct KeyTile {
    Matrix k;
    Matrix v;
    float *weights; /* room for three tiles of scores */
    float *dscores;
    float *factors;
    float *band_space;
} KeyTile;

size_t backward_workspace_floats(const AttentionArgs *args)
{
    size_t width = whole_lines(head_size(args));
    size_t copies = 5 + 3 * (size_t)term_count(args);
    return (size_t)3 * TILE_FLOATS + band_floats(args) +
           width * (2 * (size_t)TILE_KEYS + copies * CHUNK_QUERIES);
}

static Matrix zeros_by_query(Matrix q, float *space)
{
    memset(space, 0, (size_t)q.cols * TILE_QUERIES * sizeof(float));
    return by_query(space, q.cols, q.rows);
}

static void start_queries(const Share *share, QueryTile *tile, int first, float **workspace)
{
    const Head *head = &share->head;
    const AttentionArgs *args = head->args;
    int width = whole_lines(head->size);
    size_t floats = (size_t)width * TILE_QUERIES;
    Matrix y = query_rows(head, args->y, first, TILE_QUERIES);
    Matrix q = query_rows(head, args->q, first, TILE_QUERIES);
    Matrix dy = query_rows(head, share->dy, first, TILE_QUERIES);
    *tile = (QueryTile){0};
    tile->q = pack_biased(head, q, args->relative.content_bias, carve(workspace, floats));
    tile->dy = pack(dy, carve(workspace, floats), width);
    tile->packed_q.content = pack_queries(tile->q, args->scale * LOG2_E, carve(workspace, floats));
    tile->packed_dy = pack_queries(tile->dy, 1, carve(workspace, floats));
    tile->dq = zeros_by_query(q, carve(workspace, floats));
    for (int term = 0; term < term_count(args); term++) {
        Matrix biased = pack_biased(head, term_rows(head, args->q, first, term),
                                    args->relative.position_bias, carve(workspace, floats));
        tile->packed_q.position[term] =
            pack_queries(biased, args->scale * LOG2_E, carve(workspace, floats));
        tile->position[term] = (PositionGradients){
            biased, zeros_by_query(biased, carve(workspace, floats)), share->sums.table};
    }
    for (int query = 0; query < y.rows; query++) {
        Vector sum = splat(0);
        for (int col = 0; col < y.cols; col += LANES) {
            Vector output = load_some(row_of(y, query) + col, y.cols - col);
            sum = multiply_add(output, load(row_of(tile->dy, query) + col), sum);
        }
        tile->means[query] = sum_of_lanes(sum);
        tile->log_sums[query] = (float)(*log_sum_of(head, first + query) * M_LOG2E);
    }
}

/* Turns scores into p d, and dy v^T into ds. `factors` is optional. */
INLINE void differentiate_softmax(const QueryTile *queries, Matrix scores, float *dscores,
                                  const float *factors, float scale)
{
    float *weights = scores.data;
    for (int col = 0; col < scores.cols; col += LANES) {
        Vector log_sum = load(queries->log_sums + col);
        Vector offset = load(queries->means + col) * -scale;
        for (int at = col; at < scores.rows * TILE_QUERIES; at += TILE_QUERIES) {
            Vector weight = power_of_two(load(weights + at) - log_sum);
            Vector dweight = load(dscores + at);
            store(weights + at, factors ? weight * load(factors + at) : weight);
            dweight = factors ? dweight * load(factors + at) : dweight;
            store(dscores + at, weight * multiply_add(dweight, splat(scale), offset));
        }
    }
}

static void differentiate_tile(const Share *share, Tile tile, const QueryTile *queries,
                               const KeyTile *keys, Lookahead *ahead)
{
    const Head *head = &share->head;
    const AttentionArgs *args = head->args;
    Matrix k = rows_in_tile(keys->k, tile);
    Band bands[MOST_TERMS];
    find_bands(head, tile, keys->band_space, bands);
    Matrix weights = score_tile(head, tile, k, &queries->packed_q, bands, keys->weights, ahead);
    Matrix dscores = by_query(keys->dscores, tile.keys, tile.queries);
    multiply(&(Product){.a = rows_in_tile(keys->v, tile), .b = queries->packed_dy, .c = dscores},
             ahead);
    if (args->dropout.rate > 0) {
        dropout_tile(head, tile, keys->factors);
        differentiate_softmax(queries, weights, keys->dscores, keys->factors, args->scale);
    } else {
        differentiate_softmax(queries, weights, keys->dscores, NULL, args->scale);
    }
    /* An absent gradient has no rows, and so takes no time. */
    Matrix dv = key_rows(head, share->dv.matrix, tile.key, tile.keys);
    multiply(&(Product){.a = weights, .b = queries->dy, .c = dv, .add = true}, ahead);
    Matrix dk = key_rows(head, share->dk.matrix, tile.key, tile.keys);
    multiply(&(Product){.a = dscores, .b = queries->q, .c = dk, .add = true}, ahead);
    if (share->dq.matrix.data || is_relative(args)) {
        multiply(&(Product){k, true, dscores, queries->dq, .add = true}, ahead);
    }
    for (int term = 0; term < term_count(args); term++) {
        differentiate_position_scores(&bands[term], dscores, &queries->position[term], ahead);
    }
}

static void finish_queries(const Share *share, const QueryTile *tile, int first)
{
    const Head *head = &share->head;
    bool wraps = head->args->relative.wraps;
    if (is_relative(head->args)) {
        merge_query_gradients(tile->dq, tile->position[OWN_TERM].dq, &share->sums);
    }
    if (share->dq.matrix.data) {
        Matrix dq = query_rows(head, share->dq.matrix, first, TILE_QUERIES);
        unpack_queries(tile->dq, (Gradient){dq, share->dq.add || wraps});
    }
    if (wraps) {
        Matrix packed = tile->position[WRAPPED_TERM].dq;
        sum_wrapped_gradients(packed, &share->sums);
        Matrix dq = term_rows(head, share->dq.matrix, first, WRAPPED_TERM);
        unpack_queries(packed, (Gradient){dq, true});
    }
}

static void differentiate_chunk(const Share *share, int first, int count, float *workspace)
{
    const Head *head = &share->head;
    const AttentionArgs *args = head->args;
    int width = whole_lines(head->size);
    KeyRange seen = keys_seen(head, first, count);
    int key_begin = MAX(share->key_begin, seen.begin / TILE_KEYS * TILE_KEYS);
    int key_end = MIN(share->key_end, seen.end);
    if (key_begin >= key_end) {
        return;
    }
    KeyTile keys;
    keys.band_space = carve(&workspace, band_floats(args));
    keys.weights = carve(&workspace, TILE_FLOATS);
    keys.dscores = carve(&workspace, TILE_FLOATS);
    keys.factors = carve(&workspace, TILE_FLOATS);
    float *key_space = carve(&workspace, (size_t)TILE_KEYS * width);
    float *value_space = carve(&workspace, (size_t)TILE_KEYS * width);
    int tiles = CEIL_DIV(count, TILE_QUERIES);
    QueryTile queries[CHUNK_TILES];
    for (int i = 0; i < tiles; i++) {
        start_queries(share, &queries[i], first + i * TILE_QUERIES, &workspace);
    }
    Lookahead ahead;
    for (int key = key_begin; key < key_end; key += TILE_KEYS) {
        keys.k = pack(key_rows(head, args->k, key, TILE_KEYS), key_space, width);
        keys.v = pack(key_rows(head, args->v, key, TILE_KEYS), value_space, width);
        lookahead_clear(&ahead);
        Matrix by_key[] = {args->k, args->v, share->dv.matrix, share->dk.matrix};
        for (size_t i = 0; i < COUNT_OF(by_key); i++) {
            lookahead_add(&ahead, key_rows(head, by_key[i], key + TILE_KEYS, TILE_KEYS));
        }
        for (int i = 0; i < tiles; i++) {
            Tile tile = tile_at(head, first + i * TILE_QUERIES, key);
            if (tile.keys > 0) {
                differentiate_tile(share, tile, &queries[i], &keys, &ahead);
            }
        }
    }
    for (int i = 0; i < tiles; i++) {
        finish_queries(share, &queries[i], first + i * TILE_QUERIES);
    }
}

static void clear_rows(Matrix rows)
{
    for (int row = 0; row < rows.rows; row++) {
        memset(row_of(rows, row), 0, rows.cols * sizeof(float));
    }
}

static void clear_keys(const Share *share, Gradient gradient)
{
    if (!gradient.add) {
        clear_rows(key_rows(&share->head, gradient.matrix, share->key_begin,
                            share->key_end - share->key_begin));
    }
}

static int tasks_per_head(int parts)
{
    return parts == 1 ? 1 : 2 * parts;
}

static Share share_of(const Backward *backward, int task)
{
    const AttentionBackwardArgs *args = backward->args;
    int parts = backward->parts;
    int first = task / tasks_per_head(parts) * heads_per_group(&args->forward);
    int part = task % tasks_per_head(parts);
    Head head = head_at(&args->forward, first / args->forward.heads, first % args->forward.heads);
    Share share = {head,
                   args->dy,
                   args->dq,
                   args->dk,
                   args->dv,
                   .query_end = head.queries,
                   .key_end = head.keys};
    if (parts > 1 && part < parts) {
        share.dq = (Gradient){0};
        share.key_begin = cut(head.keys, TILE_KEYS, part, parts);
        share.key_end = cut(head.keys, TILE_KEYS, part + 1, parts);
    } else if (parts > 1) {
        share.dk = (Gradient){0};
        share.dv = (Gradient){0};
        share.query_begin = cut(head.queries, TILE_QUERIES, part - parts, parts);
        share.query_end = cut(head.queries, TILE_QUERIES, part - parts + 1, parts);
    }
    return share;
}

static void backward_task(const void *context, int task, int thread)
{
    const Backward *backward = context;
    Share share = share_of(backward, task);
    const AttentionArgs *args = share.head.args;
    if (is_relative(args)) {
        share.sums = start_term_sums(&share.head, backward->term_sums);
    } else if (!(share.dq.matrix.data || share.dk.matrix.data || share.dv.matrix.data)) {
        return;
    }
    clear_keys(&share, share.dk);
    clear_keys(&share, share.dv);
    if (args->relative.wraps && !share.dq.add) { /* a tile adds to the first query of the next */
        clear_rows(query_rows(&share.head, share.dq.matrix, 0, share.head.queries));
    }
    float *workspace = (float *)args->workspace + thread * backward_workspace_floats(args);
    for (int i = 0; i < heads_per_group(args); i++, share.head.index++) {
        for (int first = share.query_begin; first < share.query_end; first += CHUNK_QUERIES) {
            int count = MIN(CHUNK_QUERIES, share.query_end - first);
            differentiate_chunk(&share, first, count, workspace);
        }
    }
}

static void attention_backward(Stream *stream, const AttentionBackwardArgs *args)
{
    const AttentionArgs *forward = &args->forward;
    int pairs = forward->queries.count * forward->heads / heads_per_group(forward);
    if (forward->q.cols == 0) {
        return;
    }
    int threads = threads_for(stream, 2.5 * forward->q.rows * forward->keys.longest *
                                          forward->q.cols / LANES);
    /* Whole heads take five products' time for each round, even when few threads are in it.
     * Split ones take seven, and a little more for packing twice. */
    int rounds = CEIL_DIV(pairs, threads);
    bool split = !is_relative(forward) && 5.0 * rounds * threads > 7.5 * pairs;
    Backward backward = {args, split ? CEIL_DIV(2 * threads, pairs) : 1};
    float *shared =
        (float *)forward->workspace + stream->threads * backward_workspace_floats(forward);
    backward.term_sums = term_sums_at(forward, shared);
    run_tasks(stream, threads, pairs * tasks_per_head(backward.parts), backward_task, &backward);
    if (is_relative(forward)) {
        add_up_term_sums(stream, args, backward.term_sums);
    }
}

void LEVELED(install_attention_backward)(Kernels *kernels)
{
    kernels->attention_backward = attention_backward;
}
