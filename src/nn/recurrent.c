#include "nn/recurrent.h"

#include <math.h>

static Linear declare_gates(const Module *module, const char *source, const char *suffix,
                            ParameterSpec spec, bool bias)
{
    Parameters *set = module->set;
    Linear gates = {parameter_declare(set, spec, "%s.weight_%s%s", module->prefix, source, suffix)};
    if (bias) {
        spec.shape[1] = 0;
        spec.no_decay = !module->decays_all;
        gates.bias = parameter_declare(set, spec, "%s.bias_%s%s", module->prefix, source, suffix);
    }
    return gates;
}

Rnn declare_rnn(const Module *module, const char *name, const char *suffix, CellKind kind,
                int inputs, int width, bool bias)
{
    Module own = module_within(module, "%s", name);
    ParameterSpec spec = {
        {gate_count(kind) * width, inputs}, .fill = FILL_UNIFORM, .scale = 1 / sqrtf((float)width)};
    Rnn layer = {declare_gates(&own, "ih", suffix, spec, bias), .kind = kind};
    spec.shape[1] = width;
    layer.hidden = declare_gates(&own, "hh", suffix, spec, bias);
    return layer;
}
