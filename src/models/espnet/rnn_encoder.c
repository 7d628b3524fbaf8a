/* ESPnet's 16 recurrent encoders: [vgg][b](lstm|gru)[p]. */
#include "models/espnet/rnn_encoder.h"

#include "base/log.h"

enum {
    MAX_FACTOR = 1 << 16, /* of all the strides together */
    VGG_CHANNELS = 64,    /* of the first stage; the next has twice as many */
};

/* A type's place in this list is the sum of its traits. */
static const char type_names[] = "lstm|gru|blstm|bgru|lstmp|grup|blstmp|bgrup|vgglstm|vgggru|"
                                 "vggblstm|vggbgru|vgglstmp|vgggrup|vggblstmp|vggbgrup";
enum { TRAIT_GRU = 1, TRAIT_BIDIRECTIONAL = 2, TRAIT_PROJECTED = 4, TRAIT_VGG = 8 };

Vgg vgg_declare(const Module *module, int bands)
{
    Conv form = {.time = axis_centred(3, 1, 1), .band = axis_centred(3, 1, 1)};
    Vgg vgg = {0};
    int channels = 1;
    for (int i = 0; i < VGG_STAGES; i++) {
        VggStage *stage = &vgg.stages[i];
        stage->block = layer_declare(module->set);
        for (int j = 0; j < (int)COUNT_OF(stage->convs); j++) {
            AUTO_FREE char *name = string_format("conv%d_%d", i + 1, j + 1);
            stage->convs[j] = declare_conv(module, name, form, channels, VGG_CHANNELS << i, true);
            channels = VGG_CHANNELS << i;
        }
    }
    vgg.width = vgg_length(bands) * channels;
    return vgg;
}

int vgg_length(int frames)
{
    return CEIL_DIV(frames, VGG_FACTOR);
}

Tensor *vgg_run(Graph *g, const Vgg *vgg, Tensor *x, const Sequences **sequences)
{
    Scope scope = scope_open(g);
    for (int i = 0; i < VGG_STAGES; i++) {
        x = scope_close(g, scope, vgg_stage(g, &vgg->stages[i], x, sequences));
    }
    return x;
}

RnnShape rnn_shape_of_type(const Section *arguments, const char *key)
{
    int traits = section_choice(arguments, key, TRAIT_BIDIRECTIONAL | TRAIT_PROJECTED, type_names);
    return (RnnShape){.vgg = traits & TRAIT_VGG,
                      .bidirectional = traits & TRAIT_BIDIRECTIONAL,
                      .projected = traits & TRAIT_PROJECTED,
                      .cell = traits & TRAIT_GRU ? CELL_GRU : CELL_LSTM};
}

RnnShape rnn_shape_of_encoder(const Section *arguments)
{
    RnnShape shape = rnn_shape_of_type(arguments, "etype");
    shape.units = section_int(arguments, "eunits", 300, 1, RNN_MOST_UNITS);
    shape.dropout = (float)section_real(arguments, "dropout_rate", 0, 0, 0.99);
    shape.width = section_int(arguments, "eprojs", 320, 1, RNN_MOST_UNITS);
    shape.layers = section_int(arguments, "elayers", 4, 1, RNN_MOST_LAYERS);
    return shape;
}

/* "1_2_2" has a stride for the features, and then one for each layer; those left out are 1. */
void rnn_read_strides(const Section *arguments, RnnShape *shape)
{
    const char *text = section_text(arguments, "subsample", "1");
    bool used = shape->projected && !shape->vgg;
    const char *next = text;
    for (int i = 0, factor = 1; next; i++) {
        char *end;
        long stride = strtol(next, &end, 10);
        bool applies = used && i <= shape->layers;
        if (stride != 1 && !applies) {
            if (arguments->reader->training) {
                notice(used ? "--subsample %s has more factors than the layers take; as in "
                              "ESPnet, the last are unused"
                            : "--subsample %s is unused, as in ESPnet: it serves only projected "
                              "encoders without VGG",
                       text);
            }
            return;
        }
        if (stride < 1 || stride > MAX_FACTOR / factor || (*end && *end != '_')) {
            section_fail(arguments, "subsample", "is %s, and not small factors such as 1_2_2_1_1",
                         text);
            return;
        }
        if (applies) {
            shape->strides[i] = (int)stride;
            factor *= (int)stride;
        }
        next = *end ? end + 1 : NULL;
    }
}

static void declare_directions(RecurrentLayer *layer, const Module *module, const RnnShape *shape,
                               int index, int inputs)
{
    bool own_module = shape->projected || shape->summed; /* or else all layers are one */
    AUTO_FREE char *own_name = string_format("%srnn%d", shape->bidirectional ? "bi" : "", index);
    for (int i = 0; i < 1 + shape->bidirectional; i++) {
        AUTO_FREE char *suffix =
            string_format("_l%d%s", own_module ? 0 : index, i ? "_reverse" : "");
        Rnn direction = declare_rnn(module, own_module ? own_name : "nbrnn", suffix, shape->cell,
                                    inputs, shape->units, true);
        if (index == 0 && shape->vgg) {
            ParameterSpec *spec = &direction.input.weight->parameter->spec;
            spec->layout = LAYOUT_CHANNELS_LAST;
            spec->channels = VGG_CHANNELS << (VGG_STAGES - 1);
        }
        layer->directions[i] = direction;
    }
}

/* Returns the width of the result. */
static int declare_layer(RecurrentLayer *layer, const Module *module, const RnnShape *shape,
                         int index, int inputs)
{
    bool last = index == shape->layers - 1;
    bool summed = shape->summed && !shape->projected;
    *layer = (RecurrentLayer){.block = layer_declare(module->set),
                              .bidirectional = shape->bidirectional,
                              .summed = summed && shape->bidirectional,
                              .stride = MAX(shape->strides[index + 1], 1),
                              .dropout = last ? 0 : shape->dropout,
                              .activation = ACTIVATION_NONE};
    declare_directions(layer, module, shape, index, inputs);
    int outputs = shape->units * (shape->bidirectional && !summed ? 2 : 1);
    if (summed || (!shape->projected && !last)) {
        return outputs;
    }
    AUTO_FREE char *name = string_format("bt%d", index);
    layer->projection =
        declare_linear(module, shape->projected ? name : "l_last", outputs, shape->width, true);
    layer->activation = shape->projected && last ? ACTIVATION_NONE : ACTIVATION_TANH;
    return shape->width;
}

void rnn_stack_declare(RnnStack *stack, const Module *module, const RnnShape *shape, int inputs)
{
    stack->count = shape->layers;
    stack->width = inputs;
    stack->factor = 1;
    for (int i = 0; i < stack->count; i++) {
        stack->width = declare_layer(&stack->layers[i], module, shape, i, stack->width);
        stack->factor *= stack->layers[i].stride;
    }
}

static int rnn_stack_length(const RnnStack *stack, int frames)
{
    for (int i = 0; i < stack->count; i++) {
        frames = strided_length(frames, stack->layers[i].stride);
    }
    return frames;
}

Tensor *rnn_stack_run(Graph *g, const RnnStack *stack, Tensor *x, const Sequences **sequences)
{
    Scope scope = scope_open(g);
    for (int i = 0; i < stack->count; i++) {
        x = scope_close(g, scope, recurrent_layer(g, &stack->layers[i], x, sequences));
    }
    return x;
}

static int encoded_length(const SpeechEncoder *part, int features)
{
    const RnnEncoder *encoder = (const RnnEncoder *)part;
    int length = CEIL_DIV(features, encoder->thinning);
    return rnn_stack_length(&encoder->stack, encoder->has_vgg ? vgg_length(length) : length);
}

Tensor *rnn_encoder_input(Graph *g, const RnnEncoder *encoder, Tensor *features,
                          const Sequences **sequences)
{
    Scope scope = scope_open(g);
    Tensor *x = thin_frames(g, features, encoder->thinning, sequences);
    return encoder->has_vgg ? scope_close(g, scope, vgg_run(g, &encoder->vgg, x, sequences)) : x;
}

static Encoded encode(const SpeechEncoder *part, Graph *g, Tensor *features,
                      const Sequences *sequences, Pictures *pictures)
{
    (void)pictures;
    const RnnEncoder *encoder = (const RnnEncoder *)part;
    Scope scope = scope_open(g);
    Tensor *x = rnn_encoder_input(g, encoder, features, &sequences);
    x = scope_close(g, scope, rnn_stack_run(g, &encoder->stack, x, &sequences));
    return (Encoded){x, sequences};
}

static void close_encoder(SpeechEncoder *part)
{
    free(part);
}

Module rnn_encoder_declare_in(RnnEncoder *encoder, const Blueprint *blueprint, const char *prefix,
                              const RnnShape *shape)
{
    encoder->thinning = MAX(shape->strides[0], 1);
    encoder->has_vgg = shape->vgg;
    Module root = torch_module(blueprint->set, prefix);
    Module module = module_within(&root, "enc.0");
    int width = blueprint->input_size;
    if (shape->vgg) {
        encoder->vgg = vgg_declare(&module, width);
        width = encoder->vgg.width;
        module = module_within(&root, "enc.1");
    }
    rnn_stack_declare(&encoder->stack, &module, shape, width);
    int factor = encoder->thinning * (shape->vgg ? VGG_FACTOR : 1) * encoder->stack.factor;
    encoder->part = (SpeechEncoder){.width = encoder->stack.width,
                                    .factor = factor,
                                    .length = encoded_length,
                                    .run = encode,
                                    .close = close_encoder};
    return module;
}

SpeechEncoder *rnn_encoder_declare(const Blueprint *blueprint, const char *prefix,
                                   const RnnShape *shape)
{
    RnnEncoder *encoder = allocate(1, sizeof *encoder);
    rnn_encoder_declare_in(encoder, blueprint, prefix, shape);
    return &encoder->part;
}

SpeechEncoder *espnet_rnn_encoder(const Blueprint *blueprint)
{
    RnnShape shape = rnn_shape_of_encoder(blueprint->arguments);
    rnn_read_strides(blueprint->arguments, &shape);
    return rnn_encoder_declare(blueprint, "enc", &shape);
}
