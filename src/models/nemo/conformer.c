/* The encoder section of a Conformer or FastConformer. */
#include <math.h>
#include <string.h>

#include "models/nemo/nemo.h"
#include "models/weights.h"

typedef enum Positions { POSITIONS_RELATIVE, POSITIONS_LOCAL, POSITIONS_ABSOLUTE } Positions;

static const LayerStyle STYLE = {"linear_q",   "linear_k", "linear_v",
                                 "linear_out", "linear1",  "linear2"};

/* What all layers have in common. */
typedef struct LayerForm {
    StackForm stack;
    ConvForm conv;
    bool relative;
    bool shared_biases;
} LayerForm;

static void declare_subsampling(Nemo *nemo, const Section *section, int width)
{
    Subsampling *s = &nemo->encoder.subsampling;
    bool separable = section_choice(section, "subsampling", 0, "striding|dw_striding") == 1;
    int halvings = 1 + section_choice(section, "subsampling_factor", 1, "2|4|8|16|32|64");
    int channels = section_int(section, "subsampling_conv_channels", -1, -1, 4096);
    channels = channels < 1 ? width : channels;
    s->bins = nemo->features.bins;
    s->factor = 1 << halvings;
    s->causal = section_flag(section, "causal_downsampling", false);
    s->block = layer_declare(&nemo->model.parameters);

    Module module = torch_module(&nemo->model.parameters, "encoder.pre_encode");
    /* With PyTorch's variance the biases drown the signal, and alignments take far longer to form.
     */
    module.initialiser = INITIALISE_KAIMING_UNIFORM;
    Axis halving = {3, 2, 1, s->causal ? 2 : 1, 1};
    Axis single = axis_centred(1, 1, 1);
    int bands = s->bins;
    int index = 0; /* in NeMo's list, which has the ReLUs too */
    for (int i = 0; i < halvings; i++, index++) {
        Conv forms[] = {{.time = halving, .band = halving, .depthwise = separable && i > 0},
                        {.time = single, .band = single}};
        for (int part = 0; part <= forms[0].depthwise; part++) {
            AUTO_FREE char *name = string_format("conv.%d", index++);
            s->convs[s->conv_count++] =
                declare_conv(&module, name, forms[part], i ? channels : 1, channels, true);
        }
        bands = axis_length(halving, bands);
    }
    s->output = declare_flattening(&module, "out", bands, channels, width);
}

static Axis read_filter(const Section *section)
{
    const char *key = "conv_context_size";
    int taps = section_int(section, "conv_kernel_size", 31, 1, DEPTHWISE_MOST_TAPS);
    Axis filter = axis_centred(taps, 1, 1);
    json_object *sides = section_get(section, key);
    if (json_length(sides) == 2) {
        filter.before = json_object_get_int(json_object_array_get_idx(sides, 0));
        filter.after = json_object_get_int(json_object_array_get_idx(sides, 1));
    } else if (section_choice(section, key, -1, "causal") == 0) {
        filter.before = filter.taps - 1;
        filter.after = 0;
    }
    if (filter.before < 0 || filter.after < 0 || filter.before != filter.taps - 1 - filter.after) {
        section_fail(section, key, "does not add up to an odd conv_kernel_size less 1");
    }
    section_only(section, "conv_context_style", "regular");
    return filter;
}

/* NeMo calls the norm batch_norm, whichever it is. */
static ConvForm read_conv_form(const Section *section, int width)
{
    ConvForm form = {read_filter(section), "batch_norm"};
    const char *key = "conv_norm_type";
    const char *name = section_text(section, key, "");
    int64_t groups = 0;
    if (!string_starts_with(name, "group_norm")) {
        form.norm = section_choice(section, key, NORM_BATCH, "batch_norm|layer_norm|instance_norm");
    } else if (parse_integer(name + strlen("group_norm"), &groups) && groups > 0 &&
               width % groups == 0) {
        form.norm = NORM_GROUP;
        form.groups = (int)groups;
    } else {
        section_fail(section, key, "is %s, which does not end in a divisor of d_model", name);
    }
    return form;
}

static LayerForm read_form(const Section *section, Positions positions, const Settings *settings)
{
    LayerForm form = {{&STYLE, .activation = ACTIVATION_SWISH}};
    StackForm *stack = &form.stack;
    stack->width = section_int(section, "d_model", REQUIRED, 2, MAX_WIDTH);
    stack->hidden = stack->width * section_int(section, "ff_expansion_factor", 4, 1, 16);
    stack->heads = section_int(section, "n_heads", 4, 1, stack->width);
    if (stack->width % 2 || stack->width % stack->heads) {
        section_fail(section, "d_model", "must be even, and a multiple of n_heads");
    }
    stack->unbiased = !section_flag(section, "use_bias", true);
    form.relative = positions != POSITIONS_ABSOLUTE;
    form.shared_biases =
        !section_flag(section, "untie_biases", true) && positions == POSITIONS_RELATIVE;
    form.conv = read_conv_form(section, stack->width);
    stack->dropout = section_dropout(section, "dropout", 0.1, true, settings);
    stack->attention_dropout = section_dropout(section, "dropout_att", 0, false, settings);
    return form;
}

/* `shared` is the first layer's, if all layers have the same. */
static Tensor *declare_position_bias(Model *model, const Module *module, const char *name,
                                     const LayerForm *form, Tensor *shared)
{
    if (!shared || !form->shared_biases) {
        int heads = form->stack.heads;
        ParameterSpec spec = {{heads, form->stack.width / heads}, .fill = FILL_ZEROS};
        return declare_tensor(module, name, spec);
    }
    AUTO_FREE char *whole = string_format("%s.%s", module->prefix, name);
    weights_add_twin(model, whole, shared->parameter);
    shared->parameter->block->passing = false;
    return shared;
}

static void declare_relative_terms(Nemo *nemo, const Module *parent, const LayerForm *form,
                                   MultiHeadAttention *a)
{
    Module module = module_within(parent, "self_attn");
    const MultiHeadAttention *first = &nemo->encoder.conformer.layers->attention;
    int width = form->stack.width;
    a->position = declare_linear(&module, "linear_pos", width, width, false);
    a->content_bias =
        declare_position_bias(&nemo->model, &module, "pos_bias_u", form, first->content_bias);
    a->position_bias =
        declare_position_bias(&nemo->model, &module, "pos_bias_v", form, first->position_bias);
}

static void declare_layers(Nemo *nemo, const LayerForm *form, int count)
{
    Conformer *stack = &nemo->encoder.conformer;
    const StackForm *sizes = &form->stack;
    stack->layers = allocate(count, sizeof *stack->layers);
    stack->layer_count = count;
    Module encoder = torch_module(&nemo->model.parameters, "encoder");
    for (int i = 0; i < count; i++) {
        Module module = module_within(&encoder, "layers.%d", i);
        ConformerLayer *layer = &stack->layers[i];
        layer->block = layer_declare(module.set);
        layer->first_norm = declare_norm(&module, "norm_feed_forward1", sizes);
        layer->first = declare_feed_forward(&module, "feed_forward1", sizes);
        layer->attention_norm = declare_norm(&module, "norm_self_att", sizes);
        layer->attention = declare_attention(&module, "self_attn", sizes);
        if (form->relative) {
            declare_relative_terms(nemo, &module, form, &layer->attention);
        }
        layer->conv_norm = declare_norm(&module, "norm_conv", sizes);
        layer->conv = declare_conv_module(&module, "conv", sizes, &form->conv);
        layer->second_norm = declare_norm(&module, "norm_feed_forward2", sizes);
        layer->second = declare_feed_forward(&module, "feed_forward2", sizes);
        layer->final_norm = declare_norm(&module, "norm_out", sizes);
        layer->dropout = sizes->dropout;
    }
}

static void refuse_variants(const Section *section)
{
    if (section_is_null(section, "subsampling")) {
        section_refuse(section, "subsampling");
    }
    if (section_get(section, "reduction")) {
        section_only(section, "reduction_factor", "1");
    }
    section_only(section, "global_tokens", "0");
    section_only(section, "global_attn_separate", "false");
    section_only_in_training(section, "stochastic_depth_drop_prob", "0");
    section_pass(section, "reduction_factor|reduction_position|global_tokens_spacing|"
                          "stochastic_depth_mode|stochastic_depth_start_layer|pos_emb_max_len|"
                          "subsampling_conv_chunking_factor|use_pytorch_sdpa|"
                          "use_pytorch_sdpa_backends|sync_max_audio_length");
}

void nemo_declare_conformer(Nemo *nemo, const Section *section, const Settings *settings)
{
    Encoder *encoder = &nemo->encoder;
    refuse_variants(section);
    Positions positions = section_choice(section, "self_attention_model", POSITIONS_RELATIVE,
                                         "rel_pos|rel_pos_local_attn|abs_pos");
    LayerForm form = read_form(section, positions, settings);
    int width = form.stack.width;
    nemo_read_contexts(encoder, section, positions == POSITIONS_LOCAL, settings);

    Conformer *stack = &encoder->conformer;
    stack->positions = form.relative ? POSITION_RELATIVE : POSITION_ABSOLUTE;
    stack->input_scale = section_flag(section, "xscaling", true) ? sqrtf((float)width) : 1;
    float input_dropout = section_dropout(section, "dropout_pre_encoder", 0.1, true, settings);
    stack->input_dropout = positions == POSITIONS_LOCAL ? form.stack.dropout : input_dropout;
    stack->position_dropout = section_dropout(section, "dropout_emb", 0.1, false, settings);

    declare_subsampling(nemo, section, width);
    declare_layers(nemo, &form, section_int(section, "n_layers", REQUIRED, 1, MAX_LAYERS));
    nemo->model.width = width;
    encoder->factor = encoder->subsampling.factor;
    encoder->width = section_int(section, "feat_out", -1, -1, MAX_WIDTH);
    encoder->width = encoder->width < 1 ? width : encoder->width;
    if (encoder->width != width) {
        Module module = torch_module(&nemo->model.parameters, "encoder");
        block_declare(module.set);
        encoder->projection = declare_linear(&module, "out_proj", width, encoder->width, true);
    }
}
