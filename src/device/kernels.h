/* The kernels that every back end provides, and what each computes.
 *
 * All pointers inside the argument structs are device addresses. A kernel never allocates and
 * cannot fail: the op that calls it has checked the shapes. It reads and writes nothing outside
 * its matrices' rows and columns, and accepts empty ones. An optional operand is absent when its
 * pointer is NULL. Outputs overlap nothing, except where that is allowed below. NaN in an input
 * reaches the outputs that depend on it, and in attention may reach the rest of its sequence.
 * Denormal numbers may count as zero.
 *
 * Each output element has one owner and its sums run in a fixed order. On a CPU the bytes of a
 * result therefore depend neither on the thread count nor, for a result that belongs to one row or
 * one sequence, on which other rows or sequences are in the call. */
#pragma once

#include "device/kernels/alignment.h"
#include "device/kernels/attention.h"
#include "device/kernels/channels.h"
#include "device/kernels/complex.h"
#include "device/kernels/convolution.h"
#include "device/kernels/dense.h"
#include "device/kernels/dynamic_filter.h"
#include "device/kernels/logits.h"
#include "device/kernels/recurrent.h"
#include "device/kernels/spans.h"
#include "device/kernels/update.h"

typedef struct Kernels {
    void (*gemm)(Stream *stream, const GemmArgs *args);
    void (*activate)(Stream *stream, const ActivateArgs *args);
    void (*activate_backward)(Stream *stream, const ActivateBackwardArgs *args);
    void (*add)(Stream *stream, const AddArgs *args);
    void (*rotate)(Stream *stream, const RotateArgs *args);
    void (*sum_rows)(Stream *stream, const SumRowsArgs *args);
    void (*gather_rows)(Stream *stream, const GatherRowsArgs *args);
    void (*widen)(Stream *stream, const WidenArgs *args);
    void (*max_rows)(Stream *stream, const MaxRowsArgs *args);
    void (*max_rows_backward)(Stream *stream, const MaxRowsBackwardArgs *args);
    void (*layer_norm)(Stream *stream, const LayerNormArgs *args);
    void (*layer_norm_backward)(Stream *stream, const LayerNormBackwardArgs *args);

    void (*depthwise)(Stream *stream, const DepthwiseArgs *args);
    void (*depthwise_backward)(Stream *stream, const DepthwiseBackwardArgs *args);
    void (*filter_softmax)(Stream *stream, const FilterSoftmaxArgs *args);
    void (*dynamic_filter)(Stream *stream, const DynamicFilterArgs *args);
    void (*dynamic_filter_backward)(Stream *stream, const DynamicFilterBackwardArgs *args);

    void (*channel_statistics)(Stream *stream, const ChannelStatisticsArgs *args);
    void (*join_statistics)(Stream *stream, const JoinStatisticsArgs *args);
    void (*scale_channels)(Stream *stream, const ScaleChannelsArgs *args);
    void (*scale_channels_backward)(Stream *stream, const ScaleChannelsBackwardArgs *args);
    void (*sequence_means)(Stream *stream, const SequenceMeansArgs *args);
    void (*sequence_means_backward)(Stream *stream, const SequenceMeansBackwardArgs *args);
    void (*glu)(Stream *stream, const GluArgs *args);
    void (*glu_backward)(Stream *stream, const GluBackwardArgs *args);

    /* Reads only sizes, so it may be asked before anything is allocated. */
    size_t (*attention_workspace)(Stream *stream, const AttentionArgs *args, bool backward);
    void (*attention)(Stream *stream, const AttentionArgs *args);
    void (*attention_backward)(Stream *stream, const AttentionBackwardArgs *args);

    void (*span_dots)(Stream *stream, const SpanProductArgs *args);
    void (*span_sums)(Stream *stream, const SpanProductArgs *args);
    void (*span_spread)(Stream *stream, const SpanProductArgs *args);
    void (*span_softmax)(Stream *stream, const SpanSoftmaxArgs *args);
    void (*span_softmax_backward)(Stream *stream, const SpanSoftmaxBackwardArgs *args);
    void (*span_maxima)(Stream *stream, const SpanMaximaArgs *args);
    void (*span_maxima_backward)(Stream *stream, const SpanMaximaBackwardArgs *args);
    void (*span_unfold)(Stream *stream, const SpanWindowsArgs *args);
    void (*span_fold)(Stream *stream, const SpanWindowsArgs *args);
    void (*additive_scores)(Stream *stream, const AdditiveScoresArgs *args);
    void (*additive_scores_backward)(Stream *stream, const AdditiveScoresBackwardArgs *args);

    void (*lstm_cell)(Stream *stream, const LstmCellArgs *args);
    void (*lstm_cell_backward)(Stream *stream, const LstmCellBackwardArgs *args);
    void (*gru_cell)(Stream *stream, const GruCellArgs *args);
    void (*gru_cell_backward)(Stream *stream, const GruCellBackwardArgs *args);

    void (*covariance)(Stream *stream, const CovarianceArgs *args);
    void (*covariance_backward)(Stream *stream, const CovarianceBackwardArgs *args);
    void (*solve)(Stream *stream, const SolveArgs *args);
    void (*solve_backward)(Stream *stream, const SolveBackwardArgs *args);
    void (*filter)(Stream *stream, const FilterArgs *args);
    void (*steer)(Stream *stream, const SteerArgs *args);
    void (*steer_backward)(Stream *stream, const SteerBackwardArgs *args);
    void (*cross_means)(Stream *stream, const CrossMeansArgs *args);
    void (*cross_means_backward)(Stream *stream, const CrossMeansBackwardArgs *args);
    void (*power)(Stream *stream, const PowerArgs *args);
    void (*power_backward)(Stream *stream, const PowerBackwardArgs *args);
    void (*curve)(Stream *stream, const CurveArgs *args);
    void (*curve_backward)(Stream *stream, const CurveBackwardArgs *args);

    void (*ctc)(Stream *stream, const CtcArgs *args);
    void (*joint_activate)(Stream *stream, const JointActivateArgs *args);
    void (*joint_activate_backward)(Stream *stream, const JointActivateBackwardArgs *args);
    void (*transducer_arcs)(Stream *stream, const TransducerArcsArgs *args);
    void (*transducer_arcs_backward)(Stream *stream, const TransducerArcsArgs *args);
    void (*transducer_paths)(Stream *stream, const TransducerPathsArgs *args);

    void (*cross_entropy)(Stream *stream, const CrossEntropyArgs *args);
    void (*softmax)(Stream *stream, const SoftmaxArgs *args);
    void (*softmax_backward)(Stream *stream, const SoftmaxBackwardArgs *args);
    void (*top_k)(Stream *stream, const TopKArgs *args);

    void (*reduce)(Stream *stream, const ReduceArgs *args);
    void (*adamw)(Stream *stream, const AdamwArgs *args);
    void (*adadelta)(Stream *stream, const AdadeltaArgs *args);
    void (*add_noise)(Stream *stream, const AddNoiseArgs *args);
    void (*novograd)(Stream *stream, const NovogradArgs *args);
} Kernels;
