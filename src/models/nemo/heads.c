/* The sections of the CTC head and the transducer: their layers, losses and decoding. */
#include "base/log.h"
#include "models/nemo/nemo.h"
#include "models/new_vocabulary.h"

enum { USUAL_TOKENS_AT_A_FRAME = 10 };

static Module head_module(Nemo *nemo, const char *prefix)
{
    block_declare(&nemo->model.parameters)->fresh = nemo->vocabulary_replaced;
    return torch_module(&nemo->model.parameters, prefix);
}

static void add_head(Nemo *nemo, Head *head, const char *name, double share, const Section *section,
                     const char *reduction_key)
{
    Model *model = &nemo->model;
    head->loss = model->loss_count++;
    model->losses[head->loss] = (LossKind){name, share};
    model->heads[model->head_count++] = name;
    if (section->reader->training) {
        head->reduction = section_choice(section, reduction_key, REDUCE_MEAN_BATCH,
                                         "mean_batch|mean_volume|mean");
    }
}

/* Returns the section of the greedy search. */
static Section read_decoding(const Section *parent, const Settings *settings)
{
    Section decoding = section_within(parent, "decoding");
    const char *strategy = section_text(&decoding, "strategy", "greedy");
    if (!string_starts_with(strategy, "greedy") && settings->command != COMMAND_INFO) {
        notice("warning: the model's %sstrategy is %s, but Stapes decodes greedily",
               decoding.prefix, strategy);
    }
    section_only(&decoding, "strip_lang_tags", "false");
    return section_within(&decoding, "greedy");
}

/* `parent` is the top of a plain model's configuration, or a hybrid's aux_ctc. */
static void declare_ctc(Nemo *nemo, const Section *parent, double share, const Settings *settings)
{
    Section section = section_within(parent, "decoder");
    nemo_class(&section, "ConvASRDecoder");
    section_only(&section, "add_blank", "true");
    section_pass(&section, "feat_in|num_classes|vocabulary");
    Module module = head_module(nemo, nemo->rnnt.present ? "ctc_decoder" : "decoder");
    module.initialiser =
        nemo_initialiser(&section, !nemo->model.weights || nemo->vocabulary_replaced);
    section_close(&section);
    Linear output =
        declare_pointwise(&module, "decoder_layers.0", nemo->encoder.width, nemo->blank + 1, true);
    nemo->ctc_head = ctc_head_new(output, nemo->blank, 0);
    add_head(nemo, &nemo->ctc, "ctc", share, parent, "ctc_reduction");
    read_decoding(parent, settings);
}

static Rnn declare_lstm(const Module *module, int layer, int width, double forget_bias)
{
    AUTO_FREE char *suffix = string_format("_l%d", layer);
    Rnn lstm = declare_rnn(module, "dec_rnn.lstm", suffix, CELL_LSTM, width, width, true);
    ParameterSpec *bias = &lstm.input.bias->parameter->spec;
    bias->fill = FILL_FORGET_GATE;
    bias->scale = (float)forget_bias;
    lstm.hidden.bias->parameter->spec.fill = FILL_ZEROS;
    return lstm;
}

/* Returns its width. */
static int declare_predictor(Nemo *nemo, const Section *section, const Settings *settings)
{
    Predictor *p = &nemo->transducer.predictor;
    nemo_class(section, "RNNTDecoder");
    section_only(section, "blank_as_pad", "true");
    section_only_in_training(section, "random_state_sampling", "false");
    section_pass(section, "vocab_size");
    Section net = section_within(section, "prednet");
    section_close(section);

    int width = section_int(&net, "pred_hidden", REQUIRED, 1, MAX_WIDTH);
    AUTO_FREE char *widths = string_format("-1|%d", width);
    section_only(&net, "rnn_hidden_size", widths);
    p->layer_count = section_int(&net, "pred_rnn_layers", REQUIRED, 1, MAX_PREDICTOR_LAYERS);
    p->dropout = section_dropout(&net, "dropout", 0, false, settings);
    double forget_bias = section_real(&net, "forget_gate_bias", 1, -100, 100);
    if (nemo->model.weights && !nemo->vocabulary_replaced) { /* these only set the first weights */
        section_pass(&net, "t_max|weights_init_scale|hidden_hidden_bias_scale");
    } else {
        section_only(&net, "weights_init_scale", "1");
        section_only(&net, "hidden_hidden_bias_scale", "0");
    }
    section_close(&net);

    Module module = head_module(nemo, "decoder.prediction");
    ParameterSpec table = {{nemo->blank + 1, width}, .fill = FILL_EMBEDDING, .per_token = true};
    p->embedding = declare_tensor(&module, "embed.weight", table);
    for (int i = 0; i < p->layer_count; i++) {
        p->layers[i] = declare_lstm(&module, i, width, forget_bias);
    }
    return width;
}

static void declare_joint(Nemo *nemo, const Section *section, int predictor_width,
                          const Settings *settings)
{
    static const Activation activations[] = {ACTIVATION_RELU, ACTIVATION_SIGMOID, ACTIVATION_TANH};
    Transducer *t = &nemo->transducer;
    int durations = nemo->rules.duration_count;
    nemo_class(section, "RNNTJoint");
    if (section_int(section, "num_extra_outputs", 0, 0, MAX_WIDTH) != durations) {
        section_fail(section, "num_extra_outputs", "differs from the loss's %d durations",
                     durations);
    }
    section_only_in_training(section, "masking_prob", "-1|0");
    section_pass(section, "num_classes|vocabulary|log_softmax|preserve_memory|fuse_loss_wer|"
                          "fused_batch_size|experimental_fuse_loss_wer");
    Section net = section_within(section, "jointnet");
    section_close(section);

    int width = section_int(&net, "joint_hidden", REQUIRED, 1, MAX_WIDTH);
    t->joint.activation = activations[section_choice(&net, "activation", 0, "relu|sigmoid|tanh")];
    t->joint.dropout = section_dropout(&net, "dropout", 0, false, settings);
    /* The output's name is its place in a list that has the dropout too, if there is any. */
    const char *name = section_real(&net, "dropout", 0, 0, 1) > 0 ? "joint_net.2" : "joint_net.1";
    section_pass(&net, "encoder_hidden|pred_hidden");
    section_close(&net);

    Module module = head_module(nemo, "joint");
    t->predictor.output = declare_linear(&module, "pred", predictor_width, width, true);
    t->from_encoder = declare_linear(&module, "enc", nemo->encoder.width, width, true);
    t->joint.output =
        output_per_token(declare_linear(&module, name, width, nemo->blank + 1 + durations, true));
}

static void read_durations(TransducerRules *rules, const Section *section)
{
    json_object *list = section_get(section, "durations");
    size_t count = json_length(list);
    int previous = -1;
    bool valid = count <= MAX_DURATIONS;
    for (size_t i = 0; valid && i < count; i++) {
        json_object *duration = json_object_array_get_idx(list, i);
        rules->durations[i] = json_object_get_int(duration);
        valid = json_object_is_type(duration, json_type_int) && rules->durations[i] > previous;
        previous = rules->durations[i];
    }
    if (!valid || previous < 1 || previous > MAX_WIDTH) {
        section_fail(section, "durations", "must list up to %d rising numbers of frames",
                     MAX_DURATIONS);
        return;
    }
    rules->duration_count = (int)count;
}

static void read_loss(Nemo *nemo, const Section *section)
{
    const char *name = section_text(section, "loss_name", "default");
    section_only(section, "loss_name", "default|warprnnt_numba|warprnnt|pytorch|tdt");
    AUTO_FREE char *key =
        string_format("%s_kwargs", string_equal(name, "default") ? "warprnnt_numba" : name);
    Section arguments = section_within(section, key);
    nemo->rules.fast_emit = (float)section_real(&arguments, "fastemit_lambda", 0, 0, 1);
    section_only_in_training(&arguments, "clamp", "-1|0");
    if (string_equal(name, "tdt")) {
        read_durations(&nemo->rules, &arguments);
        nemo->rules.sigma = (float)section_real(&arguments, "sigma", 0, 0, 10);
        nemo->plain_chance = section_real(&arguments, "omega", 0, 0, 1);
    }
    section_close(&arguments);
}

/* NeMo takes the joint's input widths from here, and not from the layers. */
static void state_widths(const Nemo *nemo, const Section *top, int predictor_width)
{
    if (!section_within(top, "model_defaults").json) {
        json_object_object_add(top->json, "model_defaults", json_object_new_object());
    }
    json_object *defaults = json_member(top->json, "model_defaults");
    json_set_int(defaults, "enc_hidden", nemo->encoder.width);
    json_set_int(defaults, "pred_hidden", predictor_width);
}

static void declare_transducer(Nemo *nemo, const Section *top, double share,
                               const Settings *settings)
{
    Section loss = section_within(top, "loss");
    read_loss(nemo, &loss);
    Section predictor = section_within(top, "decoder");
    int predictor_width = declare_predictor(nemo, &predictor, settings);
    Section joint = section_within(top, "joint");
    declare_joint(nemo, &joint, predictor_width, settings);
    state_widths(nemo, top, predictor_width);
    add_head(nemo, &nemo->rnnt, "rnnt", share, top, "rnnt_reduction");

    if (!section_get(top, "decoding")) { /* NeMo requires it */
        json_object_object_add(
            top->json, "decoding",
            json_tokener_parse(
                "{\"strategy\": \"greedy_batch\", \"greedy\": {\"max_symbols\": 10}}"));
    }
    Section greedy = read_decoding(top, settings);
    int otherwise = section_int(&greedy, "max_symbols_per_step", USUAL_TOKENS_AT_A_FRAME, 1, 1000);
    nemo->most_tokens = section_int(&greedy, "max_symbols", otherwise, 1, 1000);
}

void nemo_declare_heads(Nemo *nemo, const Section *top, Settings *settings)
{
    bool given = settings_given(settings, &settings->ctc_weight);
    if (!nemo->ctc.present || !nemo->rnnt.present) {
        if (nemo->ctc.present) {
            declare_ctc(nemo, top, 1, settings);
        } else {
            declare_transducer(nemo, top, 1, settings);
        }
        if (given) {
            section_fail_usage(top, "--ctc-weight is for hybrid models, and this has one head");
        }
        return;
    }
    Section ctc = section_within(top, "aux_ctc");
    settings_default(settings, &settings->ctc_weight, "%.17g",
                     section_real(&ctc, "ctc_loss_weight", 0.5, 0, 1));
    if (given && ctc.json) {
        json_set_real(ctc.json, "ctc_loss_weight", settings->ctc_weight);
    }
    /* A transducer that learns nothing must not be the judge. */
    if (settings->ctc_weight == 1) {
        settings_default(settings, &settings->decoder, "ctc");
    }
    declare_transducer(nemo, top, 1 - settings->ctc_weight, settings);
    declare_ctc(nemo, &ctc, settings->ctc_weight, settings);
}
