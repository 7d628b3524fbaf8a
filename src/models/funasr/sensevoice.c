/* Opening, saving and describing SenseVoiceSmall. */
#include "models/funasr/sensevoice.h"

#include "base/log.h"
#include "models/funasr/family.h"
#include "nn/sanm.h"

#define CLASS_NAME "SenseVoiceSmall"

static bool recognises(const char *path)
{
    return funasr_is(path, CLASS_NAME);
}

static void read_losses(SenseVoice *voice, const Section *top)
{
    Section section = section_within(top, "model_conf");
    voice->per_tag = section_flag(&section, "length_normalized_loss", false);
    voice->smoothing = section_real(&section, "lsm_weight", 0, 0, 0.99);
    section_only(&section, "blank_id", "0");
    section_only(&section, "ignore_id", "-1");
    section_pass(&section, "sos|eos");
    section_close(&section);

    Model *model = &voice->funasr.model;
    model->losses[LOSS_CTC] = (LossKind){"ctc", 1};
    model->losses[LOSS_RICH] = (LossKind){"rich", 1};
    model->losses[GAUGE_RICH_ACCURACY] = (LossKind){"acc_rich", .gauge = true};
    model->loss_count = LOSS_KINDS;
    model->heads[model->head_count++] = "ctc";
}

/* FunASR hands the keys at the top of a configuration to its decoding, as defaults. */
static void read_queries(SenseVoice *voice, const Section *top, Settings *settings)
{
    section_only(top, "ban_emo_unk", "false");
    settings_default(settings, &settings->itn, section_flag(top, "use_itn", false) ? "on" : "off");
    voice->itn = settings->itn;

    const char *language = section_text(top, "language", "auto");
    voice->detects = string_equal(settings->language, "auto");
    if (settings->language && !voice->detects) {
        voice->language = sensevoice_find_language(voice, settings->language);
        if (!voice->language) {
            AUTO_FREE char *message = string_format(
                "--language %s: the vocabulary has no tag for it. SenseVoice is made for zh, en, "
                "yue, ja and ko, and takes auto%s",
                settings->language,
                settings->extend_vocab ? "; give --language auto"
                                       : "; train's --extend-vocab adds other languages");
            section_fail_usage(top, message);
            return;
        }
        /* "English" and "en" are the same setting. */
        free(settings->language);
        settings->language = string_copy(voice->language->name);
        if (!top->reader->training && sensevoice_language_query(settings->language) == QUERY_AUTO) {
            notice("--language %s: SenseVoice can be told only zh, en, yue, ja or ko, and detects "
                   "any other language",
                   settings->language);
        }
    }
    voice->language_query =
        sensevoice_language_query(settings->language ? settings->language : language);
}

static void declare_head(SenseVoice *voice, const Section *top, const Settings *settings)
{
    Section section = section_within(top, "ctc_conf");
    float rate = section_dropout(&section, "dropout_rate", 0, false, settings);
    section_only(&section, "extra_linear", "true");
    section_only_in_training(&section, "ctc_type", "builtin");
    section_only_in_training(&section, "reduce", "true");
    section_pass(&section, "ignore_nan_grad");
    section_close(&section);

    Model *model = &voice->funasr.model;
    Module module = torch_module(&model->parameters, "ctc");
    block_declare(module.set)->fresh = voice->vocabulary_replaced;
    Linear output = declare_linear(&module, "ctc_lo", model->width, voice->classes, true);
    voice->head = ctc_head_new(output, BLANK, rate);
    voice->head.sliced = true;
}

static void declare_network(SenseVoice *voice, const Section *top, const Settings *settings)
{
    Funasr *funasr = &voice->funasr;
    Module embed = torch_module(&funasr->model.parameters, "embed");
    block_declare(embed.set);
    ParameterSpec table = {{QUERY_COUNT, funasr->feature_width}, .fill = FILL_NORMAL, .scale = 1};
    voice->queries = declare_tensor(&embed, "weight", table);

    funasr_declare_encoder(funasr, top, "encoder", settings);
    declare_head(voice, top, settings);
}

static bool read_config(SenseVoice *voice, Settings *settings, Error *error)
{
    ConfigReader reader = {.training = settings->command == COMMAND_TRAIN};
    Section top = {&reader, voice->funasr.config};
    funasr_pass_trainer_keys(&top, settings);
    funasr_read_features(&voice->funasr, &top, settings);
    read_losses(voice, &top);
    bool ok = sensevoice_open_vocabulary(voice, &top, settings, error);
    if (ok) {
        read_queries(voice, &top, settings);
        declare_network(voice, &top, settings);
        section_close(&top);
    }
    return config_reader_finish(&reader, error) && ok;
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    SenseVoice *voice = (SenseVoice *)model;
    const char *foreign = settings->hotwords.count > 0                      ? "hotwords"
                          : settings_given(settings, &settings->max_tokens) ? "max-tokens"
                          : settings->context_header                        ? "context-header"
                                                                            : NULL;
    if (foreign) {
        return FAIL_USAGE(error, "--%s is for Fun-ASR-Nano, and this is a SenseVoice model",
                          foreign);
    }
    if (!funasr_open(&voice->funasr, path, settings, error)) {
        return false;
    }
    if (!read_config(voice, settings, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    funasr_defaults(&voice->funasr, settings);
    return true;
}

static void close_model(Model *model)
{
    SenseVoice *voice = (SenseVoice *)model;
    funasr_close(&voice->funasr);
    vocabulary_free(voice->vocabulary);
    for (size_t i = 0; i < voice->tags.count; i++) {
        free(voice->tags.items[i].name);
    }
    free(voice->tags.items);
    coverage_free(&voice->intake.coverage);
    strings_free(&voice->intake.guesses);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    return sensevoice_save_vocabulary(voice, folder, error) &&
           funasr_save(&voice->funasr, folder, error);
}

static void describe(const Model *model, json_object *facts)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    json_set_string(facts, "class", CLASS_NAME);
    json_set_int(facts, "width", model->width);
    const SanmStack *stacks = voice->funasr.encoder->stacks;
    json_set_int(facts, "encoder_layers", stacks[0].layer_count + stacks[1].layer_count);
    json_set_real(facts, "frame_seconds", funasr_seconds(&voice->funasr, 1));
    json_set_real(facts, "window_seconds", (double)model->window_samples / model->sample_rate);
    json_set_bool(facts, "itn", voice->itn);
    if (voice->vocabulary) {
        json_set_string(facts, "tokenizer", vocabulary_type(voice->vocabulary));
        json_set_int(facts, "vocab_size", voice->classes);
        json_set_int(facts, "tags", (int64_t)voice->tags.count);
        json_set_bool(facts, "funasr_trains", sensevoice_has_published_tags(voice));
    }
}

const Family SENSEVOICE_FAMILY = {
    .name = "funasr",
    .options = FUNASR_OPTIONS,
    .size = sizeof(SenseVoice),
    .traits = {.heeds_hints = true, .prefers_mer = true},
    .recognises = recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .exports = FUNASR_EXPORTS,
    .describe = describe,
    .admit = sensevoice_admit,
    .admit_set = sensevoice_admit_set,
    .adapt = sensevoice_adapt,
    .label = sensevoice_label,
    .reference = sensevoice_reference,
    .feature_shape = funasr_feature_shape,
    .featurize = funasr_featurize,
    .add_losses = sensevoice_add_losses,
    .transcribe = sensevoice_transcribe,
};
