#include "models/whisper/network.h"

#include "models/layers.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "tensor/block.h"

static const LayerStyle STYLE = {
    "q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2", .unbiased_keys = true};

static Transformer declare_stack(const Module *side, const WhisperConfig *config,
                                 const StackConfig *sizes)
{
    StackForm form = {&STYLE,
                      .width = config->width,
                      .hidden = sizes->hidden,
                      .heads = sizes->heads,
                      .activation = config->activation,
                      .dropout = config->activation_dropout,
                      .attention_dropout = config->attention_dropout};
    Transformer stack = {.layer_count = sizes->layers, .layer_drop = sizes->layer_drop};
    stack.layers = allocate(sizes->layers, sizeof *stack.layers);
    for (int i = 0; i < sizes->layers; i++) {
        Module module = module_within(side, "layers.%d", i);
        TransformerLayer *layer = &stack.layers[i];
        layer->block = layer_declare(module.set);
        layer->self_norm = declare_norm(&module, "self_attn_layer_norm", &form);
        layer->self = declare_attention(&module, "self_attn", &form);
        if (sizes == &config->decoder) {
            layer->cross_norm = declare_norm(&module, "encoder_attn_layer_norm", &form);
            layer->cross = declare_attention(&module, "encoder_attn", &form);
        }
        layer->feed_forward_norm = declare_norm(&module, "final_layer_norm", &form);
        layer->feed_forward = declare_feed_forward(&module, NULL, &form);
        layer->dropout = config->dropout;
    }
    block_declare(side->set);
    stack.final_norm = declare_norm(side, "layer_norm", &form);
    return stack;
}

void whisper_network_declare(WhisperNetwork *network, const WhisperConfig *config, Parameters *set)
{
    int width = config->width;
    set->deviation = config->deviation;
    network->dropout = config->dropout;

    Module encoder = {set, "model.encoder"};
    network->stem = layer_declare(set);
    Conv keeping = {.time = axis_centred(3, 1, 1)};
    Conv halving = {.time = axis_centred(3, 2, 1)};
    network->conv1 = declare_conv(&encoder, "conv1", keeping, config->mel_bins, width, true);
    network->conv2 = declare_conv(&encoder, "conv2", halving, width, width, true);
    ParameterSpec sinusoids = {
        {config->encoder.positions, width}, .fill = FILL_SINUSOIDS, .fixed = true};
    network->audio_positions =
        parameter_declare(set, sinusoids, "model.encoder.embed_positions.weight");
    network->encoder = declare_stack(&encoder, config, &config->encoder);

    layer_declare(set);
    ParameterSpec table = {{config->vocabulary, width},
                           .table = true,
                           .alias = config->tied ? "proj_out.weight" : NULL};
    ParameterSpec positions = {{config->decoder.positions, width}};
    network->embedding = parameter_declare(set, table, "model.decoder.embed_tokens.weight");
    network->text_positions =
        parameter_declare(set, positions, "model.decoder.embed_positions.weight");
    network->decoder = declare_stack(&(Module){set, "model.decoder"}, config, &config->decoder);
    network->projection =
        config->tied ? network->embedding : parameter_declare(set, table, "proj_out.weight");
}

void whisper_network_free(WhisperNetwork *network)
{
    free(network->encoder.layers);
    free(network->decoder.layers);
}

/* Adds each row's position in its sequence. `whole`, if given, counts the cached rows too. */
static Tensor *add_positions(Graph *g, Tensor *x, Tensor *table, const Sequences *sequences,
                             const Sequences *whole)
{
    AUTO_FREE int32_t *positions = row_positions(sequences, whole);
    return add(g, x, gather_rows(g, table, positions, sequences->rows));
}

typedef struct StemCall {
    const WhisperNetwork *network;
    const Sequences *frames;
} StemCall;

/* x: [frames, mel bins] to [frames / 2, width] */
static Tensor *stem(Graph *g, const void *context, Tensor *x)
{
    const StemCall *call = context;
    const WhisperNetwork *network = call->network;
    const Sequences *sequences = call->frames;
    x = conv(g, &network->conv1, x, &sequences, ACTIVATION_GELU);
    x = conv(g, &network->conv2, x, &sequences, ACTIVATION_GELU);
    x = add_positions(g, x, network->audio_positions, sequences, NULL);
    return dropout(g, x, network->dropout, sequences);
}

Frames whisper_encode(Graph *g, const WhisperNetwork *network, const Example *windows, int count)
{
    int bins = network->conv1.linear.weight->cols / network->conv1.time.taps;
    Scope scope = scope_open(g);
    Frames features = frames_upload(g, windows, count, bins, 0);
    TransformerInputs inputs = {
        sequences_equal(g, count, network->audio_positions->rows, features.sequences->keys)};
    StemCall call = {network, features.sequences};
    BlockCall block = {network->stem, stem, &call, sizeof call, features.x};
    Tensor *x = scope_close(g, scope, block_run(g, block));
    x = scope_close(g, scope, transformer(g, &network->encoder, x, &inputs));
    return (Frames){x, inputs.sequences};
}

Tensor *whisper_decode(Graph *g, const WhisperNetwork *network, const int32_t *tokens,
                       const TransformerInputs *inputs)
{
    const Sequences *sequences = inputs->sequences;
    Scope scope = scope_open(g);
    block_use(network->embedding->parameter->block);
    Tensor *x = gather_rows(g, network->embedding, tokens, sequences->rows);
    x = add_positions(g, x, network->text_positions, sequences, inputs->whole);
    x = dropout(g, x, network->dropout, sequences);
    return scope_close(g, scope, transformer(g, &network->decoder, x, inputs));
}

const Sequences *encoded_subset(Graph *g, const Frames *encoded, const int *windows, int count)
{
    AUTO_FREE int32_t *starts = allocate(count, sizeof *starts);
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    for (int i = 0; i < count; i++) {
        starts[i] = encoded->sequences->starts[windows[i]];
        lengths[i] = encoded->sequences->lengths[windows[i]];
    }
    return sequences_at(g, count, starts, lengths);
}
