#include "models/layers.h"

#define TORCH_EPSILON 1e-5f

const LayerStyle ESPNET_STYLE = {"linear_q", "linear_k", "linear_v",       "linear_out",
                                 "w_1",      "w_2",      .epsilon = 1e-12f};

Module torch_module(Parameters *set, const char *prefix)
{
    Module root = {set, .initialiser = INITIALISE_TORCH, .decays_all = true};
    return module_within(&root, "%s", prefix);
}

LayerNorm declare_norm(const Module *layer, const char *name, const StackForm *form)
{
    LayerNorm norm = declare_layer_norm(layer, name, form->width);
    norm.epsilon = form->style->epsilon > 0 ? form->style->epsilon : norm.epsilon;
    return norm;
}

MultiHeadAttention declare_attention(const Module *layer, const char *name, const StackForm *form)
{
    Module module = module_within(layer, "%s", name);
    const LayerStyle *style = form->style;
    int width = form->width;
    bool bias = !form->unbiased;
    MultiHeadAttention a = {.heads = form->heads, .dropout = form->attention_dropout};
    a.query = declare_linear(&module, style->query, width, width, bias);
    a.key = declare_linear(&module, style->key, width, width, bias && !style->unbiased_keys);
    a.value = declare_linear(&module, style->value, width, width, bias);
    a.output = declare_linear(&module, style->output, width, width, bias);
    return a;
}

FeedForward declare_feed_forward(const Module *layer, const char *name, const StackForm *form)
{
    Module module = name ? module_within(layer, "%s", name) : *layer;
    bool bias = !form->unbiased;
    FeedForward f = {.activation = form->activation, .dropout = form->dropout};
    f.expand = declare_linear(&module, form->style->expand, form->width, form->hidden, bias);
    f.contract = declare_linear(&module, form->style->contract, form->hidden, form->width, bias);
    return f;
}

Linear declare_flattening(const Module *module, const char *name, int bands, int channels,
                          int width)
{
    Linear layer = declare_linear(module, name, bands * channels, width, true);
    layer.weight->parameter->spec.layout = LAYOUT_CHANNELS_LAST;
    layer.weight->parameter->spec.channels = channels;
    return layer;
}

ConvModule declare_conv_module(const Module *layer, const char *name, const StackForm *form,
                               const ConvForm *conv_form)
{
    Module module = module_within(layer, "%s", name);
    const char *norm = conv_form->norm_name;
    int width = form->width;
    bool bias = !form->unbiased;
    Conv depthwise = {.time = conv_form->filter, .depthwise = true};
    ConvModule c = {.activation = form->activation};
    c.expand = declare_pointwise(&module, "pointwise_conv1", width, 2 * width, bias);
    c.depthwise = declare_conv(&module, "depthwise_conv", depthwise, width, width, bias);
    if (conv_form->norm == NORM_LAYER) {
        c.layer_norm = declare_layer_norm(&module, norm, width);
    } else if (conv_form->norm == NORM_INSTANCE) { /* which has no parameters */
        c.channel_norm = (ChannelNorm){.groups = width, .epsilon = TORCH_EPSILON};
    } else {
        c.channel_norm =
            declare_channel_norm(&module, norm, width, conv_form->groups, TORCH_EPSILON);
    }
    c.contract = declare_pointwise(&module, "pointwise_conv2", width, width, bias);
    return c;
}
