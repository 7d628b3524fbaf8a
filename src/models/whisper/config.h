/* The JSON files of a Hugging Face Whisper folder. */
#pragma once

#include "base/dtype.h"
#include "device/kernels.h"
#include "formats/json.h"

typedef struct StackConfig {
    int layers;
    int heads;
    int hidden;    /* the feed-forward width */
    int positions; /* after the convolutions, or in tokens */
    double layer_drop;
} StackConfig;

typedef struct WhisperConfig {
    int vocabulary;
    int width;
    int mel_bins;
    StackConfig encoder;
    StackConfig decoder;
    Activation activation;
    bool tied; /* the output projection is the embedding */
    double dropout;
    double attention_dropout;
    double activation_dropout;
    double deviation; /* of new weights */

    int sample_rate;
    int fft_size;
    int hop;

    /* As read, so that saving keeps the keys that we do not know. Empty if a file was absent. */
    json_object *model_json;
    json_object *generation_json;
    json_object *features_json;
} WhisperConfig;

/* The features' settings may lie beside the tokenizer, in `text_folder`. Free the config even
 * after a failure. */
bool whisper_config_read(WhisperConfig *config, const char *path, const char *text_folder,
                         Error *error);
bool whisper_config_save(const WhisperConfig *config, DType weights, const char *folder,
                         Error *error);
void whisper_config_free(WhisperConfig *config);

/* Feature frames in one window. */
static inline int whisper_frames(const WhisperConfig *config)
{
    return 2 * config->encoder.positions;
}
