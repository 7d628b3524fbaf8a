/* Attention. */
#pragma once

#include "device/kernels/operands.h"

/* Which keys a query sees. Query i of n stands at position i + (m - n) of its m keys. Positions
 * form chunks, and a query sees its own chunk, `back` chunks before it and `ahead` after it. A
 * sliding window has chunks of 1. */
typedef struct Reach {
    int chunk; /* 0: every query sees every key */
    int back;  /* negative for no limit, as is `ahead` */
    int ahead;
} Reach;

typedef struct KeyRange {
    int begin;
    int end;
} KeyRange;

/* The keys, of `count`, that are seen from `position`. Neither bound falls as that rises. */
HOST_DEVICE static inline KeyRange keys_in_reach(Reach reach, int position, int count)
{
    if (reach.chunk == 0) {
        return (KeyRange){0, count};
    }
    int64_t chunk = position / reach.chunk;
    int64_t begin = (chunk - reach.back) * reach.chunk;
    int64_t end = (chunk + reach.ahead + 1) * reach.chunk;
    return (KeyRange){reach.back < 0 || begin < 0 ? 0 : (int)begin,
                      reach.ahead < 0 || end > count ? count : (int)end};
}

/* Transformer-XL's terms (Dai et al., 2019), which replace the product q k by
 * (q + content_bias) k + (q + position_bias) table[most - (query's position - key's)].
 *
 * Their code shifts the rows of a square of products, and what leaves one row wraps round into the
 * row before. A causal mask hides that, but ESPnet's legacy encoder has none. With `wraps`, each
 * sequence has n queries and n keys, all in reach, the table has at least n rows, and the second
 * term of query i and key j is
 *
 *   (q[i] + position_bias) table[n - 1 - (i - j)]      for j <= i
 *   0                                                  for j = i + 1
 *   (q[i + 1] + position_bias) table[j - (i + 2)]      beyond */
typedef struct RelativeTerms {
    Matrix table;        /* as wide as q, with a row for every distance that is in reach */
    int most;            /* unused if it wraps */
    Matrix content_bias; /* both [heads, head size] */
    Matrix position_bias;
    bool wraps;
} RelativeTerms;

/* For each sequence and head, y = dropout(softmax(scale * q k^T)) v. Heads lie side by side in the
 * columns. Every sequence has at least one key, and with a reach no fewer keys than queries.
 *
 * Without relative terms, k and v may have fewer heads than q. Each then serves a group of
 * neighbouring heads of q, and its gradient is the sum over those. */
typedef struct AttentionArgs {
    Matrix q;
    Matrix k;
    Matrix v;
    Matrix y;
    Spans queries; /* cover all rows of q, in order; dropout takes its keys from these */
    Spans keys;    /* anywhere in k and v, as in a cache */
    int heads;     /* of q */
    float scale;
    Reach reach;
    RelativeTerms relative; /* optional: absent when its table has no columns */
    Dropout dropout;        /* its rows are queries and its columns are keys */
    float *log_sums;        /* optional output, [q.rows, heads]: each softmax's log denominator */
    void *workspace;        /* attention_workspace bytes */
} AttentionArgs;

HOST_DEVICE static inline bool is_relative(const AttentionArgs *args)
{
    return args->relative.table.cols > 0;
}

HOST_DEVICE static inline int heads_per_group(const AttentionArgs *args)
{
    return args->k.cols > 0 ? args->q.cols / args->k.cols : 1;
}

/* `forward` is as it was called, with y and log_sums filled and a new workspace. Its key spans
 * cover all rows of k, in order. Each gradient is optional. */
typedef struct AttentionBackwardArgs {
    AttentionArgs forward;
    Matrix dy;
    Gradient dq;
    Gradient dk;
    Gradient dv;
    Gradient dtable; /* these three only with relative terms */
    Gradient dcontent_bias;
    Gradient dposition_bias;
} AttentionBackwardArgs;
