#include "models/funasr/llm.h"

#include "base/path.h"
#include "models/section.h"

/* Far above any published model, and low enough that no product of two overflows an int. */
enum { MAX_WIDTH = 1 << 15, MAX_LAYERS = 1 << 10, MAX_VOCABULARY = 1 << 22 };

typedef enum Kind { KIND_QWEN3, KIND_QWEN2, KIND_LLAMA } Kind;

typedef struct Design {
    Kind kind;
    int width;
    int hidden;
    int heads;
    int key_heads;
    int head_size;
    bool input_bias; /* of the queries, keys and values */
    bool output_bias;
    bool feed_forward_bias;
    bool tied;
    float epsilon;
    float dropout;
    float deviation;
} Design;

static void read_heads(Design *d, const Section *top)
{
    d->heads = section_int(top, "num_attention_heads", REQUIRED, 1, MAX_WIDTH);
    bool as_many = d->kind == KIND_LLAMA || section_is_null(top, "num_key_value_heads");
    d->key_heads = section_int(top, "num_key_value_heads", as_many ? d->heads : 32, 1, MAX_WIDTH);
    d->head_size = section_int(top, "head_dim", d->kind == KIND_QWEN3 ? 128 : d->width / d->heads,
                               2, MAX_WIDTH);
    if (d->heads % d->key_heads != 0) {
        section_fail(top, "num_attention_heads", "%d is no multiple of num_key_value_heads %d",
                     d->heads, d->key_heads);
    }
    if (d->head_size < 2 || d->head_size % 2 != 0) {
        section_fail(top, "head_dim", "is %d, but rotary positions turn pairs", d->head_size);
    }
    if (d->heads * d->head_size > MAX_WIDTH) {
        section_fail(top, "head_dim", "times num_attention_heads is above %d", MAX_WIDTH);
    }
}

/* The fallbacks are transformers'. */
static Design read_design(const Section *top)
{
    if (!section_get(top, "model_type")) {
        section_fail(top, "model_type", "is missing");
    }
    Design d = {section_choice(top, "model_type", KIND_QWEN3, "qwen3|qwen2|llama")};
    d.width = section_int(top, "hidden_size", REQUIRED, 1, MAX_WIDTH);
    d.hidden = section_int(top, "intermediate_size", REQUIRED, 1, MAX_WIDTH);
    read_heads(&d, top);
    d.output_bias = d.kind != KIND_QWEN2 && section_flag(top, "attention_bias", false);
    d.input_bias = d.kind == KIND_QWEN2 || d.output_bias;
    d.feed_forward_bias = d.kind == KIND_LLAMA && section_flag(top, "mlp_bias", false);
    d.tied = section_flag(top, "tie_word_embeddings", false);
    d.epsilon = (float)section_real(top, "rms_norm_eps", 1e-6, 1e-30, 1);
    d.dropout = (float)section_real(top, "attention_dropout", 0, 0, 0.99);
    d.deviation = (float)section_real(top, "initializer_range", 0.02, 1e-30, 100);
    return d;
}

/* transformers 5 has gathered `rope_theta` and `rope_scaling` into `rope_parameters`. */
static double read_rotary_base(const Section *top)
{
    Section rope = section_within(top, "rope_scaling");
    if (!rope.json || json_object_object_length(rope.json) == 0) {
        rope = section_within(top, "rope_parameters");
    }
    section_only(&rope, "rope_type", "default");
    section_only(&rope, "type", "default");
    section_only(&rope, "partial_rotary_factor", "1");
    section_only(top, "partial_rotary_factor", "1");
    double base = section_real(top, "rope_theta", 10000, 1, 1e12);
    base = section_real(&rope, "rope_theta", base, 1, 1e12);
    section_close(&rope);
    return base;
}

static void refuse_windows(const Section *top, int layers)
{
    json_object *types = section_get(top, "layer_types");
    for (size_t i = 0; i < json_length(types); i++) {
        const char *type = json_object_get_string(json_object_array_get_idx(types, i));
        if (!string_equal(type, "full_attention")) {
            section_fail(top, "layer_types", "has %.40s, and Stapes supports only full_attention",
                         type ? type : "null");
        }
    }
    if (!types && section_flag(top, "use_sliding_window", false) &&
        !section_is_null(top, "sliding_window") &&
        section_int(top, "max_window_layers", 28, 0, INT_MAX) < layers) {
        section_refuse(top, "use_sliding_window");
    }
}

/* transformers passes over the keys that it does not know, and so do we. These it acts on. */
static void refuse_the_rest(const Section *top)
{
    static const char *const only[][2] = {
        {"hidden_act", "silu|swish"},
        {"is_causal", "true"},
        {"quantization_config", "null"},
        /* Older files say here how to generate. */
        {"do_sample", "false"},
        {"num_beams", "1"},
        {"repetition_penalty", "1"},
        {"no_repeat_ngram_size", "0"},
        {"min_length", "0"},
        {"bad_words_ids", "[]"},
        {"suppress_tokens", "[]"},
        {"begin_suppress_tokens", "[]"},
        {"forced_bos_token_id", "null"},
        {"forced_eos_token_id", "null"},
    };
    for (size_t i = 0; i < COUNT_OF(only); i++) {
        section_only(top, only[i][0], only[i][1]);
    }
}

static void read_ends(Llm *llm, const Section *top)
{
    json_object *ends = section_get(top, "eos_token_id");
    bool is_list = json_object_is_type(ends, json_type_array);
    for (size_t i = 0; ends && i < (is_list ? json_length(ends) : 1); i++) {
        json_object *end = is_list ? json_object_array_get_idx(ends, i) : ends;
        int token = json_object_get_int(end);
        if (!json_object_is_type(end, json_type_int) || token < 0 || token >= llm->vocabulary) {
            section_fail(top, "eos_token_id", "names no token of the %d", llm->vocabulary);
        }
        array_push(&llm->ends, token);
    }
}

static Linear declare_projection(const Module *module, const char *name, const Design *d,
                                 int inputs, int outputs, bool bias)
{
    Linear layer = declare_linear(module, name, inputs, outputs, bias);
    layer.weight->parameter->spec.scale = d->deviation;
    return layer;
}

static LayerNorm declare_rms_norm(const Module *module, const char *name, const Design *d,
                                  int width)
{
    Module norm = module_within(module, "%s", name);
    ParameterSpec spec = {{width}, .fill = FILL_ONES, .no_decay = !module->decays_all};
    return (LayerNorm){declare_tensor(&norm, "weight", spec), .epsilon = d->epsilon, .rms = true};
}

static TransformerLayer declare_layer(const Module *module, const Design *d)
{
    TransformerLayer layer = {layer_declare(module->set)};
    Module self = module_within(module, "self_attn");
    int queries = d->heads * d->head_size;
    int keys = d->key_heads * d->head_size;
    MultiHeadAttention *a = &layer.self;
    *a = (MultiHeadAttention){.heads = d->heads, .dropout = d->dropout};
    a->query = declare_projection(&self, "q_proj", d, d->width, queries, d->input_bias);
    a->key = declare_projection(&self, "k_proj", d, d->width, keys, d->input_bias);
    a->value = declare_projection(&self, "v_proj", d, d->width, keys, d->input_bias);
    a->output = declare_projection(&self, "o_proj", d, queries, d->width, d->output_bias);
    if (d->kind == KIND_QWEN3) {
        a->query_norm = declare_rms_norm(&self, "q_norm", d, d->head_size);
        a->key_norm = declare_rms_norm(&self, "k_norm", d, d->head_size);
    }
    Module mlp = module_within(module, "mlp");
    bool bias = d->feed_forward_bias;
    FeedForward *f = &layer.feed_forward;
    f->gate = declare_projection(&mlp, "gate_proj", d, d->width, d->hidden, bias);
    f->expand = declare_projection(&mlp, "up_proj", d, d->width, d->hidden, bias);
    f->contract = declare_projection(&mlp, "down_proj", d, d->hidden, d->width, bias);
    layer.self_norm = declare_rms_norm(module, "input_layernorm", d, d->width);
    layer.feed_forward_norm = declare_rms_norm(module, "post_attention_layernorm", d, d->width);
    return layer;
}

static void declare_network(Llm *llm, const Module *parent, const Design *d)
{
    Qwen *network = &llm->network;
    Module model = module_within(parent, "model");
    model.initialiser = INITIALISE_NORMAL;
    llm->output_name = string_copy(module_within(parent, "lm_head.weight").prefix);
    ParameterSpec table = {{llm->vocabulary, d->width},
                           .scale = d->deviation,
                           .table = true,
                           .alias = d->tied ? llm->output_name : NULL};
    block_declare(model.set);
    network->embedding = declare_tensor(&model, "embed_tokens.weight", table);
    Transformer *stack = &network->stack;
    stack->layers = allocate(stack->layer_count, sizeof *stack->layers);
    for (int i = 0; i < stack->layer_count; i++) {
        Module layer = module_within(&model, "layers.%d", i);
        stack->layers[i] = declare_layer(&layer, d);
    }
    block_declare(model.set);
    stack->final_norm = declare_rms_norm(&model, "norm", d, d->width);
    network->output.weight =
        d->tied ? network->embedding : parameter_declare(model.set, table, "%s", llm->output_name);
}

static bool read_config(Llm *llm, Design *design, Error *error)
{
    ConfigReader reader = {0};
    Section top = {&reader, llm->config};
    *design = read_design(&top);
    llm->width = design->width;
    llm->vocabulary = section_int(&top, "vocab_size", REQUIRED, 1, MAX_VOCABULARY);
    if ((int64_t)llm->vocabulary * llm->width > INT32_MAX) {
        section_fail(&top, "vocab_size", "times hidden_size is above 2^31");
    }
    llm->positions = section_int(&top, "max_position_embeddings",
                                 design->kind == KIND_LLAMA ? 2048 : 32768, 1, 1 << 24);
    Qwen *network = &llm->network;
    network->stack.layer_count = section_int(&top, "num_hidden_layers", REQUIRED, 1, MAX_LAYERS);
    network->stack.head_size = design->head_size;
    network->stack.rotary.base = read_rotary_base(&top);
    network->padding = section_int(&top, "pad_token_id", -1, -1, llm->vocabulary - 1);
    refuse_windows(&top, network->stack.layer_count);
    refuse_the_rest(&top);
    read_ends(llm, &top);
    return config_reader_finish(&reader, error);
}

/* FunASR builds the model from config.json alone. So this file's sampling does not apply, and its
 * ends serve only where there would be none. */
static bool read_generation(Llm *llm, const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, "generation_config.json");
    if (!path_exists(path)) {
        return true;
    }
    llm->generation = json_read_object(path, error);
    if (!llm->generation) {
        return false;
    }
    ConfigReader reader = {0};
    if (llm->ends.count == 0) {
        read_ends(llm, &(Section){&reader, llm->generation});
    }
    return config_reader_finish(&reader, error) || FAIL_WITHIN(error, "%s", path);
}

bool llm_declare(Llm *llm, const char *folder, const Module *module, Error *error)
{
    AUTO_FREE char *path = path_join(folder, "config.json");
    *llm = (Llm){.config = json_read_object(path, error)};
    if (!llm->config) {
        return false;
    }
    Design design;
    if (!read_config(llm, &design, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    declare_network(llm, module, &design);
    return read_generation(llm, folder, error);
}

bool llm_save(const Llm *llm, const char *folder, Error *error)
{
    AUTO_FREE char *config = path_join(folder, "config.json");
    AUTO_FREE char *generation = path_join(folder, "generation_config.json");
    return json_write(config, llm->config, error) &&
           (!llm->generation || json_write(generation, llm->generation, error));
}

void llm_free(Llm *llm)
{
    free(llm->network.stack.layers);
    free(llm->output_name);
    tokens_free(&llm->ends);
    json_object_put(llm->config);
    json_object_put(llm->generation);
    *llm = (Llm){0};
}
