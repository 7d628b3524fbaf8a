/* The encoder section of a Citrinet or QuartzNet. */
#include "models/nemo/nemo.h"

/* What a block takes from the encoder's section and from the blocks before it. */
typedef struct Setting {
    const Settings *settings;
    Activation activation;
    NormKind norm;
    int groups;  /* -1 for one a channel */
    bool masked; /* NeMo then wraps each convolution, which lengthens its name */
    bool strided_shortcut;
    int channels;
    int repeats; /* in all blocks so far */
} Setting;

/* One of NeMo's lists of layers, in which a layer's name is its place. */
typedef struct LayerList {
    Module module;
    int next;
} LayerList;

static Conv next_conv(LayerList *list, const Setting *setting, Conv form, int inputs, int outputs)
{
    AUTO_FREE char *name = string_format(setting->masked ? "%d.conv" : "%d", list->next++);
    return declare_conv(&list->module, name, form, inputs, outputs, false);
}

static int norm_groups(const Setting *setting, int channels)
{
    int groups[] = {[NORM_BATCH] = 0,
                    [NORM_LAYER] = 1,
                    [NORM_INSTANCE] = channels,
                    [NORM_GROUP] = setting->groups < 1 ? channels : setting->groups};
    return groups[setting->norm];
}

static NormedConv next_normed_conv(LayerList *list, const Setting *setting, Axis time,
                                   bool separable, int inputs, int outputs)
{
    NormedConv layer = {0};
    if (separable) {
        layer.depthwise =
            next_conv(list, setting, (Conv){.time = time, .depthwise = true}, inputs, inputs);
        time = axis_centred(1, 1, 1);
    }
    layer.conv = next_conv(list, setting, (Conv){.time = time}, inputs, outputs);
    AUTO_FREE char *name = string_format("%d", list->next++);
    int groups = norm_groups(setting, outputs);
    layer.norm = declare_channel_norm(&list->module, name, outputs, groups, groups ? 1e-5f : 1e-3f);
    return layer;
}

/* Every filter keeps to the limits of a depthwise one. */
static Axis read_filter(const Section *section)
{
    int kernel = section_int(section, "kernel", REQUIRED, 1, MAX_WIDTH);
    int taps = (int)(kernel * section_real(section, "kernel_size_factor", 1, 0, 16)) | 1;
    if (taps > DEPTHWISE_MOST_TAPS) {
        section_fail(section, "kernel", "makes a filter of %d taps, and Stapes supports up to %d",
                     taps, DEPTHWISE_MOST_TAPS);
        taps = 1;
    }
    int stride = section_int(section, "stride", REQUIRED, 1, DEPTHWISE_MOST_STEP);
    int dilation = section_int(section, "dilation", REQUIRED, 1, DEPTHWISE_MOST_STEP);
    Axis time = axis_centred(taps, stride, dilation);
    int future = section_int(section, "future_context", -1, -1, INT_MAX);
    if (future >= 0 && time.dilation > 1) {
        section_refuse(section, "future_context");
    } else if (future >= 0 && future < taps) {
        time.before = taps - 1 - future;
        time.after = future;
    }
    return time;
}

static void declare_gates(JasperBlock *block, const Section *section, const LayerList *list,
                          int channels)
{
    int ratio = section_int(section, "se_reduction_ratio", 8, 1, MAX_WIDTH);
    section_pass(section, "se_context_size|se_interpolation_mode");
    if (!section_flag(section, "se", false)) {
        return;
    }
    section_only(section, "se_context_size", "-1");
    if (ratio > channels) {
        section_fail(section, "se_reduction_ratio", "is above the block's %d filters", channels);
        return;
    }
    Module module = module_within(&list->module, "%d.fc", list->next);
    block->squeeze = declare_linear(&module, "0", channels, channels / ratio, false);
    block->unsqueeze = declare_linear(&module, "2", channels / ratio, channels, false);
}

/* Returns the block's stride. */
static int declare_block(JasperBlock *block, const Section *section, const Module *module,
                         Setting *setting)
{
    int inputs = setting->channels;
    int outputs = section_int(section, "filters", REQUIRED, 1, MAX_WIDTH);
    if (outputs % MAX(norm_groups(setting, outputs), 1)) {
        section_fail(section, "filters", "is no multiple of norm_groups");
    }
    Axis time = read_filter(section);
    bool separable = section_flag(section, "separable", false);
    bool stride_last = section_flag(section, "stride_last", false);
    block->block = layer_declare(module->set);
    block->activation = setting->activation;
    block->dropout = section_dropout(section, "dropout", 0, true, setting->settings);
    block->repeat_count = section_int(section, "repeat", REQUIRED, 1, 64);
    setting->repeats += block->repeat_count;
    if (setting->repeats > MAX_LAYERS) {
        section_fail(section, "repeat", "brings the encoder to more than %d layers", MAX_LAYERS);
    }
    block->repeats = allocate(block->repeat_count, sizeof *block->repeats);

    LayerList list = {module_within(module, "mconv")};
    int stride = 1;
    for (int i = 0; i < block->repeat_count; i++) {
        Axis own = time;
        own.stride = stride_last && i + 1 < block->repeat_count ? 1 : time.stride;
        stride = MIN(stride * own.stride, MAX_WIDTH);
        list.next += i ? 2 : 0; /* an activation and a dropout */
        block->repeats[i] =
            next_normed_conv(&list, setting, own, separable, i ? outputs : inputs, outputs);
    }
    declare_gates(block, section, &list, outputs);

    setting->strided_shortcut =
        section_choice(section, "residual_mode", setting->strided_shortcut, "add|stride_add");
    if (section_flag(section, "residual", false)) {
        Axis single = axis_centred(1, setting->strided_shortcut ? time.stride : 1, 1);
        if (single.stride != stride) {
            section_fail(
                section, "residual",
                "needs stride_last and a residual_mode of stride_add where the block has a stride");
        }
        list = (LayerList){module_within(module, "res.0")};
        block->shortcut = next_normed_conv(&list, setting, single, false, inputs, outputs);
    }
    section_only(section, "residual_dense", "false");
    section_only(section, "groups", "1");
    section_only(section, "heads", "-1");
    section_close(section);
    setting->channels = outputs;
    return stride;
}

void nemo_declare_jasper(Nemo *nemo, const Section *section, const Settings *settings)
{
    static const Activation activations[] = {ACTIVATION_RELU, ACTIVATION_SWISH, ACTIVATION_SWISH,
                                             ACTIVATION_GELU};
    Setting setting = {settings, .channels = nemo->features.bins};
    setting.activation =
        activations[section_choice(section, "activation", 0, "relu|swish|silu|gelu")];
    setting.norm =
        section_choice(section, "normalization_mode", NORM_BATCH, "batch|layer|instance|group");
    setting.groups = section_int(section, "norm_groups", -1, -1, MAX_WIDTH);
    setting.masked = section_flag(section, "conv_mask", true);
    setting.strided_shortcut = section_choice(section, "residual_mode", 0, "add|stride_add");
    section_only(section, "frame_splicing", "1");
    section_only(section, "quantize", "false");
    if (settings->att_context) {
        section_fail_usage(section, "--att-context: this encoder has no attention");
    }
    Module module = torch_module(&nemo->model.parameters, "encoder.encoder");
    module.initialiser = nemo_initialiser(section, !nemo->model.weights);

    json_object *list = section_get(section, "jasper");
    size_t count = json_length(list);
    if (count < 1 || count > MAX_LAYERS) {
        section_fail(section, "jasper", "must list 1 to %d blocks", MAX_LAYERS);
        count = 0;
    }
    Encoder *encoder = &nemo->encoder;
    encoder->jasper = (Jasper){allocate(count, sizeof(JasperBlock)), (int)count};
    encoder->factor = 1;
    for (size_t i = 0; i < count; i++) {
        Section block = section_at(section, "jasper", i);
        Module own = module_within(&module, "%zu", i);
        int stride = declare_block(&encoder->jasper.blocks[i], &block, &own, &setting);
        encoder->factor = MIN(encoder->factor * stride, MAX_WIDTH);
    }
    encoder->width = setting.channels;
    nemo->model.width = setting.channels;
}
