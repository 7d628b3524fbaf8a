#include "train/optimizer.h"

#include <math.h>

enum { MOMENTS = 2 };

/* With PyTorch's names for the moments. */
static const struct {
    const char *name;
    const char *moments[MOMENTS];
} METHODS[] = {
    [METHOD_ADAMW] = {"adamw", {"exp_avg", "exp_avg_sq"}},
    [METHOD_ADAM] = {"adam", {"exp_avg", "exp_avg_sq"}},
    [METHOD_ADADELTA] = {"adadelta", {"acc_delta", "square_avg"}},
    [METHOD_NOVOGRAD] = {"novograd", {"exp_avg", "exp_avg_sq"}},
};

static bool is_novograd(const Optimizer *optimizer)
{
    return optimizer->method == METHOD_NOVOGRAD;
}

static void *take_zeros(Optimizer *optimizer, Graph *g, size_t bytes)
{
    void *buffer = graph_take(g, bytes);
    graph_zero(g, buffer, bytes);
    array_push(&optimizer->buffers, buffer);
    return buffer;
}

static void add_block(Optimizer *optimizer, Graph *g, const Block *block, float *numbers)
{
    const char *const *names = METHODS[optimizer->method].moments;
    size_t bytes = block_own_count(block, ROLE_TRAINED) * sizeof(float);
    float *first = take_zeros(optimizer, g, bytes);
    float *second = is_novograd(optimizer) ? NULL : take_zeros(optimizer, g, bytes);
    for (size_t i = block->first; i < block->first + block->count && !g->failed; i++) {
        const Parameter *parameter = block->set->list.items[i];
        if (parameter->tensor.trains) {
            array_push(
                &optimizer->moments,
                (Moment){string_format("%s.%s", parameter->name, names[0]), parameter, first});
            array_push(&optimizer->moments,
                       (Moment){string_format("%s.%s", parameter->name, names[1]), parameter,
                                is_novograd(optimizer) ? numbers + i : second,
                                is_novograd(optimizer)});
        }
    }
}

Optimizer *optimizer_new(Graph *g, Parameters *parameters, const Settings *settings)
{
    Optimizer *optimizer = allocate(1, sizeof *optimizer);
    *optimizer = (Optimizer){parameters, settings, .epsilon = settings->eps};
    for (Method method = 0; method < COUNT_OF(METHODS); method++) {
        optimizer->method =
            string_equal(settings->opt, METHODS[method].name) ? method : optimizer->method;
    }
    float *numbers = NULL;
    if (is_novograd(optimizer)) {
        numbers = take_zeros(optimizer, g, parameters->list.count * sizeof *numbers);
        optimizer->squares = take_zeros(optimizer, g, parameters->list.count * sizeof(double));
    }
    for (size_t i = 0; i < parameters->blocks.count; i++) {
        if (parameters->blocks.items[i]->trains) {
            add_block(optimizer, g, parameters->blocks.items[i], numbers);
        }
    }
    return optimizer;
}

void optimizer_free(Optimizer *optimizer)
{
    if (!optimizer) {
        return;
    }
    for (size_t i = 0; i < optimizer->buffers.count; i++) {
        pool_return(optimizer->parameters->device->pool, optimizer->buffers.items[i]);
    }
    for (size_t i = 0; i < optimizer->moments.count; i++) {
        free(optimizer->moments.items[i].name);
    }
    free(optimizer->moments.items);
    free(optimizer->buffers.items);
    free(optimizer);
}

static size_t trained_count(const Optimizer *optimizer)
{
    return optimizer->moments.count / MOMENTS;
}

void optimizer_add_noise(const Optimizer *optimizer, Graph *g, uint64_t key, double deviation)
{
    for (size_t i = 0; i < trained_count(optimizer) && !g->failed; i++) {
        const Parameter *parameter = optimizer->moments.items[MOMENTS * i].parameter;
        Portion own = parameter_own(parameter);
        if (parameter->reached && own.count > 0) {
            AddNoiseArgs args = {block_own_gradients(parameter->block) + own.offset, own.count,
                                 own.first, random_key(key, RANDOM_GRADIENT_NOISE, i),
                                 (float)deviation};
            LAUNCH(g, add_noise, &args);
        }
    }
}

static ReduceKind norm_kind(const Optimizer *optimizer)
{
    const char *norm = optimizer->settings->clip_norm;
    return string_equal(norm, "inf") ? LARGEST_MAGNITUDE
           : string_equal(norm, "1") ? SUM_OF_MAGNITUDES
                                     : SUM_OF_SQUARES;
}

void optimizer_measure(const Optimizer *optimizer, Graph *g, int total)
{
    if (is_novograd(optimizer)) {
        graph_zero(g, optimizer->squares, trained_count(optimizer) * sizeof(double));
    }
    for (size_t i = 0; i < trained_count(optimizer) && !g->failed; i++) {
        const Parameter *parameter = optimizer->moments.items[MOMENTS * i].parameter;
        Portion share = parameter_share(parameter);
        if (!parameter->reached || share.count == 0) {
            continue;
        }
        const float *gradients = block_own_gradients(parameter->block) + share.offset;
        ReduceArgs args = {gradients, share.count, norm_kind(optimizer), g->totals + total};
        LAUNCH(g, reduce, &args);
        if (is_novograd(optimizer)) {
            args = (ReduceArgs){gradients, share.count, SUM_OF_SQUARES, optimizer->squares + i};
            LAUNCH(g, reduce, &args);
        }
    }
}

double optimizer_norm(const Optimizer *optimizer, double total)
{
    Ranks *ranks = optimizer->parameters->ranks;
    ReduceKind kind = norm_kind(optimizer);
    AUTO_FREE double *totals = allocate(ranks_count(ranks), sizeof *totals);
    ranks_gather(ranks, &total, sizeof total, totals);
    double all = 0;
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        all = reduce_join(kind, all, totals[rank]);
    }
    return kind == SUM_OF_SQUARES ? sqrt(all) : all;
}

/* NovoGrad takes what AdamW does, but corrects no bias. */
static NovogradArgs as_novograd(const AdamwArgs *args, double squares)
{
    return (NovogradArgs){
        .weights = args->weights,
        .gradients = args->gradients,
        .first_moments = args->first_moments,
        .second_moment = args->second_moments,
        .count = args->count,
        .squares = squares,
        .gradient_scale = args->gradient_scale,
        .rate = args->rate,
        .beta1 = args->beta1,
        .beta2 = args->beta2,
        .epsilon = args->epsilon,
        .decay = args->decay,
    };
}

static AdadeltaArgs as_adadelta(const AdamwArgs *args)
{
    return (AdadeltaArgs){
        .weights = args->weights,
        .gradients = args->gradients,
        .squared_steps = args->first_moments,
        .squared_gradients = args->second_moments,
        .count = args->count,
        .gradient_scale = args->gradient_scale,
        .penalty = args->penalty,
        .rate = args->rate,
        .rho = args->beta1,
        .epsilon = args->epsilon,
    };
}

void optimizer_update(Optimizer *optimizer, Graph *g, int64_t update, double rate,
                      double gradient_scale)
{
    const Settings *settings = optimizer->settings;
    AdamwArgs args = {
        .gradient_scale = gradient_scale,
        .rate = rate,
        .beta1 = settings->betas[0],
        .beta2 = settings->betas[1],
        .epsilon = optimizer->epsilon,
        .correction1 = 1 - pow(settings->betas[0], (double)update),
        .correction2 = 1 - pow(settings->betas[1], (double)update),
    };
    AUTO_FREE double *squares = allocate(trained_count(optimizer), sizeof *squares);
    if (is_novograd(optimizer)) {
        graph_download(g, squares, optimizer->squares, trained_count(optimizer) * sizeof *squares);
        ranks_sum(g->ranks, squares, trained_count(optimizer));
    }
    for (size_t i = 0; i < trained_count(optimizer); i++) {
        const Moment *moments = &optimizer->moments.items[MOMENTS * i];
        const Parameter *parameter = moments->parameter;
        if (!parameter->reached) {
            continue;
        }
        Portion own = parameter_own(parameter);
        args.weights = parameter->block->weights[ROLE_TRAINED].own + own.offset;
        args.gradients = block_own_gradients(parameter->block) + own.offset;
        args.first_moments = moments[0].buffer + own.offset;
        args.count = own.count;
        bool coupled = optimizer->method == METHOD_ADAM || optimizer->method == METHOD_ADADELTA;
        *(coupled ? &args.penalty : &args.decay) =
            parameter->spec.no_decay ? 0 : settings->weight_decay;
        args.second_moments = moments[1].buffer + (moments[1].one_number ? 0 : own.offset);
        if (is_novograd(optimizer)) { /* even without elements, since every rank has that number */
            NovogradArgs novograd = as_novograd(&args, squares[i]);
            LAUNCH(g, novograd, &novograd);
        } else if (own.count > 0 && optimizer->method == METHOD_ADADELTA) {
            AdadeltaArgs adadelta = as_adadelta(&args);
            LAUNCH(g, adadelta, &adadelta);
        } else if (own.count > 0) {
            LAUNCH(g, adamw, &args);
        }
    }
}
