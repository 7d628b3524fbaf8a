/* ESPnet's e2e_asr_transducer with recurrent parts: its networks, its tasks and their start. */
#include "models/espnet/transducer.h"

#include <string.h>

#include "base/log.h"
#include "models/espnet/losses.h"
#include "models/weights.h"
#include "nn/declare.h"

#define TASKS "transducer_tasks"

enum { MOST_UNITS = 1 << 14, MANY = 1000000 };

static int read_width(const Section *arguments, const char *key)
{
    return section_int(arguments, key, 320, 1, MOST_UNITS);
}

static float read_rate(const Section *arguments, const char *key)
{
    return (float)section_real(arguments, key, 0, 0, 0.99);
}

/* All but its output. Returns its width. */
static int declare_predictor(Predictor *p, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    CellKind kind = section_choice(arguments, "dtype", 0, "lstm|gru") ? CELL_GRU : CELL_LSTM;
    int inputs = read_width(arguments, "dec_embed_dim");
    int units = read_width(arguments, "dunits");
    p->layer_count = section_int(arguments, "dlayers", 1, 1, MAX_PREDICTOR_LAYERS);
    p->starts_from_row_0 = true;
    p->embedding_dropout = read_rate(arguments, "dropout_rate_embed_decoder");
    p->dropout = read_rate(arguments, "dropout_rate_decoder");

    block_declare(blueprint->set);
    Module module = torch_module(blueprint->set, "dec");
    p->embedding =
        declare_tensor(&module, "embed.weight", (ParameterSpec){{blueprint->classes, inputs}});
    for (int i = 0; i < p->layer_count; i++) {
        AUTO_FREE char *name = string_format("decoder.%d", i);
        p->layers[i] = declare_rnn(&module, name, "_l0", kind, i ? units : inputs, units, true);
    }
    return units;
}

static void declare_joint(Transducer *t, const Blueprint *blueprint, int encoded, int predicted)
{
    static const Activation ACTIVATIONS[] = {ACTIVATION_TANH, ACTIVATION_RELU, ACTIVATION_SWISH};
    const Section *arguments = blueprint->arguments;
    int width = read_width(arguments, "joint_dim");
    t->joint.activation =
        ACTIVATIONS[section_choice(arguments, "joint_activation_type", 0, "tanh|relu|swish")];
    block_declare(blueprint->set);
    Module module = torch_module(blueprint->set, TASKS ".joint_network");
    t->from_encoder = declare_linear(&module, "lin_enc", encoded, width, true);
    t->predictor.output = declare_linear(&module, "lin_dec", predicted, width, false);
    t->joint.output = declare_linear(&module, "lin_out", width, blueprint->classes, true);
}

static Bridge declare_bridge(const Module *module, const Section *arguments, int inputs,
                             int outputs)
{
    int width = read_width(arguments, "aux_transducer_loss_mlp_dim");
    Bridge bridge = {.dropout = read_rate(arguments, "aux_transducer_loss_mlp_dropout_rate")};
    bridge.in = declare_linear(module, "mlp.0", inputs, width, true);
    bridge.norm = declare_layer_norm(module, "mlp.1", width);
    bridge.out = declare_linear(module, "mlp.4", width, outputs, true);
    return bridge;
}

/* The auxiliary tasks that are on. */
typedef struct Switches {
    bool ctc;
    bool auxiliary;
    bool divergence;
    bool language;
} Switches;

/* ESPnet decodes without the auxiliary tasks' layers, and so also from weights that lack them. */
static bool is_on(Espnet *espnet, const Section *arguments, const char *key, const char *tensor)
{
    const TensorFile *file = espnet->model.weights;
    bool on = section_flag(arguments, key, false);
    if (on && file && !tensor_file_find(file, tensor)) {
        notice("warning: the weights have no %s, so %s is turned off", tensor, key);
        json_object_object_add(espnet->arguments, key, json_object_new_boolean(false));
        return false;
    }
    return on;
}

static Switches read_switches(Espnet *espnet, const Section *arguments)
{
    const char *auxiliary = "use_aux_transducer_loss";
    const char *divergence = "use_symm_kl_div_loss";
    if (section_flag(arguments, divergence, false) && !section_flag(arguments, auxiliary, false)) {
        section_fail(arguments, divergence, "needs --use-aux-transducer-loss");
    }
    Switches on;
    on.ctc = is_on(espnet, arguments, "use_ctc_loss", TASKS ".ctc_lin.weight");
    on.auxiliary = is_on(espnet, arguments, auxiliary, TASKS ".mlp.0.weight");
    on.divergence = is_on(espnet, arguments, divergence, TASKS ".mlp.0.weight");
    on.language = is_on(espnet, arguments, "use_lm_loss", TASKS ".lm_lin.weight");
    return on;
}

/* For the same reason a file may hold what no task that is on has a place for. That is passed on
 * as it is. */
static void carry_unused_tensors(Model *model, const Section *arguments, Switches on)
{
    for (size_t i = 0; model->weights && i < tensor_file_count(model->weights); i++) {
        const StoredTensor *stored = tensor_file_at(model->weights, i);
        const char *name = stored->name;
        bool unused = string_starts_with(name, "error_calculator.") ||
                      (!on.ctc && string_starts_with(name, TASKS ".ctc_lin.")) ||
                      (!on.auxiliary && string_starts_with(name, TASKS ".mlp.")) ||
                      (!on.language && string_starts_with(name, TASKS ".lm_lin."));
        Error cause;
        if (unused && !weights_add_companion(model, name, stored->shape, DTYPE_F32, &cause)) {
            section_fail(arguments, "model_module", "cannot be loaded: %s", cause.message);
        }
    }
}

static void declare_heads(Espnet *espnet, const Blueprint *blueprint, Switches on)
{
    EspnetTransducer *own = espnet->own;
    const Section *arguments = blueprint->arguments;
    const Tensor *from_predictor = own->networks.predictor.output.weight;
    int encoded = espnet->encoder->width;
    Module module = torch_module(blueprint->set, TASKS);
    if (on.ctc) {
        Linear output = declare_linear(&module, "ctc_lin", encoded, espnet->classes, true);
        espnet->ctc = ctc_head_new(output, BLANK, read_rate(arguments, "ctc_loss_dropout_rate"));
    }
    if (on.auxiliary) {
        own->bridge = declare_bridge(&module, arguments, encoded, from_predictor->rows);
    }
    if (on.language) {
        own->language =
            declare_linear(&module, "lm_lin", from_predictor->cols, espnet->classes, true);
        own->smoothing = read_rate(arguments, "lm_loss_smoothing_rate");
    }
}

static void declare_losses(Espnet *espnet, const Section *arguments, Switches on)
{
    EspnetTransducer *own = espnet->own;
    const struct {
        bool on;
        int *place;
        const char *name;
        const char *key;
        double weight;
    } kinds[] = {
        {true, &own->tasks.main, "rnnt", "transducer_weight", 1},
        {on.ctc, &espnet->terms.ctc, "ctc", "ctc_loss_weight", 0.5},
        {on.auxiliary, &own->tasks.auxiliary, "aux_rnnt", "aux_transducer_loss_weight", 0.2},
        {on.divergence, &own->tasks.divergence, "divergence", "symm_kl_div_loss_weight", 0.2},
        {on.language, &own->tasks.language, "lm", "lm_loss_weight", 0.5},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        double weight = section_real(arguments, kinds[i].key, kinds[i].weight, 0, MANY);
        *kinds[i].place = espnet_add_loss(&espnet->model, kinds[i].name, kinds[i].on ? weight : 0);
    }
    if (espnet->model.loss_count == 0) {
        section_fail(arguments, "transducer_weight", "is 0, and no other loss has any weight");
    }
    own->fast_emit = (float)section_real(arguments, "fastemit_lambda", 0, 0, MANY);
}

static void declare(Espnet *espnet, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    EspnetTransducer *own = espnet->own = allocate(1, sizeof *own);
    Switches on = read_switches(espnet, arguments);
    espnet->encoder = transducer_encoder(blueprint, on.auxiliary, on.divergence, &own->tap_count);
    int predicted = declare_predictor(&own->networks.predictor, blueprint);
    declare_joint(&own->networks, blueprint, espnet->encoder->width, predicted);
    declare_heads(espnet, blueprint, on);
    declare_losses(espnet, arguments, on);
    carry_unused_tensors(&espnet->model, arguments, on);
    int noam_width = section_int(arguments, "noam_adim", 0, 0, MANY);
    espnet->model.width = noam_width > 0 ? noam_width : espnet->encoder->width;

    espnet_choose_fills(espnet, arguments);
    espnet_fill(espnet, "dec.decoder.*.bias_*", FILL_FORGET_GATE, 1);
    /* ESPnet starts this norm at 0, from which the ReLU after it never recovers. */
    espnet_fill(espnet, TASKS ".mlp.1.weight", FILL_ONES, 1);
}

/* A hybrid model keeps the layers of an encoder without projections in one module. */
static char *plain_name(const Espnet *espnet, const char *name)
{
    const char *type = json_object_get_string(json_member(espnet->arguments, "etype"));
    const char *cell = string_starts_with(name, "enc.") ? strstr(name, "rnn") : NULL;
    if (!cell || string_ends_with(type, "p")) {
        return string_copy(name);
    }
    char *field;
    long layer = strtol(cell + strlen("rnn"), &field, 10);
    const char *suffix = strstr(field, "_l0");
    return string_format("%.*snbrnn%.*s_l%ld%s", (int)strlen("enc.enc.0."), name,
                         (int)(suffix - field), field, layer, suffix + strlen("_l0"));
}

/* ESPnet has no pictures of a recurrent transducer. */
const Method TRANSDUCER_METHOD = {
    .declare = declare,
    .plain_name = plain_name,
    .count = transducer_count,
    .encode = transducer_encode,
    .add_losses = transducer_add_losses,
    .open_search = transducer_open_search,
    .decode = transducer_decode,
};
