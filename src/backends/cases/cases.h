/* The list of kernel cases. Shapes are chosen to straddle the vectors, tiles and blocks of any
 * likely back end, and each kernel has some that are large enough to be shared among threads. */
#pragma once

#include "backends/cases/trial.h"
#include "backends/selftest.h"

typedef struct KernelCases {
    const char *kernel;
    Case *run;
    int count;
} KernelCases;

extern const KernelCases gemm_cases;
extern const KernelCases activate_cases;
extern const KernelCases activate_backward_cases;
extern const KernelCases add_cases;
extern const KernelCases rotate_cases;
extern const KernelCases sum_rows_cases;
extern const KernelCases gather_rows_cases;
extern const KernelCases widen_cases;
extern const KernelCases max_rows_cases;
extern const KernelCases max_rows_backward_cases;
extern const KernelCases layer_norm_cases;
extern const KernelCases layer_norm_backward_cases;
extern const KernelCases attention_cases;
extern const KernelCases attention_backward_cases;
extern const KernelCases span_dots_cases;
extern const KernelCases span_sums_cases;
extern const KernelCases span_spread_cases;
extern const KernelCases span_softmax_cases;
extern const KernelCases span_softmax_backward_cases;
extern const KernelCases span_maxima_cases;
extern const KernelCases span_maxima_backward_cases;
extern const KernelCases span_unfold_cases;
extern const KernelCases span_fold_cases;
extern const KernelCases additive_scores_cases;
extern const KernelCases additive_scores_backward_cases;
extern const KernelCases cross_entropy_cases;
extern const KernelCases smoothed_cross_entropy_cases;
extern const KernelCases softmax_cases;
extern const KernelCases softmax_backward_cases;
extern const KernelCases top_k_cases;
extern const KernelCases reduce_cases;
extern const KernelCases adamw_cases;
extern const KernelCases adadelta_cases;
extern const KernelCases add_noise_cases;
extern const KernelCases depthwise_cases;
extern const KernelCases depthwise_backward_cases;
extern const KernelCases filter_softmax_cases;
extern const KernelCases dynamic_filter_cases;
extern const KernelCases dynamic_filter_backward_cases;
extern const KernelCases channel_statistics_cases;
extern const KernelCases join_statistics_cases;
extern const KernelCases scale_channels_cases;
extern const KernelCases scale_channels_backward_cases;
extern const KernelCases sequence_means_cases;
extern const KernelCases sequence_means_backward_cases;
extern const KernelCases glu_cases;
extern const KernelCases glu_backward_cases;
extern const KernelCases ctc_cases;
extern const KernelCases joint_activate_cases;
extern const KernelCases joint_activate_backward_cases;
extern const KernelCases transducer_arcs_cases;
extern const KernelCases transducer_arcs_backward_cases;
extern const KernelCases transducer_paths_cases;
extern const KernelCases lstm_cell_cases;
extern const KernelCases lstm_cell_backward_cases;
extern const KernelCases gru_cell_cases;
extern const KernelCases gru_cell_backward_cases;
extern const KernelCases covariance_cases;
extern const KernelCases covariance_backward_cases;
extern const KernelCases solve_cases;
extern const KernelCases solve_backward_cases;
extern const KernelCases filter_cases;
extern const KernelCases steer_cases;
extern const KernelCases steer_backward_cases;
extern const KernelCases cross_means_cases;
extern const KernelCases cross_means_backward_cases;
extern const KernelCases power_cases;
extern const KernelCases power_backward_cases;
extern const KernelCases curve_cases;
extern const KernelCases curve_backward_cases;
extern const KernelCases novograd_cases;

/* All of those, and then NULL. */
extern const KernelCases *const all_kernel_cases[];

/* selftest_run for one kernel. */
bool selftest_kernel(const Backend *backend, const KernelCases *cases, KernelResult *result);
