#include "models/whisper/ggml.h"

#include <math.h>
#include <string.h>

#include "audio/mel_filters.h"
#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "models/weights.h"
#include "models/whisper/stock.h"

enum { MAGIC = 0x67676d6c, TYPE_F32 = 0, TYPE_F16 = 1, VALUES_PER_PIECE = 1 << 12 };

/* whisper.cpp infers every control token from the vocabulary's size, and knows these three. */
enum { ENGLISH_VOCABULARY = 51864, MULTILINGUAL_VOCABULARY = 51865, V3_VOCABULARY = 51866 };
enum { MULTILINGUAL_END = 50257, TIMESTAMPS = 1501 };

/* From here on, a value rounds to infinity. */
static const float BEYOND_F16 = 65520;

/* What whisper.cpp calls the tokens that follow the start token, whatever the tokenizer does. */
static const char LANGUAGES[][4] = {
    "en", "zh", "de", "es",  "ru", "ko", "fr", "ja", "pt", "tr",  "pl", "ca", "nl", "ar", "sv",
    "it", "id", "hi", "fi",  "vi", "he", "uk", "el", "ms", "cs",  "ro", "da", "hu", "ta", "no",
    "th", "ur", "hr", "bg",  "lt", "la", "mi", "ml", "cy", "sk",  "te", "fa", "lv", "bn", "sr",
    "az", "sl", "kn", "et",  "mk", "br", "eu", "is", "hy", "ne",  "mn", "bs", "kk", "sq", "sw",
    "gl", "mr", "pa", "si",  "km", "sn", "yo", "so", "af", "oc",  "ka", "be", "tg", "sd", "gu",
    "am", "yi", "lo", "uz",  "fo", "ht", "ps", "tk", "nn", "mt",  "sa", "lb", "my", "bo", "tl",
    "mg", "as", "tt", "haw", "ln", "ha", "ba", "jw", "su", "yue",
};

static void check_token(const char *name, int32_t token, int32_t expected, Buffer *departures)
{
    if (token != expected) {
        stock_add_departure(departures, "<|%s|> is token %d, not %d", name, token, expected);
    }
}

static void check_tokens(const Whisper *whisper, Buffer *departures)
{
    const Prompt *prompt = &whisper->prompt;
    int size = whisper->config.vocabulary;
    bool multilingual = prompt->languages.count > 0;
    if (multilingual ? size != MULTILINGUAL_VOCABULARY && size != V3_VOCABULARY
                     : size != ENGLISH_VOCABULARY) {
        stock_add_departure(departures, "vocab_size is %d, not the %s", size,
                            multilingual ? "51865 or 51866 of a multilingual model"
                                         : "51864 of an English one");
        return;
    }
    int32_t end = multilingual ? MULTILINGUAL_END : MULTILINGUAL_END - 1;
    int32_t no_timestamps = size - TIMESTAMPS - 1;
    int32_t translate = no_timestamps - 5;
    check_token("endoftext", prompt->end, end, departures);
    check_token("startoftranscript", prompt->start, end + 1, departures);
    check_token("notimestamps", prompt->no_timestamps, no_timestamps, departures);
    if (multilingual) {
        check_token("translate", prompt->translate, translate, departures);
        check_token("transcribe", prompt->transcribe, translate + 1, departures);
    }
    if (prompt->previous != NO_TOKEN) {
        check_token("startofprev", prompt->previous, no_timestamps - 2, departures);
    }
    if (prompt->no_speech != NO_TOKEN) {
        check_token("nospeech", prompt->no_speech, no_timestamps - 1, departures);
    }
    for (size_t i = 0; i < prompt->languages.count; i++) {
        const Language *language = &prompt->languages.items[i];
        if (language->token < end + 2 || language->token >= translate) {
            stock_add_departure(departures, "<|%s|> is token %d, outside %d to %d", language->code,
                                language->token, end + 2, translate - 1);
            return;
        }
    }
}

static bool check_model(const Whisper *whisper, Error *error)
{
    const WhisperConfig *config = &whisper->config;
    AUTO(buffer_free) Buffer departures = {0};
    stock_list_departures(whisper, &departures);
    if (config->encoder.hidden != 4 * config->width ||
        config->decoder.hidden != 4 * config->width) {
        stock_add_departure(
            &departures, "encoder_ffn_dim and decoder_ffn_dim are %d and %d, not 4 times d_model",
            config->encoder.hidden, config->decoder.hidden);
    }
    if (!config->tied) {
        stock_add_departure(&departures, "its output layer is not tied to its embedding");
    }
    check_tokens(whisper, &departures);
    return departures.length == 0 || FAIL(error, "whisper.cpp's format cannot represent %s: %s",
                                          whisper->model.path, departures.data);
}

static void write_int(Output *output, int64_t value)
{
    output_write(output, &(int32_t){(int32_t)value}, sizeof(int32_t));
}

static void write_sizes(const WhisperConfig *config, DType matrices, Output *output)
{
    write_int(output, MAGIC);
    write_int(output, config->vocabulary);
    const StackConfig *stacks[] = {&config->encoder, &config->decoder};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        write_int(output, stacks[i]->positions);
        write_int(output, config->width);
        write_int(output, stacks[i]->heads);
        write_int(output, stacks[i]->layers);
    }
    write_int(output, config->mel_bins);
    write_int(output, matrices == DTYPE_F16 ? TYPE_F16 : TYPE_F32);
}

static void write_filters(const WhisperConfig *config, Output *output)
{
    int rate = config->sample_rate;
    int frequencies = config->fft_size / 2 + 1;
    AUTO_FREE float *weights = mel_triangles(
        &(MelLayout){rate, config->fft_size, config->mel_bins, 0, rate / 2.0, MEL_EQUAL_AREAS});
    write_int(output, config->mel_bins);
    write_int(output, frequencies);
    output_write(output, weights, (size_t)config->mel_bins * frequencies * sizeof *weights);
}

/* whisper.cpp names the tokens from the end token on by itself. */
static void write_tokens(const Whisper *whisper, Output *output)
{
    AUTO(buffer_free) Buffer bytes = {0};
    write_int(output, whisper->prompt.end);
    for (int32_t token = 0; token < whisper->prompt.end; token++) {
        bytes.length = 0;
        bpe_token_bytes(whisper->tokenizer, token, &bytes);
        write_int(output, (int64_t)bytes.length);
        output_write(output, bytes.data, bytes.length);
    }
}

/* OpenAI's name for a tensor of transformers'. The caller frees it. */
static char *rename_tensor(const char *name)
{
    static const char *const changes[][2] = {
        {"model.", ""},
        {".layers.", ".blocks."},
        {".self_attn_layer_norm.", ".attn_ln."},
        {".encoder_attn_layer_norm.", ".cross_attn_ln."},
        {".final_layer_norm.", ".mlp_ln."},
        {".self_attn.", ".attn."},
        {".encoder_attn.", ".cross_attn."},
        {".q_proj.", ".query."},
        {".k_proj.", ".key."},
        {".v_proj.", ".value."},
        {".out_proj.", ".out."},
        {".fc1.", ".mlp.0."},
        {".fc2.", ".mlp.2."},
        {"encoder.layer_norm.", "encoder.ln_post."},
        {"decoder.layer_norm.", "decoder.ln."},
        {".embed_positions.weight", ".positional_embedding"},
        {".embed_tokens.", ".token_embedding."},
    };
    char *renamed = string_copy(name);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const char *at = strstr(renamed, changes[i][0]);
        if (at) {
            AUTO_FREE char *old = renamed;
            renamed = string_format("%.*s%s%s", (int)(at - old), old, changes[i][1],
                                    at + strlen(changes[i][0]));
        }
    }
    return renamed;
}

static bool write_halves(const Parameter *parameter, const float *values, Output *output,
                         Error *error)
{
    size_t count = tensor_elements(&parameter->tensor);
    uint16_t halves[VALUES_PER_PIECE];
    for (size_t first = 0; first < count; first += VALUES_PER_PIECE) {
        size_t length = MIN(count - first, (size_t)VALUES_PER_PIECE);
        for (size_t i = 0; i < length; i++) {
            float value = values[first + i];
            if (fabsf(value) >= BEYOND_F16) {
                return FAIL(error, "the tensor %s holds %g, which is beyond f16; give --dtype f32",
                            parameter->name, value);
            }
            halves[i] = dtype_to_f16(value);
        }
        output_write(output, halves, length * sizeof *halves);
    }
    return true;
}

static bool write_tensor(const Parameters *set, const Parameter *parameter, DType matrices,
                         Output *output, Error *error)
{
    AUTO_FREE float *values = set->supply(set->supplier, parameter);
    if (!values) {
        return FAIL(error, "cannot read the tensor %s", parameter->name);
    }
    AUTO_FREE char *name = rename_tensor(parameter->name);
    Shape shape = weights_shape(parameter);
    bool halved = matrices == DTYPE_F16 && shape.rank > 1 && !strstr(name, "positional");
    if (shape.rank == 1 && strstr(name, ".conv")) { /* a column, to be added along time */
        shape.sizes[shape.rank++] = 1;
    }
    write_int(output, shape.rank);
    write_int(output, (int64_t)strlen(name));
    write_int(output, halved ? TYPE_F16 : TYPE_F32);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        write_int(output, shape.sizes[axis]);
    }
    output_write(output, name, strlen(name));
    if (halved) {
        return write_halves(parameter, values, output, error);
    }
    output_write(output, values, shape_elements(&shape) * sizeof *values);
    return true;
}

bool ggml_write(const Model *model, const Settings *settings, const char *folder, Error *error)
{
    const Whisper *whisper = (const Whisper *)model;
    DType matrices = string_equal(settings->dtype, "f32") ? DTYPE_F32 : DTYPE_F16;
    AUTO_FREE char *path = path_join(folder, GGML_FILE);
    Output *output = check_model(whisper, error) ? output_open(path, error) : NULL;
    if (!output) {
        return false;
    }
    if (matrices == DTYPE_F32) { /* its convolution asserts f16, and its loader allows no mixture */
        notice("warning: on the CPU, whisper.cpp from before August 2026 aborts on an f32 file");
    }
    write_sizes(&whisper->config, matrices, output);
    write_filters(&whisper->config, output);
    write_tokens(whisper, output);
    const Parameters *set = &model->parameters;
    for (size_t i = 0; i < set->list.count && !output_has_failed(output); i++) {
        if (!write_tensor(set, set->list.items[i], matrices, output, error)) {
            output_abandon(output);
            return false;
        }
    }
    return output_commit(output, error);
}

static const char *code_of(const Prompt *prompt, int32_t token)
{
    return LANGUAGES[token - prompt->start - 1];
}

static void advise_on_prompt(const Prompt *prompt)
{
    notice("whisper.cpp assumes English speech: give it --language %s",
           prompt->language == NO_LANGUAGE ? "CODE, or auto" : code_of(prompt, prompt->language));
    if (prompt->task == prompt->translate) {
        notice("the file has no place for the task: give whisper.cpp --translate");
    }
    for (size_t i = 0; i < prompt->languages.count; i++) {
        const Language *language = &prompt->languages.items[i];
        const char *code = code_of(prompt, language->token);
        if (!string_equal(code, language->code)) {
            notice("for %s, give whisper.cpp --language %s", language->code, code);
        }
    }
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        const Borrower *borrower = &prompt->borrowers.items[i];
        notice("for %s, give whisper.cpp --language %s", borrower->name,
               code_of(prompt, borrower->token));
    }
}

void ggml_advise(const Model *model)
{
    const Whisper *whisper = (const Whisper *)model;
    if (whisper->prompt.languages.count > 0) {
        advise_on_prompt(&whisper->prompt);
    }
    notice("whisper.cpp's flash attention also hears its own padding: for the transcripts that "
           "Stapes gives, add --no-flash-attn");
    SuppressionChange change = stock_compare_suppression(whisper);
    if (change.allowed > 0) {
        notice("do not give whisper.cpp --suppress-nst, or it will never write%s", change.sample);
    } else {
        notice("the model suppresses brackets and the like: give whisper.cpp --suppress-nst");
    }
    if (change.barred > 0) {
        notice("warning: the file has no place for the %s that the model suppresses; "
               "whisper.cpp's --suppress-regex can bar them",
               counted(change.barred, "other token").text);
    }
    free(change.sample);
}
