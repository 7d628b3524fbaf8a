#include "models/espnet/sublayers.h"

static float read_rate(const Section *arguments, const char *key, double fallback)
{
    float rate = (float)section_real(arguments, key, fallback, 0, 1);
    if (rate == 1) {
        section_fail(arguments, key, "must be below 1");
    }
    return rate;
}

static StackForm read_form(const Section *arguments)
{
    StackForm form = {.activation = ACTIVATION_RELU};
    form.width = section_int(arguments, "adim", 320, 2, MOST_UNITS);
    form.heads = section_int(arguments, "aheads", 4, 1, form.width);
    if (form.width % 2 || form.width % form.heads) {
        section_fail(arguments, "adim", "must be even, and a multiple of aheads");
    }
    form.dropout = read_rate(arguments, "dropout_rate", 0);
    form.attention_dropout = read_rate(arguments, "transformer_attn_dropout_rate", form.dropout);
    return form;
}

StackForm espnet_encoder_form(const Section *arguments)
{
    StackForm form = read_form(arguments);
    form.layers = section_int(arguments, "elayers", 4, 1, MOST_LAYERS);
    form.hidden = section_int(arguments, "eunits", 300, 1, MOST_UNITS);
    return form;
}

StackForm espnet_decoder_form(const Section *arguments)
{
    StackForm form = read_form(arguments);
    form.layers = section_int(arguments, "dlayers", 1, 1, MOST_LAYERS);
    form.hidden = section_int(arguments, "dunits", 320, 1, MOST_UNITS);
    return form;
}

LayerNorm espnet_layer_norm(const Module *module, const char *name, const StackForm *form)
{
    LayerNorm norm = declare_layer_norm(module, name, form->width);
    norm.epsilon = 1e-12f;
    return norm;
}

MultiHeadAttention espnet_heads(const Module *layer, const char *name, const StackForm *form)
{
    Module module = module_within(layer, "%s", name);
    int width = form->width;
    MultiHeadAttention a = {.heads = form->heads, .dropout = form->attention_dropout};
    a.query = declare_linear(&module, "linear_q", width, width, true);
    a.key = declare_linear(&module, "linear_k", width, width, true);
    a.value = declare_linear(&module, "linear_v", width, width, true);
    a.output = declare_linear(&module, "linear_out", width, width, true);
    return a;
}

FeedForward espnet_feed_forward(const Module *layer, const char *name, const StackForm *form)
{
    Module module = module_within(layer, "%s", name);
    FeedForward f = {.activation = form->activation, .dropout = form->dropout};
    f.expand = declare_linear(&module, "w_1", form->width, form->hidden, true);
    f.contract = declare_linear(&module, "w_2", form->hidden, form->width, true);
    return f;
}
