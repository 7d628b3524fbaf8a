#include "ops/shared_batch.h"

#include "ops/movement.h"

static void exchange_now(Graph *g, CollectiveKind kind, const Tensor *from, Tensor *to)
{
    Collective collective = {kind, from->data, to->data, tensor_elements(from), .urgent = true};
    if (!g->failed) {
        ranks_wait(g->ranks, ranks_start(g->ranks, collective));
    }
}

int64_t shared_batch_statistics(Graph *g, const ChannelStatisticsArgs *args)
{
    int ranks = ranks_count(g->ranks);
    int cols = args->x.cols;
    AUTO_FREE int32_t *rows = allocate(ranks, sizeof *rows);
    if (graph_in_step(g)) {
        ranks_gather(g->ranks, &(int32_t){g->idle ? 0 : args->x.rows}, sizeof *rows, rows);
    }

    Tensor *own = tensor_new(g, 1, 2 * cols);
    ChannelStatisticsArgs local = *args;
    local.mean = matrix_cols(matrix_of(own), 0, cols);
    local.scale = matrix_cols(matrix_of(own), cols, cols);
    local.running_mean = local.running_variance = NULL;
    LAUNCH(g, channel_statistics, &local);

    Tensor *all = tensor_new(g, ranks, 2 * cols);
    exchange_now(g, ALL_GATHER, own, all);
    JoinStatisticsArgs join = {
        .means = matrix_cols(matrix_of(all), 0, cols),
        .scales = matrix_cols(matrix_of(all), cols, cols),
        .rows = graph_constant(g, rows, ranks * sizeof *rows),
        .epsilon = args->epsilon,
        .mean = args->mean,
        .scale = args->scale,
        .running_mean = args->running_mean,
        .running_variance = args->running_variance,
        .momentum = args->momentum,
    };
    LAUNCH(g, join_statistics, &join);

    int64_t all_rows = 0;
    for (int rank = 0; rank < ranks; rank++) {
        all_rows += rows[rank];
    }
    return all_rows;
}

/* With the normalised x as n, and means over the rows of all ranks,
 *   dx = scale weight (dy - mean(dy) - n mean(dy n)).
 * Those two means have the sums that make the gradients of the bias and the weight. */
void shared_batch_backward(Graph *g, const ScaleChannelsBackwardArgs *args, int64_t all_rows)
{
    const ScaleChannelsArgs *forward = &args->forward;
    Tensor *sums = tensor_new(g, 2, args->dy.cols);
    Matrix by_weight = matrix_rows(matrix_of(sums), 0, 1);
    Matrix by_bias = matrix_rows(matrix_of(sums), 1, 1);
    ScaleChannelsBackwardArgs local = {*forward, .dy = args->dy, .dweight = {by_weight},
                                       .dbias = {by_bias}, .workspace = args->workspace};
    LAUNCH(g, scale_channels_backward, &local);
    put_matrix(g, args->dweight, by_weight);
    put_matrix(g, args->dbias, by_bias);
    if (!args->dx.matrix.data) {
        return;
    }

    exchange_now(g, ALL_REDUCE, sums, sums);
    /* An idle rank's dy is zero, and its dx must be too. */
    AddArgs means = {.b = matrix_of(sums), .y = matrix_of(sums)};
    means.scale = g->idle ? 0 : -1 / (float)MAX(all_rows, 1);
    LAUNCH(g, add, &means);
    Matrix centred = matrix_of(tensor_new(g, args->dy.rows, args->dy.cols));
    ScaleChannelsArgs centre = {forward->x,     centred,        forward->spans, forward->mean,
                                forward->scale, by_weight.data, by_bias.data,   args->dy};
    LAUNCH(g, scale_channels, &centre);

    Matrix dx = args->dx.matrix;
    dx = args->dx.add ? matrix_of(tensor_new(g, dx.rows, dx.cols)) : dx;
    ScaleChannelsArgs scale = {centred, dx, forward->spans, .scale = forward->scale,
                               .weight = forward->weight};
    LAUNCH(g, scale_channels, &scale);
    if (args->dx.add) {
        put_matrix(g, args->dx, dx);
    }
}
