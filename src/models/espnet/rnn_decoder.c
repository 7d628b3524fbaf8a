/* ESPnet's RNN decoder: its arguments, its names, and its place behind a TextDecoder. */
#include "models/espnet/rnn_decoder.h"

#include <stdio.h>

#include "models/espnet/rnn_attention.h"
#include "nn/declare.h"
#include "nn/rnn_decoder.h"
#include "ops/slices.h"
#include "tensor/block.h"

enum { MOST_WIDTH = 1 << 16, MOST_LAYERS = 256 };

typedef struct Decoder {
    TextDecoder base;
    RnnDecoder network;
    RnnAttention attentions[MAX_INPUTS + 1];
    int attention_count;
    int width;
    const Block *block; /* all but the layers that go with the vocabulary */
} Decoder;

static RnnDecoder network_for(const Decoder *decoder, const Encoded *encoded)
{
    RnnDecoder network = decoder->network;
    network.attentions += MIN(encoded->voice, decoder->attention_count - 1);
    return network;
}

typedef struct Teaching {
    RnnDecoder network;
    const Sequences *sequences[MAX_INPUTS];
    const int32_t *tokens;
    const Sequences *texts;
    Pictures *pictures;
} Teaching;

/* A block has one input, so the sources' frames come one below another. */
static Tensor *teach_block(Graph *g, const void *context, Tensor *frames)
{
    const Teaching *teaching = context;
    int count = teaching->network.source_count;
    RnnSource sources[MAX_INPUTS];
    for (int i = 0, first = 0; i < count; first += teaching->sequences[i++]->rows) {
        const Sequences *sequences = teaching->sequences[i];
        sources[i] = (RnnSource){count > 1 ? slice_rows(g, frames, first, sequences->rows) : frames,
                                 sequences};
    }
    return rnn_decoder_teach(g, &teaching->network, sources, teaching->tokens, teaching->texts,
                             g->replaying ? NULL : teaching->pictures);
}

static Tensor *teach(const TextDecoder *base, Graph *g, const Encoded *encoded,
                     const int32_t *tokens, const Sequences *sequences, Pictures *pictures)
{
    const Decoder *decoder = (const Decoder *)base;
    Teaching teaching = {network_for(decoder, encoded),
                         .tokens = arena_copy(&g->arena, tokens, sequences->rows * sizeof *tokens),
                         .texts = sequences, .pictures = pictures};
    int count = decoder->network.source_count;
    Tensor *parts[MAX_INPUTS] = {0};
    for (int i = 0; i < count; i++) {
        parts[i] = encoded[i].frames;
        teaching.sequences[i] = encoded[i].sequences;
    }
    Scope scope = scope_open(g);
    BlockCall call = {decoder->block,
                      teach_block,
                      &teaching,
                      sizeof teaching,
                      count > 1 ? join_rows(g, parts, count) : parts[0],
                      decoder->network.embedding};
    return scope_close(g, scope, block_run(g, call));
}

typedef struct RnnStepper {
    Stepper base;
    RnnDecoder network;
    RnnRun *run;
    int32_t start_token;
} RnnStepper;

static Tensor *step(Stepper *base, Graph *g, const BeamRow *rows, int count)
{
    RnnStepper *stepper = (RnnStepper *)base;
    AUTO_FREE int32_t *utterances = allocate(count, sizeof *utterances);
    AUTO_FREE int32_t *parents = allocate(count, sizeof *parents);
    AUTO_FREE int32_t *tokens = allocate(count, sizeof *tokens);
    bool first = count == 0 || rows[0].parent < 0;
    for (int i = 0; i < count; i++) {
        utterances[i] = rows[i].utterance;
        parents[i] = rows[i].parent;
        tokens[i] = first ? stepper->start_token : rows[i].tokens->items[rows[i].tokens->count - 1];
    }
    return rnn_run_step(g, stepper->run,
                        (RnnRows){count, utterances, first ? NULL : parents, tokens});
}

static void close_stepper(Stepper *base, Graph *g)
{
    rnn_run_end(g, ((RnnStepper *)base)->run);
    free(base);
}

static Stepper *begin(const TextDecoder *base, Graph *g, const Encoded *encoded)
{
    RnnStepper *stepper = allocate(1, sizeof *stepper);
    stepper->base = (Stepper){step, close_stepper};
    stepper->network = network_for((const Decoder *)base, encoded);
    RnnSource sources[MAX_INPUTS];
    for (int i = 0; i < stepper->network.source_count; i++) {
        sources[i] = (RnnSource){encoded[i].frames, encoded[i].sequences};
    }
    stepper->run = rnn_run_begin(g, &stepper->network, sources);
    stepper->start_token = stepper->network.embedding->rows - 1;
    return &stepper->base;
}

static void close_decoder(TextDecoder *base)
{
    Decoder *decoder = (Decoder *)base;
    for (int i = 0; i < decoder->attention_count; i++) {
        free(decoder->attentions[i].heads);
    }
    free(decoder->network.layers);
    free(decoder);
}

static void declare_layers(const Module *module, const Section *arguments, int width,
                           int context_width, RnnDecoder *network)
{
    CellKind kind = section_choice(arguments, "dtype", 0, "lstm|gru") ? CELL_GRU : CELL_LSTM;
    network->layer_count = section_int(arguments, "dlayers", 1, 1, MOST_LAYERS);
    network->layers = allocate(network->layer_count, sizeof *network->layers);
    for (int i = 0; i < network->layer_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "decoder.%d", i);
        int inputs = width + (i == 0 ? context_width : 0);
        network->layers[i] = declare_rnn(module, name, "", kind, inputs, width, true);
    }
}

/* Its attentions are declared next, in `block`. */
static Decoder *decoder_new(const Section *arguments, const Block *block)
{
    Decoder *decoder = allocate(1, sizeof *decoder);
    decoder->block = block;
    decoder->width = section_int(arguments, "dunits", 320, 1, MOST_WIDTH);
    RnnDecoder *network = &decoder->network;
    network->attentions = decoder->attentions;
    network->source_count = 1;
    network->context_residual = section_flag(arguments, "context_residual", false);
    network->dropout = (float)section_real(arguments, "dropout_rate_decoder", 0, 0, 0.99);
    network->sampling = (float)section_real(arguments, "sampling_probability", 0, 0, 1);
    return decoder;
}

static RnnAttention *add_attention(Decoder *decoder, const Blueprint *blueprint,
                                   const AttentionKeys *keys, int encoder_width)
{
    int number = decoder->attention_count++;
    decoder->attentions[number] =
        espnet_rnn_attention(blueprint, keys, number, encoder_width, decoder->width);
    return &decoder->attentions[number];
}

static TextDecoder *declare_rest(Decoder *decoder, const Blueprint *blueprint, int encoder_width)
{
    RnnDecoder *network = &decoder->network;
    int width = decoder->width;
    Module module = torch_module(blueprint->set, "dec");
    declare_layers(&module, blueprint->arguments, width, encoder_width, network);

    block_declare(blueprint->set);
    network->embedding =
        declare_tensor(&module, "embed.weight", (ParameterSpec){{blueprint->classes, width}});
    int outputs = width + (network->context_residual ? encoder_width : 0);
    network->output = declare_linear(&module, "output", outputs, blueprint->classes, true);
    decoder->base = (TextDecoder){network->output, teach, begin, close_decoder};
    return &decoder->base;
}

TextDecoder *espnet_rnn_decoder(const Blueprint *blueprint, int encoder_width)
{
    Decoder *decoder = decoder_new(blueprint->arguments, layer_declare(blueprint->set));
    add_attention(decoder, blueprint, &ATTENTION_KEYS, encoder_width);
    return declare_rest(decoder, blueprint, encoder_width);
}

TextDecoder *rnn_decoder_for_voices(const Blueprint *blueprint, int encoder_width, int attentions)
{
    Decoder *decoder = decoder_new(blueprint->arguments, block_declare(blueprint->set));
    for (int i = 0; i < attentions; i++) {
        add_attention(decoder, blueprint, &ATTENTION_KEYS, encoder_width);
    }
    return declare_rest(decoder, blueprint, encoder_width);
}

TextDecoder *rnn_decoder_for_streams(const Blueprint *blueprint, int encoder_width,
                                     const Section *streams, int count)
{
    static const AttentionKeys HAN_KEYS = {"han_type", "han_dim",        "han_heads",
                                           "han_win",  "han_conv_chans", "han_conv_filts"};
    Decoder *decoder = decoder_new(blueprint->arguments, layer_declare(blueprint->set));
    for (int i = 0; i < count; i++) {
        Blueprint own = *blueprint;
        own.arguments = &streams[i];
        RnnAttention *attention = add_attention(decoder, &own, &ATTENTION_KEYS, encoder_width);
        snprintf(attention->name, sizeof attention->name, "att%d", i + 1);
    }
    RnnAttention *joining = add_attention(decoder, blueprint, &HAN_KEYS, encoder_width);
    snprintf(joining->name, sizeof joining->name, "han");
    decoder->network.source_count = count;
    /* ESPnet's NoAtt takes its mean once, though here its frames change at every step. */
    decoder->network.keeps_first_context = joining->scoring == SCORING_NONE;
    return declare_rest(decoder, blueprint, encoder_width);
}
