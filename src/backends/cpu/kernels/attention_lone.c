/* Attention for sequences with a single query. It takes as long as reading the keys and values, so
 * a task takes as many heads as it can, and reads their rows in the order of memory. */
#include <float.h>
#include <string.h>

#include "backends/cpu/kernels/attention.h"

enum { KEY_GROUP = 4, KEYS_AHEAD = 8 };

typedef struct Lone {
    const AttentionArgs *args;
    int parts; /* into which a sequence's groups of heads are split */
} Lone;

size_t lone_workspace_floats(const AttentionArgs *args)
{
    return (size_t)args->heads * whole_lines(args->keys.longest);
}

/* Turns scores into weights, and returns the log denominator. */
static float softmax(float *scores, int count)
{
    Vector largest = splat(-FLT_MAX);
    for (int i = 0; i < count; i += LANES) {
        largest = larger(pad(load(scores + i), count - i, -INFINITY), largest);
    }
    float shift = largest_lane(largest);
    Vector sums = splat(0);
    for (int i = 0; i < count; i += LANES) {
        Vector term = power_of_two(pad(load(scores + i), count - i, -INFINITY) - shift);
        store(scores + i, term);
        sums += term;
    }
    float sum = sum_of_lanes(sums);
    for (int i = 0; i < count; i += LANES) {
        store(scores + i, load(scores + i) * (1 / sum));
    }
    return (float)(shift * M_LN2 + logf(sum));
}

/* Adds `count` values from `key` to each head's part of y. `count` is a constant. */
INLINE void add_values(Matrix weights, Matrix values, int key, int count, int size, int group,
                       float *y)
{
    for (int head = 0, first = 0; head < weights.rows; first += size) {
        for (int end = head + group; head < end; head++, y += size) {
            const float *weight = row_of(weights, head) + key;
            for (int col = 0; col < size; col += LANES) {
                Vector sum = load_some(y + col, size - col);
                UNROLLED
                for (int i = 0; i < count; i++) {
                    Vector value = load_some(row_of(values, key + i) + first + col, size - col);
                    sum = multiply_add(splat(weight[i]), value, sum);
                }
                store_some(y + col, sum, size - col);
            }
        }
    }
}

static void attend_heads(const void *context, int task, int thread)
{
    const Lone *lone = context;
    const AttentionArgs *args = lone->args;
    int sequence = task / lone->parts;
    int part = task % lone->parts;
    if (!has_lone_query(args, sequence)) {
        return;
    }
    int group = heads_per_group(args);
    Head first = head_at(args, sequence, cut(args->heads, group, part, lone->parts));
    int heads = cut(args->heads, group, part + 1, lone->parts) - first.index;
    float *workspace = (float *)args->workspace + thread * lone_workspace_floats(args);
    KeyRange seen = keys_seen(&first, 0, 1);
    Matrix weights = matrix_at(workspace, heads, seen.end - seen.begin, whole_lines(first.keys));
    score_lone_query(&first, seen.begin, weights);
    for (int head = 0; head < heads; head++) {
        float log_sum = softmax(row_of(weights, head), weights.cols);
        if (args->log_sums) {
            log_sum_of(&first, 0)[head] = log_sum;
        }
    }
    Matrix values = lone_key_rows(&first, args->v, seen.begin, weights);
    float *y = lone_row(&first, args->y);
    memset(y, 0, sizeof(float) * heads * first.size);
    int key = 0;
    for (; key + KEY_GROUP <= values.rows; key += KEY_GROUP) {
        prefetch_block(window(values, key + KEYS_AHEAD, 0, KEY_GROUP, values.cols));
        add_values(weights, values, key, KEY_GROUP, first.size, group, y);
    }
    for (; key < values.rows; key++) {
        add_values(weights, values, key, 1, first.size, group, y);
    }
}

void attend_lone_queries(Stream *stream, const AttentionArgs *args)
{
    int sequences = 0;
    for (int sequence = 0; sequence < args->queries.count; sequence++) {
        sequences += has_lone_query(args, sequence);
    }
    int threads = threads_for(stream, (double)sequences * args->keys.longest * args->q.cols / 2);
    Lone lone = {args, 1};
    int groups = args->heads / heads_per_group(args);
    while (lone.parts < MIN(groups, threads) && sequences * lone.parts % threads != 0) {
        lone.parts++;
    }
    run_tasks(stream, threads, args->queries.count * lone.parts, attend_heads, &lone);
}
