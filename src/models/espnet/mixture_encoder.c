#include "models/espnet/mixture_encoder.h"

#include <string.h>

#include "models/espnet/rnn_encoder.h"
#include "models/espnet/transformer_variants.h"
#include "models/espnet/voices.h"

/* VGG on the mixture, then layers of each voice's own, then layers that they share. */
typedef struct PartingEncoder {
    SpeechEncoder part;
    Vgg vgg;
    RnnStack own[MAX_VOICES];
    RnnStack shared;
} PartingEncoder;

static int parted_length(const SpeechEncoder *part, int features)
{
    (void)part;
    return vgg_length(features);
}

static void close_parting(SpeechEncoder *part)
{
    free(part);
}

static SpeechEncoder *declare_parting(const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    RnnShape shared = rnn_shape_of_encoder(arguments);
    if (!shared.vgg || !shared.projected) {
        section_fail(arguments, "etype",
                     "is %s, but two speakers without a beamformer need VGG and projections, as "
                     "in vggblstmp",
                     section_text(arguments, "etype", "blstmp"));
        shared.vgg = shared.projected = true;
    }
    rnn_read_strides(arguments, &shared);
    RnnShape own = shared;
    own.layers = section_int(arguments, "elayers_sd", 4, 1, RNN_MOST_LAYERS);
    shared.vgg = false;

    PartingEncoder *encoder = allocate(1, sizeof *encoder);
    encoder->part = (SpeechEncoder){.width = shared.width,
                                    .factor = VGG_FACTOR,
                                    .length = parted_length,
                                    .close = close_parting};
    Module root = torch_module(blueprint->set, "enc");
    Module module = module_within(&root, "enc_mix.0");
    encoder->vgg = vgg_declare(&module, blueprint->input_size);
    for (int voice = 0; voice < MAX_VOICES; voice++) {
        module = module_within(&root, "enc_sd.%d.0", voice);
        rnn_stack_declare(&encoder->own[voice], &module, &own, encoder->vgg.width);
    }
    module = module_within(&root, "enc_rec.0");
    rnn_stack_declare(&encoder->shared, &module, &shared, shared.width);
    return &encoder->part;
}

SpeechEncoder *mixture_encoder(const Espnet *espnet, const Blueprint *blueprint)
{
    if (espnet->design != DESIGN_RNN) {
        return espnet_transformer_voices_encoder(blueprint, MAX_VOICES);
    }
    return espnet->takes_spectra ? espnet_rnn_encoder(blueprint) : declare_parting(blueprint);
}

static Encoded run_parting(const PartingEncoder *encoder, Graph *g, const Encoded *features)
{
    Scope scope = scope_open(g);
    const Sequences *sequences = features->sequences;
    Tensor *mixed = vgg_run(g, &encoder->vgg, features->frames, &sequences);
    Streams voices = {.count = MAX_VOICES};
    for (int voice = 0; voice < MAX_VOICES; voice++) {
        Encoded *stream = &voices.items[voice];
        stream->sequences = sequences;
        stream->frames = rnn_stack_run(g, &encoder->own[voice], mixed, &stream->sequences);
    }
    Encoded both = voices_join(g, &voices);
    both.frames = scope_close(g, scope, both.frames);
    both.frames = rnn_stack_run(g, &encoder->shared, both.frames, &both.sequences);
    both.frames = scope_close(g, scope, both.frames);
    return both;
}

Streams mixture_encode(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures)
{
    const SpeechEncoder *encoder = espnet->encoder;
    const Encoded *input = &features->items[0];
    if (espnet->design != DESIGN_RNN) {
        return espnet_transformer_voices(encoder, g, input->frames, input->sequences, pictures);
    }
    Encoded both;
    if (espnet->takes_spectra) {
        both = voices_join(g, features);
        both = encoder->run(encoder, g, both.frames, both.sequences, NULL);
    } else {
        both = run_parting((const PartingEncoder *)encoder, g, input);
    }
    return voices_part(g, &both, MAX_VOICES);
}

/* What follows the prefix and `numbers` numbers, each with its dot; NULL without the prefix. */
static const char *after(const char *name, const char *prefix, int numbers)
{
    const char *rest = string_starts_with(name, prefix) ? name + strlen(prefix) : NULL;
    for (int i = 0; rest && i < numbers; i++) {
        rest = strchr(rest, '.') + 1;
    }
    return rest;
}

/* The first number in `rest` is a layer's. */
static char *renumbered(const char *prefix, const char *rest, int offset)
{
    int letters = (int)strcspn(rest, "0123456789");
    char *end;
    long layer = strtol(rest + letters, &end, 10);
    return string_format("%s%.*s%ld%s", prefix, letters, rest, layer + offset, end);
}

/* A plain encoder's first layers stand for those of either voice, and its others for the shared. */
char *mixture_plain_name(const Espnet *espnet, const char *name)
{
    static const struct {
        const char *prefix;
        int numbers; /* that follow it, and that the plain name lacks */
        const char *plain;
        bool shared;
    } PLACES[] = {
        {"enc.enc_mix.", 1, "enc.enc.0."},
        {"enc.enc_sd.", 2, "enc.enc.1."},
        {"enc.enc_rec.", 1, "enc.enc.1.", .shared = true},
        {"encoder.encoders_sd.", 1, "encoder.encoders."},
        {"encoder.encoders.", 0, "encoder.encoders.", .shared = true},
        {"att.", 1, "att.0."},
        {"dec.att.", 1, "dec.att.0."},
    };
    int own_layers = json_object_get_int(json_member(espnet->arguments, "elayers_sd"));
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        const char *rest = after(name, PLACES[i].prefix, PLACES[i].numbers);
        if (rest) {
            return PLACES[i].shared ? renumbered(PLACES[i].plain, rest, own_layers)
                                    : string_format("%s%s", PLACES[i].plain, rest);
        }
    }
    return string_copy(name);
}
