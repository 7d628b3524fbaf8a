/* Attention, one head of one sequence at a time, with its whole table of weights in memory. */
#include <math.h>
#include <string.h>

#include "backends/reference/kernels.h"

typedef struct Head {
    const AttentionArgs *args;
    int sequence;
    int index;
    int size;
    int queries;
    int keys;
} Head;

static Head head_at(const AttentionArgs *args, int sequence, int index)
{
    return (Head){.args = args,
                  .sequence = sequence,
                  .index = index,
                  .size = args->q.cols / args->heads,
                  .queries = args->queries.lengths[sequence],
                  .keys = args->keys.lengths[sequence]};
}

/* The head's columns of the sequence's rows. */
static Matrix part(const Head *head, Matrix matrix, const Spans *spans)
{
    bool of_keys = spans == &head->args->keys;
    int index = of_keys ? head->index / heads_per_group(head->args) : head->index;
    if (matrix.data) {
        matrix.data = element(matrix, spans->starts[head->sequence], index * head->size);
    }
    return matrix;
}

static int position_of(const Head *head, int query)
{
    return query + head->keys - head->queries;
}

static bool sees(const Head *head, int query, int key)
{
    Reach reach = head->args->reach;
    if (reach.chunk == 0) {
        return true;
    }
    int later = key / reach.chunk - position_of(head, query) / reach.chunk;
    return (reach.back < 0 || -later <= reach.back) && (reach.ahead < 0 || later <= reach.ahead);
}

static double kept(const Head *head, int query, int key)
{
    const AttentionArgs *args = head->args;
    return reference_dropout(args->dropout, &args->queries, head->sequence, head->index, query,
                             key);
}

/* The head's columns of a query's row, and of a key's. */
static float *of_query(const Head *head, Matrix matrix, int query)
{
    return element(part(head, matrix, &head->args->queries), query, 0);
}

static float *of_key(const Head *head, Matrix matrix, int key)
{
    return element(part(head, matrix, &head->args->keys), key, 0);
}

/* The query and the row of the table whose product is part of a score. */
typedef struct Term {
    int query;
    int row; /* negative if there is no such part */
} Term;

static Term term_of(const Head *head, int query, int key)
{
    const RelativeTerms *terms = &head->args->relative;
    if (!is_relative(head->args) || !sees(head, query, key)) {
        return (Term){query, -1};
    }
    if (!terms->wraps) {
        return (Term){query, terms->most - (position_of(head, query) - key)};
    }
    return key <= query ? (Term){query, head->keys - 1 - (query - key)}
                        : (Term){query + 1, key - (query + 2)};
}

static float *of_table(const Head *head, int row)
{
    return element(head->args->relative.table, row, head->index * head->size);
}

static double bias_at(const Head *head, Matrix bias, int col)
{
    return bias.data ? get(bias, head->index, col) : 0;
}

/* (left + the head's row of an optional bias) . right */
static double dot(const Head *head, const float *left, Matrix bias, const float *right)
{
    double sum = 0;
    for (int col = 0; col < head->size; col++) {
        sum += (left[col] + bias_at(head, bias, col)) * right[col];
    }
    return sum;
}

static double score(const Head *head, int query, int key)
{
    const AttentionArgs *args = head->args;
    const float *q = of_query(head, args->q, query);
    double sum = dot(head, q, args->relative.content_bias, of_key(head, args->k, key));
    Term term = term_of(head, query, key);
    if (term.row >= 0) {
        sum += dot(head, of_query(head, args->q, term.query), args->relative.position_bias,
                   of_table(head, term.row));
    }
    return args->scale * sum;
}

/* Fills in the weight of each key, and returns the log denominator. */
static double softmax(const Head *head, int query, double *weights)
{
    double largest = -INFINITY;
    for (int key = 0; key < head->keys; key++) {
        weights[key] = sees(head, query, key) ? score(head, query, key) : -INFINITY;
        largest = fmax(largest, weights[key]);
    }
    double sum = 0;
    for (int key = 0; key < head->keys; key++) {
        weights[key] = exp(weights[key] - largest);
        sum += weights[key];
    }
    for (int key = 0; key < head->keys; key++) {
        weights[key] /= sum;
    }
    return largest + log(sum);
}

/* The sum over keys of weights[key] * by_key[key, col]. */
static double sum_over_keys(const Head *head, const double *weights, Matrix by_key, int col)
{
    Matrix rows = part(head, by_key, &head->args->keys);
    double sum = 0;
    for (int key = 0; key < head->keys; key++) {
        sum += weights[key] * get(rows, key, col);
    }
    return sum;
}

/* Each row `key` of `result` = the sum over queries of weights[query, key] * (its row + bias).
 * The later heads of a group add to what the first has put. */
static void sum_over_queries(const Head *head, const double *weights, Matrix by_query, Matrix bias,
                             Gradient result)
{
    Matrix rows = part(head, by_query, &head->args->queries);
    result.matrix = part(head, result.matrix, &head->args->keys);
    result.add |= head->index % heads_per_group(head->args) > 0;
    for (int key = 0; key < head->keys; key++) {
        for (int col = 0; col < head->size; col++) {
            double offset = bias_at(head, bias, col);
            double sum = 0;
            for (int query = 0; query < head->queries; query++) {
                sum +=
                    weights[(ptrdiff_t)query * head->keys + key] * (get(rows, query, col) + offset);
            }
            put(result, key, col, sum);
        }
    }
}

/* One head's gradients of the relative terms, summed over sequences. */
typedef struct TermSums {
    double *content_bias;
    double *position_bias;
    double *table;
} TermSums;

static size_t term_sum_count(const AttentionArgs *args)
{
    return (size_t)(2 + args->relative.table.rows) * (args->q.cols / args->heads);
}

static size_t attention_workspace(Stream *stream, const AttentionArgs *args, bool backward)
{
    (void)stream;
    size_t rows = backward ? 2 * (size_t)args->queries.longest : 1;
    return (rows * args->keys.longest + (backward ? term_sum_count(args) : 0)) * sizeof(double);
}

static void head_forward(const Head *head)
{
    const AttentionArgs *args = head->args;
    double *weights = args->workspace;
    for (int query = 0; query < head->queries; query++) {
        double log_sum = softmax(head, query, weights);
        for (int key = 0; key < head->keys; key++) {
            weights[key] *= sees(head, query, key) ? kept(head, query, key) : 0;
        }
        for (int col = 0; col < head->size; col++) {
            of_query(head, args->y, query)[col] = (float)sum_over_keys(head, weights, args->v, col);
        }
        if (args->log_sums) {
            ptrdiff_t row = args->queries.starts[head->sequence] + query;
            args->log_sums[row * args->heads + head->index] = (float)log_sum;
        }
    }
}

static void attention(Stream *stream, const AttentionArgs *args)
{
    (void)stream;
    for (int sequence = 0; sequence < args->queries.count; sequence++) {
        for (int index = 0; index < args->heads; index++) {
            Head head = head_at(args, sequence, index);
            head_forward(&head);
        }
    }
}

/* Puts the gradient of a query, and adds its share to `sums`. The scores that it is part of are
 * its own and those of the query before. */
static void query_backward(const Head *head, int query, const double *all_dscores, Gradient dq,
                           TermSums sums)
{
    const AttentionArgs *args = head->args;
    const double *dscores = all_dscores + (ptrdiff_t)query * head->keys;
    dq.matrix = part(head, dq.matrix, &args->queries);
    for (int col = 0; col < head->size; col++) {
        double by_content = sum_over_keys(head, dscores, args->k, col);
        double by_position = 0;
        double biased =
            of_query(head, args->q, query)[col] + bias_at(head, args->relative.position_bias, col);
        for (int scorer = query - (query > 0 && args->relative.wraps); scorer <= query; scorer++) {
            for (int key = 0; key < head->keys && is_relative(args); key++) {
                Term term = term_of(head, scorer, key);
                if (term.row >= 0 && term.query == query) {
                    double dscore = all_dscores[(ptrdiff_t)scorer * head->keys + key];
                    by_position += dscore * of_table(head, term.row)[col];
                    sums.table[term.row * head->size + col] += dscore * biased;
                }
            }
        }
        put(dq, query, col, by_content + by_position);
        sums.content_bias[col] += by_content;
        sums.position_bias[col] += by_position;
    }
}

static void head_backward(const Head *head, const AttentionBackwardArgs *backward, TermSums sums)
{
    const AttentionArgs *args = head->args;
    double *all_weights = (double *)args->workspace + term_sum_count(args);
    double *all_dscores = all_weights + (ptrdiff_t)head->queries * head->keys;
    for (int query = 0; query < head->queries; query++) {
        double *weights = all_weights + (ptrdiff_t)query * head->keys;
        double *dscores = all_dscores + (ptrdiff_t)query * head->keys;
        const float *dy = of_query(head, backward->dy, query);
        softmax(head, query, weights);
        double mean = 0;
        for (int key = 0; key < head->keys; key++) {
            dscores[key] =
                dot(head, dy, (Matrix){0}, of_key(head, args->v, key)) * kept(head, query, key);
            mean += weights[key] * dscores[key];
        }
        for (int key = 0; key < head->keys; key++) {
            dscores[key] = args->scale * weights[key] * (dscores[key] - mean);
            weights[key] *= kept(head, query, key);
        }
        query_backward(head, query, all_dscores, backward->dq, sums);
    }
    sum_over_queries(head, all_dscores, args->q, args->relative.content_bias, backward->dk);
    sum_over_queries(head, all_weights, backward->dy, (Matrix){0}, backward->dv);
}

static void attention_backward(Stream *stream, const AttentionBackwardArgs *args)
{
    (void)stream;
    const AttentionArgs *forward = &args->forward;
    int size = forward->q.cols / forward->heads;
    double *space = forward->workspace;
    TermSums sums = {space, space + size, space + 2 * (ptrdiff_t)size};
    for (int index = 0; index < forward->heads; index++) {
        memset(space, 0, term_sum_count(forward) * sizeof *space);
        for (int sequence = 0; sequence < forward->queries.count; sequence++) {
            Head head = head_at(forward, sequence, index);
            head_backward(&head, args, sums);
        }
        for (int col = 0; col < size; col++) {
            put(args->dcontent_bias, index, col, sums.content_bias[col]);
            put(args->dposition_bias, index, col, sums.position_bias[col]);
            for (int row = 0; row < forward->relative.table.rows; row++) {
                put(args->dtable, row, index * size + col, sums.table[row * size + col]);
            }
        }
    }
}

void reference_install_attention(Kernels *kernels)
{
    kernels->attention_workspace = attention_workspace;
    kernels->attention = attention;
    kernels->attention_backward = attention_backward;
}
