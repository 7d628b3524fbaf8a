/* The parts of an ESPnet network, each behind the few calls that training and search need. */
#pragma once

#include "models/frames.h"
#include "models/layers.h"
#include "models/section.h"
#include "nn/pictures.h"
#include "search/beam.h"

/* What a part is declared from. Its parameters take any fill; fills.c gives them ESPnet's. */
typedef struct Blueprint {
    Parameters *set;
    const Section *arguments; /* as model.json has them; errors go to its reader */
    int input_size;           /* of a frame of features */
    int classes;              /* the blank is the first, and the last starts and ends a text */
    const Linear *ctc;        /* filled once the encoder is declared; no weight without CTC */
} Blueprint;

enum { MAX_TAPS = 64 };

typedef struct Encoded {
    Tensor *frames;
    const Sequences *sequences;
    Tensor *taps[MAX_TAPS]; /* for intermediate CTC, with the same rows */
    int tap_count;
    int voice; /* from 0, for a decoder with an attention for each */
} Encoded;

static inline Frames encoded_frames(const Encoded *encoded)
{
    return (Frames){encoded->frames, encoded->sequences};
}

/* One for each input, or for each voice. Before the encoder, their frames are the features. */
typedef struct Streams {
    Encoded items[MAX_INPUTS];
    int count;
} Streams;

/* A part's own struct begins with one of the next three. `pictures` may always be NULL. */

typedef struct SpeechEncoder {
    int width;
    int factor;    /* frames of features for each of its own */
    int tap_count; /* that `run` gives */
    /* The frames that so many of features give; 0 if they are too few. */
    int (*length)(const struct SpeechEncoder *encoder, int features);
    Encoded (*run)(const struct SpeechEncoder *encoder, Graph *g, Tensor *features,
                   const Sequences *sequences, Pictures *pictures);
    void (*close)(struct SpeechEncoder *encoder);
    struct SpeechEncoder *next; /* that of the model's next input, if it has several */
} SpeechEncoder;

/* The fewest frames that any encoder gives for its input of the example. */
static inline int fewest_encoded_frames(const SpeechEncoder *encoder, const Example *example)
{
    int fewest = encoder->length(encoder, example->frames);
    for (const OtherInput *input = example->other_inputs; (encoder = encoder->next); input++) {
        int frames = encoder->length(encoder, input->frames);
        fewest = MIN(fewest, frames);
    }
    return fewest;
}

/* A decoder or a language model during one search. The graph is neither recording nor reset while
 * it lives. Each step runs in a scope that closes after it, so a stepper holds what it carries
 * over with tensor_hold, and memory stays bounded however many steps there are. */
typedef struct Stepper {
    /* The logits of each row's next token: [count, classes]. */
    Tensor *(*step)(struct Stepper *stepper, Graph *g, const BeamRow *rows, int count);
    void (*close)(struct Stepper *stepper, Graph *g);
} Stepper;

/* `encoded` is an array with one for each of the model's encoders. */
typedef struct TextDecoder {
    Linear output; /* in a resident block */
    /* What `output` takes, for each of `tokens`: every utterance's start token and labels, end to
     * end as `sequences` has them. */
    Tensor *(*teach)(const struct TextDecoder *decoder, Graph *g, const Encoded *encoded,
                     const int32_t *tokens, const Sequences *sequences, Pictures *pictures);
    /* `encoded` outlasts the stepper, and so does the scope that this is called in. */
    Stepper *(*begin)(const struct TextDecoder *decoder, Graph *g, const Encoded *encoded);
    void (*close)(struct TextDecoder *decoder);
} TextDecoder;

/* Each declares its parameters under ESPnet's names, and gives a part to close even if the
 * arguments' reader has failed. */

SpeechEncoder *espnet_rnn_encoder(const Blueprint *blueprint);         /* enc.* */
SpeechEncoder *espnet_transformer_encoder(const Blueprint *blueprint); /* encoder.* */
SpeechEncoder *espnet_conformer_encoder(const Blueprint *blueprint);

/* att.* and dec.*. Its files hold the attention a second time, as dec.att.*, which is left to the
 * caller. */
TextDecoder *espnet_rnn_decoder(const Blueprint *blueprint, int encoder_width);
TextDecoder *espnet_transformer_decoder(const Blueprint *blueprint); /* decoder.* */
