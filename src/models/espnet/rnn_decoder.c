/* ESPnet's RNN decoder: its arguments, its names, and its place behind a TextDecoder. */
#include "nn/rnn_decoder.h"

#include <stdio.h>

#include "models/espnet/rnn_attention.h"
#include "nn/recurrent.h"
#include "tensor/block.h"

enum { MOST_WIDTH = 1 << 16, MOST_LAYERS = 256 };

typedef struct Decoder {
    TextDecoder base;
    RnnDecoder network;
    const Block *block; /* all but the layers that go with the vocabulary */
} Decoder;

typedef struct Teaching {
    const RnnDecoder *network;
    const Sequences *sequences;
    const int32_t *tokens;
    const Sequences *texts;
    Pictures *pictures;
} Teaching;

static Tensor *teach_block(Graph *g, const void *context, Tensor *frames)
{
    const Teaching *teaching = context;
    return rnn_decoder_teach(g, teaching->network, frames, teaching->sequences, teaching->tokens,
                             teaching->texts, g->replaying ? NULL : teaching->pictures);
}

static Tensor *teach(const TextDecoder *base, Graph *g, const Encoded *encoded,
                     const int32_t *tokens, const Sequences *sequences, Pictures *pictures)
{
    const Decoder *decoder = (const Decoder *)base;
    Teaching teaching = {&decoder->network, encoded->sequences,
                         arena_copy(&g->arena, tokens, sequences->rows * sizeof *tokens), sequences,
                         pictures};
    return block_run(g, (BlockCall){decoder->block, teach_block, &teaching, sizeof teaching,
                                    encoded->frames, decoder->network.embedding});
}

typedef struct RnnStepper {
    Stepper base;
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
    const RnnDecoder *network = &((const Decoder *)base)->network;
    RnnStepper *stepper = allocate(1, sizeof *stepper);
    stepper->base = (Stepper){step, close_stepper};
    stepper->run = rnn_run_begin(g, network, encoded->frames, encoded->sequences);
    stepper->start_token = network->embedding->rows - 1;
    return &stepper->base;
}

static void close_decoder(TextDecoder *base)
{
    Decoder *decoder = (Decoder *)base;
    free(decoder->network.attention.heads);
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

TextDecoder *espnet_rnn_decoder(const Blueprint *blueprint, int encoder_width)
{
    const Section *arguments = blueprint->arguments;
    Decoder *decoder = allocate(1, sizeof *decoder);
    RnnDecoder *network = &decoder->network;
    int width = section_int(arguments, "dunits", 320, 1, MOST_WIDTH);
    network->context_residual = section_flag(arguments, "context_residual", false);
    network->dropout = (float)section_real(arguments, "dropout_rate_decoder", 0, 0, 0.99);
    network->sampling = (float)section_real(arguments, "sampling_probability", 0, 0, 1);

    Module module = blueprint_module(blueprint, "dec");
    decoder->block = layer_declare(blueprint->set);
    network->attention = espnet_rnn_attention(blueprint, encoder_width, width);
    declare_layers(&module, arguments, width, encoder_width, network);

    block_declare(blueprint->set);
    network->embedding =
        declare_tensor(&module, "embed.weight", (ParameterSpec){{blueprint->classes, width}});
    int outputs = width + (network->context_residual ? encoder_width : 0);
    network->output = declare_linear(&module, "output", outputs, blueprint->classes, true);
    decoder->base = (TextDecoder){network->output, teach, begin, close_decoder};
    return &decoder->base;
}
