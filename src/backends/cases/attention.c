/* Cases for attention. */
#include <math.h>

#include "backends/cases/cases.h"

typedef struct Shape {
    int heads;
    int size;
    int count;
    int32_t queries[4];
    int32_t keys[4]; /* no fewer than the queries, where the case can be causal */
    bool sharp;      /* scores in the hundreds, which overflow an exponential */
    bool poisoned;   /* a NaN in one query and one key */
    bool relative;
    bool wraps;
    Reach reach; /* with one, the variants that would be causal have no relative terms instead */
    int group;   /* the heads that share their keys, if several do */
} Shape;

static const Shape shapes[] = {
    {2, 8, 0},
    {1, 1, 1, {1}, {1}},
    {3, 8, 4, {5, 0, 1, 17}, {5, 3, 9, 20}},
    {2, 12, 2, {65, 2}, {73, 150}},
    {2, 36, 2, {33, 47}, {33, 64}},
    {1, 128, 1, {18}, {81}},
    {1, 160, 2, {5, 3}, {9, 3}},
    {2, 64, 1, {70}, {145}},
    {1, 8, 1, {530}, {533}},
    {3, 5, 2, {270, 9}, {7, 1}},
    {6, 64, 3, {1, 1, 1}, {301, 1, 18}},
    {5, 20, 1, {1}, {450}},
    {2, 16, 2, {67, 1}, {160, 99}, .sharp = true},
    {2, 16, 3, {20, 1, 6}, {80, 5, 6}, .poisoned = true},
    {2, 8, 0, .relative = true},
    {1, 1, 1, {1}, {1}, .relative = true},
    {3, 8, 4, {5, 0, 1, 17}, {5, 3, 9, 20}, .relative = true},
    {2, 44, 2, {33, 80}, {33, 80}, .relative = true},
    {1, 64, 1, {150}, {150}, .relative = true},
    {1, 128, 1, {66}, {70}, .relative = true},
    {2, 5, 2, {270, 9}, {7, 1}, .relative = true},
    {2, 16, 2, {67, 1}, {160, 99}, .sharp = true, .relative = true},
    {2, 24, 4, {14, 1, 0, 3}, {84, 71, 0, 31}, .relative = true, .reach = {14, 5, 0}},
    {2, 12, 2, {171, 30}, {171, 30}, .relative = true, .reach = {14, 5, 0}},
    {1, 8, 2, {131, 1}, {201, 300}, .relative = true, .reach = {2, 35, 0}},
    {1, 4, 1, {530}, {530}, .relative = true, .reach = {1, 128, 128}},
    {1, 9, 2, {150, 1}, {153, 1}, .relative = true, .reach = {1, -1, 13}},
    {1, 9, 2, {140, 5}, {140, 90}, .relative = true, .reach = {3, 1, -1}},
    {2, 7, 1, {80}, {80}, .relative = true, .reach = {1, 0, 0}},
    {3, 8, 4, {1, 0, 2, 3}, {1, 0, 2, 3}, .relative = true, .wraps = true},
    {2, 20, 4, {17, 64, 65, 33}, {17, 64, 65, 33}, .relative = true, .wraps = true},
    {1, 64, 2, {67, 147}, {67, 147}, .relative = true, .wraps = true},
    {1, 72, 1, {70}, {70}, .relative = true, .wraps = true},
    {1, 4, 1, {261}, {261}, .relative = true, .wraps = true},
    {4, 12, 4, {5, 0, 1, 17}, {5, 3, 9, 20}, .group = 2},
    {2, 128, 1, {66}, {75}, .group = 2},
    {6, 20, 2, {1, 1}, {150, 18}, .group = 3},
    {3, 4, 1, {260}, {260}, .group = 3},
};

enum { VARIANTS = 4, FIRST_BIAS = 4 /* among the gradients */ };

/* A score is rounded in proportion to its size, and that becomes a weight's relative error. */
static Tolerance tolerance_of(const Shape *shape)
{
    return shape->sharp ? (Tolerance){2e-4, 1e-4, 2e-4} : (Tolerance){4e-6, 4e-6, 4e-6};
}

/* The table has no row to spare, so that a stray read meets the guards. */
static RelativeTerms terms_of(Trial *trial, const Shape *shape, Reach reach)
{
    int most = 0;
    int least = 0;
    for (int i = 0; i < shape->count; i++) {
        int keys = shape->keys[i];
        for (int position = keys - shape->queries[i]; position < keys; position++) {
            KeyRange seen = keys_in_reach(reach, position, keys);
            most = MAX(most, position - seen.begin);
            least = MIN(least, position - (seen.end - 1));
        }
    }
    RelativeTerms terms = {.most = shape->wraps ? 0 : most, .wraps = shape->wraps};
    int rows = most + 1 - (shape->wraps ? 0 : least);
    terms.table = input(trial, rows, shape->heads * shape->size, shape->sharp ? 8 : 1);
    /* Rounding a query plus its bias to bf16 would move a sharp score by a tenth. */
    float spread = shape->sharp && trial->narrow ? 0 : 0.5f;
    terms.content_bias = input(trial, shape->heads, shape->size, spread);
    terms.position_bias = input(trial, shape->heads, shape->size, spread);
    return terms;
}

/* `gap` is the number of rows of NaN before each sequence's keys. */
static AttentionArgs attention_of(Trial *trial, const Shape *shape, int variant, int gap)
{
    AttentionArgs args = {.heads = shape->heads, .scale = 1 / sqrtf(shape->size)};
    /* Whether a NaN stays out of the queries that do not see it is not promised. */
    bool causal = pick(&variant, 2) && shape->keys[0] >= shape->queries[0] && !shape->poisoned &&
                  !shape->wraps;
    args.reach = shape->reach.chunk ? shape->reach : (Reach){causal, -1, 0};
    args.dropout = (Dropout){variant ? 0.25f : 0, (uint32_t)random_bits(&trial->random)};
    bool relative = shape->relative && !(shape->reach.chunk && causal);
    describe(trial, "%d of %d queries, %d keys, %d heads of %d%s, reach %d %d %d%s%s", shape->count,
             shape->queries[0], shape->keys[0], shape->heads, shape->size,
             shape->group ? " in groups" : "", args.reach.chunk, args.reach.back, args.reach.ahead,
             shape->wraps ? ", wrapping"
             : relative   ? ", relative"
                          : "",
             variant ? ", dropout" : "");
    int queries;
    int keys;
    int cols = shape->heads * shape->size;
    int key_cols = cols / MAX(shape->group, 1);
    args.queries = spans_of(trial, shape->queries, shape->count, 0, &queries);
    args.keys = spans_of(trial, shape->keys, shape->count, gap, &keys);
    args.keys.keys = NULL;
    args.q = input(trial, queries, cols, shape->sharp ? 16 : 2);
    args.k = input(trial, keys, key_cols, shape->sharp ? 16 : 2);
    args.v = input(trial, keys, key_cols, 1);
    if (relative) {
        args.relative = terms_of(trial, shape, args.reach);
    }
    args.y = output(trial, "y", queries, cols, tolerance_of(shape));
    for (int i = 0, row = 0; i < shape->count; row += gap + shape->keys[i++]) {
        for (int j = 0; j < gap * key_cols; j++) {
            poke(trial, args.k, row + j / key_cols, j % key_cols, NAN);
            poke(trial, args.v, row + j / key_cols, j % key_cols, NAN);
        }
    }
    if (shape->poisoned) {
        poke(trial, args.q, 3, 1, NAN);
        poke(trial, args.k, shape->keys[0] + 2 * gap + 2, key_cols - 1, NAN);
    }
    return args;
}

static void run_forward(Trial *trial, const Shape *shape, AttentionArgs *args, bool log_sums)
{
    if (log_sums) {
        args->log_sums =
            records(trial, "log_sums", "f", args->q.rows * args->heads, NULL, tolerance_of(shape));
    }
    args->workspace =
        workspace(trial, trial->kernels->attention_workspace(trial->stream, args, false));
    trial->kernels->attention(trial->stream, args);
}

static void attention_case(Trial *trial, int number)
{
    int variant = pick(&number, VARIANTS);
    AttentionArgs args = attention_of(trial, &shapes[number], variant, (number + variant) % 3);
    run_forward(trial, &shapes[number], &args, variant != 1);
}

const KernelCases attention_cases = {"attention", attention_case, COUNT_OF(shapes) * VARIANTS};

/* A fused kernel takes dy . y from y in bf16. That error reaches the gradients however small they
 * are, by way of the weights, and so most where few keys share those. */
static double rounding_of_y(const Shape *shape, Reach reach)
{
    int fewest = shape->sharp || reach.chunk ? 1 : shape->keys[0];
    for (int i = 0; i < shape->count; i++) {
        fewest = MIN(fewest, shape->keys[i]);
    }
    return BF16_EPSILON * (shape->sharp ? 16 : 2) / sqrt(MAX(fewest, 1));
}

static void attention_backward_case(Trial *trial, int number)
{
    int variant = pick(&number, VARIANTS);
    const Shape *shape = &shapes[number];
    AttentionBackwardArgs args = {.forward = attention_of(trial, shape, variant, 0)};
    AttentionArgs *forward = &args.forward;
    run_forward(trial, shape, forward, true);
    args.dy = input(trial, forward->q.rows, forward->q.cols, 1);
    Tolerance within = tolerance_of(shape);
    within.absolute *= shape->sharp ? 10 : 2;
    within.narrow = rounding_of_y(shape, forward->reach);
    /* One variant of each shape leaves out some of the gradients. */
    int absent = variant == number % VARIANTS ? (1 + number % 6) + 8 * (number % 8) : 0;
    const RelativeTerms *terms = &forward->relative;
    const struct {
        const char *name;
        Gradient *gradient;
        Matrix of;
    } gradients[] = {
        {"dq", &args.dq, forward->q},
        {"dk", &args.dk, forward->k},
        {"dv", &args.dv, forward->v},
        {"dtable", &args.dtable, terms->table},
        {"dcontent_bias", &args.dcontent_bias, terms->content_bias},
        {"dposition_bias", &args.dposition_bias, terms->position_bias},
    };
    for (size_t i = 0; i < COUNT_OF(gradients); i++) {
        Matrix of = gradients[i].of;
        if (!pick(&absent, 2) && of.data) {
            bool add = random_below(&trial->random, 2);
            Tolerance own = within;
            if (i >= FIRST_BIAS) { /* which sums the errors of all queries */
                own.narrow *= sqrt(forward->q.rows) / 2 + 1;
            }
            *gradients[i].gradient = gradient(trial, gradients[i].name, of.rows, of.cols, add, own);
        }
    }
    forward->workspace =
        workspace(trial, trial->kernels->attention_workspace(trial->stream, forward, true));
    trial->kernels->attention_backward(trial->stream, &args);
}

const KernelCases attention_backward_cases = {"attention_backward", attention_backward_case,
                                              COUNT_OF(shapes) * VARIANTS};
