/* Batch norm over a pass whose rows are shared among ranks. Both functions are collective. */
#pragma once

#include "tensor/graph.h"

/* In place of channel_statistics with POOLING_BATCH. Returns the rows of all ranks. */
int64_t shared_batch_statistics(Graph *g, const ChannelStatisticsArgs *args);

/* In place of scale_channels_backward with POOLING_BATCH. */
void shared_batch_backward(Graph *g, const ScaleChannelsBackwardArgs *args, int64_t all_rows);
