#include "backends/selftest.h"

#include <stdio.h>

#include "backends/cases/cases.h"
#include "backends/reference/reference.h"

const KernelCases *const all_kernel_cases[] = {
    &gemm_cases,
    &activate_cases,
    &activate_backward_cases,
    &add_cases,
    &rotate_cases,
    &sum_rows_cases,
    &gather_rows_cases,
    &widen_cases,
    &max_rows_cases,
    &max_rows_backward_cases,
    &layer_norm_cases,
    &layer_norm_backward_cases,
    &attention_cases,
    &attention_backward_cases,
    &span_dots_cases,
    &span_sums_cases,
    &span_spread_cases,
    &span_softmax_cases,
    &span_softmax_backward_cases,
    &span_maxima_cases,
    &span_maxima_backward_cases,
    &span_unfold_cases,
    &span_fold_cases,
    &additive_scores_cases,
    &additive_scores_backward_cases,
    &cross_entropy_cases,
    &smoothed_cross_entropy_cases,
    &softmax_cases,
    &softmax_backward_cases,
    &top_k_cases,
    &reduce_cases,
    &adamw_cases,
    &adadelta_cases,
    &add_noise_cases,
    &depthwise_cases,
    &depthwise_backward_cases,
    &filter_softmax_cases,
    &dynamic_filter_cases,
    &dynamic_filter_backward_cases,
    &channel_statistics_cases,
    &join_statistics_cases,
    &scale_channels_cases,
    &scale_channels_backward_cases,
    &sequence_means_cases,
    &sequence_means_backward_cases,
    &glu_cases,
    &glu_backward_cases,
    &ctc_cases,
    &joint_activate_cases,
    &joint_activate_backward_cases,
    &transducer_arcs_cases,
    &transducer_arcs_backward_cases,
    &transducer_paths_cases,
    &lstm_cell_cases,
    &lstm_cell_backward_cases,
    &gru_cell_cases,
    &gru_cell_backward_cases,
    &covariance_cases,
    &covariance_backward_cases,
    &solve_cases,
    &solve_backward_cases,
    &filter_cases,
    &steer_cases,
    &steer_backward_cases,
    &cross_means_cases,
    &cross_means_backward_cases,
    &power_cases,
    &power_backward_cases,
    &curve_cases,
    &curve_backward_cases,
    &novograd_cases,
    NULL,
};

static void run_cases(const KernelCases *cases, Trial *trial, Trial *expected, KernelResult *result)
{
    for (int number = 0; number < cases->count; number++) {
        trial_run(expected, cases->run, number);
        trial_run(trial, cases->run, number);
        Error error;
        if (!trial_agrees(trial, expected, &result->worst, &error) && result->failures++ == 0) {
            snprintf(result->first_failure, sizeof result->first_failure, "case %d, %s: %.100s",
                     number, trial->title, error.message);
        }
    }
}

bool selftest_kernel(const Backend *backend, const KernelCases *cases, KernelResult *result)
{
    *result = (KernelResult){.kernel = cases->kernel, .cases = cases->count};
    Backend reference;
    reference_open(&reference);
    AUTO(trial_close) Trial trial = {0};
    AUTO(trial_close) Trial expected = {0};
    if (trial_open(&trial, backend) && trial_open(&expected, &reference)) {
        expected.narrow = trial.narrow;
        run_cases(cases, &trial, &expected, result);
    } else {
        result->failures = cases->count;
        snprintf(result->first_failure, sizeof result->first_failure, "out of memory");
    }
    return result->failures == 0;
}

bool selftest_run(const Backend *backend, KernelReport *report, void *context)
{
    bool passed = true;
    for (const KernelCases *const *cases = all_kernel_cases; *cases; cases++) {
        KernelResult result;
        passed &= selftest_kernel(backend, *cases, &result);
        report(context, &result);
    }
    return passed;
}
