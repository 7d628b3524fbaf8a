/* The Transformer decoder, which Conformers have too. */
#include <math.h>

#include "models/espnet/light_convolution.h"
#include "models/espnet/transformer_variants.h"
#include "nn/beam_cache.h"
#include "nn/positions.h"
#include "ops/movement.h"
#include "ops/pointwise.h"

typedef struct Decoder {
    TextDecoder base;
    Tensor *embedding;
    Transformer stack;
    float dropout;
    bool bidirectional;
} Decoder;

/* `position` is that of each sequence's first token. */
static Tensor *decode(Graph *g, const Decoder *decoder, const int32_t *tokens, int position,
                      const TransformerInputs *inputs)
{
    const Sequences *sequences = inputs->sequences;
    Scope scope = scope_open(g);
    Tensor *x = gather_rows(g, decoder->embedding, tokens, sequences->rows);
    x = add_sinusoids(g, x, sqrtf((float)x->cols), NULL, sequences, position);
    x = scope_close(g, scope, dropout(g, x, decoder->dropout, sequences));
    return scope_close(g, scope, transformer(g, &decoder->stack, x, inputs));
}

static Tensor *teach(const TextDecoder *base, Graph *g, const Encoded *encoded,
                     const int32_t *tokens, const Sequences *sequences, Pictures *pictures)
{
    const Decoder *decoder = (const Decoder *)base;
    TransformerInputs inputs = {.sequences = sequences,
                                .causal = !decoder->bidirectional,
                                .memory = encoded->frames,
                                .memory_sequences = encoded->sequences,
                                .pictures = pictures};
    return decode(g, decoder, tokens, 0, &inputs);
}

typedef struct CachedStepper {
    Stepper base;
    const Decoder *decoder;
    BeamCache cache;
} CachedStepper;

static Tensor *step(Stepper *base, Graph *g, const BeamRow *rows, int count)
{
    CachedStepper *stepper = (CachedStepper *)base;
    const Decoder *decoder = stepper->decoder;
    int32_t start_token = decoder->embedding->rows - 1;
    int position = rows[0].parent < 0 ? 0 : (int)rows[0].tokens->count;
    AUTO_FREE Lineage *hypotheses = allocate(count, sizeof *hypotheses);
    AUTO_FREE int32_t *tokens = allocate(count, sizeof *tokens);
    for (int i = 0; i < count; i++) {
        hypotheses[i] = (Lineage){rows[i].utterance, rows[i].parent};
        tokens[i] = position > 0 ? rows[i].tokens->items[position - 1] : start_token;
    }
    TransformerInputs inputs = beam_cache_advance(g, &stepper->cache, hypotheses, count, position);
    return linear(g, &decoder->base.output, decode(g, decoder, tokens, position, &inputs));
}

static void close_stepper(Stepper *base, Graph *g)
{
    beam_cache_free(g, &((CachedStepper *)base)->cache);
    free(base);
}

static Stepper *begin(const TextDecoder *base, Graph *g, const Encoded *encoded)
{
    const Decoder *decoder = (const Decoder *)base;
    CachedStepper *stepper = allocate(1, sizeof *stepper);
    *stepper = (CachedStepper){{step, close_stepper}, decoder};
    stepper->cache = beam_cache_new(g, &decoder->stack, encoded->frames, encoded->sequences);
    return &stepper->base;
}

static void close_decoder(TextDecoder *base)
{
    free(((Decoder *)base)->stack.layers);
    free(base);
}

static TransformerLayer declare_layer(const Module *module, const Section *arguments,
                                      const StackForm *form, int index)
{
    TransformerLayer layer = {layer_declare(module->set), .dropout = form->dropout};
    if (espnet_convolves(arguments, SIDE_DECODER)) {
        layer.light = espnet_light_convolution(module, arguments, SIDE_DECODER, form, index);
    } else {
        section_only(arguments, "transformer_decoder_selfattn_layer_type", "selfattn");
        layer.self = declare_attention(module, "self_attn", form);
    }
    layer.cross = declare_attention(module, "src_attn", form);
    layer.feed_forward = declare_feed_forward(module, "feed_forward", form);
    layer.self_norm = declare_norm(module, "norm1", form);
    layer.cross_norm = declare_norm(module, "norm2", form);
    layer.feed_forward_norm = declare_norm(module, "norm3", form);
    return layer;
}

TextDecoder *espnet_transformer_decoder(const Blueprint *blueprint)
{
    StackForm form = espnet_decoder_form(blueprint->arguments);
    Decoder *decoder = allocate(1, sizeof *decoder);
    decoder->base = (TextDecoder){.teach = teach, .begin = begin, .close = close_decoder};
    decoder->dropout = form.dropout;

    Module module = torch_module(blueprint->set, "decoder");
    block_declare(module.set);
    ParameterSpec table = {{blueprint->classes, form.width}, .scale = 1};
    decoder->embedding = declare_tensor(&module, "embed.0.weight", table);
    Transformer *stack = &decoder->stack;
    stack->layer_count = form.layers;
    stack->layers = allocate(form.layers, sizeof *stack->layers);
    for (int i = 0; i < form.layers; i++) {
        Module layer = module_within(&module, "decoders.%d", i);
        stack->layers[i] = declare_layer(&layer, blueprint->arguments, &form, i);
    }
    block_declare(module.set);
    stack->final_norm = declare_norm(&module, "after_norm", &form);
    decoder->base.output =
        declare_linear(&module, "output_layer", form.width, blueprint->classes, true);
    return &decoder->base;
}

TextDecoder *espnet_bidirectional_decoder(const Blueprint *blueprint)
{
    TextDecoder *base = espnet_transformer_decoder(blueprint);
    ((Decoder *)base)->bidirectional = true;
    base->begin = NULL;
    return base;
}
