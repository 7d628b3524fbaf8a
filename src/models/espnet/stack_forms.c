#include "models/espnet/stack_forms.h"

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
    StackForm form = {&ESPNET_STYLE, .activation = ACTIVATION_RELU};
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
