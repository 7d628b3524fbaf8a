/* SenseVoiceEncoderSmall's settings and tensors. */
#include "models/funasr/funasr.h"
#include "nn/sanm.h"

enum { MOST_WIDTH = 1 << 16, MOST_LAYERS = 1000 };

typedef struct LayerForm {
    StackForm stack;
    Axis memory;
} LayerForm;

static SanmLayer declare_layer(Module module, const LayerForm *form, int inputs)
{
    int width = form->stack.width;
    SanmLayer layer = {layer_declare(module.set)};
    layer.output = declare_linear(&module, "self_attn.linear_out", width, width, true);
    layer.projections = declare_linear(&module, "self_attn.linear_q_k_v", inputs, 3 * width, true);
    Conv memory = {.time = form->memory, .depthwise = true};
    layer.memory = declare_conv(&module, "self_attn.fsmn_block", memory, width, width, false);
    layer.feed_forward = declare_feed_forward(&module, "feed_forward", &form->stack);
    layer.attention_norm = declare_layer_norm(&module, "norm1", inputs);
    layer.feed_forward_norm = declare_layer_norm(&module, "norm2", width);
    return layer;
}

static void declare_stacks(Sanm *encoder, const Module *module, const LayerForm *form, int inputs)
{
    SanmStack *first = &encoder->stacks[0];
    SanmStack *second = &encoder->stacks[1];
    first->layers = allocate(first->layer_count, sizeof *first->layers);
    second->layers = allocate(second->layer_count, sizeof *second->layers);
    first->layers[0] = declare_layer(module_within(module, "encoders0.0"), form, inputs);
    for (int i = 1; i < first->layer_count; i++) {
        Module layer = module_within(module, "encoders.%d", i - 1);
        first->layers[i] = declare_layer(layer, form, form->stack.width);
    }
    for (int i = 0; i < second->layer_count; i++) {
        Module layer = module_within(module, "tp_encoders.%d", i);
        second->layers[i] = declare_layer(layer, form, form->stack.width);
    }
    block_declare(module->set);
    first->final_norm = declare_layer_norm(module, "after_norm", form->stack.width);
    second->final_norm = declare_layer_norm(module, "tp_norm", form->stack.width);
}

/* The shift, which FunASR spells so, moves the filter towards the past. */
static Axis read_memory(const Section *section)
{
    int taps = section_int(section, "kernel_size", 11, 1, DEPTHWISE_MOST_TAPS);
    int before = (taps - 1) / 2 + section_int(section, "sanm_shfit", 0, 0, taps / 2);
    return (Axis){taps, 1, 1, before, taps - 1 - before};
}

/* FunASR takes these and builds the same network whatever they say. A value that asks for another
 * is refused all the same, since whoever wrote it expects that other. */
static void check_idle_keys(const Section *section)
{
    section_only(section, "input_layer", "pe");
    section_only(section, "pos_enc_class", "SinusoidalPositionEncoder");
    section_only(section, "selfattention_layer_type", "sanm");
    section_only(section, "positionwise_layer_type", "linear");
    section_only(section, "normalize_before", "true");
    section_only(section, "concat_after", "false");
    section_only_in_training(section, "stochastic_depth_rate", "0");
    section_only_in_training(section, "freeze_layer_num", "-1");
    section_pass(section, "positional_dropout_rate|positionwise_conv_kernel_size|padding_idx|"
                          "feat_permute|activation_checkpoint");
}

void funasr_declare_encoder(Funasr *funasr, const Section *top, const char *name,
                            const Settings *settings)
{
    if (section_choice(top, name, -1, "SenseVoiceEncoderSmall") < 0) {
        section_fail(top, name, "is missing");
    }
    AUTO_FREE char *key = string_format("%s_conf", name);
    Section section = section_within(top, key);
    Sanm *encoder = funasr->encoder = allocate(1, sizeof *encoder);
    encoder->width = section_int(&section, "output_size", 256, 1, MOST_WIDTH);
    encoder->heads = section_int(&section, "attention_heads", 4, 1, MOST_WIDTH);
    if (encoder->width % encoder->heads != 0) {
        section_fail(&section, "attention_heads", "does not divide output_size");
    }
    if (funasr->feature_width % 2 != 0) {
        section_fail(top, "frontend_conf", "gives frames of an odd width, which have no positions");
    }
    encoder->stacks[0].layer_count = section_int(&section, "num_blocks", 6, 1, MOST_LAYERS);
    encoder->stacks[1].layer_count = section_int(&section, "tp_blocks", 0, 0, MOST_LAYERS);
    encoder->dropout = section_dropout(&section, "dropout_rate", 0.1, true, settings);
    encoder->attention_dropout =
        section_dropout(&section, "attention_dropout_rate", 0, false, settings);
    LayerForm form = {{&ESPNET_STYLE, .width = encoder->width, .activation = ACTIVATION_RELU,
                       .dropout = encoder->dropout}};
    form.stack.hidden = section_int(&section, "linear_units", 2048, 1, MOST_WIDTH);
    form.memory = read_memory(&section);
    check_idle_keys(&section);
    section_close(&section);

    Module module = torch_module(&funasr->model.parameters, name);
    declare_stacks(encoder, &module, &form, funasr->feature_width);
    funasr->model.width = encoder->width;
}

void funasr_free_encoder(Funasr *funasr)
{
    if (funasr->encoder) {
        free(funasr->encoder->stacks[0].layers);
        free(funasr->encoder->stacks[1].layers);
        free(TAKE(funasr->encoder));
    }
}

Tensor *funasr_encode(const Funasr *funasr, Graph *g, Frames frames)
{
    return sanm(g, funasr->encoder, frames.x, frames.sequences);
}
