/* The relative terms of attention.
 *
 * Each diagonal of a tile has one distance, and so one row of the table. The product of those rows
 * with the queries is a band, [diagonals, queries], in which each query's scores start one row
 * higher than those of the query before. Sliding the lanes past each other makes it a tile.
 *
 * Where the terms wrap, the keys ahead of a query have a second band, made with the next query. The
 * two share out a tile's diagonals, so together they take no more work than one. */
#pragma once

#include "backends/cpu/kernels/attention.h"

#define find_bands LEVELED(find_bands)
#define add_position_scores LEVELED(add_position_scores)
#define differentiate_position_scores LEVELED(differentiate_position_scores)
#define merge_query_gradients LEVELED(merge_query_gradients)
#define sum_wrapped_gradients LEVELED(sum_wrapped_gradients)
#define start_term_sums LEVELED(start_term_sums)
#define add_up_term_sums LEVELED(add_up_term_sums)

enum { BAND_ROWS = TILE_KEYS + TILE_QUERIES };

/* Only the diagonals that the table has; the others are out of reach, or the other band's. */
struct Band {
    Matrix table;    /* a copy of the head's part of their rows */
    Matrix products; /* by query */
    int corner;      /* query i and key j of the tile meet in row corner + j - i */
    int sum_row;     /* the first one's row in the table of a TermSums */
};

INLINE size_t band_floats(const AttentionArgs *args)
{
    return is_relative(args) ? (size_t)BAND_ROWS * (TILE_QUERIES + whole_lines(head_size(args)))
                             : 0;
}

/* Fills a band for each term; it may have no rows. `space` has band_floats. */
void find_bands(const Head *head, Tile tile, float *space, Band *bands);

void add_position_scores(const Band *band, Matrix packed_queries, Matrix scores, Lookahead *ahead);

/* The backward pass of that, for one tile of queries. */
typedef struct PositionGradients {
    Matrix q;      /* with the position bias */
    Matrix dq;     /* by query; added to, as is the next */
    Matrix dtable; /* the table of a TermSums */
} PositionGradients;

void differentiate_position_scores(const Band *band, Matrix dscores,
                                   const PositionGradients *gradients, Lookahead *ahead);

/* All sequences share the terms. So each head of each sequence sums their gradients on its own,
 * and those sums are then added in the order of the sequences. */
typedef struct TermSums {
    float *content_bias;
    float *position_bias;
    Matrix table; /* a row for each distance in the sequence, from the greatest */
} TermSums;

enum { BIAS_ROWS = 2 };

/* Room for all of them. A sequence has fewer distances than it has queries and keys. */
INLINE Matrix term_sums_at(const AttentionArgs *args, float *space)
{
    int rows = args->q.rows + args->k.rows + BIAS_ROWS * args->queries.count;
    return matrix_at(space, is_relative(args) ? rows : 0, args->q.cols, args->q.cols);
}

INLINE size_t term_sum_floats(const AttentionArgs *args)
{
    return (size_t)term_sums_at(args, NULL).rows * args->q.cols;
}

/* Clears a head's part of `all`. */
TermSums start_term_sums(const Head *head, Matrix all);

/* Adds each part of dq, by query, to the sum for its bias, and then the second to the first. */
void merge_query_gradients(Matrix by_content, Matrix by_position, const TermSums *sums);
/* Adds the wrapped term's part to that sum alone, since it belongs to other queries. */
void sum_wrapped_gradients(Matrix by_position, const TermSums *sums);

void add_up_term_sums(Stream *stream, const AttentionBackwardArgs *args, Matrix all);
