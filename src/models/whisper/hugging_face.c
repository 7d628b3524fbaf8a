#include "models/whisper/hugging_face.h"

#include "base/log.h"
#include "models/whisper/stock.h"

/* The pairs of a layer and a head whose attention gives the times of words. */
#define ALIGNMENT_HEADS "alignment_heads"

static bool is_index(json_object *value, int count)
{
    return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0 &&
           json_object_get_int64(value) < count;
}

/* A model that was cut down from another often keeps that one's. */
static bool heads_exist(json_object *heads, const StackConfig *decoder)
{
    for (size_t i = 0; i < json_length(heads); i++) {
        json_object *pair = json_object_array_get_idx(heads, i);
        if (json_length(pair) != 2 ||
            !is_index(json_object_array_get_idx(pair, 0), decoder->layers) ||
            !is_index(json_object_array_get_idx(pair, 1), decoder->heads)) {
            return false;
        }
    }
    return json_length(heads) > 0;
}

/* OpenAI's choice for a model whose heads have not been studied. */
static json_object *upper_heads(const StackConfig *decoder)
{
    json_object *heads = json_object_new_array();
    for (int layer = decoder->layers / 2; layer < decoder->layers; layer++) {
        for (int head = 0; head < decoder->heads; head++) {
            json_object *pair = json_object_new_array();
            json_object_array_add(pair, json_object_new_int(layer));
            json_object_array_add(pair, json_object_new_int(head));
            json_object_array_add(heads, pair);
        }
    }
    return heads;
}

bool hugging_face_write(const Model *model, const Settings *settings, const char *folder,
                        Error *error)
{
    (void)settings;
    const Whisper *whisper = (const Whisper *)model;
    const WhisperConfig *config = &whisper->config;
    json_object *generation = config->generation_json;
    json_object *heads = json_member(generation, ALIGNMENT_HEADS);
    if (!heads_exist(heads, &config->decoder)) {
        notice("the model %s, so word times will come from the upper half of its decoder",
               heads ? "has no such " ALIGNMENT_HEADS " as it lists" : "lists no " ALIGNMENT_HEADS);
        json_object_object_add(generation, ALIGNMENT_HEADS, upper_heads(&config->decoder));
    }
    if (whisper->prompt.previous != NO_TOKEN) {
        json_set_int(generation, "prev_sot_token_id", whisper->prompt.previous);
    }
    return model->family->save(model, folder, error);
}

static void advise_on_prompt(const Prompt *prompt)
{
    const char *code = prompt_language_code(prompt, prompt->language);
    if (code) {
        notice("faster-whisper does not read the model's language: give it language=\"%s\"", code);
    }
    if (prompt->languages.count > 0 && prompt->task == prompt->translate) {
        notice("faster-whisper does not read the model's task: give it task=\"translate\"");
    }
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        const Borrower *borrower = &prompt->borrowers.items[i];
        notice("for %s, give transformers and faster-whisper language=\"%s\"", borrower->name,
               prompt_language_code(prompt, borrower->token));
    }
}

void hugging_face_advise(const Model *model)
{
    const Whisper *whisper = (const Whisper *)model;
    AUTO(buffer_free) Buffer departures = {0};
    stock_list_departures(whisper, &departures);
    if (departures.length > 0) {
        notice("warning: this model is for transformers alone, and faster-whisper would not run "
               "it as it was trained: %s",
               departures.data);
        return;
    }
    notice("for faster-whisper, give ct2-transformers-converter --copy_files tokenizer.json "
           "preprocessor_config.json");
    advise_on_prompt(&whisper->prompt);
    notice("faster-whisper fills a short clip's window with zero features, and training with "
           "silence: for the transcripts that Stapes gives, pad the audio to 30 s");
    SuppressionChange change = stock_compare_suppression(whisper);
    if (change.allowed > 0 || change.barred > 0) {
        notice("faster-whisper suppresses OpenAI's tokens and not the model's: give it the "
               "suppress_tokens of generation_config.json%s%s",
               change.allowed > 0 ? ", or it will never write" : "", change.sample);
    }
    free(change.sample);
}
