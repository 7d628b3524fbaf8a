/* What the two kinds of attention share. The fused kind runs in bf16 on the tensor cores. The plain
 * kind, in f32, serves for everything else. */
#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/teams.cuh"

HOST_DEVICE inline int head_size(const AttentionArgs &args)
{
    return args.q.cols / args.heads;
}

/* One head of one sequence. */
struct Head {
    int sequence;
    int index;
    int key_index;   /* of its head in k and v */
    int first_query; /* rows of q and of k */
    int first_key;
    int queries;
    int keys;

    DEVICE Head(const AttentionArgs &args, int of_sequence, int head_index)
        : sequence(of_sequence), index(head_index), key_index(head_index / heads_per_group(&args)),
          first_query(args.queries.starts[of_sequence]), first_key(args.keys.starts[of_sequence]),
          queries(args.queries.lengths[of_sequence]), keys(args.keys.lengths[of_sequence])
    {
    }

    DEVICE int position(int query) const
    {
        return query + keys - queries;
    }

    /* None for a query past the last. */
    DEVICE KeyRange seen_by(const AttentionArgs &args, int query) const
    {
        return query < queries ? keys_in_reach(args.reach, position(query), keys) : KeyRange{0, 0};
    }

    /* Where the terms wrap, this holds for the keys up to the query's own. */
    DEVICE int table_row(const AttentionArgs &args, int query, int key) const
    {
        return (args.relative.wraps ? keys - 1 : args.relative.most) - (position(query) - key);
    }

    /* The place of a query's log sum, and of the like. */
    DEVICE ptrdiff_t slot(const AttentionArgs &args, int query) const
    {
        return (ptrdiff_t)(first_query + query) * args.heads + index;
    }
};

/* With relative terms, the gradient of q comes in two parts, whose sums are the biases'. */
struct QueryParts {
    Matrix by_content;
    Matrix by_position;
};

/* In each of these, a workspace that starts at NULL is only measured, and nothing is launched. */
void plain_attention(Stream *stream, const AttentionArgs &args, Carver &workspace);
void plain_attention_backward(Stream *stream, const AttentionBackwardArgs &args,
                              const QueryParts &parts, Carver &workspace);

bool can_fuse(const Stream *stream, const AttentionArgs &args);
void fused_attention(Stream *stream, const AttentionArgs &args);
void fused_attention_backward(Stream *stream, const AttentionBackwardArgs &args,
                              const QueryParts &parts, Carver &workspace);
