/* Opening, saving and describing Fun-ASR-Nano. */
#include "models/funasr/nano.h"

#include "base/log.h"
#include "base/path.h"
#include "models/funasr/family.h"
#include "models/weights.h"

#define CLASS_NAME "FunASRNano"
#define FOLDER_KEY "init_param_path"

static bool recognises(const char *path)
{
    return funasr_is(path, CLASS_NAME);
}

/* NULL, with the reader failed, unless the section names a folder that exists. */
static char *named_folder(const Nano *nano, const Section *section)
{
    AUTO_FREE char *folder = funasr_path(&nano->funasr, section, FOLDER_KEY);
    if (folder && path_is_folder(folder)) {
        return TAKE(folder);
    }
    section_fail(section, FOLDER_KEY,
                 "must name the folder with the language model's config.json and tokenizer%s%s",
                 folder ? ", and there is no " : "", folder ? folder : "");
    return NULL;
}

static bool open_llm(Nano *nano, const Section *top, Error *error)
{
    Section conf = section_within(top, "llm_conf");
    if (section_flag(&conf, "use_lora", false)) {
        section_fail(&conf, "use_lora",
                     "is true, and FunASR's own adapters are not read. Merge any that the weights "
                     "have and set it to false; --lora RANK then trains with LoRA");
    }
    section_only(&conf, "load_kwargs", "{}");
    /* FunASR casts the whole network to this type, and with it the rotary frequencies. The type of
     * the arithmetic is --precision's, and --recompute saves the memory. */
    static const int significant_bits[] = {0, 11, 8};
    int dtype = section_choice(&conf, "llm_dtype", 0, "fp32|fp16|bf16");
    section_pass(&conf, "hub|freeze|lora_conf|activation_checkpoint");
    section_pass(top, "llm|llm_dtype");
    AUTO_FREE char *folder = named_folder(nano, &conf);
    section_close(&conf);
    if (!folder) {
        return true;
    }
    if (top->reader->training && !nano->funasr.model.weights &&
        folder_has(folder, "model.safetensors")) {
        notice("warning: the language model starts from random weights, as in FunASR; those in %s "
               "are not read",
               folder);
    }
    const char *name = path_name(folder);
    nano->llm_name = string_copy(name[0] && name[0] != '.' ? name : "llm");
    funasr_keep_path(&nano->funasr, "llm_conf." FOLDER_KEY, nano->llm_name);
    Module module = torch_module(&nano->funasr.model.parameters, "llm");
    bool ok = llm_declare(&nano->llm, folder, &module, error);
    nano->llm.network.stack.rotary.bits = significant_bits[dtype];
    return ok;
}

static bool check_tokenizer(Nano *nano, Error *error)
{
    if (bpe_size(nano->tokenizer) > nano->llm.vocabulary) {
        return FAIL(error, "the tokenizer has %d tokens, and the language model's vocab_size is %d",
                    bpe_size(nano->tokenizer), nano->llm.vocabulary);
    }
    nano->turn_end = bpe_find(nano->tokenizer, "<|im_end|>");
    return (bpe_added_token(nano->tokenizer, nano->turn_end) &&
            bpe_added_token(nano->tokenizer, bpe_find(nano->tokenizer, "<|im_start|>"))) ||
           FAIL(error, "the tokenizer lacks <|im_start|> or <|im_end|>, which mark a chat's turns");
}

static bool open_tokenizer(Nano *nano, const Section *top, Error *error)
{
    section_only(top, "tokenizer", "HuggingfaceTokenizer");
    Section conf = section_within(top, "tokenizer_conf"); /* of which FunASR reads no other key */
    AUTO_FREE char *folder = named_folder(nano, &conf);
    if (!folder) {
        return true;
    }
    funasr_keep_path(&nano->funasr, "tokenizer_conf." FOLDER_KEY, nano->llm_name);
    nano->tokenizer = bpe_load(folder, error);
    return nano->tokenizer && (check_tokenizer(nano, error) || FAIL_WITHIN(error, "%s", folder));
}

/* FunASR times the words with a CTC decoder, which its loss does not train and the published
 * weights lack. Whatever a file has of it is saved again. */
static bool carry_ctc(Nano *nano, const Section *top, Error *error)
{
    Section decoder = section_within(top, "ctc_decoder_conf");
    section_only_in_training(&decoder, FOLDER_KEY, "null");
    section_pass(top, "ctc_decoder|detach_ctc_decoder|ctc_weight|ctc_conf|ctc_vocab_size|"
                      "ctc_tokenizer|ctc_tokenizer_conf");
    Model *model = &nano->funasr.model;
    bool ok = true;
    for (size_t i = 0; ok && model->weights && i < tensor_file_count(model->weights); i++) {
        const StoredTensor *stored = tensor_file_at(model->weights, i);
        if (string_starts_with(stored->name, "ctc_decoder.") ||
            string_starts_with(stored->name, "ctc.")) {
            ok = weights_add_companion(model, stored->name, stored->shape, DTYPE_F32, error);
        }
    }
    return ok;
}

static void read_limits(Nano *nano, const Section *top, Settings *settings)
{
    Section dataset = section_within(top, "dataset_conf");
    int most_in_chat = section_int(&dataset, "max_token_length", 1500, 1, INT_MAX);
    nano->most_in_chat = MIN(most_in_chat, nano->llm.positions);
    nano->most_in_answer = section_int(&dataset, "max_target_length", 2048, 1, INT_MAX);
    if (settings->augment || !settings_given(settings, &settings->augment)) {
        section_only_in_training(&dataset, "preprocessor_noise", "null");
    }

    int max_length = section_int(top, "max_length", 512, 1, INT_MAX);
    settings_default(settings, &settings->max_tokens, "%d", MIN(max_length, nano->llm.positions));
    nano->max_tokens = (int)MIN(settings->max_tokens, nano->llm.positions);
    if (settings->max_tokens > nano->max_tokens) {
        section_fail_usage(top, "--max-tokens is more than the language model has positions");
    }
}

/* FunASR's loss is the mean over the answers' tokens, whatever these say. */
static void pass_loss_keys(const Section *top)
{
    Section conf = section_within(top, "model_conf");
    section_pass(&conf, "lsm_weight|length_normalized_loss");
    section_close(&conf);
    section_pass(top, "lsm_weight|length_normalized_loss");
}

/* The adaptor comes after the language model, whose width it takes. */
static bool read_parts(Nano *nano, const Section *top, Settings *settings, Error *error)
{
    funasr_pass_trainer_keys(top, settings);
    pass_loss_keys(top);
    funasr_read_features(&nano->funasr, top, settings);
    Section encoder = section_within(top, "audio_encoder_conf");
    section_pass(&encoder, "freeze");
    funasr_declare_encoder(&nano->funasr, top, "audio_encoder", settings);
    if (!open_llm(nano, top, error) || !open_tokenizer(nano, top, error)) {
        return false;
    }
    if (top->reader->failed) {
        return true;
    }
    adaptor_declare(nano, top, settings);
    chat_read(nano, top, settings);
    read_limits(nano, top, settings);
    bool ok = carry_ctc(nano, top, error);
    section_close(top);
    nano_freeze(nano, top, settings);
    return ok;
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    Nano *nano = (Nano *)model;
    if (settings->tokenizer || settings->extend_vocab) {
        return FAIL_USAGE(error, "--%s: Fun-ASR-Nano keeps its language model's vocabulary",
                          settings->tokenizer ? "tokenizer" : "extend-vocab");
    }
    if (!funasr_open(&nano->funasr, path, settings, error)) {
        return false;
    }
    ConfigReader reader = {.training = settings->command == COMMAND_TRAIN};
    bool ok = read_parts(nano, &(Section){&reader, nano->funasr.config}, settings, error);
    if (!config_reader_finish(&reader, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    if (settings->command != COMMAND_TRAIN) { /* each chat has a cache of its own */
        settings_default(settings, &settings->batch_size, "8");
    }
    funasr_defaults(&nano->funasr, settings);
    return ok;
}

static void close_model(Model *model)
{
    Nano *nano = (Nano *)model;
    funasr_close(&nano->funasr);
    free(nano->adaptor.stack.layers);
    llm_free(&nano->llm);
    bpe_free(nano->tokenizer);
    free(nano->llm_name);
    chat_free(&nano->chat);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    const Nano *nano = (const Nano *)model;
    AUTO_FREE char *inner = path_join(folder, nano->llm_name);
    return folder_make(inner, error) && llm_save(&nano->llm, inner, error) &&
           bpe_save(nano->tokenizer, inner, error) && funasr_save(&nano->funasr, folder, error);
}

static void describe(const Model *model, json_object *facts)
{
    const Nano *nano = (const Nano *)model;
    AUTO_FREE char *request = chat_request(&nano->chat, NULL);
    json_set_string(facts, "class", CLASS_NAME);
    json_set_int(facts, "width", model->width);
    json_set_real(facts, "frame_seconds", funasr_seconds(&nano->funasr, 1));
    json_set_real(facts, "window_seconds", (double)model->window_samples / model->sample_rate);
    json_set_int(facts, "llm_width", nano->llm.width);
    json_set_int(facts, "llm_layers", nano->llm.network.stack.layer_count);
    json_set_int(facts, "vocab_size", nano->llm.vocabulary);
    json_set_bool(facts, "low_frame_rate", nano->adaptor.low_frame_rate);
    json_set_int(facts, "ctc_tensors", (int64_t)model->companions.count);
    json_set_string(facts, "prompt", request);
}

const Family NANO_FAMILY = {
    .name = "funasr",
    .options = FUNASR_OPTIONS,
    .size = sizeof(Nano),
    .traits = {.losses = {{"cross_entropy", 1}, {"acc", .gauge = true}},
               .loss_count = NANO_LOSSES,
               .heads = {"attention"},
               .head_count = 1,
               .heeds_hints = true,
               .prefers_mer = true},
    .recognises = recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .exports = FUNASR_EXPORTS,
    .describe = describe,
    .admit = nano_admit,
    .adapt = nano_adapt,
    .label = nano_label,
    .feature_shape = funasr_feature_shape,
    .featurize = funasr_featurize,
    .add_losses = nano_add_losses,
    .transcribe = nano_transcribe,
};
