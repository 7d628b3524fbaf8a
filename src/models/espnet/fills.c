/* The weights that ESPnet draws for a new model. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "models/espnet/espnet.h"
#include "models/weights.h"

static int rank_of(const Parameter *parameter)
{
    return weights_shape(parameter).rank;
}

static void fill_with(Parameter *parameter, Fill fill, double scale)
{
    parameter->spec.fill = fill;
    parameter->spec.scale = (float)scale;
}

/* Chainer's habits: LeCun's normal, and biases of zero but for the decoder's forget gates. */
static void fill_recurrent(Parameter *parameter)
{
    const char *name = parameter->name;
    if (string_equal(name, "dec.embed.weight")) {
        fill_with(parameter, FILL_NORMAL, 1);
    } else if (rank_of(parameter) > 1) {
        double inputs = (double)tensor_elements(&parameter->tensor) / parameter->spec.shape[0];
        fill_with(parameter, FILL_NORMAL, 1 / sqrt(inputs));
    } else if (string_starts_with(name, "dec.decoder.") && string_ends_with(name, ".bias_ih")) {
        fill_with(parameter, FILL_FORGET_GATE, 1);
    } else {
        fill_with(parameter, FILL_ZEROS, 0);
    }
}

/* Every vector starts at zero but a layer norm's weight; so batch norm's weight does too. */
static void fill_transformer(Parameter *parameter, Initialiser initialiser)
{
    const char *name = parameter->name;
    if (string_equal(name, "decoder.embed.0.weight")) {
        fill_with(parameter, FILL_NORMAL, 1);
    } else if (rank_of(parameter) > 1) {
        choose_fill(&parameter->spec, initialiser);
    } else if (rank_of(parameter) == 1 && !parameter->spec.statistic &&
               (parameter->spec.fill != FILL_ONES || strstr(name, ".conv_module.norm."))) {
        fill_with(parameter, FILL_ZEROS, 0);
    }
}

void espnet_choose_fills(Espnet *espnet, const Section *arguments)
{
    const char *kinds = "pytorch|xavier_uniform|xavier_normal|kaiming_uniform|kaiming_normal";
    bool recurrent = espnet->design == DESIGN_RNN;
    int kind = recurrent ? 0 : section_choice(arguments, "transformer_init", 0, kinds);
    const Parameters *set = &espnet->model.parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        if (recurrent) {
            fill_recurrent(set->list.items[i]);
        } else if (kind > 0) {
            fill_transformer(set->list.items[i], INITIALISE_TORCH + kind);
        }
    }
}

void espnet_fill(Espnet *espnet, const char *pattern, Fill fill, double scale)
{
    const Parameters *set = &espnet->model.parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        if (fnmatch(pattern, set->list.items[i]->name, 0) == 0) {
            fill_with(set->list.items[i], fill, scale);
        }
    }
}
