/* The Conformer's encoder, and the Transformer's, whose layers are the same with fewer parts. */
#include "nn/conformer.h"

#include <math.h>
#include <string.h>

#include "models/espnet/light_convolution.h"
#include "models/espnet/transformer_variants.h"
#include "models/espnet/voices.h"
#include "nn/subsampling.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

/* The input layer that keeps the frame rate. */
typedef struct LinearInput {
    const Block *block;
    Linear linear;
    LayerNorm norm;
    Activation activation;
    float dropout;
} LinearInput;

typedef struct Encoder {
    SpeechEncoder base;
    Subsampling subsampling; /* used if it has a block; otherwise the next is */
    LinearInput input;
    Conformer stack;
    LayerNorm final_norm;
    bool *tapped;        /* for each layer */
    Linear conditioning; /* without a weight unless CTC's guesses at the taps are fed back */
    const Linear *ctc;
    int voices;       /* 0 unless the stack begins with layers for each, one voice after another */
    int voice_layers; /* of each */
} Encoder;

typedef struct InputCall {
    const LinearInput *input;
    const Sequences *sequences;
} InputCall;

static Tensor *input_block(Graph *g, const void *context, Tensor *x)
{
    const InputCall *call = context;
    const LinearInput *input = call->input;
    x = layer_norm(g, &input->norm, linear(g, &input->linear, x));
    return activate(g, x, input->activation, input->dropout, call->sequences);
}

static Tensor *embed(Graph *g, const Encoder *encoder, Tensor *x, const Sequences **sequences)
{
    if (encoder->subsampling.block) {
        return subsample(g, &encoder->subsampling, x, sequences);
    }
    InputCall call = {&encoder->input, *sequences};
    return block_run(g, (BlockCall){encoder->input.block, input_block, &call, sizeof call, x});
}

/* Nozaki and Komatsu, 2021. */
static Tensor *condition(Graph *g, const Encoder *encoder, Tensor *x, Tensor *tap)
{
    Scope scope = scope_open(g);
    Tensor *guesses = softmax(g, linear(g, encoder->ctc, tap));
    x = linear_fused(g, &encoder->conditioning, guesses, (Epilogue){.residual = x});
    return scope_close(g, scope, x);
}

static Encoded run(const SpeechEncoder *base, Graph *g, Tensor *features,
                   const Sequences *sequences, Pictures *pictures)
{
    const Encoder *encoder = (const Encoder *)base;
    Encoded encoded = {.sequences = sequences};
    Tensor *x = embed(g, encoder, features, &encoded.sequences);
    ConformerPass pass =
        conformer_begin(g, &encoder->stack, encoded.sequences, base->width, (Reach){0}, NULL);
    pass.pictures = pictures;
    Scope scope = scope_open(g);
    x = conformer_input(g, &pass, x);
    for (int i = 0; i < encoder->stack.layer_count; i++) {
        x = scope_close(g, scope, conformer_layer(g, &pass, i, x));
        if (encoder->tapped[i]) {
            Tensor *tap = layer_norm(g, &encoder->final_norm, x);
            encoded.taps[encoded.tap_count++] = tap;
            scope = scope_open(g); /* which leaves the tap to the caller's */
            x = encoder->conditioning.weight ? condition(g, encoder, x, tap) : x;
        }
    }
    encoded.frames = scope_close(g, scope, layer_norm(g, &encoder->final_norm, x));
    return encoded;
}

static Tensor *run_layers(Graph *g, const ConformerPass *pass, int first, int count, Tensor *x)
{
    Scope scope = scope_open(g);
    for (int i = first; i < first + count; i++) {
        x = scope_close(g, scope, conformer_layer(g, pass, i, x));
    }
    return x;
}

/* The shared layers take all voices as one batch, since a block may run only once in a pass. */
Streams espnet_transformer_voices(const SpeechEncoder *base, Graph *g, Tensor *features,
                                  const Sequences *sequences, Pictures *pictures)
{
    const Encoder *encoder = (const Encoder *)base;
    const Conformer *stack = &encoder->stack;
    int first_shared = encoder->voices * encoder->voice_layers;
    int shared = stack->layer_count - first_shared;
    Scope scope = scope_open(g);
    Tensor *x = embed(g, encoder, features, &sequences);
    ConformerPass pass = conformer_begin(g, stack, sequences, base->width, (Reach){0}, NULL);
    pass.pictures = pictures;
    x = scope_close(g, scope, conformer_input(g, &pass, x));
    Streams parted = {.count = encoder->voices};
    for (int i = 0; i < encoder->voices; i++) {
        Tensor *own = run_layers(g, &pass, i * encoder->voice_layers, encoder->voice_layers, x);
        parted.items[i] = (Encoded){own, sequences};
    }
    if (pictures) { /* which are of one sequence */
        run_layers(g, &pass, first_shared, shared, parted.items[parted.count - 1].frames);
    }
    Encoded joined = voices_join(g, &parted);
    x = scope_close(g, scope, joined.frames);
    pass = conformer_begin(g, stack, joined.sequences, base->width, (Reach){0}, NULL);
    x = run_layers(g, &pass, first_shared, shared, x);
    joined.frames = scope_close(g, scope, layer_norm(g, &encoder->final_norm, x));
    return voices_part(g, &joined, encoder->voices);
}

static int length(const SpeechEncoder *base, int features)
{
    return subsampled_length(&((const Encoder *)base)->subsampling, features);
}

static void close_encoder(SpeechEncoder *base)
{
    Encoder *encoder = (Encoder *)base;
    free(encoder->stack.layers);
    free(encoder->tapped);
    free(encoder);
}

typedef struct EncoderForm {
    StackForm stack;
    bool conformer;
    PositionForm positions;
    bool weighs_positions;
    bool macaron;
    int taps;             /* of the convolution module; 0 without one */
    const Section *light; /* the arguments, if they put light convolutions in place of attention */
} EncoderForm;

static void declare_subsampling(Subsampling *s, const Blueprint *blueprint, const Module *module,
                                int width)
{
    Axis halving = {3, 2, 1};
    Conv form = {.time = halving, .band = halving};
    int bands = axis_length(halving, axis_length(halving, blueprint->input_size));
    if (bands == 0) {
        section_fail(blueprint->arguments, "transformer_input_layer",
                     "is conv2d, which needs 7 features in a frame, but there are %d; linear takes "
                     "any number",
                     blueprint->input_size);
    }
    *s = (Subsampling){layer_declare(module->set), .bins = blueprint->input_size, .factor = 4};
    s->convs[s->conv_count++] = declare_conv(module, "conv.0", form, 1, width, true);
    s->convs[s->conv_count++] = declare_conv(module, "conv.2", form, width, width, true);
    s->output = declare_flattening(module, "out.0", MAX(bands, 1), width, width);
}

static void declare_input(Encoder *encoder, const Blueprint *blueprint, const EncoderForm *form)
{
    Module module = torch_module(blueprint->set, "encoder.embed");
    int width = form->stack.width;
    bool subsamples =
        section_choice(blueprint->arguments, "transformer_input_layer", 0, "conv2d|linear") == 0;
    if (subsamples) {
        declare_subsampling(&encoder->subsampling, blueprint, &module, width);
    } else {
        LinearInput *input = &encoder->input;
        input->block = layer_declare(module.set);
        input->linear = declare_linear(&module, "0", blueprint->input_size, width, true);
        input->norm = declare_layer_norm(&module, "1", width); /* with PyTorch's own epsilon */
        input->activation = form->conformer ? ACTIVATION_NONE : ACTIVATION_RELU;
        input->dropout = form->stack.dropout;
    }
    encoder->base.factor = subsamples ? encoder->subsampling.factor : 1;

    Conformer *stack = &encoder->stack;
    stack->positions = form->positions;
    stack->input_scale = form->weighs_positions ? 1 : sqrtf((float)width);
    stack->input_dropout = stack->position_dropout = form->stack.dropout;
    if (form->weighs_positions) {
        block_declare(module.set);
        stack->position_weight = declare_tensor(&module, subsamples ? "out.1.alpha" : "3.alpha",
                                                (ParameterSpec){.fill = FILL_ONES});
    }
}

static void declare_relative_terms(ConformerLayer *layer, const Module *parent,
                                   const StackForm *form)
{
    Module module = module_within(parent, "self_attn");
    int size = form->width / form->heads;
    float xavier = sqrtf(6 / (float)(form->heads + size));
    ParameterSpec bias = {{form->heads, size}, .fill = FILL_UNIFORM, .scale = xavier};
    layer->attention.content_bias = declare_tensor(&module, "pos_bias_u", bias);
    layer->attention.position_bias = declare_tensor(&module, "pos_bias_v", bias);
    layer->attention.position =
        declare_linear(&module, "linear_pos", form->width, form->width, false);
}

static ConformerLayer declare_layer(const Module *module, const EncoderForm *form, int index)
{
    const StackForm *sizes = &form->stack;
    ConformerLayer layer = {layer_declare(module->set), .dropout = sizes->dropout};
    if (form->macaron) {
        layer.first_norm = declare_norm(module, "norm_ff_macaron", sizes);
        layer.first = declare_feed_forward(module, "feed_forward_macaron", sizes);
    }
    layer.attention_norm = declare_norm(module, form->conformer ? "norm_mha" : "norm1", sizes);
    if (form->light) {
        layer.light = espnet_light_convolution(module, form->light, SIDE_ENCODER, sizes, index);
    } else {
        layer.attention = declare_attention(module, "self_attn", sizes);
    }
    if (form->positions != POSITION_ABSOLUTE) {
        declare_relative_terms(&layer, module, sizes);
    }
    layer.second_norm = declare_norm(module, form->conformer ? "norm_ff" : "norm2", sizes);
    layer.second = declare_feed_forward(module, "feed_forward", sizes);
    if (form->taps > 0) {
        layer.conv_norm = declare_norm(module, "norm_conv", sizes);
        ConvForm conv_form = {axis_centred(form->taps, 1, 1), "norm", NORM_BATCH};
        layer.conv = declare_conv_module(module, "conv_module", sizes, &conv_form);
        layer.final_norm = declare_norm(module, "norm_final", sizes);
    }
    return layer;
}

/* The layers are listed like "6,12", and count from 1. */
static void read_taps(Encoder *encoder, const Section *arguments)
{
    const char *key = "intermediate_ctc_layer";
    const char *list = section_text(arguments, key, "");
    int layers = encoder->stack.layer_count;
    encoder->tapped = allocate(layers, sizeof *encoder->tapped);
    AUTO_FREE char *copy = string_copy(list);
    for (char *rest = *list ? copy : NULL; rest;) {
        int64_t layer = 0;
        if (!parse_integer(string_trim(strsep(&rest, ",")), &layer) || layer < 1 ||
            layer > layers || encoder->tapped[layer - 1] || encoder->base.tap_count == MAX_TAPS) {
            section_fail(arguments, key,
                         "is %s, and not a list of up to %d different layers from 1 to %d", list,
                         MAX_TAPS, layers);
            return;
        }
        encoder->tapped[layer - 1] = true;
        encoder->base.tap_count++;
    }
}

static SpeechEncoder *declare_encoder(const Blueprint *blueprint, const EncoderForm *form)
{
    const Section *arguments = blueprint->arguments;
    int width = form->stack.width;
    Encoder *encoder = allocate(1, sizeof *encoder);
    encoder->base = (SpeechEncoder){width, .length = length, .run = run, .close = close_encoder};
    declare_input(encoder, blueprint, form);

    Module module = torch_module(blueprint->set, "encoder");
    Conformer *stack = &encoder->stack;
    stack->layer_count = form->stack.layers;
    stack->layers = allocate(stack->layer_count, sizeof *stack->layers);
    double last_drop_rate = section_real(arguments, "stochastic_depth_rate", 0, 0, 1);
    for (int i = 0; i < stack->layer_count; i++) {
        Module layer = module_within(&module, "encoders.%d", i);
        stack->layers[i] = declare_layer(&layer, form, i);
        stack->layers[i].drop_rate = (float)(last_drop_rate * (i + 1) / stack->layer_count);
    }

    block_declare(module.set);
    encoder->final_norm = declare_norm(&module, "after_norm", &form->stack);
    read_taps(encoder, arguments);
    if (section_flag(arguments, "self_conditioning", false)) {
        if (section_real(arguments, "mtlalpha", 0.5, 0, 1) == 0) {
            section_fail(arguments, "self_conditioning", "needs CTC, and so an mtlalpha above 0");
        }
        encoder->ctc = blueprint->ctc;
        encoder->conditioning =
            declare_linear(&module, "conditioning_layer", blueprint->classes, width, true);
    }
    return &encoder->base;
}

/* A model.json has the legacy names where its training had --rel-pos-type legacy. */
typedef enum AttentionName { SELFATTN, REL_SELFATTN, LEGACY_REL_SELFATTN } AttentionName;
typedef enum PositionName { ABS_POS, REL_POS, LEGACY_REL_POS, SCALED_ABS_POS } PositionName;

static AttentionName read_attention(const Section *arguments)
{
    return section_choice(arguments, "transformer_encoder_selfattn_layer_type", SELFATTN,
                          "selfattn|rel_selfattn|legacy_rel_selfattn");
}

SpeechEncoder *espnet_transformer_encoder(const Blueprint *blueprint)
{
    EncoderForm form = {espnet_encoder_form(blueprint->arguments)};
    if (espnet_convolves(blueprint->arguments, SIDE_ENCODER)) {
        form.light = blueprint->arguments;
    } else {
        read_attention(blueprint->arguments); /* all of which are plain attention here */
    }
    return declare_encoder(blueprint, &form);
}

SpeechEncoder *espnet_transformer_voices_encoder(const Blueprint *blueprint, int voices)
{
    EncoderForm form = {espnet_encoder_form(blueprint->arguments)};
    Encoder *encoder = allocate(1, sizeof *encoder);
    encoder->base = (SpeechEncoder){form.stack.width, .length = length, .close = close_encoder};
    encoder->voices = voices;
    encoder->voice_layers = section_int(blueprint->arguments, "elayers_sd", 4, 0, MOST_LAYERS);
    declare_input(encoder, blueprint, &form);

    Module module = torch_module(blueprint->set, "encoder");
    Conformer *stack = &encoder->stack;
    int each = encoder->voice_layers;
    stack->layer_count = voices * each + form.stack.layers;
    stack->layers = allocate(stack->layer_count, sizeof *stack->layers);
    for (int i = 0; i < stack->layer_count; i++) {
        Module layer = i < voices * each
                           ? module_within(&module, "encoders_sd.%d.%d", i / each, i % each)
                           : module_within(&module, "encoders.%d", i - voices * each);
        stack->layers[i] = declare_layer(&layer, &form, i);
    }
    block_declare(module.set);
    encoder->final_norm = declare_norm(&module, "after_norm", &form.stack);
    return &encoder->base;
}

static void read_positions(EncoderForm *form, const Section *arguments)
{
    const char *key = "transformer_encoder_pos_enc_layer_type";
    PositionName name =
        section_choice(arguments, key, ABS_POS, "abs_pos|rel_pos|legacy_rel_pos|scaled_abs_pos");
    bool relative = name == REL_POS || name == LEGACY_REL_POS;
    if (relative != (read_attention(arguments) != SELFATTN)) {
        section_fail(arguments, key,
                     "must be rel_pos if, and only if, transformer_encoder_selfattn_layer_type is "
                     "rel_selfattn");
    }
    bool legacy = section_choice(arguments, "rel_pos_type", 0, "legacy|latest") == 0;
    bool only_behind = section_flag(arguments, "zero_triu", false);
    form->weighs_positions = name == SCALED_ABS_POS;
    if (!relative) {
        form->positions = POSITION_ABSOLUTE;
    } else if (legacy || name == LEGACY_REL_POS) { /* which ESPnet never tells of zero_triu */
        form->positions = POSITION_WRAPPING;
    } else {
        form->positions = only_behind ? POSITION_BEHIND : POSITION_RELATIVE;
    }
}

SpeechEncoder *espnet_conformer_encoder(const Blueprint *blueprint)
{
    static const Activation activations[] = {ACTIVATION_SWISH, ACTIVATION_RELU, ACTIVATION_HARDTANH,
                                             ACTIVATION_SELU};
    const Section *arguments = blueprint->arguments;
    EncoderForm form = {espnet_encoder_form(arguments), .conformer = true};
    if (espnet_convolves(arguments, SIDE_ENCODER)) {
        section_fail(arguments, "transformer_encoder_selfattn_layer_type",
                     "names a convolution, which a Conformer takes only in its decoder");
    }
    form.stack.activation = activations[section_choice(
        arguments, "transformer_encoder_activation_type", 0, "swish|relu|hardtanh|selu")];
    read_positions(&form, arguments);
    form.macaron = section_flag(arguments, "macaron_style", false);
    if (section_flag(arguments, "use_cnn_module", false)) {
        form.taps = section_int(arguments, "cnn_module_kernel", 31, 1, DEPTHWISE_MOST_TAPS);
        if (form.taps % 2 == 0) {
            section_fail(arguments, "cnn_module_kernel", "must be odd");
        }
    }
    return declare_encoder(blueprint, &form);
}
