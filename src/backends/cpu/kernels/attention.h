/* What attention's passes share.
 *
 * A tile of scores is held transposed, [keys, queries], so that each lane belongs to one query and
 * a softmax needs no sums across lanes. Scores are in base 2: queries are scaled by log2(e) too.
 * Tiles start at fixed places in their sequence, so the rest of the batch cannot change a sum. */
#pragma once

#include "backends/cpu/kernels/product.h"
#include "backends/cpu/vector/dropout.h"

#define score_tile LEVELED(score_tile)
#define score_lone_query LEVELED(score_lone_query)
#define dropout_tile LEVELED(dropout_tile)
#define pack_biased LEVELED(pack_biased)
#define pack_queries LEVELED(pack_queries)
#define unpack_queries LEVELED(unpack_queries)
#define attend_lone_queries LEVELED(attend_lone_queries)
#define lone_workspace_floats LEVELED(lone_workspace_floats)
#define backward_workspace_floats LEVELED(backward_workspace_floats)

enum {
    TILE_QUERIES = 64,
    TILE_KEYS = 72, /* whole register tiles, and whole draws of dropout */
    TILE_FLOATS = TILE_KEYS * TILE_QUERIES,
};

/* One head of one sequence. */
typedef struct Head {
    const AttentionArgs *args;
    int sequence;
    int index;
    int key_index; /* of its head in k and v */
    int size;
    int queries;
    int keys;
} Head;

INLINE int head_size(const AttentionArgs *args)
{
    return args->q.cols / args->heads;
}

/* The stride of a copy whose rows have `count` floats and each start on a cache line. */
INLINE int whole_lines(int count)
{
    return ROUND_UP(count, LINE_FLOATS);
}

INLINE Head head_at(const AttentionArgs *args, int sequence, int index)
{
    return (Head){.args = args,
                  .sequence = sequence,
                  .index = index,
                  .key_index = index / heads_per_group(args),
                  .size = head_size(args),
                  .queries = args->queries.lengths[sequence],
                  .keys = args->keys.lengths[sequence]};
}

/* The head's part of a matrix that has a row for each query, from `first`, and up to `count`. */
INLINE Matrix query_rows(const Head *head, Matrix matrix, int first, int count)
{
    return window(matrix, head->args->queries.starts[head->sequence] + first,
                  head->index * head->size, MIN(count, head->queries - first), head->size);
}

INLINE Matrix key_rows(const Head *head, Matrix matrix, int first, int count)
{
    return window(matrix, head->args->keys.starts[head->sequence] + first,
                  head->key_index * head->size, MIN(count, head->keys - first), head->size);
}

INLINE float *log_sum_of(const Head *head, int query)
{
    ptrdiff_t row = head->args->queries.starts[head->sequence] + query;
    return head->args->log_sums + row * head->args->heads + head->index;
}

INLINE int position_of(const Head *head, int query)
{
    return query + head->keys - head->queries;
}

/* The keys that any of `count` queries from `first` sees. */
INLINE KeyRange keys_seen(const Head *head, int first, int count)
{
    Reach reach = head->args->reach;
    int position = position_of(head, first);
    return (KeyRange){keys_in_reach(reach, position, head->keys).begin,
                      keys_in_reach(reach, position + count - 1, head->keys).end};
}

/* The keys from `key` against the queries from `query`. */
typedef struct Tile {
    int query;
    int queries;
    int key;
    int keys; /* 0 or less when the tile can be skipped */
} Tile;

/* Leaves out the keys that none of its queries sees, but starts at a whole draw of dropout. */
INLINE Tile tile_at(const Head *head, int query, int key)
{
    int queries = MIN(TILE_QUERIES, head->queries - query);
    KeyRange seen = keys_seen(head, query, queries);
    int begin = MAX(key, seen.begin / DRAWS_PER_COUNTER * DRAWS_PER_COUNTER);
    return (Tile){query, queries, begin, MIN(key + TILE_KEYS, seen.end) - begin};
}

/* A tile's rows within a copy of the TILE_KEYS keys or values that it was cut from. */
INLINE Matrix rows_in_tile(Matrix copy, Tile tile)
{
    return window(copy, tile.key % TILE_KEYS, 0, tile.keys, copy.cols);
}

/* A matrix with a column for each of a tile's queries, and spare ones up to a whole vector. */
INLINE Matrix by_query(float *data, int rows, int queries)
{
    return matrix_at(data, rows, ROUND_UP(queries, LANES), TILE_QUERIES);
}

/* Hands out a thread's workspace piece by piece, each starting on a cache line. */
INLINE float *carve(float **workspace, size_t floats)
{
    float *piece = *workspace;
    *workspace += ROUND_UP(floats, LINE_FLOATS);
    return piece;
}

/* A copy of rows of q, each with the head's row of `bias` added if that is present. */
Matrix pack_biased(const Head *head, Matrix rows, Matrix bias, float *to);

/* Up to a tile of rows, transposed and scaled into a matrix by query; and the way back. */
Matrix pack_queries(Matrix rows, float scale, float *to);
void unpack_queries(Matrix packed, Gradient rows);

/* A score has no relative term, or one; or, if they wrap, it may have one of each of these. */
enum { OWN_TERM, WRAPPED_TERM, MOST_TERMS };

INLINE int term_count(const AttentionArgs *args)
{
    return is_relative(args) ? 1 + args->relative.wraps : 0;
}

/* What a term takes from a matrix by query, for the tile from `first`. The last query of a sequence
 * has no wrapped term. */
INLINE Matrix term_rows(const Head *head, Matrix matrix, int first, int term)
{
    int next = first + (term == WRAPPED_TERM);
    return next < head->queries ? query_rows(head, matrix, next, TILE_QUERIES) : (Matrix){0};
}

/* A tile of queries as the scores need them: by query, with their biases, and scaled. */
typedef struct PackedQueries {
    Matrix content;
    Matrix position[MOST_TERMS];
} PackedQueries;

/* The rows of the table that a term of a tile needs; see attention_relative.h. */
typedef struct Band Band;

/* Fills `scores`, by query, with -infinity where a query does not see a key. */
Matrix score_tile(const Head *head, Tile tile, Matrix keys, const PackedQueries *queries,
                  const Band *bands, float *scores, Lookahead *ahead);

/* The same for the only query of a sequence and the keys from `key`, with a row of `scores` for
 * each head from `first`. */
void score_lone_query(const Head *first, int key, Matrix scores);

/* Fills `factors`, laid out as the scores, with 0 or 1 / (1 - rate). */
void dropout_tile(const Head *head, Tile tile, float *factors);

INLINE bool allows_lone_queries(const AttentionArgs *args)
{
    return args->dropout.rate == 0 && !is_relative(args);
}

/* A sequence with one query, as in cached decoding, would fill one lane of a tile. */
INLINE bool has_lone_query(const AttentionArgs *args, int sequence)
{
    return args->queries.lengths[sequence] == 1 && allows_lone_queries(args);
}

INLINE float *lone_row(const Head *head, Matrix matrix)
{
    float *row = row_of(matrix, head->args->queries.starts[head->sequence]);
    return row + (ptrdiff_t)head->index * head->size;
}

/* The keys or values from `key` of the heads that have a row of `scores`: whole groups. */
INLINE Matrix lone_key_rows(const Head *first, Matrix matrix, int key, Matrix scores)
{
    Matrix rows = key_rows(first, matrix, key, scores.cols);
    rows.cols = scores.rows / heads_per_group(first->args) * first->size;
    return rows;
}

void attend_lone_queries(Stream *stream, const AttentionArgs *args);

/* These are for one thread. */
size_t lone_workspace_floats(const AttentionArgs *args);
size_t backward_workspace_floats(const AttentionArgs *args);
