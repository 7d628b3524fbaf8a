/* The values that parameters start from. */
#include <math.h>

#include "base/random.h"
#include "tensor/parameters.h"

static float sinusoid(int position, int channel, int width)
{
    int half = width / 2;
    double angle = position * pow(10000, -(double)(channel % half) / MAX(half - 1, 1));
    return (float)(channel < half ? sin(angle) : cos(angle));
}

static double fill_value(const Parameters *set, const Parameter *parameter, Random *random,
                         size_t i)
{
    const ParameterSpec *spec = &parameter->spec;
    if (spec->values) {
        return spec->values[i];
    }
    int cols = parameter->tensor.cols;
    int row = (int)(i / cols);
    int col = (int)(i % cols);
    switch (spec->fill) {
    case FILL_NORMAL:
        return (spec->scale > 0 ? spec->scale : set->deviation) * random_normal(random);
    case FILL_UNIFORM:
        return spec->scale * (2 * random_uniform(random) - 1);
    case FILL_POSITIVE:
        return spec->scale * random_uniform(random);
    case FILL_ZEROS:
        break;
    case FILL_ONES:
        return 1;
    case FILL_SINUSOIDS:
        return sinusoid(row, col, cols);
    case FILL_EMBEDDING:
        return row + 1 < parameter->tensor.rows ? random_normal(random) : 0;
    case FILL_FORGET_GATE:
        return 4 * col / cols == 1 ? spec->scale : 0;
    }
    return 0;
}

void parameters_initialise(Parameters *set, uint64_t seed, bool only_fresh)
{
    for (size_t p = 0; p < set->list.count; p++) {
        const Parameter *parameter = set->list.items[p];
        bool fresh = parameter->block->fresh || parameter->in_adapter;
        if ((only_fresh && !fresh) || parameter_own(parameter).count == 0) {
            continue;
        }
        const Tensor *tensor = &parameter->tensor;
        Random random = {.key = random_key(seed, RANDOM_INITIALISE, p)};
        AUTO_FREE float *values = allocate(tensor_elements(tensor), sizeof *values);
        for (size_t i = 0; i < tensor_elements(tensor); i++) {
            values[i] = (float)fill_value(set, parameter, &random, i);
        }
        parameter_store(parameter, NULL, values);
    }
}
