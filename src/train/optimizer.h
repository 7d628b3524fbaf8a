/* An optimiser over a model's trained parameters, or over this rank's portions of them. */
#pragma once

#include "settings/settings.h"
#include "tensor/parameters.h"

/* One of a parameter's two moments. */
typedef struct Moment {
    char *name;
    const Parameter *parameter;
    float *buffer;   /* laid out like the own weights of the parameter's block */
    bool one_number; /* or else, as NovoGrad's second is, that number; every rank has it */
} Moment;

typedef enum Method { METHOD_ADAMW, METHOD_ADAM, METHOD_ADADELTA, METHOD_NOVOGRAD } Method;

typedef struct Optimizer {
    Parameters *parameters;
    const Settings *settings;
    Method method;
    double epsilon;        /* --eps, until the trainer changes it */
    ARRAY(Moment) moments; /* two in a row for each trained parameter */
    ARRAY(void *) buffers; /* all that it took from the pool */
    double *squares;       /* for NovoGrad: of each parameter's gradient */
} Optimizer;

/* With moments of zero. The graph fails if they do not fit. */
Optimizer *optimizer_new(Graph *g, Parameters *parameters, const Settings *settings);
void optimizer_free(Optimizer *optimizer);

/* Adds normal noise to the summed gradients, the same on every rank. */
void optimizer_add_noise(const Optimizer *optimizer, Graph *g, uint64_t key, double deviation);

/* Takes this rank's share of the gradients into one of the graph's totals. */
void optimizer_measure(const Optimizer *optimizer, Graph *g, int total);
/* Collective. The norm of all gradients, from that total. */
double optimizer_norm(const Optimizer *optimizer, double total);

/* Collective, after measuring. Makes update number `update`, counted from 1, with the gradients
 * times `gradient_scale`. A parameter that the backward pass did not reach is left alone. */
void optimizer_update(Optimizer *optimizer, Graph *g, int64_t update, double rate,
                      double gradient_scale);
