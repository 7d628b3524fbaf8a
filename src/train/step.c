#include "train/step.h"

#include <math.h>

#include "tensor/exchange.h"
#include "train/passes.h"

typedef enum Direction { INTO_SNAPSHOT, OUT_OF_SNAPSHOT } Direction;

/* A snapshot holds the running statistics end to end. */
static void copy_statistics(Graph *g, const Parameters *set, float *snapshot, Direction direction)
{
    for (size_t i = 0; snapshot && i < set->list.count; i++) {
        const Tensor *tensor = &set->list.items[i]->tensor;
        if (set->list.items[i]->spec.statistic) {
            Matrix live = matrix_of(tensor);
            Matrix kept = {snapshot, live.rows, live.cols, live.cols, DTYPE_F32};
            bool saving = direction == INTO_SNAPSHOT;
            AddArgs args = {.b = saving ? live : kept, .y = saving ? kept : live, .scale = 1};
            LAUNCH(g, add, &args);
            snapshot += tensor_elements(tensor);
        }
    }
}

/* For pool_return. NULL for a model without statistics. */
static float *take_snapshot(Graph *g, const Parameters *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        count += parameter->spec.statistic ? tensor_elements(&parameter->tensor) : 0;
    }
    float *snapshot = count > 0 ? graph_take(g, count * sizeof *snapshot) : NULL;
    copy_statistics(g, set, snapshot, INTO_SNAPSHOT);
    return snapshot;
}

/* The sum is in doubles, so it is finite exactly if every statistic is. */
static void measure_statistics(Graph *g, const Parameters *set)
{
    for (size_t i = 0; i < set->list.count; i++) {
        const Tensor *tensor = &set->list.items[i]->tensor;
        if (set->list.items[i]->spec.statistic) {
            ReduceArgs args = {tensor->data, tensor_elements(tensor), SUM_OF_SQUARES,
                               g->totals + TOTAL_OF_STATISTICS};
            LAUNCH(g, reduce, &args);
        }
    }
}

/* Returns the snapshot, for end_step. */
static float *begin_step(const StepJob *job)
{
    exchange_begin_step(job->model->parameters.exchange);
    return take_snapshot(job->graph, &job->model->parameters);
}

static void end_step(const StepJob *job, float *snapshot)
{
    pool_return(job->graph->device->pool, snapshot);
    parameters_drop_gradients(&job->model->parameters);
    exchange_end_step(job->model->parameters.exchange);
}

Fit rehearse_step(const StepJob *job)
{
    Device *device = job->graph->device;
    bool was_rehearsing = device_rehearse(device, true);
    float *snapshot = begin_step(job);
    AUTO(passes_free) Passes passes = passes_choose(job, NULL);
    end_step(job, snapshot);
    device_rehearse(device, was_rehearsing);
    return passes.fit;
}

/* Each loss's denominator is that of the whole batch, so no split of it changes the gradient. */
static void weigh_losses(const StepJob *job, double *counts, Loss *losses)
{
    const Model *model = job->model;
    for (int kind = 0; kind < model->loss_count; kind++) {
        for (int i = 0; i < job->count; i++) {
            counts[kind] += job->examples[i].counts[kind];
        }
    }
    ranks_sum(job->graph->ranks, counts, MAX_LOSSES);
    double denominators[MAX_LOSSES];
    model_denominators(model, counts, denominators);
    for (int kind = 0; kind < model->loss_count; kind++) {
        losses[kind] =
            (Loss){kind, (float)(model->losses[kind].share / fmax(denominators[kind], 1))};
    }
}

/* Fills the result with figures that are the same on every rank, so all update or none does. */
static void measure(const StepJob *job, const double *counts, StepResult *result)
{
    const Model *model = job->model;
    Graph *g = job->graph;
    optimizer_measure(job->optimizer, g, TOTAL_OF_GRADIENTS);
    measure_statistics(g, &model->parameters);
    double totals[GRAPH_TOTALS];
    graph_collect(g, totals);
    if (!graph_in_step(g)) {
        return;
    }
    result->gradient_norm = optimizer_norm(job->optimizer, totals[TOTAL_OF_GRADIENTS]);
    ranks_sum(g->ranks, totals, GRAPH_TOTALS);
    model_means(model, totals, counts, result->losses);
    result->loss = model_objective(model, result->losses);
    result->updated = isfinite(result->loss) && isfinite(result->gradient_norm) &&
                      isfinite(totals[TOTAL_OF_STATISTICS]);
}

bool train_step(const StepJob *job, StepResult *result, Error *error)
{
    Model *model = job->model;
    Graph *g = job->graph;
    double counts[MAX_LOSSES] = {0};
    Loss losses[MAX_LOSSES];
    weigh_losses(job, counts, losses);

    float *snapshot = begin_step(job);
    AUTO(passes_free) Passes passes = passes_choose(job, g->ranks);
    *result = (StepResult){.fit = passes.fit};
    if (ranks_any(g->ranks, passes.fit.reach > pool_limit(g->device->pool))) {
        end_step(job, snapshot);
        return FAIL(error, "out of memory");
    }
    g->flops = 0;
    passes_run(job, passes.list.items, passes.list.count, losses);
    result->flops = g->flops;
    exchange_sum_up(model->parameters.exchange);
    if (job->noise > 0) {
        optimizer_add_noise(job->optimizer, g, job->key, job->noise);
    }
    measure(job, counts, result);
    if (result->updated) {
        double scale = job->clip > 0 ? fmin(job->clip / (result->gradient_norm + 1e-6), 1) : 1;
        optimizer_update(job->optimizer, g, job->update, job->rate, scale);
        model->passes += (int64_t)passes.list.count;
    } else {
        copy_statistics(g, &model->parameters, snapshot, OUT_OF_SNAPSHOT);
    }
    end_step(job, snapshot);
    return graph_check(g, error);
}
