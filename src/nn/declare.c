#include "nn/declare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/variadic.h"

Module module_within(const Module *parent, const char *name, ...)
{
    Module module = *parent;
    size_t length = strlen(module.prefix);
    if (length > 0) {
        module.prefix[length++] = '.';
    }
    FORMAT_VARIADIC(module.prefix + length, sizeof module.prefix - length, name);
    return module;
}

Tensor *declare_tensor(const Module *module, const char *name, ParameterSpec spec)
{
    return parameter_declare(module->set, spec, "%s.%s", module->prefix, name);
}

static double fan_of(const ParameterSpec *spec, int axis)
{
    return (double)spec->shape[axis] * MAX(spec->shape[2], 1) * MAX(spec->shape[3], 1);
}

void choose_fill(ParameterSpec *spec, Initialiser initialiser)
{
    double fan_in = fan_of(spec, 1);
    double fan_out = fan_of(spec, 0);
    bool xavier =
        initialiser == INITIALISE_XAVIER_UNIFORM || initialiser == INITIALISE_XAVIER_NORMAL;
    double variance = 2 / (xavier ? fan_in + fan_out : fan_in);
    switch (initialiser) {
    case INITIALISE_NORMAL:
        break;
    case INITIALISE_TORCH:
        spec->fill = FILL_UNIFORM;
        spec->scale = (float)sqrt(1 / fan_in);
        break;
    case INITIALISE_XAVIER_UNIFORM:
    case INITIALISE_KAIMING_UNIFORM:
        spec->fill = FILL_UNIFORM;
        spec->scale = (float)sqrt(3 * variance);
        break;
    case INITIALISE_XAVIER_NORMAL:
    case INITIALISE_KAIMING_NORMAL:
        spec->fill = FILL_NORMAL;
        spec->scale = (float)sqrt(variance);
        break;
    }
}

/* `weight` has the shape [outputs, inputs, taps...]. */
static Linear declare_affine(const Module *parent, const char *name, ParameterSpec weight,
                             bool bias)
{
    Module module = module_within(parent, "%s", name);
    choose_fill(&weight, module.initialiser);
    Linear layer = {declare_tensor(&module, "weight", weight)};

    ParameterSpec spec = {{weight.shape[0]}, .fill = FILL_ZEROS, .no_decay = !module.decays_all};
    if (module.initialiser != INITIALISE_NORMAL) {
        spec.fill = FILL_UNIFORM;
        spec.scale = (float)sqrt(1 / fan_of(&weight, 1));
    }
    layer.bias = bias ? declare_tensor(&module, "bias", spec) : NULL;
    return layer;
}

Linear declare_linear(const Module *module, const char *name, int inputs, int outputs, bool bias)
{
    return declare_affine(module, name, (ParameterSpec){{outputs, inputs}, .linear = true}, bias);
}

Linear declare_pointwise(const Module *module, const char *name, int inputs, int outputs, bool bias)
{
    return declare_affine(module, name, (ParameterSpec){{outputs, inputs, 1}, .linear = true},
                          bias);
}

Axis axis_centred(int taps, int stride, int dilation)
{
    int padding = dilation * (taps - 1) / 2;
    return (Axis){taps, stride, dilation, padding, padding};
}

Conv declare_conv(const Module *module, const char *name, Conv form, int inputs, int outputs,
                  bool bias)
{
    ParameterSpec spec = {{outputs, form.depthwise ? 1 : inputs, form.time.taps, form.band.taps}};
    bool reordered = spec.shape[1] > 1 && (form.time.taps > 1 || form.band.taps > 1);
    spec.layout = reordered ? LAYOUT_CHANNELS_LAST : LAYOUT_PLAIN;
    spec.linear = spec.shape[1] > 1 && !reordered;
    form.linear = declare_affine(module, name, spec, bias);
    return form;
}

LayerNorm declare_layer_norm(const Module *module, const char *name, int width)
{
    Module norm = module_within(module, "%s", name);
    ParameterSpec spec = {{width}, .fill = FILL_ONES, .no_decay = !module->decays_all};
    LayerNorm layer = {.weight = declare_tensor(&norm, "weight", spec), .epsilon = 1e-5f};
    spec.fill = FILL_ZEROS;
    layer.bias = declare_tensor(&norm, "bias", spec);
    return layer;
}

ChannelNorm declare_channel_norm(const Module *module, const char *name, int width, int groups,
                                 float epsilon)
{
    LayerNorm affine = declare_layer_norm(module, name, width);
    ChannelNorm layer = {affine.weight, affine.bias, groups, .momentum = 0.1f, .epsilon = epsilon};
    if (groups == 0) {
        Module norm = module_within(module, "%s", name);
        ParameterSpec spec = {{width}, .fill = FILL_ZEROS, .fixed = true, .statistic = true};
        layer.mean = declare_tensor(&norm, "running_mean", spec);
        spec.fill = FILL_ONES;
        layer.variance = declare_tensor(&norm, "running_var", spec);
    }
    return layer;
}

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
