/* From features to frames as wide as the language model's embeddings. */
#include "models/funasr/nano.h"
#include "ops/movement.h"
#include "tensor/block.h"

enum { FRAMES_FOR_A_PLACE = 8, MOST_UNITS = 1 << 15, MOST_LAYERS = 1 << 10 };

static StackForm read_form(const Section *conf, int width, const Settings *settings)
{
    StackForm form = {&ESPNET_STYLE, .width = width, .hidden = MAX(width / 4, 1),
                      .activation = ACTIVATION_RELU};
    form.layers = section_int(conf, "n_layer", 2, 0, MOST_LAYERS);
    form.heads = section_int(conf, "attention_heads", 8, 1, MOST_UNITS);
    if (form.layers > 0 && width % form.heads) {
        section_fail(conf, "attention_heads", "must divide the language model's width of %d",
                     width);
    }
    form.dropout = section_dropout(conf, "dropout_rate", 0, true, settings);
    form.attention_dropout = section_dropout(conf, "attention_dropout_rate", 0, false, settings);
    return form;
}

static TransformerLayer declare_layer(const Module *module, const StackForm *form)
{
    TransformerLayer layer = {layer_declare(module->set), .dropout = form->dropout};
    layer.self = declare_attention(module, "self_attn", form);
    layer.feed_forward = declare_feed_forward(module, "feed_forward", form);
    layer.self_norm = declare_norm(module, "norm1", form);
    layer.feed_forward_norm = declare_norm(module, "norm2", form);
    return layer;
}

void adaptor_declare(Nano *nano, const Section *top, const Settings *settings)
{
    Adaptor *adaptor = &nano->adaptor;
    if (section_choice(top, "audio_adaptor", -1, "Transformer") < 0) {
        section_fail(top, "audio_adaptor", "is missing");
    }
    Section conf = section_within(top, "audio_adaptor_conf");
    adaptor->low_frame_rate = section_flag(&conf, "use_low_frame_rate", false);
    adaptor->stacked = section_int(&conf, "downsample_rate", 2, 1, FRAMES_FOR_A_PLACE);
    if (adaptor->stacked > 1 && !adaptor->low_frame_rate) {
        section_fail(&conf, "downsample_rate",
                     "must be 1 without use_low_frame_rate, or the prompt has more places for "
                     "speech than there are frames");
    }
    int hidden = section_int(&conf, "ffn_dim", 2048, 1, MOST_UNITS);
    StackForm form = read_form(&conf, nano->llm.width, settings);
    /* FunASR replaces both widths by those of the adaptor's neighbours. */
    section_pass(&conf, "encoder_dim|llm_dim|freeze");
    section_close(&conf);

    Module module = torch_module(&nano->funasr.model.parameters, "audio_adaptor");
    int inputs = nano->funasr.model.width * adaptor->stacked;
    adaptor->block = layer_declare(module.set);
    adaptor->expand = declare_linear(&module, "linear1", inputs, hidden, true);
    adaptor->contract = declare_linear(&module, "linear2", hidden, form.width, true);
    adaptor->stack.layer_count = form.layers;
    adaptor->stack.layers = allocate(form.layers, sizeof *adaptor->stack.layers);
    for (int i = 0; i < form.layers; i++) {
        Module layer = module_within(&module, "blocks.%d", i);
        adaptor->stack.layers[i] = declare_layer(&layer, &form);
    }
}

int adaptor_places(const Adaptor *adaptor, int frames)
{
    return adaptor->low_frame_rate ? CEIL_DIV(frames, FRAMES_FOR_A_PLACE) : frames;
}

/* Lays runs of frames side by side, and fills each sequence's last run with zeros. */
static Frames stack_frames(Graph *g, Frames frames, int stacked)
{
    const Sequences *in = frames.sequences;
    AUTO_FREE int32_t *lengths = allocate(in->count, sizeof *lengths);
    AUTO(tokens_free) Tokens sources = {0};
    for (int i = 0; i < in->count; i++) {
        lengths[i] = CEIL_DIV(in->lengths[i], stacked);
        for (int t = 0; t < lengths[i] * stacked; t++) {
            array_push(&sources, t < in->lengths[i] ? in->starts[i] + t : -1);
        }
    }
    const Sequences *out = sequences_new(g, in->count, lengths, in->keys);
    return (Frames){gather_patches(g, frames.x, 1, sources.items, out->rows, stacked), out};
}

static Tensor *project(Graph *g, const void *context, Tensor *x)
{
    const Adaptor *adaptor = context;
    Tensor *h = linear_fused(g, &adaptor->expand, x, (Epilogue){ACTIVATION_RELU});
    return linear(g, &adaptor->contract, h);
}

/* With a low frame rate, the others reach the chat only through the adaptor's attention. */
static Tensor *first_frames(Graph *g, const Adaptor *adaptor, Frames frames,
                            const Example *examples)
{
    AUTO(tokens_free) Tokens sources = {0};
    for (int i = 0; i < frames.sequences->count; i++) {
        for (int t = 0; t < adaptor_places(adaptor, examples[i].frames); t++) {
            array_push(&sources, frames.sequences->starts[i] + t);
        }
    }
    return gather_rows(g, frames.x, sources.items, (int)sources.count);
}

Tensor *nano_hear(const Nano *nano, Graph *g, const Example *examples, int count)
{
    const Adaptor *adaptor = &nano->adaptor;
    Scope scope = scope_open(g);
    Frames frames = frames_upload(g, examples, count, nano->funasr.feature_width, 0);
    /* No backward pass reaches a frozen encoder, so none could run it again with dropout. */
    bool training = g->training;
    g->training &= !nano->encoder_frozen;
    frames.x = scope_close(g, scope, funasr_encode(&nano->funasr, g, frames));
    g->training = training;

    if (adaptor->stacked > 1) {
        frames = stack_frames(g, frames, adaptor->stacked);
    }
    BlockCall projection = {adaptor->block, project, adaptor, sizeof *adaptor, frames.x};
    frames.x = scope_close(g, scope, block_run(g, projection));
    frames.x = transformer(g, &adaptor->stack, frames.x, &(TransformerInputs){frames.sequences});
    return scope_close(g, scope, first_frames(g, adaptor, frames, examples));
}
