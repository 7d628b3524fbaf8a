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
    RnnEncoder rnn;
    Linear last; /* without projections: for the last layer and for every tap */
    Tap taps[RNN_MOST_LAYERS];
} Encoder;

static Encoded output_of(const Encoder *encoder, Graph *g, Tensor *x, const Sequences *sequences)
{
    if (encoder->last.weight) {
        x = linear_fused(g, &encoder->last, x, (Epilogue){ACTIVATION_TANH});
    }
    return (Encoded){x, sequences};
}

Streams transducer_encode(const Espnet *espnet, Graph *g, const Streams *features,
                          Pictures *pictures)
{
    (void)pictures;
    const Encoder *encoder = (const Encoder *)espnet->encoder;
    const RnnStack *stack = &encoder->rnn.stack;
    const Sequences *sequences = features->items[0].sequences;
    Streams streams = {.count = 1};
    Scope scope = scope_open(g);
    Tensor *x = rnn_encoder_input(g, &encoder->rnn, features->items[0].frames, &sequences);
    for (int i = 0; i < stack->count; i++) {
        const Tap *tap = &encoder->taps[i];
        x = scope_close(g, scope, recurrent_layer(g, &stack->layers[i], x, &sequences));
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
    RnnStack *stack = &encoder->rnn.stack;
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
    Module module = rnn_encoder_declare_in(&encoder->rnn, blueprint, "enc", &shape);
    if (!shape.projected) {
        block_declare(blueprint->set);
        encoder->last = declare_linear(&module, "l_last", shape.units, shape.width, true);
    }
    *tap_count = taps ? place_taps(encoder, blueprint->arguments, aligned) : 0;
    encoder->rnn.part.width = shape.width;
    encoder->rnn.part.run = NULL;
    return &encoder->rnn.part;
}
