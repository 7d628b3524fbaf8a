#include "train/passes.h"

#include "tensor/exchange.h"
#include "tensor/tape.h"

static const Example *examples_of(const StepJob *job, Pass pass)
{
    return pass.count > 0 ? job->examples + pass.first : job->stand_in;
}

/* A lone pass takes each block's gradients as its activations go, which lowers its peak. Where
 * passes share them they come first, or they would lie scattered in the way of the later ones. */
static void run_pass(const StepJob *job, Pass pass, bool last, const Loss *losses)
{
    Graph *g = job->graph;
    Parameters *parameters = &job->model->parameters;
    if (!pass.lone) {
        parameters_take_gradients(parameters, g);
    }
    Loss weightless[MAX_LOSSES];
    for (int kind = 0; kind < MAX_LOSSES; kind++) {
        weightless[kind] = (Loss){TOTAL_OF_STAND_INS, 0};
    }
    bool asked = g->recompute;
    g->training = true;
    g->recording = true;
    g->recompute = pass.recompute;
    g->idle = pass.count == 0;
    g->step_key = job->key;
    exchange_begin_pass(parameters->exchange, last);
    Scope scope = scope_open(g);
    job->model->family->add_losses(job->model, g, examples_of(job, pass), MAX(pass.count, 1),
                                   g->idle ? weightless : losses);
    scope_close(g, scope, NULL);
    tape_backward(g, 0);
    exchange_end_pass(parameters->exchange);
    graph_reset(g);
    g->training = false;
    g->recording = false;
    g->recompute = asked;
}

void passes_run(const StepJob *job, const Pass *list, size_t count, const Loss *losses)
{
    for (size_t i = 0; i < count; i++) {
        run_pass(job, list[i], i + 1 == count, losses);
    }
}

/* Returns its reach. */
static size_t rehearse(const StepJob *job, Pass pass)
{
    Pool *pool = job->graph->device->pool;
    Loss losses[MAX_LOSSES];
    for (int kind = 0; kind < MAX_LOSSES; kind++) {
        losses[kind] = (Loss){kind, 1};
    }
    job->graph->used_batch_norm = false;
    pool_reach(pool);
    run_pass(job, pass, true, losses);
    parameters_drop_gradients(&job->model->parameters);
    return pool_reach(pool);
}

static void add_fitted(const StepJob *job, Ranks *ranks, Pass pass, Passes *passes)
{
    Fit *fit = &passes->fit;
    size_t reach = rehearse(job, pass);
    bool overflows = ranks_any(ranks, reach > job->room);
    /* Halves cost no more than the whole, and so come before recomputing; but they would give
     * batch norm other statistics. */
    bool bound = job->graph->used_batch_norm;
    bool divisible = overflows && ranks_any(ranks, reach > job->room && pass.count > 1);
    if (overflows && (bound || !divisible) && !pass.recompute) {
        pass.recompute = true;
        fit->recomputes = true;
        reach = rehearse(job, pass);
        divisible = ranks_any(ranks, reach > job->room && pass.count > 1);
    }
    if (divisible && (!bound || job->may_split_batch_norm)) {
        int half = CEIL_DIV(pass.count, 2);
        fit->splits = true;
        fit->splits_batch_norm |= bound;
        add_fitted(job, ranks, (Pass){pass.first, half, pass.recompute}, passes);
        add_fitted(job, ranks, (Pass){pass.first + half, pass.count - half, pass.recompute},
                   passes);
        return;
    }
    if (reach > fit->reach) {
        fit->reach = reach;
        fit->heaviest = examples_of(job, pass)->utterance;
        fit->heaviest_count = pass.count;
    }
    array_push(&passes->list, pass);
}

Passes passes_choose(const StepJob *job, Ranks *ranks)
{
    Passes passes = {0};
    Device *device = job->graph->device;
    bool was_rehearsing = device_rehearse(device, true);
    int count = job->pass_ends ? job->pass_count : CEIL_DIV(job->count, MAX(job->pass_size, 1));
    for (int first = 0, asked = 0; asked < count; asked++) {
        int end = job->pass_ends ? job->pass_ends[asked] : MIN(first + job->pass_size, job->count);
        Pass pass = {first, end - first, job->graph->recompute, count == 1};
        if (job->room > 0) {
            add_fitted(job, ranks, pass, &passes);
        } else {
            array_push(&passes.list, pass);
        }
        first = end;
    }
    device_rehearse(device, was_rehearsing);
    return passes;
}

void passes_free(Passes *passes)
{
    free(passes->list.items);
    *passes = (Passes){0};
}
