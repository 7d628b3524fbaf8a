/* ESPnet's 16 recurrent encoders: [vgg][b](lstm|gru)[p]. */
#include <string.h>

#include "base/log.h"
#include "models/espnet/network.h"
#include "nn/recurrent_encoder.h"

enum {
    MAX_LAYERS = 64,
    MAX_UNITS = 1 << 14,
    MAX_FACTOR = 1 << 16, /* of all the strides together */
    VGG_CHANNELS = 64,    /* of the first stage; the next has twice as many */
};

/* A type's place in this list is the sum of its traits. */
static const char type_names[] = "lstm|gru|blstm|bgru|lstmp|grup|blstmp|bgrup|vgglstm|vgggru|"
                                 "vggblstm|vggbgru|vgglstmp|vgggrup|vggblstmp|vggbgrup";
enum { TRAIT_GRU = 1, TRAIT_BIDIRECTIONAL = 2, TRAIT_PROJECTED = 4, TRAIT_VGG = 8 };

typedef struct RnnEncoder {
    SpeechEncoder part;
    int thinning; /* of the features */
    int stage_count;
    VggStage stages[VGG_STAGES];
    int layer_count;
    RecurrentLayer layers[MAX_LAYERS];
} RnnEncoder;

static int encoded_length(const SpeechEncoder *part, int features)
{
    const RnnEncoder *encoder = (const RnnEncoder *)part;
    int length = CEIL_DIV(features, encoder->thinning);
    for (int i = 0; i < encoder->stage_count; i++) {
        length = CEIL_DIV(length, VGG_POOL);
    }
    for (int i = 0; i < encoder->layer_count; i++) {
        length = strided_length(length, encoder->layers[i].stride);
    }
    return length;
}

static Encoded encode(const SpeechEncoder *part, Graph *g, Tensor *features,
                      const Sequences *sequences, Pictures *pictures)
{
    (void)pictures;
    const RnnEncoder *encoder = (const RnnEncoder *)part;
    Scope scope = scope_open(g);
    Tensor *x = thin_frames(g, features, encoder->thinning, &sequences);
    for (int i = 0; i < encoder->stage_count; i++) {
        x = scope_close(g, scope, vgg_stage(g, &encoder->stages[i], x, &sequences));
    }
    for (int i = 0; i < encoder->layer_count; i++) {
        x = scope_close(g, scope, recurrent_layer(g, &encoder->layers[i], x, &sequences));
    }
    return (Encoded){x, sequences};
}

static void close_encoder(SpeechEncoder *part)
{
    free(part);
}

/* "1_2_2" has a stride for the features, and then one for each layer; those left out are 1. */
static void read_strides(RnnEncoder *encoder, const Section *arguments, bool used)
{
    const char *text = section_text(arguments, "subsample", "1");
    const char *next = text;
    for (int i = 0; next; i++) {
        char *end;
        long stride = strtol(next, &end, 10);
        bool applies = used && i <= encoder->layer_count;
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
        if (stride < 1 || stride > MAX_FACTOR / encoder->part.factor || (*end && *end != '_')) {
            section_fail(arguments, "subsample", "is %s, and not small factors such as 1_2_2_1_1",
                         text);
            return;
        }
        if (applies) {
            *(i == 0 ? &encoder->thinning : &encoder->layers[i - 1].stride) = (int)stride;
            encoder->part.factor *= (int)stride;
        }
        next = *end ? end + 1 : NULL;
    }
}

/* Returns the width of a frame of its result. */
static int declare_vgg(RnnEncoder *encoder, const Module *module, int bands)
{
    Conv form = {.time = axis_centred(3, 1, 1), .band = axis_centred(3, 1, 1)};
    int channels = 1;
    encoder->stage_count = VGG_STAGES;
    for (int i = 0; i < VGG_STAGES; i++) {
        VggStage *stage = &encoder->stages[i];
        stage->block = layer_declare(module->set);
        for (int j = 0; j < (int)COUNT_OF(stage->convs); j++) {
            AUTO_FREE char *name = string_format("conv%d_%d", i + 1, j + 1);
            stage->convs[j] = declare_conv(module, name, form, channels, VGG_CHANNELS << i, true);
            channels = VGG_CHANNELS << i;
        }
        bands = CEIL_DIV(bands, VGG_POOL);
        encoder->part.factor *= VGG_POOL;
    }
    return bands * channels;
}

typedef struct Shape {
    int traits;
    int units;
    float dropout;
} Shape;

/* With projections each layer is a module of PyTorch's; without, all are one, and only the last has
 * a projection. Returns the width of the result. */
static int declare_layer(RnnEncoder *encoder, const Module *module, Shape shape, int index,
                         int inputs)
{
    RecurrentLayer *layer = &encoder->layers[index];
    bool projected = shape.traits & TRAIT_PROJECTED;
    bool last = index == encoder->layer_count - 1;
    CellKind kind = shape.traits & TRAIT_GRU ? CELL_GRU : CELL_LSTM;
    layer->block = layer_declare(module->set);
    layer->bidirectional = shape.traits & TRAIT_BIDIRECTIONAL;
    layer->dropout = last ? 0 : shape.dropout;
    layer->activation = projected != last ? ACTIVATION_TANH : ACTIVATION_NONE;

    int directions = layer->bidirectional ? 2 : 1;
    AUTO_FREE char *own_name = string_format("%srnn%d", layer->bidirectional ? "bi" : "", index);
    for (int i = 0; i < directions; i++) {
        AUTO_FREE char *suffix =
            string_format("_l%d%s", projected ? 0 : index, i ? "_reverse" : "");
        layer->directions[i] = declare_rnn(module, projected ? own_name : "nbrnn", suffix, kind,
                                           inputs, shape.units, true);
        if (index == 0 && encoder->stage_count > 0) {
            ParameterSpec *spec = &layer->directions[i].input.weight->parameter->spec;
            spec->layout = LAYOUT_CHANNELS_LAST;
            spec->channels = VGG_CHANNELS << (VGG_STAGES - 1);
        }
    }
    if (!projected && !last) {
        return directions * shape.units;
    }
    AUTO_FREE char *name = string_format("bt%d", index);
    layer->projection = declare_linear(module, projected ? name : "l_last",
                                       directions * shape.units, encoder->part.width, true);
    return encoder->part.width;
}

SpeechEncoder *espnet_rnn_encoder(const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    Shape shape;
    shape.traits =
        section_choice(arguments, "etype", TRAIT_BIDIRECTIONAL | TRAIT_PROJECTED, type_names);
    shape.units = section_int(arguments, "eunits", 300, 1, MAX_UNITS);
    shape.dropout = (float)section_real(arguments, "dropout_rate", 0, 0, 0.99);
    bool vgg = shape.traits & TRAIT_VGG;

    RnnEncoder *encoder = allocate(1, sizeof *encoder);
    encoder->part = (SpeechEncoder){.width = section_int(arguments, "eprojs", 320, 1, MAX_UNITS),
                                    .factor = 1,
                                    .length = encoded_length,
                                    .run = encode,
                                    .close = close_encoder};
    encoder->layer_count = section_int(arguments, "elayers", 4, 1, MAX_LAYERS);
    encoder->thinning = 1;
    for (int i = 0; i < encoder->layer_count; i++) {
        encoder->layers[i].stride = 1;
    }
    read_strides(encoder, arguments, shape.traits & TRAIT_PROJECTED && !vgg);

    Module module = blueprint_module(blueprint, "enc.enc.0");
    int width = blueprint->input_size;
    if (vgg) {
        width = declare_vgg(encoder, &module, width);
        module = blueprint_module(blueprint, "enc.enc.1");
    }
    for (int i = 0; i < encoder->layer_count; i++) {
        width = declare_layer(encoder, &module, shape, i, width);
    }
    return &encoder->part;
}
