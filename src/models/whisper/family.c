/* Opening and saving a Hugging Face folder, and the family's defaults. */
#include "models/whisper/family.h"

#include "audio/augment.h"
#include "base/path.h"
#include "base/random.h"
#include "models/export.h"
#include "models/weights.h"
#include "models/whisper/ggml.h"
#include "models/whisper/hugging_face.h"
#include "models/whisper/whisper.h"

#define WEIGHTS "model.safetensors"

/* The forms that the weights come in, the most wanted first. */
static const struct {
    const char *file;
    const char *shard_start; /* if the file is an index */
    const char *shard_end;
} WEIGHT_FORMS[] = {
    {WEIGHTS},
    {"model.safetensors.index.json", "model-", ".safetensors"},
    {"pytorch_model.bin"},
    {"pytorch_model.bin.index.json", "pytorch_model-", ".bin"},
};

static void choose_weights(const Strings *available, Strings *wanted)
{
    size_t form = 0;
    while (!strings_contain(available, WEIGHT_FORMS[form].file)) {
        if (++form == COUNT_OF(WEIGHT_FORMS)) {
            return;
        }
    }
    strings_add(wanted, WEIGHT_FORMS[form].file);
    for (size_t i = 0; WEIGHT_FORMS[form].shard_start && i < available->count; i++) {
        if (string_starts_with(available->items[i], WEIGHT_FORMS[form].shard_start) &&
            string_ends_with(available->items[i], WEIGHT_FORMS[form].shard_end)) {
            strings_add(wanted, available->items[i]);
        }
    }
}

static void choose_files(const char *repository, const Strings *available, Strings *wanted)
{
    (void)repository;
    static const char *const small_files[] = {
        "config.json",
        "generation_config.json",
        "preprocessor_config.json",
        "processor_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "vocab.json",
        "merges.txt",
        "added_tokens.json",
        "special_tokens_map.json",
        "normalizer.json",
    };
    if (!strings_contain(available, "config.json")) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(small_files); i++) {
        if (strings_contain(available, small_files[i])) {
            strings_add(wanted, small_files[i]);
        }
    }
    choose_weights(available, wanted);
}

static bool recognises(const char *path)
{
    return path_is_folder(path) ? folder_has(path, "config.json") : string_ends_with(path, ".json");
}

/* A Trainer leaves the tokenizer in the folder above its checkpoints. */
static char *find_text_folder(const char *folder)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    if (real && !bpe_in_folder(folder) && string_starts_with(path_name(real), "checkpoint-")) {
        return path_parent(real);
    }
    return string_copy(folder);
}

static bool open_tokenizer(Whisper *whisper, Error *error)
{
    const char *folder = whisper->model.text_folder;
    if (!bpe_in_folder(folder)) {
        return FAIL(error,
                    "%s has no tokenizer: neither tokenizer.json nor vocab.json with merges.txt; "
                    "copy them from the base model",
                    folder);
    }
    whisper->tokenizer = bpe_load(folder, error);
    return whisper->tokenizer &&
           (prompt_read(&whisper->prompt, &whisper->config, whisper->tokenizer, error) ||
            FAIL_WITHIN(error, "%s", whisper->model.path));
}

static bool open_weights(Model *model, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(WEIGHT_FORMS); i++) {
        AUTO_FREE char *path = path_join(model->path, WEIGHT_FORMS[i].file);
        if (path_exists(path)) {
            model->weights = tensor_file_open(path, error);
            return model->weights != NULL;
        }
    }
    return FAIL(error, "%s has no weights in " WEIGHTS ", pytorch_model.bin or their shards",
                model->path);
}

static bool apply_language_and_task(Whisper *whisper, Settings *settings, Error *error)
{
    Prompt *prompt = &whisper->prompt;
    if (!prompt_borrow_languages(prompt, &settings->borrow_language, error)) {
        return false;
    }
    if (settings_given(settings, &settings->language)) {
        if (!prompt_find_language(prompt, settings->language, &prompt->language, error)) {
            error->usage = true;
            return false;
        }
        whisper->language_given = true;
        /* "French" and "fr" are the same setting. */
        const char *code = prompt_language_code(prompt, prompt->language);
        free(settings->language);
        settings->language = string_copy(code ? code : "en");
    }
    bool multilingual = prompt->languages.count > 0;
    bool translates = multilingual && prompt->task == prompt->translate;
    settings_default(settings, &settings->task, translates ? "translate" : "transcribe");
    translates = string_equal(settings->task, "translate");
    prompt->task = translates ? prompt->translate : prompt->transcribe;
    return multilingual || !translates ||
           FAIL_USAGE(error, "--task translate needs a multilingual model");
}

/* Wider models take smaller steps, and the fuller batches of packing larger ones.
 * docs/benchmarks.md tells how the rates were chosen. */
#define PACKED_RATE_FACTOR (5.0 / 3)

static double default_rate(int width)
{
    static const struct {
        int width;
        double rate;
    } rates[] = {{384, 3e-5}, {512, 2.5e-5}, {768, 1.25e-5}, {1024, 6e-6}};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        if (width <= rates[i].width) {
            return rates[i].rate;
        }
    }
    return 5e-6;
}

static bool apply_packing(Whisper *whisper, Settings *settings, Error *error)
{
    settings_default(settings, &settings->pack, "off");
    whisper->packs = settings->pack;
    if (settings->pack && settings->bd > 0) {
        return FAIL_USAGE(error, "--bd counts single clips; give --pack off with it, or count "
                                 "packed windows with --batch-size");
    }
    return !settings->pack || whisper_can_pack(whisper) ||
           FAIL_USAGE(error, "--pack on needs timestamp tokens, which the model lacks");
}

static bool apply_settings(Whisper *whisper, Settings *settings, Error *error)
{
    WhisperConfig *config = &whisper->config;
    double window = (double)whisper->model.window_samples / config->sample_rate;
    int room = config->decoder.positions - prompt_length(&whisper->prompt, false);
    bool training = settings->command == COMMAND_TRAIN;
    if (training && !apply_packing(whisper, settings, error)) {
        return false;
    }
    settings_default(settings, &settings->batch_size, "%d", !training ? 8 : whisper->packs ? 2 : 4);
    settings_default(settings, &settings->max_tokens, "%d", whisper->prompt.max_tokens);
    if (training) {
        settings_default(settings, &settings->maxdur, "%.17g", window);
        settings_default(settings, &settings->dropout, "%.17g", config->dropout);
        settings_default(settings, &settings->lr, "%.3g",
                         default_rate(config->width) * (whisper->packs ? PACKED_RATE_FACTOR : 1));
        settings_default(settings, &settings->sched, "linear");
        settings_default(settings, &settings->epochs, whisper->packs ? "4" : "3");
        settings_default(settings, &settings->label_smoothing, whisper->packs ? "0.1" : "0");
        whisper->label_smoothing = settings->label_smoothing;
        config->dropout = settings->dropout;
    }
    if (settings->maxdur > window) {
        return FAIL_USAGE(error, "--maxdur %g is more than the model's window of %g s",
                          settings->maxdur, window);
    }
    if (settings->max_tokens > config->decoder.positions) {
        return FAIL_USAGE(error, "--max-tokens is more than the model's %d positions",
                          config->decoder.positions);
    }
    whisper->max_tokens = (int)MIN(settings->max_tokens, room);
    return policy_read(&whisper->policy, settings, error) &&
           apply_language_and_task(whisper, settings, error);
}

static bool read_folder(Whisper *whisper, const char *path, Settings *settings, Error *error)
{
    Model *model = &whisper->model;
    const WhisperConfig *config = &whisper->config;
    bool has_weights = path_is_folder(path);
    AUTO_FREE char *folder = has_weights ? string_copy(path) : path_parent(path);
    AUTO_FREE char *config_path = has_weights ? path_join(path, "config.json") : string_copy(path);
    model->text_folder = find_text_folder(folder);
    if (!whisper_config_read(&whisper->config, config_path, model->text_folder, error)) {
        return false;
    }
    model->sample_rate = config->sample_rate;
    model->width = config->width;
    model->window_samples = (size_t)whisper_frames(config) * config->hop;
    return (!has_weights || open_weights(model, error)) && open_tokenizer(whisper, error) &&
           apply_settings(whisper, settings, error);
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    Whisper *whisper = (Whisper *)model;
    if (!read_folder(whisper, path, settings, error)) {
        return false;
    }
    const WhisperConfig *config = &whisper->config;
    whisper_network_declare(&whisper->network, config, &whisper->model.parameters);
    whisper->log_mel =
        log_mel_new(config->sample_rate, config->fft_size, config->hop, config->mel_bins);
    whisper->survey.tokens_seen = allocate(config->vocabulary, sizeof(bool));
    whisper->survey.language = NO_LANGUAGE;
    return true;
}

static void close_model(Model *model)
{
    Whisper *whisper = (Whisper *)model;
    whisper_config_free(&whisper->config);
    whisper_network_free(&whisper->network);
    prompt_free(&whisper->prompt);
    bpe_free(whisper->tokenizer);
    log_mel_free(whisper->log_mel);
    free(whisper->survey.tokens_seen);
    free(whisper->survey.unnamed);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    const Whisper *whisper = (const Whisper *)model;
    AUTO_FREE char *weights = path_join(folder, WEIGHTS);
    prompt_record(&whisper->prompt, &whisper->config);
    return whisper_config_save(&whisper->config, weights_saved_type(model), folder, error) &&
           bpe_save(whisper->tokenizer, folder, error) && weights_save(model, weights, error);
}

static void describe(const Model *model, json_object *facts)
{
    const Whisper *whisper = (const Whisper *)model;
    const WhisperConfig *config = &whisper->config;
    const Prompt *prompt = &whisper->prompt;
    bool multilingual = prompt->languages.count > 0;
    json_set_int(facts, "width", config->width);
    json_set_int(facts, "encoder_layers", config->encoder.layers);
    json_set_int(facts, "decoder_layers", config->decoder.layers);
    json_set_int(facts, "vocab_size", config->vocabulary);
    json_set_int(facts, "mel_bins", config->mel_bins);
    json_set_real(facts, "window_seconds", (double)model->window_samples / model->sample_rate);
    json_set_int(facts, "max_labels", config->decoder.positions);
    json_set_int(facts, "languages", multilingual ? prompt->languages.count : 1);
    json_set_string(facts, "language",
                    multilingual ? prompt_language_code(prompt, prompt->language) : "en");
    AUTO_FREE char *borrowers = prompt_list_borrowers(prompt);
    if (borrowers) {
        json_set_string(facts, "borrowed", borrowers);
    }
    json_set_string(facts, "task",
                    multilingual && prompt->task == prompt->translate ? "translate" : "transcribe");
}

static FeatureShape feature_shape(const Model *model, size_t samples)
{
    (void)samples;
    const WhisperConfig *config = &((const Whisper *)model)->config;
    return (FeatureShape){whisper_frames(config), config->mel_bins};
}

void whisper_mask(const Whisper *whisper, uint64_t key, size_t start, size_t end, float *features)
{
    static const SpecAugment masks = {
        .frequency_masks = 2, .frequency_width = 10, .time_masks = 2, .time_share = 0.05};
    const WhisperConfig *config = &whisper->config;
    size_t first = start / config->hop;
    spec_augment(&masks, random_key(key, RANDOM_SPEC_AUGMENT, 0),
                 features + first * config->mel_bins, (int)(end / config->hop - first),
                 config->mel_bins);
}

static void featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    const Whisper *whisper = (const Whisper *)model;
    const WhisperConfig *config = &whisper->config;
    example->frames = whisper_frames(config);
    example->features = allocate((size_t)example->frames * config->mel_bins, sizeof(float));
    log_mel_whisper(whisper->log_mel, samples->items, samples->count, example->frames,
                    example->features);
    if (augment) {
        whisper_mask(whisper, example->key, 0, samples->count, example->features);
    }
}

static const ExportFormat EXPORTS[] = {
    {"hf", .write = hugging_face_write, .advise = hugging_face_advise},
    {"ggml", GGML_FILE, .takes_dtype = true, .write = ggml_write, .advise = ggml_advise},
    {0},
};

const Family WHISPER_FAMILY = {
    .name = "whisper",
    .options = "dtype|language|borrow-language|task|pack|dropout|label-smoothing|max-tokens|"
               "beam-size|nbest|fallback|no-speech|previous-text|timestamps",
    .size = sizeof(Whisper),
    .traits = {.optional_prefix = "model.",
               .losses = {{"cross_entropy", 1}},
               .loss_count = 1,
               .heads = {"attention"},
               .head_count = 1},
    .choose_files = choose_files,
    .recognises = recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .exports = EXPORTS,
    .describe = describe,
    .admit = whisper_admit,
    .admit_set = whisper_admit_set,
    .adapt = whisper_adapt,
    .label = whisper_label,
    .feature_shape = feature_shape,
    .featurize = featurize,
    .packer = &WHISPER_PACKER,
    .add_losses = whisper_add_losses,
    .transcribe = whisper_transcribe,
};
