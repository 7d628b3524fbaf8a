#include "models/espnet/light_convolution.h"

#include <string.h>

static const char *const TYPE_KEYS[] = {"transformer_encoder_selfattn_layer_type",
                                        "transformer_decoder_selfattn_layer_type"};
static const char *const LENGTH_KEYS[] = {"ldconv_encoder_kernel_length",
                                          "ldconv_decoder_kernel_length"};
static const char *const DEFAULT_LENGTHS[] = {"21_23_25_27_29_31_33_35_37_39_41_43",
                                              "11_13_15_17_19_21"};

typedef enum Kind { LIGHT, LIGHT_2D, DYNAMIC, DYNAMIC_2D } Kind;

enum { MOST_TAPS = MIN((int)FILTER_MOST_TAPS, (int)DEPTHWISE_MOST_TAPS) };

bool espnet_convolves(const Section *arguments, StackSide side)
{
    return strstr(section_text(arguments, TYPE_KEYS[side], ""), "conv");
}

static Kind read_kind(const Section *arguments, StackSide side)
{
    const char *key = TYPE_KEYS[side];
    if (string_equal(section_text(arguments, key, ""), "light-dynamicconv2d")) {
        section_fail(arguments, key,
                     "is light-dynamicconv2d, which ESPnet lists but has no layer for, so it could "
                     "not load the model; take lightconv2d or dynamicconv2d");
    }
    return section_choice(arguments, key, LIGHT, "lightconv|lightconv2d|dynamicconv|dynamicconv2d");
}

/* The list is like "11_13_15", and may go on past the last layer. */
static int read_taps(const Section *arguments, StackSide side, Kind kind, int index, int layers)
{
    const char *key = LENGTH_KEYS[side];
    const char *list = section_text(arguments, key, DEFAULT_LENGTHS[side]);
    AUTO_FREE char *copy = string_copy(list);
    char *rest = copy;
    for (int i = 0; i < index; i++) {
        strsep(&rest, "_");
    }
    int64_t taps = 0;
    if (!rest || !parse_integer(string_trim(strsep(&rest, "_")), &taps) || taps < 1 ||
        taps > MOST_TAPS) {
        section_fail(arguments, key,
                     "is %s, but needs a length from 1 to %d for every layer, of which there %s "
                     "%d, with _ between them (and quotes around them in YAML)",
                     list, MOST_TAPS, layers == 1 ? "is" : "are", layers);
        return 1;
    }
    if (taps % 2 == 0 && kind != DYNAMIC) {
        section_fail(arguments, key, "is %s, but only dynamicconv takes even lengths", list);
        return 1;
    }
    return (int)taps;
}

static LearnedFilter declare_filter(const Module *module, const char *name, bool dynamic, int width,
                                    int heads, int taps)
{
    if (!dynamic) {
        ParameterSpec spec = {{heads, 1, taps}, .fill = FILL_POSITIVE, .scale = 1};
        return (LearnedFilter){declare_tensor(module, name, spec)};
    }
    AUTO_FREE char *layer = string_format("linear_%s", name);
    Linear from_row = declare_linear(module, layer, width, heads * taps, true);
    choose_fill(&from_row.weight->parameter->spec, INITIALISE_XAVIER_UNIFORM);
    return (LearnedFilter){.from_row = from_row};
}

LightConvolution espnet_light_convolution(const Module *layer, const Section *arguments,
                                          StackSide side, const StackForm *form, int index)
{
    Kind kind = read_kind(arguments, side);
    bool dynamic = kind == DYNAMIC || kind == DYNAMIC_2D;
    bool across = kind == LIGHT_2D || kind == DYNAMIC_2D;
    int width = form->width;
    LightConvolution c = {.causal = side == SIDE_DECODER, .dropout = form->attention_dropout};
    c.taps = read_taps(arguments, side, kind, index, form->layers);
    c.heads = section_int(arguments, "wshare", 4, 1, MOST_UNITS);
    if (width % c.heads) {
        section_fail(arguments, "wshare", "is %d, which does not divide adim, %d", c.heads, width);
    }

    Module module = module_within(layer, "self_attn");
    c.expand = declare_linear(&module, "linear1", width, 2 * width, true);
    c.time = declare_filter(&module, "weight", dynamic, width, c.heads, c.taps);
    if (across) {
        c.across = declare_filter(&module, "weight_f", dynamic, width, 1, c.taps);
    }
    if (section_flag(arguments, "ldconv_usebias", false)) {
        c.bias = declare_tensor(&module, "bias", (ParameterSpec){{width}, .fill = FILL_ZEROS});
    }
    c.output = declare_linear(&module, "linear2", across ? 2 * width : width, width, true);
    return c;
}
