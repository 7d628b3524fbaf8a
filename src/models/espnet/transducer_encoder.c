/* The transducer's recurrent encoders. Unlike the hybrid model's, those without projections add
 * their two directions, and inner layers can be tapped for an auxiliary loss. */
#include "models/espnet/rnn_encoder.h"
#include "models/espnet/transducer.h"
#include "ops/pointwise.h"

#define LAYERS_KEY "aux_transducer_loss_enc_output_layers"

enum { MOST_TAPS = MAX_INPUTS - 1 };

/* A tap comes before its layer's last two steps, which therefore run outside the layer. */
typedef struct Tap {
    bool present;
    float dropout;
    Activation activation;
} Tap;

typedef struct Encoder {
    SpeechEncoder part;
    int thinning; /* of the features */
    bool has_vgg;
    Vgg vgg;
    RnnStack stack;
    Linear last; /* without projections: for the last layer and for every tap */
    Tap taps[RNN_MOST_LAYERS];
} Encoder;

static int encoded_length(const SpeechEncoder *part, int features)
{
    const Encoder *encoder = (const Encoder *)part;
    int length = CEIL_DIV(features, encoder->thinning);
    return rnn_stack_length(&encoder->stack, encoder->has_vgg ? vgg_length(length) : length);
}

static Encoded output_of(const Encoder *encoder, Graph *g, Tensor *x, const Sequences *sequences)
{
    if (encoder->last.weight) {
        x = linear_fused(g, &encoder->last, x, (Epilogue){ACTIVATION_TANH});
    }
    return (Encoded){x, sequences};
}

static Streams run_with_taps(const Encoder *encoder, Graph *g, Tensor *x,
                             const Sequences *sequences)
{
    Streams streams = {.count = 1};
    Scope scope = scope_open(g);
    x = thin_frames(g, x, encoder->thinning, &sequences);
    if (encoder->has_vgg) {
        x = scope_close(g, scope, vgg_run(g, &encoder->vgg, x, &sequences));
    }
    for (int i = 0; i < encoder->stack.count; i++) {
        const Tap *tap = &encoder->taps[i];
        x = scope_close(g, scope, recurrent_layer(g, &encoder->stack.layers[i], x, &sequences));
        if (tap->present) {
            streams.items[streams.count++] = output_of(encoder, g, x, sequences);
            scope = scope_open(g); /* so that the tap stays */
            x = activate(g, dropout(g, x, tap->dropout, sequences), tap->activation, 0, NULL);
        }
    }
    streams.items[0] = output_of(encoder, g, x, sequences);
    scope_close(g, scope, streams.items[0].frames);
    return streams;
}

static Encoded run(const SpeechEncoder *part, Graph *g, Tensor *features,
                   const Sequences *sequences, Pictures *pictures)
{
    (void)pictures;
    return run_with_taps((const Encoder *)part, g, features, sequences).items[0];
}

Streams transducer_encode(const Espnet *espnet, Graph *g, const Streams *features,
                          Pictures *pictures)
{
    (void)pictures;
    const Encoded *input = &features->items[0];
    return run_with_taps((const Encoder *)espnet->encoder, g, input->frames, input->sequences);
}

static void close_encoder(SpeechEncoder *part)
{
    free(part);
}

static void check_alignment(const RnnStack *stack, const Section *arguments, int tapped)
{
    for (int i = tapped + 1; i < stack->count; i++) {
        if (stack->layers[i].stride > 1) {
            section_fail(arguments, "use_symm_kl_div_loss",
                         "compares layer %d with the last frame by frame, but --subsample thins "
                         "layer %d",
                         tapped, i);
        }
    }
}

/* Returns how many there are. A layer that is named twice counts once. */
static int place_taps(Encoder *encoder, const Section *arguments, bool aligned)
{
    RnnStack *stack = &encoder->stack;
    json_object *list = section_get(arguments, LAYERS_KEY);
    size_t length = json_length(list);
    if (length == 0) {
        section_fail(arguments, LAYERS_KEY,
                     "must list the layers for --use-aux-transducer-loss, as in [0, 1]");
    }
    int count = 0;
    for (size_t i = 0; i < length; i++) {
        json_object *item = json_object_array_get_idx(list, i);
        int index = json_object_is_type(item, json_type_int) ? json_object_get_int(item) : -1;
        if (index < 0 || index >= stack->count - 1) {
            section_fail(arguments, LAYERS_KEY,
                         "has %.40s, which is no layer before the last of %d; they count from 0",
                         json_object_to_json_string(item), stack->count);
        } else if (!encoder->taps[index].present) {
            RecurrentLayer *layer = &stack->layers[index];
            encoder->taps[index] = (Tap){true, layer->dropout, layer->activation};
            layer->dropout = 0;
            layer->activation = ACTIVATION_NONE;
            count++;
            if (aligned) {
                check_alignment(stack, arguments, index);
            }
        }
    }
    if (count > MOST_TAPS) {
        section_fail(arguments, LAYERS_KEY, "has %d layers, and may have %d", count, MOST_TAPS);
    }
    return count;
}

SpeechEncoder *transducer_encoder(const Blueprint *blueprint, bool taps, bool aligned,
                                  int *tap_count)
{
    RnnShape shape = rnn_shape_of_encoder(blueprint->arguments);
    rnn_read_strides(blueprint->arguments, &shape);
    shape.summed = true;

    Encoder *encoder = allocate(1, sizeof *encoder);
    encoder->thinning = MAX(shape.strides[0], 1);
    encoder->has_vgg = shape.vgg;
    Module module = torch_module(blueprint->set, "enc.enc.0");
    if (shape.vgg) {
        encoder->vgg = vgg_declare(&module, blueprint->input_size);
        module = torch_module(blueprint->set, "enc.enc.1");
    }
    rnn_stack_declare(&encoder->stack, &module, &shape,
                      shape.vgg ? encoder->vgg.width : blueprint->input_size);
    if (!shape.projected) {
        block_declare(blueprint->set);
        encoder->last = declare_linear(&module, "l_last", shape.units, shape.width, true);
    }
    *tap_count = taps ? place_taps(encoder, blueprint->arguments, aligned) : 0;
    encoder->part = (SpeechEncoder){.width = shape.width,
                                    .factor = encoder->thinning * (shape.vgg ? VGG_FACTOR : 1) *
                                              encoder->stack.factor,
                                    .length = encoded_length,
                                    .run = run,
                                    .close = close_encoder};
    return &encoder->part;
}
