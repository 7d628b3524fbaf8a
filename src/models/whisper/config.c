#include "models/whisper/config.h"

#include "base/path.h"

/* Far above any published model, and low enough that no product of two overflows an int. */
enum { MAX_WIDTH = 1 << 15, MAX_LAYERS = 1 << 10, MAX_VOCABULARY = 1 << 22 };
enum { MAX_WINDOW_SECONDS = 600 };

/* `*value` holds transformers' default. */
static bool get_size(json_object *json, const char *key, int *value, int most, Error *error)
{
    return json_get_int(json, key, value, error) &&
           ((*value >= 1 && *value <= most) ||
            FAIL(error, "%s is %d, outside 1 to %d", key, *value, most));
}

static bool get_rate(json_object *json, const char *key, double *value, Error *error)
{
    return json_get_real(json, key, value, error) &&
           ((*value >= 0 && *value <= 0.99) ||
            FAIL(error, "%s is %g, outside 0 to 0.99", key, *value));
}

static bool read_stack(const WhisperConfig *config, const char *side, const char *positions_key,
                       StackConfig *stack, Error *error)
{
    json_object *json = config->model_json;
    AUTO_FREE char *layers = string_format("%s_layers", side);
    AUTO_FREE char *heads = string_format("%s_attention_heads", side);
    AUTO_FREE char *hidden = string_format("%s_ffn_dim", side);
    AUTO_FREE char *layer_drop = string_format("%s_layerdrop", side);
    return get_size(json, layers, &stack->layers, MAX_LAYERS, error) &&
           get_size(json, heads, &stack->heads, MAX_WIDTH, error) &&
           get_size(json, hidden, &stack->hidden, MAX_WIDTH, error) &&
           get_size(json, positions_key, &stack->positions, MAX_WIDTH, error) &&
           get_rate(json, layer_drop, &stack->layer_drop, error) &&
           (config->width % stack->heads == 0 ||
            FAIL(error, "d_model %d is no multiple of %s %d", config->width, heads, stack->heads));
}

static bool read_activation(WhisperConfig *config, Error *error)
{
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {{"gelu", ACTIVATION_GELU},
                 {"relu", ACTIVATION_RELU},
                 {"silu", ACTIVATION_SWISH},
                 {"swish", ACTIVATION_SWISH}};
    const char *name = "gelu";
    if (!json_get_string(config->model_json, "activation_function", &name, error)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (string_equal(name, known[i].name)) {
            config->activation = known[i].activation;
            return true;
        }
    }
    return FAIL(error, "activation_function \"%s\" is not supported", name);
}

/* scale_embedding is not read: transformers accepts it and never applies it. */
static bool read_architecture(WhisperConfig *config, Error *error)
{
    json_object *json = config->model_json;
    const char *type = "not given";
    if (!json_get_string(json, "model_type", &type, error)) {
        return false;
    }
    if (!string_equal(type, "whisper")) {
        return FAIL(error, "model_type is %s, and not whisper", type);
    }
    return get_size(json, "vocab_size", &config->vocabulary, MAX_VOCABULARY, error) &&
           get_size(json, "d_model", &config->width, MAX_WIDTH, error) &&
           (config->width % 2 == 0 ||
            FAIL(error, "d_model %d is odd, and positions come in pairs", config->width)) &&
           get_size(json, "num_mel_bins", &config->mel_bins, 1024, error) &&
           read_stack(config, "encoder", "max_source_positions", &config->encoder, error) &&
           read_stack(config, "decoder", "max_target_positions", &config->decoder, error) &&
           read_activation(config, error) &&
           json_get_bool(json, "tie_word_embeddings", &config->tied, error) &&
           get_rate(json, "dropout", &config->dropout, error) &&
           get_rate(json, "attention_dropout", &config->attention_dropout, error) &&
           get_rate(json, "activation_dropout", &config->activation_dropout, error) &&
           get_rate(json, "init_std", &config->deviation, error);
}

static bool read_features(WhisperConfig *config, Error *error)
{
    json_object *json = config->features_json;
    int bins = config->mel_bins;
    double seconds = 0;
    double dither = 0;
    if (!get_size(json, "sampling_rate", &config->sample_rate, 192000, error) ||
        !get_size(json, "n_fft", &config->fft_size, 8192, error) ||
        !get_size(json, "hop_length", &config->hop, config->fft_size, error) ||
        !json_get_int(json, "feature_size", &bins, error) ||
        !json_get_real(json, "chunk_length", &seconds, error) ||
        !json_get_real(json, "dither", &dither, error)) {
        return false;
    }
    double window = (double)whisper_frames(config) * config->hop;
    if (bins != config->mel_bins) {
        return FAIL(error, "feature_size is %d, but the model takes %d mel bins", bins,
                    config->mel_bins);
    }
    if (window / config->sample_rate > MAX_WINDOW_SECONDS) {
        return FAIL(error, "hop_length and sampling_rate make a window of %g s, above %d s",
                    window / config->sample_rate, MAX_WINDOW_SECONDS);
    }
    if (seconds != 0 && seconds * config->sample_rate != window) {
        return FAIL(error, "chunk_length is %g s, but the model takes %g s", seconds,
                    window / config->sample_rate);
    }
    if (config->fft_size % 2 != 0 || window <= config->fft_size) {
        return FAIL(error, "n_fft %d is odd, or longer than the model's window", config->fft_size);
    }
    return dither == 0 || FAIL(error, "dither %g is not supported", dither);
}

static json_object *read_if_present(const char *path, Error *error)
{
    return path_exists(path) ? json_read_object(path, error) : json_object_new_object();
}

/* transformers 5 nests the features' settings in the processor's file. */
static bool load_features(WhisperConfig *config, const char *folder, const char *text_folder,
                          Error *error)
{
    const char *folders[] = {folder, text_folder};
    for (size_t i = 0; i < 2 * COUNT_OF(folders) && !config->features_json; i++) {
        bool nested = i % 2 == 0;
        AUTO_FREE char *path = path_join(folders[i / 2], nested ? "processor_config.json"
                                                                : "preprocessor_config.json");
        if (!path_exists(path)) {
            continue;
        }
        AUTO_JSON json_object *json = json_read_object(path, error);
        if (!json) {
            return false;
        }
        json_object *features = nested ? json_member(json, "feature_extractor") : json;
        if (json_object_is_type(features, json_type_object)) {
            config->features_json = json_object_get(features);
            return read_features(config, error) || FAIL_WITHIN(error, "%s", path);
        }
    }
    config->features_json = json_object_new_object();
    return read_features(config, error) || FAIL_WITHIN(error, "%s", folder);
}

bool whisper_config_read(WhisperConfig *config, const char *path, const char *text_folder,
                         Error *error)
{
    *config = (WhisperConfig){
        .vocabulary = 51865,
        .width = 384,
        .mel_bins = 80,
        .encoder = {.layers = 4, .heads = 6, .hidden = 1536, .positions = 1500},
        .decoder = {.layers = 4, .heads = 6, .hidden = 1536, .positions = 448},
        .tied = true,
        .deviation = 0.02,
        .sample_rate = 16000,
        .fft_size = 400,
        .hop = 160,
    };
    config->model_json = json_read_object(path, error);
    if (!config->model_json) {
        return false;
    }
    if (!read_architecture(config, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *generation_path = path_join(folder, "generation_config.json");
    config->generation_json = read_if_present(generation_path, error);
    return config->generation_json && load_features(config, folder, text_folder, error);
}

static bool write_in(const char *folder, const char *name, json_object *json, Error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    return json_write(path, json, error);
}

bool whisper_config_save(const WhisperConfig *config, DType weights, const char *folder,
                         Error *error)
{
    /* transformers loads the weights as the type that the config names. */
    static const char *const names[] = {
        [DTYPE_F32] = "float32", [DTYPE_BF16] = "bfloat16", [DTYPE_F16] = "float16"};
    json_set_string(config->model_json, "torch_dtype", names[weights]);
    if (json_member(config->model_json, "dtype")) {
        json_set_string(config->model_json, "dtype", names[weights]);
    }
    json_object *features = config->features_json;
    json_object_object_del(features, "mel_filters");
    json_set_string(features, "feature_extractor_type", "WhisperFeatureExtractor");
    json_set_string(features, "processor_class", "WhisperProcessor");
    json_set_int(features, "feature_size", config->mel_bins);
    json_set_int(features, "sampling_rate", config->sample_rate);
    json_set_int(features, "n_fft", config->fft_size);
    json_set_int(features, "hop_length", config->hop);
    int64_t window = (int64_t)whisper_frames(config) * config->hop;
    if (window % config->sample_rate == 0) {
        json_set_int(features, "chunk_length", window / config->sample_rate);
    } else {
        json_set_real(features, "chunk_length", (double)window / config->sample_rate);
    }
    return write_in(folder, "config.json", config->model_json, error) &&
           write_in(folder, "generation_config.json", config->generation_json, error) &&
           write_in(folder, "preprocessor_config.json", features, error);
}

void whisper_config_free(WhisperConfig *config)
{
    json_object_put(config->model_json);
    json_object_put(config->generation_json);
    json_object_put(config->features_json);
}
